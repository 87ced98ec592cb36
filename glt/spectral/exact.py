"""Exact greedy rewiring: try every flip, and compute each gap with dense linear algebra."""

import numpy as np

from glt.errors import GltError
from glt.spectral.arrays import Floats, Pairs
from glt.spectral.deletion import ONLY_BRIDGES, ROUNDING
from glt.spectral.graph import Graph
from glt.spectral.options import Rewiring

MAX_NODES = 200
MAX_CANDIDATES = 5_000
NONE_RAISES = "no other raises the gap"


def check_size(graph: Graph, options: Rewiring) -> None:
    candidates = graph.non_edges if options.adds else len(graph.edges)
    if graph.num_nodes > MAX_NODES or candidates > MAX_CANDIDATES:
        raise GltError(
            f"This graph is too large for {options.method}, which takes at most {MAX_NODES} nodes "
            f"and {MAX_CANDIDATES:,} possible flips: the largest component has "
            f"{graph.num_nodes:,} and {candidates:,}. Use "
            f"{options.method.replace('exact', 'proxy')} instead."
        )


def exact(graph: Graph, options: Rewiring) -> str | None:
    for _ in range(options.edges):
        adjacency = np.zeros((graph.num_nodes, graph.num_nodes))
        adjacency[tuple(graph.edges.T)] = adjacency[tuple(graph.edges.T[::-1])] = 1
        non_edges = np.argwhere(np.triu(1 - adjacency, 1)).astype(np.uint32)
        candidates = non_edges if options.adds else graph.edges
        gaps = np.array([_gap(_flipped(adjacency, pair)) for pair in candidates])
        if gaps.max() < ROUNDING:
            return ONLY_BRIDGES
        if options.stop and gaps.max() < _gap(adjacency) + ROUNDING:
            return NONE_RAISES
        best = np.flatnonzero(gaps > gaps.max() - ROUNDING)[:1]
        if options.adds:
            graph.add(candidates[best])
        else:
            graph.delete(best)
    return None


def _flipped(adjacency: Floats, pair: Pairs) -> Floats:
    flipped, (u, v) = adjacency.copy(), pair
    flipped[u, v] = flipped[v, u] = 1 - adjacency[u, v]
    return flipped


def _gap(adjacency: Floats) -> float:
    """0 for a graph that is not connected."""
    root = np.sqrt(adjacency.sum(axis=1))
    if not root.all():
        return 0.0
    return 1 - np.linalg.eigvalsh(adjacency / np.outer(root, root))[-2]
