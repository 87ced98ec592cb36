"""Rewiring by deletion. A method returns why it ended early, or None. No bridge is deleted."""

import numpy as np

from glt.spectral import scores
from glt.spectral.arrays import Floats, Ints
from glt.spectral.components import lowest_spare_edges
from glt.spectral.graph import Graph
from glt.spectral.options import Rewiring

ONLY_BRIDGES = "deleting any other would split the component"
NONE_EXPECTED = "no other is expected to raise the gap"
NONE_PROVED = "no other on the shortlist is proved to raise the gap"
ROUNDING = 1e-12  # a smaller change of the gap counts as none


def proxy_delete(graph: Graph, options: Rewiring) -> str | None:
    for count in options.batches():
        gap, y = graph.eigenpair()
        if options.scaling == "none":
            y = y * np.sqrt(graph.degree)
        loss = scores.proxy(gap, *y.take(graph.edges).T)
        spare = lowest_spare_edges(graph.edges, graph.num_nodes, loss, count)
        rows = spare[loss[spare] < -ROUNDING] if options.stop else spare
        graph.delete(rows)
        if len(rows) < count:
            return NONE_EXPECTED if len(rows) < len(spare) else ONLY_BRIDGES
    return None


def eldan_delete(graph: Graph, options: Rewiring) -> str | None:
    """Delete the shortlisted edge with the greatest g > 0 on the graph without it.

    Often no edge has one (none of Cora's does). Then the shortlisted edge that leaves the widest
    gap goes instead, unless `stop` asks for proof.
    """
    for count in options.batches():
        shortlist = _shortlist(graph, count)
        if len(shortlist) == 0:
            return ONLY_BRIDGES
        g, gap = np.array([criterion(graph, row, options.stop) for row in shortlist]).T
        if options.stop and g.max() <= ROUNDING:
            return NONE_PROVED
        rank = np.full(len(graph.edges), np.inf)
        rank[shortlist] = np.where(g > ROUNDING, -2 - g, -gap)
        rows = lowest_spare_edges(graph.edges, graph.num_nodes, rank, count)
        graph.delete(rows)
        if len(rows) < count:
            return ONLY_BRIDGES
    return None


def criterion(graph: Graph, row: int, precise: bool) -> tuple[float, float]:
    """Eldan's g for an edge, and the gap, both of the graph without it."""
    trial, ends = graph.without(row), graph.edges[row]
    gap, y = trial.precise_eigenpair() if precise else trial.eigenpair()
    d = trial.degree[ends]
    f = y[ends] * np.sqrt(d)
    return float(scores.eldan(gap, f[0], f[1], d[0], d[1], 2 * len(trial.edges))), gap


def _shortlist(graph: Graph, count: int) -> Ints:
    """Edges that are no bridges and lead by the cheap g, or by the proxy. Small graphs list all."""
    gap, y = graph.eigenpair()
    y_ends, d_ends = y.take(graph.edges).T, graph.degree.take(graph.edges).T
    f_ends, volume = y_ends * np.sqrt(d_ends), 2 * len(graph.edges)
    g = scores.eldan_if_deleted(gap, f_ends[0], f_ends[1], d_ends[0], d_ends[1], volume)
    length = max(count + 2, 4000 // len(graph.edges))
    leaders = [
        _lowest_non_bridges(graph, rank, length) for rank in (-g, scores.proxy(gap, *y_ends))
    ]
    return np.union1d(*leaders)


def _lowest_non_bridges(graph: Graph, rank: Floats, length: int) -> Ints:
    rank, found = rank.copy(), np.empty(0, np.int64)
    while len(found) < length:
        spare = lowest_spare_edges(graph.edges, graph.num_nodes, rank, length - len(found))
        new = spare[np.isfinite(rank[spare])]
        if len(new) == 0:
            break
        rank[new] = np.inf
        found = np.concatenate([found, new])
    return found


def random_delete(graph: Graph, options: Rewiring) -> str | None:
    rank = np.random.default_rng(options.seed).random(len(graph.edges))
    rows = lowest_spare_edges(graph.edges, graph.num_nodes, rank, options.edges)
    graph.delete(rows)
    return ONLY_BRIDGES if len(rows) < options.edges else None
