"""Spectral pruning to any depth, on graphs that are disconnected or will become so."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from glt.spectral.arrays import Floats, Ints, Mask, Pairs, as_pairs, degrees, without_rows
from glt.spectral.components import component_labels, lowest_spare_edges
from glt.spectral.solver import MAX_STEPS, degree_factor, iterate, random_push, require_convergence
from glt.spectral.subspace import empty_subspace
from glt.system.compiling import compiled

TOLERANCE = 1e-2  # enough to rank a batch of edges


class EdgeSpectra(NamedTuple):
    """For each edge {u, v}, values from the eigenpair of its own component."""

    gap: Floats
    f_u: Floats
    f_v: Floats
    d_u: Floats
    d_v: Floats
    volume: Floats


def prune(
    edges: Ints,
    num_nodes: int,
    count: int,
    score: Callable[[EdgeSpectra], Floats],
    batch: int,
    seed: int,
) -> Ints:
    """`count` columns of [2, m] `edges`, to be deleted in this order.

    Edges that are no bridges go first, then bridges that leave no node alone, then the rest; in
    each class the lowest `score` goes first. The eigenpairs are refreshed after each `batch`.
    """
    rng = np.random.default_rng(seed)
    columns, pairs = np.arange(edges.shape[1]), as_pairs(edges)
    deleted = [columns[:0]]
    for done in range(0, count, batch):
        scores = score(edge_spectra(pairs, num_nodes, int(rng.integers(2**62))))
        scores += (np.abs(scores) + 1e-100) * 1e-10 * rng.random(len(scores))  # breaks ties
        rows = _next_batch(pairs, num_nodes, scores, min(batch, count - done))
        deleted.append(columns[rows])
        columns, pairs = np.delete(columns, rows), without_rows(pairs, rows)
    return np.concatenate(deleted)


def edge_spectra(edges: Pairs, num_nodes: int, seed: int) -> EdgeSpectra:
    labels, degree = component_labels(edges, num_nodes), degrees(edges, num_nodes)
    u, v = edges.T.astype(np.int64)
    label = labels.take(u).astype(np.int64)
    node_counts = np.bincount(labels, minlength=num_nodes)
    edge_counts = np.bincount(label, minlength=num_nodes)

    # Sort nodes and edges by component, and number each component's nodes from 0.
    nodes = np.argsort(labels, kind="stable")
    place = np.empty(num_nodes, np.int64)
    place[nodes] = np.arange(num_nodes)
    number = (place - (np.cumsum(node_counts) - node_counts).take(labels)).astype(np.uint32)
    grouped = number.take(edges.take(np.argsort(label, kind="stable"), axis=0))

    gaps, y, converged = _solve_each(grouped, degree[nodes], node_counts, edge_counts, seed)
    require_convergence(converged)
    f = y[place] * np.sqrt(degree)
    return EdgeSpectra(gaps[label], f[u], f[v], degree[u], degree[v], 2.0 * edge_counts[label])


@compiled()
def _solve_each(
    edges: Pairs, degree: Floats, node_counts: Ints, edge_counts: Ints, seed: int
) -> tuple[Floats, Floats, bool]:
    gaps, y = np.full(len(degree), 0.0), np.full(len(degree), 0.0)
    node, row = 0, 0
    for label in range(len(node_counts)):
        size, rows = node_counts[label], edge_counts[label]
        if rows > 0:
            own_degree = degree[node : node + size]
            solution = iterate(
                edges[row : row + rows],
                own_degree,
                empty_subspace(size),
                np.int64(0),  # a plain 0 would compile the solver a second time
                degree_factor(own_degree),
                random_push(size, seed + node),
                TOLERANCE,
                np.int64(MAX_STEPS),
            )
            if not solution.converged:
                return gaps, y, False
            gaps[label] = solution.gap
            for i in range(size):
                y[node + i] = solution.y[i]
        node, row = node + size, row + rows
    return gaps, y, True


def _next_batch(edges: Pairs, num_nodes: int, scores: Floats, count: int) -> Ints:
    spare = lowest_spare_edges(edges, num_nodes, scores, count)
    if len(spare) == count:
        return spare
    bridges = np.delete(np.arange(len(edges)), spare)
    bridges = bridges[np.argsort(scores[bridges], kind="stable")]
    forest = edges.take(bridges, axis=0)
    inner = _leave_no_node_alone(forest, degrees(forest, num_nodes))
    return np.concatenate([spare, bridges[inner], bridges[~inner]])[:count]


@compiled()
def _leave_no_node_alone(edges: Pairs, degree: Floats) -> Mask:
    """Delete, in order, each edge whose ends both have another. Returns which went."""
    deleted = np.empty(len(edges), np.bool_)
    for i in range(len(edges)):
        u, v = edges[i, 0], edges[i, 1]
        deleted[i] = degree[u] > 1 and degree[v] > 1
        degree[u] -= deleted[i]
        degree[v] -= deleted[i]
    return deleted
