"""The pruned graph as Â = D^-1/2 (A + I) D^-1/2, and the part of it that a training needs."""

from typing import NamedTuple

import numpy as np
from numba import prange
from numba.cpython.unsafe.numbers import trailing_zeros
from torch_geometric.data import Data
from torch_geometric.utils import add_remaining_self_loops

from glt.edges import pair_arcs
from glt.training.sparse.lanes import WIDTH, load, nonzero_bits
from glt.training.sparse.machine import Array, inner, kernel, parallel_kernel

# Nodes per slice of Xᵀ: few enough that their gradients stay in the L2 cache.
SLICE = 1024


class Rows(NamedTuple):
    """A CSR matrix. Unsigned indices spare numba its checks for negative ones."""

    starts: Array
    columns: Array
    values: Array


class Arcs(NamedTuple):
    """Every arc, self-loops included, ordered by target."""

    source: Array
    target: Array
    weight: Array
    edge: Array  # the arc's entry in the edge mask; self-loops share the one past the last edge


class Field(NamedTuple):
    """The nodes whose values reach an output that is read. "Taught" ones reach the loss."""

    taught: Array
    taught_hidden: Array
    taught_inputs: Array
    scored: Array
    scored_hidden: Array
    hidden: Array
    inputs: Array
    feeds_loss: Array  # bool per node: is it in taught_hidden
    feeds_score: Array


def all_arcs(data: Data) -> Arcs:
    weight = data.edge_weight if "edge_weight" in data else data.x.new_ones(data.num_edges)
    edge_index, weight = add_remaining_self_loops(data.edge_index, weight, 1.0, data.num_nodes)
    edges, edge_of_arc = pair_arcs(edge_index, data.num_nodes)
    edge_of_arc[edge_of_arc < 0] = edges.size(1)
    order = edge_index[1].argsort(stable=True)
    source, target, edge = (
        column[order].numpy().astype(np.uint32) for column in (*edge_index, edge_of_arc)
    )
    return Arcs(source, target, weight[order].numpy(), edge)


def surviving_arcs(arcs: Arcs, edge_mask: Array) -> Arcs:
    keep = np.flatnonzero(np.append(edge_mask, True)[arcs.edge])
    return Arcs(*(column[keep] for column in arcs))


def adjacency_of(arcs: Arcs, num_nodes: int) -> Rows:
    """Â's pattern; `normalise` fills in its values."""
    starts = np.searchsorted(arcs.target, np.arange(num_nodes + 1)).astype(np.uint64)
    return Rows(starts, arcs.source, np.empty_like(arcs.weight))


def field_of(arcs: Arcs, taught: Array, scored: Array) -> Field:
    def senders(receivers: Array) -> Array:
        found = np.zeros_like(receivers)
        found[arcs.source[receivers[arcs.target]]] = True
        return found

    feeds_loss, feeds_score = senders(taught), senders(scored)
    hidden = feeds_loss | feeds_score
    sets = (taught, feeds_loss, senders(feeds_loss), scored, feeds_score, hidden, senders(hidden))
    lists = [np.flatnonzero(nodes).astype(np.uint32) for nodes in sets]
    return Field._make([*lists, feeds_loss, feeds_score])


@parallel_kernel
def nonzero_rows(x: Array) -> Rows:
    starts = np.zeros(len(x) + 1, np.uint64)
    for node in prange(len(x)):
        starts[node + 1] = _count_nonzero(x[node])
    starts = np.cumsum(starts)
    columns, values = np.empty(starts[-1], np.uint32), np.empty(starts[-1], np.float32)
    for node in prange(len(x)):
        _copy_nonzero(x[node], columns[starts[node] :], values[starts[node] :])
    return Rows(starts, columns, values)


@inner
def _count_nonzero(row: Array) -> int:
    count = np.int32(0)
    for f in range(len(row)):
        count = np.int32(count + (row[f] != 0))
    return count  # type: ignore[return-value]


@inner
def _copy_nonzero(row: Array, columns: Array, values: Array) -> None:
    k, whole = 0, len(row) // WIDTH
    for part in range(whole):
        bits = nonzero_bits(load(row, part))
        while bits:
            f = part * WIDTH + np.int64(trailing_zeros(bits))
            columns[k], values[k] = f, row[f]
            k, bits = k + 1, bits & (bits - np.uint64(1))
    for f in range(whole * WIDTH, len(row)):
        if row[f] != 0:
            columns[k], values[k] = f, row[f]
            k += 1


@kernel
def sliced_transpose(x: Rows, nodes: Array, num_features: int) -> Rows:
    """X[nodes]ᵀ, in slices of SLICE nodes: row s·num_features + f is feature f in slice s."""
    slices = max(1, (len(nodes) + SLICE - 1) // SLICE)
    starts = np.zeros(slices * num_features + 2, np.uint64)
    for rank, node in enumerate(nodes):
        for k in range(x.starts[node], x.starts[node + 1]):
            starts[rank // SLICE * num_features + x.columns[k] + 2] += np.uint64(1)
    starts = np.cumsum(starts)
    columns, values = np.empty(starts[-1], np.uint32), np.empty(starts[-1], np.float32)
    for rank, node in enumerate(nodes):
        for k in range(x.starts[node], x.starts[node + 1]):
            cursor = rank // SLICE * num_features + x.columns[k] + 1
            columns[starts[cursor]], values[starts[cursor]] = node, x.values[k]
            starts[cursor] += np.uint64(1)
    return Rows(starts[:-1], columns, values)


@kernel
def normalise(arcs: Arcs, edge_mask: Array, adjacency: Rows, roots: Array) -> None:
    """Â[a] = w[a] · r[source] · r[target], with w = weight·|mask| and r = (Σ w into a node)^-1/2"""
    for node in range(len(roots)):
        degree = np.float32(0)
        for a in range(adjacency.starts[node], adjacency.starts[node + 1]):
            adjacency.values[a] = arcs.weight[a] * abs(edge_mask[arcs.edge[a]])
            degree += adjacency.values[a]
        roots[node] = np.float32(1) / np.sqrt(degree) if degree != 0 else 0
    for a in range(len(arcs.source)):
        adjacency.values[a] *= roots[arcs.source[a]] * roots[arcs.target[a]]


@kernel
def normalise_backward(
    arcs: Arcs,
    edge_mask: Array,
    adjacency: Rows,
    roots: Array,
    field: Field,
    arc_gradients: Array,
    mask_gradient: Array,
) -> None:
    """∂/∂mask from g = ∂/∂Â, which comes in parts to be added up.

    ∂/∂w[a] = g[a]·r[source]·r[target] − ½·r[target]² · Σ g[b]·Â[b] over the arc ends b at target
    """
    mask_gradient[:] = 0
    pull = np.zeros_like(roots)
    for node in field.taught_hidden:
        for a in range(adjacency.starts[node], adjacency.starts[node + 1]):
            g, source = np.float32(0), arcs.source[a]
            for part in range(len(arc_gradients)):
                g += arc_gradients[part, a]
            mask_gradient[arcs.edge[a]] += g * roots[source] * roots[node] * arcs.weight[a]
            pull[source] += g * adjacency.values[a]
            pull[node] += g * adjacency.values[a]
    for node in field.taught_inputs:
        through_degree = np.float32(-0.5) * roots[node] * roots[node] * pull[node]
        for a in range(adjacency.starts[node], adjacency.starts[node + 1]):
            mask_gradient[arcs.edge[a]] += through_degree * arcs.weight[a]
    for edge in range(len(edge_mask)):
        mask_gradient[edge] *= np.sign(edge_mask[edge])
