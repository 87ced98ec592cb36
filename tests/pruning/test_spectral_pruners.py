from types import SimpleNamespace

import networkx as nx
import numpy as np
import pytest
import torch
from glt.pruners.eldan import EldanDelete
from glt.pruners.proxy import ProxyDelete
from support.spectral import SHAPES, dense_eigenpair, dense_gap, edges_of, flipped, random_graph

import glt
from glt.spectral.arrays import as_pairs
from glt.spectral.deep import edge_spectra

both = pytest.mark.parametrize("pruner", [ProxyDelete(), EldanDelete(refresh=7)])


def select(pruner, graph, count, seed=0):
    edges, generator = torch.from_numpy(edges_of(graph)), torch.Generator().manual_seed(seed)
    state = SimpleNamespace(edges=edges, num_nodes=len(graph), generator=generator)
    return edges[:, pruner.select(state, count)].T.tolist()


def test_each_component_gets_its_own_eigenpair():
    graph = nx.disjoint_union_all([nx.path_graph(7), nx.empty_graph(2), nx.lollipop_graph(5, 9)])
    numbers = np.random.default_rng(0).permutation(len(graph)).tolist()
    graph = nx.relabel_nodes(graph, dict(enumerate(numbers)))
    found = edge_spectra(as_pairs(edges_of(graph)), len(graph), seed=0)
    for row, (u, v) in enumerate(graph.edges):
        part = graph.subgraph(nx.node_connected_component(graph, u))
        gap, f = dense_eigenpair(part)
        assert found.gap[row] == pytest.approx(gap, rel=1e-3)
        assert found.f_u[row] * found.f_v[row] == pytest.approx(f[u] * f[v], abs=2e-3)
        assert (found.d_u[row], found.volume[row]) == (graph.degree[u], 2 * part.size())


@both
def test_any_count_with_bridges_last_and_lone_nodes_after_them(pruner):
    for graph in map(random_graph, range(20)):
        assert select(pruner, graph, 0) == []
        order = select(pruner, graph, graph.size())
        assert sorted(map(tuple, order)) == sorted(graph.edges)
        pieces = nx.number_connected_components(graph)
        spare = graph.size() - len(graph) + pieces
        forest = flipped(graph, *order[:spare])
        assert nx.number_connected_components(forest) == pieces
        for edge in order[spare:]:
            inner = [e for e in forest.edges if min(forest.degree[u] for u in e) > 1]
            assert not inner or tuple(edge) in inner
            forest.remove_edge(*edge)


@both
def test_the_gap_widens(pruner):
    graph = nx.planted_partition_graph(2, 40, 0.3, 0.02, seed=0)
    assert dense_gap(flipped(graph, *select(pruner, graph, 60))) > 1.1 * dense_gap(graph)


@both
def test_the_generator_alone_breaks_ties(pruner):
    state = np.random.get_state()[1].copy(), torch.get_rng_state()
    matching = nx.Graph((2 * i, 2 * i + 1) for i in range(100))
    for graph in (matching, SHAPES["grid"]):
        first, again, other = (select(pruner, graph, 10, seed) for seed in (1, 1, 2))
        assert first == again != other
    assert (np.random.get_state()[1] == state[0]).all()
    assert torch.get_rng_state().equal(state[1])


@pytest.mark.parametrize("options", [{"refresh": 0}, {"max_refreshes": 1.5}, {"scaling": "degre"}])
def test_bad_options_are_refused(options):
    with pytest.raises(glt.GltError, match=next(iter(options))):
        ProxyDelete(**options)
