"""Satuluri, Parthasarathy and Ruan, "Local Graph Sparsification for Scalable Clustering", SIGMOD
2011. This is their global variant, with exact similarities in place of min-hashes.
"""

import numpy as np
import torch
from glt.pruners.pairs import adjacency
from torch import Tensor

import glt

AT_ONCE = 2**23  # neighbours that are compared


def similarities(state: glt.State) -> Tensor:
    """It looks up the neighbours of the end that has fewer, so a hub costs little."""
    matrix, ends, nodes = adjacency(state), state.edges.numpy(), state.num_nodes
    matrix.sort_indices()
    degree = np.diff(matrix.indptr)
    known = np.repeat(np.arange(nodes) * nodes, degree) + matrix.indices
    ends = np.take_along_axis(ends, degree[ends].argsort(axis=0), axis=0)
    cuts, parts = np.flatnonzero(np.diff(degree[ends[0]].cumsum() // AT_ONCE)) + 1, []
    for small, large in np.split(ends, cuts, axis=1):
        edge, neighbour = matrix[small].nonzero()
        wanted = large[edge] * nodes + neighbour
        is_shared = known.take(known.searchsorted(wanted), mode="clip") == wanted
        parts.append(np.bincount(edge, is_shared, len(small)))
    shared, sizes = np.concatenate(parts), degree[ends].sum(axis=0)
    return torch.from_numpy(shared / (sizes - shared))


class Jaccard(glt.ScorePruner):
    """Edges whose ends share the fewest of their neighbours in the unpruned graph."""

    stateless = True

    def score(self, state: glt.State) -> Tensor:
        return state.dense.once("jaccard", similarities)[state.edge_mask]
