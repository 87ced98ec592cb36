"""Rewire one graph, given as NumPy arrays."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from glt.errors import GltError
from glt.spectral import addition, deletion, exact
from glt.spectral.arrays import Ints, Pairs, as_pairs
from glt.spectral.components import largest_component
from glt.spectral.graph import Graph
from glt.spectral.options import Rewiring
from glt.spectral.sdrf import sdrf

MAX_ADDITIONS = 10_000_000

_METHODS: dict[str, Callable[[Graph, Rewiring], str | None]] = {
    "proxy-delete": deletion.proxy_delete,
    "proxy-add": addition.proxy_add,
    "eldan-delete": deletion.eldan_delete,
    "eldan-add": addition.eldan_add,
    "exact-delete": exact.exact,
    "exact-add": exact.exact,
    "random-delete": deletion.random_delete,
    "random-add": addition.random_add,
    "fosr": addition.fosr,
    "sdrf": sdrf,
}


class Flips(NamedTuple):
    deleted: Ints  # columns of the given edges, in the order of deletion
    added: Ints  # [2, k], smaller node first, in the order of addition
    gap_before: float
    gap_after: float
    shortfall: str | None  # why fewer edges changed than were asked for


def rewire_edges(edges: Ints, num_nodes: int, options: Rewiring) -> Flips:
    """The flips for the largest component of [2, m] `edges`, each given once and none a loop.

    A graph with nothing to flip, even one with no edges, gets no flips and a `shortfall`.
    """
    if edges.shape[1] == 0:
        shortfall = "the graph has no edges" if options.edges else None
        return Flips(np.empty(0, np.int64), np.empty((2, 0), np.int64), 0.0, 0.0, shortfall)
    nodes, columns, inside = largest_component(as_pairs(edges), num_nodes)
    graph = Graph(inside, len(nodes))
    if options.method.startswith("exact"):
        exact.check_size(graph, options)
    shortfall = None
    if options.adds and options.edges > graph.non_edges:
        options, shortfall = replace(options, edges=graph.non_edges), "the component is complete"
    if options.adds and options.edges > MAX_ADDITIONS:
        raise GltError(f"At most {MAX_ADDITIONS:,} edges can be added. Ask for fewer.")

    gap_before, _ = graph.precise_eigenpair()
    if options.edges:
        shortfall = _METHODS[options.method](graph, options) or shortfall

    # SDRF may delete an edge that it added: only pairs flipped an odd number of times changed.
    flipped = _keys(np.concatenate([inside[:0], *graph.flips]), len(nodes)).tolist()
    changed = np.array([key for key, times in Counter(flipped).items() if times % 2], np.int64)
    keys = _keys(inside, len(nodes))
    order = np.argsort(keys)
    rows = order.take(np.searchsorted(keys, changed, sorter=order), mode="clip")
    existed = keys[rows] == changed
    added = nodes[np.stack(np.divmod(changed[~existed], len(nodes)))]
    gap_after = graph.precise_eigenpair()[0] if len(changed) else gap_before
    return Flips(columns[rows[existed]], added, gap_before, gap_after, shortfall)


def _keys(pairs: Pairs, num_nodes: int) -> Ints:
    u, v = pairs.T.astype(np.int64)
    return np.minimum(u, v) * num_nodes + np.maximum(u, v)
