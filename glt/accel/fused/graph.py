"""The pruned graph as Â = D^-1/2 (A + I) D^-1/2, and the part of it that a training needs."""

from typing import NamedTuple

import numpy as np
import torch
from torch_geometric.data import Data
from torch_geometric.utils import add_remaining_self_loops

from glt.accel.fused.features import Rows
from glt.accel.fused.machine import Array, kernel
from glt.graphs.attributes import BY_ARCS
from glt.graphs.edges import pair_arcs

CACHED_ARCS = 1 << 17  # up to about here, the order of the nodes matters little to the cache


class Arcs(NamedTuple):
    """Every arc, self-loops included, ordered by target."""

    source: Array
    target: Array
    weight: Array
    edge: Array  # the arc's entry in the edge mask; self-loops share the one past the last edge


class Field(NamedTuple):
    """The nodes whose values reach an output that is read. "Taught" ones reach the loss."""

    in_loss: Array
    train_hidden: Array
    train_inputs: Array
    scored: Array
    scored_hidden: Array
    hidden: Array
    inputs: Array
    feeds_loss: Array  # bool per node: is it in train_hidden
    feeds_score: Array


class Transposed(NamedTuple):
    """Âᵀ between two lists of nodes, so that a backward pass gathers rows, and scatters none."""

    starts: Array  # a row for each sender, in the order of their list
    columns: Array
    values: Array
    arc: Array  # each entry's arc
    gradients: Array  # [part, entry]: ∂/∂Â, in parts to be added up; no parts if not wanted


def all_arcs(data: Data) -> Arcs:
    weight = data.edge_weight if "edge_weight" in data else torch.ones(data.num_edges)
    edge_index, weight = add_remaining_self_loops(data.edge_index, weight, 1.0, data.num_nodes)
    pairing = pair_arcs(edge_index, data.num_nodes, directed=BY_ARCS in data)
    edge_of_arc = pairing.edge_of_arc % (pairing.num_edges + 1)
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


def field_of(arcs: Arcs, in_loss: Array, scored: Array) -> Field:
    """Nodes that take the same branches stand together, which lets the processor predict them.

    A graph too large for the cache gains more from going through memory in order.
    """
    regroups = len(arcs.source) <= CACHED_ARCS

    def listed(nodes: Array, *keys: Array) -> Array:
        found = np.flatnonzero(nodes).astype(np.uint32)
        return found[np.lexsort([key[found] for key in keys])] if keys and regroups else found

    def senders(receivers: Array) -> Array:
        found = np.zeros_like(receivers)
        found[arcs.source[receivers[arcs.target]]] = True
        return found

    feeds_loss, feeds_score = senders(in_loss), senders(scored)
    hidden = feeds_loss | feeds_score
    degree = np.bincount(arcs.target)
    return Field(
        in_loss=listed(in_loss),
        train_hidden=listed(feeds_loss, degree),
        train_inputs=listed(senders(feeds_loss)),
        scored=listed(scored),
        scored_hidden=listed(feeds_score),
        hidden=listed(hidden, degree, feeds_loss, feeds_score),
        inputs=listed(senders(hidden)),
        feeds_loss=feeds_loss,
        feeds_score=feeds_score,
    )


@kernel
def transposed(
    adjacency: Rows, senders: Array, receivers: Array, columns: Array, parts: int
) -> Transposed:
    """Â[receivers, senders]ᵀ, the receivers numbered by `columns`. `copy_values` fills it in.

    `senders` must hold the source of every arc into `receivers`.
    """
    row_of = np.empty(len(adjacency.starts) - 1, np.uint32)
    for row, node in enumerate(senders):
        row_of[node] = row
    starts = np.zeros(len(senders) + 2, np.uint64)
    for node in receivers:
        for a in range(adjacency.starts[node], adjacency.starts[node + 1]):
            starts[row_of[adjacency.columns[a]] + 2] += np.uint64(1)
    starts = np.cumsum(starts)
    size = np.int64(starts[-1])
    numbers, arc = np.empty(size, np.uint32), np.empty(size, np.uint32)
    for rank, node in enumerate(receivers):
        for a in range(adjacency.starts[node], adjacency.starts[node + 1]):
            cursor = row_of[adjacency.columns[a]] + 1
            numbers[starts[cursor]], arc[starts[cursor]] = columns[rank], a
            starts[cursor] += np.uint64(1)
    values, gradients = np.empty(size, np.float32), np.zeros((parts, size), np.float32)
    return Transposed(starts[:-1], numbers, values, arc, gradients)


@kernel
def copy_values(adjacency: Rows, into: Transposed) -> None:
    for k, a in enumerate(into.arc):
        into.values[k] = adjacency.values[a]


@kernel
def add_gradients(layer: Transposed, by_arc: Array) -> None:
    """by_arc += Σ parts of ∂/∂Â"""
    for k, a in enumerate(layer.arc):
        g = np.float32(0)
        for part in range(len(layer.gradients)):
            g += layer.gradients[part, k]
        by_arc[a] += g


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
    """∂/∂mask from g = ∂/∂Â.

    ∂/∂w[a] = g[a]·r[source]·r[target] − ½·r[target]² · Σ g[b]·Â[b] over the arc ends b at target
    """
    mask_gradient[:] = 0
    pull = np.zeros_like(roots)
    for node in field.train_hidden:
        for a in range(adjacency.starts[node], adjacency.starts[node + 1]):
            g, source = arc_gradients[a], arcs.source[a]
            mask_gradient[arcs.edge[a]] += g * roots[source] * roots[node] * arcs.weight[a]
            pull[source] += g * adjacency.values[a]
            pull[node] += g * adjacency.values[a]
    for node in field.train_inputs:
        through_degree = np.float32(-0.5) * roots[node] * roots[node] * pull[node]
        for a in range(adjacency.starts[node], adjacency.starts[node + 1]):
            mask_gradient[arcs.edge[a]] += through_degree * arcs.weight[a]
    for edge in range(len(edge_mask)):
        mask_gradient[edge] *= np.sign(edge_mask[edge])
