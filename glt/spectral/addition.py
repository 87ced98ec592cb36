"""Rewiring by addition. A method returns why it ended early, or None."""

from collections.abc import Callable

import numpy as np

from glt.spectral import scores
from glt.spectral.arrays import Floats, Ints, Pairs
from glt.spectral.deletion import NONE_EXPECTED, ROUNDING
from glt.spectral.graph import Graph
from glt.spectral.options import Rewiring
from glt.spectral.subspace import shifted_laplacian

FOSR_FIRST_STEPS = 50

Gain = Callable[[Ints, Ints], Floats]


def proxy_add(graph: Graph, options: Rewiring) -> str | None:
    def ranking() -> tuple[Gain, Floats, None]:
        gap, y = graph.eigenpair()
        if options.scaling != "degree":
            y = y * np.sqrt(graph.degree)
        return lambda u, v: scores.proxy(gap, y[u], y[v]), y, None

    return _add_greedily(graph, options, ranking)


def eldan_add(graph: Graph, options: Rewiring) -> str | None:
    def ranking() -> tuple[Gain, Floats, Floats]:
        (gap, y), d, volume = graph.eigenpair(), graph.degree, 2 * len(graph.edges)
        f = y * np.sqrt(d)
        return lambda u, v: -scores.eldan(gap, f[u], f[v], d[u], d[v], volume), f, d

    return _add_greedily(graph, options, ranking)


def fosr(graph: Graph, options: Rewiring) -> str | None:
    """FoSR (Karhadkar, Banerjee and Montúfar, ICLR 2023).

    Adds the pair with the least f_u f_v / √((d_u + 1)(d_v + 1)). Its f is no converged
    eigenvector: it starts at random, and gets one step of power iteration after each addition.
    """
    f = np.random.default_rng(options.seed).uniform(-1, 1, graph.num_nodes)
    for _ in range(FOSR_FIRST_STEPS - 1):
        _power_step(graph, f)

    def ranking() -> tuple[Gain, Floats, None]:
        _power_step(graph, f)
        z = f / np.sqrt(graph.degree + 1)
        return lambda u, v: -z[u] * z[v], z, None

    return _add_greedily(graph, options, ranking)


def _power_step(graph: Graph, f: Floats) -> None:
    """f ← (I + D^-½ A D^-½) f without its top eigenvector; I keeps -1 from taking over."""
    root, flow = np.sqrt(graph.degree), np.empty_like(f)
    shifted_laplacian(graph.edges, graph.degree, 2.0, f / root, flow)
    f[:] = -flow / root
    f -= root * (f * root).sum() / graph.degree.sum()
    f /= np.sqrt((f * f).sum())


def random_add(graph: Graph, options: Rewiring) -> None:
    # Number the pairs u < v as v (v - 1) / 2 + u, and draw among the numbers that are free.
    nodes = np.arange(graph.num_nodes)
    first = nodes * (nodes - 1) // 2
    taken = np.sort(first[graph.edges.max(axis=1)] + graph.edges.min(axis=1))
    drawn = np.random.default_rng(options.seed).choice(graph.non_edges, options.edges, False)
    drawn += np.searchsorted(taken - np.arange(len(taken)), drawn, side="right")
    v = np.searchsorted(first, drawn, side="right") - 1
    graph.add(np.column_stack([drawn - first[v], v]).astype(np.uint32))


def _add_greedily(
    graph: Graph, options: Rewiring, ranking: Callable[[], tuple[Gain, Floats, Floats | None]]
) -> str | None:
    for count in options.batches():
        pairs, gains = best_non_edges(graph, count, *ranking())
        graph.add(pairs[gains > ROUNDING] if options.stop else pairs)
        if options.stop and gains[-1] <= ROUNDING:
            return NONE_EXPECTED
    return None


def best_non_edges(
    graph: Graph, count: int, gain: Gain, values: Floats, groups: Floats | None
) -> tuple[Pairs, Floats]:
    """The `count` non-edges with the greatest gain, best first, without a table of all pairs.

    Within a group of nodes the gain must be convex in each end's value. Then a pair whose ends
    are i-th and j-th from an extreme of their groups is matched by i·j ordered pairs, and the
    best k all have i·j ≤ k. k grows until enough of them are not edges already.
    """
    k = 4 * count
    while True:
        nodes, depth = _extremes(values, groups, k)
        partners = np.searchsorted(depth, k // depth, side="right")
        u = np.repeat(nodes, partners)
        v = nodes[np.arange(len(u)) - np.repeat(np.cumsum(partners) - partners, partners)]
        gains = gain(u, v)
        best = np.argpartition(-gains, min(k, len(u)) - 1)[:k]
        best = best[np.argsort(-gains[best], kind="stable")]

        pairs = np.sort(np.column_stack([u[best], v[best]]).astype(np.uint32))
        _, once = np.unique(_keys(pairs), return_index=True)
        once.sort()
        once = once[_are_non_edges(graph, pairs[once])][:count]
        if len(once) == count:
            return pairs[once], gains[best[once]]
        k *= 4


def _extremes(values: Floats, groups: Floats | None, k: int) -> tuple[Ints, Ints]:
    """The nodes at most k-th from an extreme of their group, and that depth, shallowest first."""
    nodes = np.arange(len(values))
    if groups is None and 2 * k < len(values):  # spare a large graph the full sort
        nodes = np.append(np.argpartition(values, k)[:k], np.argpartition(-values, k)[:k])
        nodes = np.unique(nodes)
    nodes = nodes[np.argsort(values[nodes])]
    start, end = np.array(0), np.array(len(nodes))
    if groups is not None:
        nodes = nodes[np.argsort(groups[nodes], kind="stable")]
        group = groups[nodes]
        start, end = np.searchsorted(group, group), np.searchsorted(group, group, side="right")
    place = np.arange(len(nodes))
    depth = np.minimum(place - start + 1, end - place)
    near = np.flatnonzero(depth <= k)
    near = near[np.argsort(depth[near], kind="stable")]
    return nodes[near], depth[near]


def _are_non_edges(graph: Graph, pairs: Pairs) -> Ints:
    listed = np.zeros(graph.num_nodes, bool)
    listed[pairs] = True
    nearby = np.sort(graph.edges[np.flatnonzero(np.logical_and(*listed.take(graph.edges).T))])
    return np.flatnonzero((pairs[:, 0] != pairs[:, 1]) & ~np.isin(_keys(pairs), _keys(nearby)))


def _keys(pairs: Pairs) -> Ints:
    return pairs.view(np.int64)[:, 0]
