from collections import Counter
from itertools import product

import networkx as nx
import numpy as np
import pytest
from support.spectral import (
    RING_WITH_CHORD,
    SHAPES,
    dense_eigenpair,
    dense_gap,
    edges_of,
    flipped,
    largest,
    random_graph,
)

import glt
from glt.data.sources import load_graph
from glt.spectral import scores, sdrf
from glt.spectral.addition import best_non_edges
from glt.spectral.arrays import as_pairs
from glt.spectral.deletion import criterion
from glt.spectral.flips import rewire_edges
from glt.spectral.graph import Graph
from glt.spectral.options import METHODS, Rewiring


def rewired(graph, method, count, **options):
    edges = edges_of(graph)
    flips = rewire_edges(edges, len(graph), Rewiring(method, count, **options))
    return [*map(tuple, np.hstack([edges[:, flips.deleted], flips.added]).T.tolist())], flips


def connected(seed, nodes=16, edges=26):
    return nx.convert_node_labels_to_integers(largest(nx.gnm_random_graph(nodes, edges, seed)))


def live(graph):
    return Graph(as_pairs(edges_of(graph)), len(graph))


def non_bridges(graph):
    return [edge for edge in graph.edges if nx.is_connected(flipped(graph, edge))]


def check_rules(graph, method, count, **options):
    pairs, flips = rewired(graph, method, count, **options)
    part, after = largest(graph), flipped(graph, *pairs)
    adds = not method.endswith("delete")
    room = len(list(nx.non_edges(part))) if adds else part.size() - len(part) + 1
    assert len(set(pairs)) == len(pairs) == min(count, room)
    assert (flips.shortfall is not None) == (room < count)
    assert all(u != v and u in part and graph.has_edge(u, v) != adds for u, v in pairs)
    assert list(nx.connected_components(after)) == list(nx.connected_components(graph))
    assert flips.gap_before == pytest.approx(dense_gap(graph), abs=1e-10)
    assert flips.gap_after == pytest.approx(dense_gap(after), abs=1e-10)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_keeps_the_rules(method):
    for seed in range(16):
        check_rules(random_graph(seed, 14), method, [0, 1, 6, 100][seed % 4])
    for name in ("edge", "triangle", "ring", "bipartite", "star"):
        check_rules(SHAPES[name], method, 2)


@pytest.mark.parametrize("method", ["proxy-delete", "proxy-add", "eldan-delete", "eldan-add"])
@pytest.mark.parametrize("refresh", [3, 20])
def test_batches_between_refreshes_keep_the_rules(method, refresh):
    for seed in range(10):
        check_rules(random_graph(seed, 25), method, 45, refresh=refresh)


@pytest.mark.parametrize("method", ["proxy-delete", "proxy-add"])
@pytest.mark.parametrize("scaling", ["degree", "none"])
def test_proxy_makes_the_best_flip_by_the_dense_eigenvector(method, scaling):
    for seed in range(5):
        graph = connected(seed, 30, 58)
        for pair in rewired(graph, method, 6, scaling=scaling)[0]:
            gap, f = dense_eigenpair(graph)
            y = {u: f[u] / graph.degree[u] ** (0.5 * (scaling == "degree")) for u in graph}
            sign, pairs = (1, nx.non_edges(graph)) if "add" in method else (-1, non_bridges(graph))
            gains = [
                sign * ((y[u] - y[v]) ** 2 - gap * (y[u] ** 2 + y[v] ** 2))
                for u, v in [pair, *pairs]
            ]
            assert gains[0] == pytest.approx(max(gains), rel=2e-2, abs=1e-4)
            graph = flipped(graph, pair)


@pytest.mark.parametrize("grouped", [False, True])
def test_best_non_edges_are_those_of_the_full_table(grouped):
    for seed, count in product(range(20), (1, 7)):
        graph = connected(seed, 40, [60, 300, 740][seed % 3])
        d = live(graph).degree
        f = np.random.default_rng(seed).standard_cauchy(len(graph))

        def gain(u, v, f=f, d=d):
            if grouped:
                return -scores.eldan(0.3, f[u], f[v], d[u], d[v], d.sum())
            return scores.proxy(0.3, f[u], f[v])

        _, gains = best_non_edges(live(graph), count, gain, f, d if grouped else None)
        table = gain(*np.array(list(nx.non_edges(graph))).T)
        assert gains == pytest.approx(np.sort(table)[::-1][:count])


@pytest.mark.parametrize("method", ["exact-delete", "exact-add"])
def test_exact_makes_the_best_flip(method):
    graph = connected(3, 10, 16)
    for pair in rewired(graph, method, 3)[0]:
        pairs = nx.non_edges(graph) if "add" in method else non_bridges(graph)
        best = max(dense_gap(flipped(graph, other)) for other in pairs)
        graph = flipped(graph, pair)
        assert dense_gap(graph) == pytest.approx(best)


def test_eldans_criterion_on_the_ring():
    f = (3 * np.sin(np.pi * np.arange(8) / 4) + np.cos(np.pi * np.arange(8) / 4)) / np.sqrt(40)
    g = scores.eldan(1 - np.cos(np.pi / 4), f[0], f[3], 2, 2, 16)
    assert g == pytest.approx(0.003867, abs=5e-7)


@pytest.mark.parametrize("method", ["eldan-delete", "exact-delete"])
@pytest.mark.parametrize("stop", [False, True])
def test_the_best_deletion_on_the_braess_ring_is_found(method, stop):
    assert rewired(RING_WITH_CHORD, method, 1, stop=stop)[0] == [(1, 2)]


def test_no_certified_deletion_lowers_the_gap():
    certified = 0
    for graph in map(connected, range(30)):
        for row, edge in enumerate(graph.edges):
            after = flipped(graph, edge)
            if nx.is_connected(after) and criterion(live(graph), row, precise=True)[0] > 0:
                certified += 1
                assert dense_gap(after) > dense_gap(graph)
    assert certified > 40


@pytest.mark.parametrize("method", ["eldan-delete", "exact-delete", "exact-add"])
def test_with_stop_every_flip_raises_the_gap(method):
    flips_made = 0
    for graph in [RING_WITH_CHORD, SHAPES["ring"], *map(connected, range(8))]:
        pairs, _ = rewired(graph, method, 6, stop=True)
        gaps = [dense_gap(flipped(graph, *pairs[:done])) for done in range(len(pairs) + 1)]
        assert (np.diff(gaps) > 0).all()
        flips_made += len(pairs)
    assert flips_made > 10


def test_proxy_stops_when_no_deletion_is_expected_to_help():
    stopped = 0
    for graph in map(connected, range(12)):
        pairs, flips = rewired(graph, "proxy-delete", 100, stop=True)
        graph = flipped(graph, *pairs)
        gap, f = dense_eigenpair(graph)
        y = {u: f[u] / graph.degree[u] ** 0.5 for u in graph}
        assert all(scores.proxy(gap, y[u], y[v]) > -1e-4 for u, v in non_bridges(graph))
        assert ("expected" in flips.shortfall) == (not nx.is_tree(graph))
        stopped += "expected" in flips.shortfall
    assert stopped > 3


def test_fosr_joins_the_two_sides_of_a_bottleneck():
    ((u, v),), flips = rewired(nx.barbell_graph(8, 0), "fosr", 1)
    assert u < 8 <= v
    assert flips.gap_after > 1.5 * flips.gap_before


@pytest.mark.parametrize("method", ["random-delete", "random-add", "fosr", "sdrf"])
def test_the_seed_fixes_the_draw(method):
    first, again, other = (rewired(SHAPES["grid"], method, 8, seed=s)[0] for s in (1, 1, 2))
    assert first == again != other


def forman(graph, i, j):
    """Definition 1 of Topping et al., in sets."""
    a, b = set(graph[i]), set(graph[j])
    low, high = sorted([len(a), len(b)])
    own_a, own_b = a - b - {j}, b - a - {i}
    squares = [len(own_b & set(graph[k])) for k in own_a]
    squares += [len(own_a & set(graph[k])) for k in own_b]
    value = 2 / low + 2 / high - 2 + len(a & b) * (2 / high + 1 / low)
    value += np.count_nonzero(squares) / (max([*squares, 1]) * high)
    return 0.0 if low == 1 else value


def supports(graph, i, j):
    pairs = {tuple(sorted(pair)) for pair in product([i, *graph[i]], [j, *graph[j]])}
    return [(u, v) for u, v in sorted(pairs) if u != v and not graph.has_edge(u, v)]


def test_curvature_follows_its_definition():
    for graph in [SHAPES["grid"], SHAPES["bipartite"], *map(connected, range(20))]:
        found = sdrf.curvatures(sdrf.adjacency_of(live(graph)), live(graph).edges)
        assert found == pytest.approx([forman(graph, *edge) for edge in graph.edges])


def test_cold_sdrf_gives_the_most_curved_edge_its_best_support():
    for graph in map(connected, range(6)):
        for pair in rewired(graph, "sdrf", 8, temperature=1e-9)[0]:
            least = min(forman(graph, *edge) for edge in graph.edges)
            assert any(
                forman(flipped(graph, pair), *edge) + 1e-9
                > max(forman(flipped(graph, other), *edge) for other in supports(graph, *edge))
                for edge in graph.edges
                if forman(graph, *edge) < least + 1e-9
            )
            graph = flipped(graph, pair)


def test_sdrf_draws_by_softmax():
    graph, rng = connected(1, 9, 18), np.random.default_rng(0)
    edge = max(graph.edges, key=lambda edge: len(supports(graph, *edge)))
    adjacency, pairs = sdrf.adjacency_of(live(graph)), supports(graph, *edge)
    drawn = Counter(
        tuple(sorted(sdrf.draw_support(adjacency, *edge, 0.3, rng))) for _ in range(600)
    )
    weights = np.exp([forman(flipped(graph, pair), *edge) / 0.3 for pair in pairs])
    assert set(drawn) == set(pairs)
    assert [drawn[pair] / 600 for pair in pairs] == pytest.approx(weights / weights.sum(), abs=0.05)


def test_sdrf_removal_splits_nothing():
    pairs, flips = rewired(SHAPES["caves"], "sdrf", 25, remove_above=0.0)
    after = flipped(SHAPES["caves"], *pairs)
    assert len(flips.deleted) > 0
    assert nx.is_connected(after)
    assert flips.gap_after == pytest.approx(dense_gap(after))


@pytest.mark.parametrize(
    ("name", "deleted", "added"), [("Cora", 0.0075, 0.030), ("CiteSeer", 0.0031, 0.015)]
)
def test_gaps_after_fifty_flips(data_root, name, deleted, added):
    data, _ = load_graph(name, data_root=data_root)
    start = glt.spectral_gap(data)
    least = {"proxy-delete": deleted, "proxy-add": added}
    for method in ("proxy-delete", "proxy-add", "eldan-delete", "eldan-add"):
        assert glt.spectral_gap(glt.rewire(data, method, 50)) > least.get(method, 1.5 * start)
