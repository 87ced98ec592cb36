"""The pairs of nodes at each distance, found by a search from every node, with no N × N table."""

import numpy as np
import torch
from numpy.lib.stride_tricks import as_strided
from torch import Tensor

from glt.errors import GltError
from glt.graphs.drawing import Array, by_target, kernel


def pairs_by_distance(
    edge_index: Tensor, nodes: int, farthest: int, most: int
) -> list[tuple[Tensor, Tensor]]:
    """For 1, 2, ... hops: where each node's sources at exactly that distance start, and those."""
    graph = _incoming(edge_index, nodes)
    counts, nowhere = np.zeros((farthest, nodes + 1), np.int64), np.empty(0, np.int64)
    if (total := _search(*graph, counts[:, 1:], nowhere, most)) > most:
        raise GltError(
            f"Within {farthest} hops, these {nodes:,} nodes make over {most:,} pairs, which would "
            "not fit in memory. Use fewer --layers or, on many graphs, a smaller --batch-size."
        )
    firsts, sources = counts.cumsum().reshape(counts.shape), np.empty(total, np.int64)
    _search(*graph, firsts.copy()[:, :-1], sources, most)
    return [
        (torch.from_numpy(first - first[0]), torch.from_numpy(sources[first[0] : first[-1]]))
        for first in firsts
    ]


def count_by_distance(edge_index: Tensor, nodes: int, farthest: int) -> list[int]:
    """How many pairs are 1, 2, ... hops apart. None of them is kept."""
    totals, nowhere = np.zeros(farthest, np.int64), np.empty(0, np.int64)
    shared_by_nodes = as_strided(totals, (farthest, nodes), (totals.itemsize, 0))
    _search(*_incoming(edge_index, nodes), shared_by_nodes, nowhere, nodes**2)
    return totals.tolist()


def _incoming(edge_index: Tensor, nodes: int) -> tuple[Array, Array]:
    source, target = arcs = edge_index.cpu().contiguous().numpy()
    if arcs.size and not 0 <= arcs.min() <= arcs.max() < nodes:  # the kernels would not notice
        raise IndexError(f"edge_index names a node outside 0 to {nodes - 1}.")
    starts, entries = by_target(source, target, np.ones(len(source), bool), nodes)
    return starts, np.ascontiguousarray(entries[:, 0])


@kernel
def _search(starts: Array, sources: Array, places: Array, found: Array, most: int) -> int:
    """Each pair moves `places[hops - 1, target]` on by one. If `found` has room, it goes there."""
    nodes, total = len(starts) - 1, 0
    seen_from, queue = np.full(nodes, -1), np.empty(nodes, np.int64)
    for target in range(nodes):
        queue[0], seen_from[target], first, end = target, target, 0, 1
        for hop in range(len(places)):
            frontier, first = queue[first:end], end
            for node in frontier:
                for source in sources[starts[node] : starts[node + 1]]:
                    if seen_from[source] != target:
                        seen_from[source], queue[end] = target, source
                        end += 1
                        if len(found):
                            found[places[hop, target]] = source
                        places[hop, target] += 1
        total += end - 1
        if total > most:
            break
    return total
