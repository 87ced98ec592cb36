import networkx as nx
import numpy as np
import pytest
import torch
from support.spectral import RING_WITH_CHORD, SHAPES, dense_gap, edges_of, flipped, random_graph
from torch_geometric.data import Data

import glt
from glt.data.sources import load_graph
from glt.spectral import solver
from glt.spectral.arrays import as_pairs
from glt.spectral.factor import factorize, precondition
from glt.spectral.gap import largest_component_gap
from glt.spectral.graph import Graph


def gap_of(graph):
    return largest_component_gap(edges_of(graph), len(graph)).value


def test_random_graphs_agree_with_dense_eigh():
    graphs = [random_graph(seed, 90) for seed in range(300)]
    assert sum(not nx.is_connected(graph) for graph in graphs) > 100
    for graph in graphs:
        assert gap_of(graph) == pytest.approx(dense_gap(graph), abs=1e-10)


@pytest.mark.parametrize("name", SHAPES)
def test_awkward_shapes_agree_with_dense_eigh(name):
    assert gap_of(SHAPES[name]) == pytest.approx(dense_gap(SHAPES[name]), abs=1e-10)


def test_long_path_keeps_the_digits_of_its_tiny_gap():
    nodes = np.random.default_rng(0).permutation(100_000)
    gap = largest_component_gap(np.stack([nodes[:-1], nodes[1:]]), len(nodes)).value
    assert gap == pytest.approx(2 * np.sin(np.pi / 2 / 99_999) ** 2, rel=1e-8, abs=0)


def test_expander_with_a_long_tail():
    graph = nx.random_regular_graph(8, 400, seed=1)
    nx.add_path(graph, range(399, 900))
    assert gap_of(graph) == pytest.approx(dense_gap(graph), rel=1e-8)


def test_braess_ring():
    graphs = [flipped(RING_WITH_CHORD, *pairs) for pairs in ([(0, 3)], [], [(0, 5)], [(4, 7)])]
    gaps = [0.292893, 0.282871, 0.354503, 0.271286]
    assert [gap_of(graph) for graph in graphs] == pytest.approx(gaps, abs=5e-7)


@pytest.mark.parametrize(
    ("source", "gap"),
    [
        ("Cora", 0.004784),
        ("CiteSeer", 0.001555),
        ("minesweeper", 0.000376),
        ("npz/texas.npz", 0.063228),
        ("npz/chameleon_filtered.npz", 0.006308),
        ("npz/squirrel_filtered.npz", 0.051382),
    ],
)
def test_known_gaps(data_root, source, gap):
    data, _ = load_graph(data_root / source if "/" in source else source, data_root=data_root)
    assert glt.spectral_gap(data) == pytest.approx(gap, abs=5e-7)


def test_directions_repeats_loops_and_weights_play_no_part():
    arcs = torch.from_numpy(edges_of(RING_WITH_CHORD))
    messy = torch.cat([arcs, arcs.flip(0)[:, :4], torch.tensor([[2], [2]])], dim=1)
    data = Data(edge_index=messy, edge_weight=torch.arange(14.0), num_nodes=11)
    assert glt.spectral_gap(data) == glt.spectral_gap(arcs) == pytest.approx(0.282871, abs=5e-7)


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (torch.empty(2, 0, dtype=torch.long), "no nodes"),
        (Data(edge_index=torch.tensor([[1], [1]]), num_nodes=3), "no edges"),
        (torch.tensor([[0, 1], [1, 2], [2, 0]]), "shape"),
        (torch.tensor([[0, -1], [1, 2]]), "not a node"),
        ([[0], [1]], "not list"),
    ],
)
def test_graphs_without_a_gap_are_refused(graph, message):
    with pytest.raises(glt.GltError, match=message):
        glt.spectral_gap(graph)


def test_an_unconverged_answer_is_an_error(monkeypatch):
    monkeypatch.setattr(solver, "MAX_STEPS", 3)
    for call in (glt.spectral_gap, lambda arcs: glt.rewire(arcs, "proxy-add", 1)):
        with pytest.raises(glt.GltError, match="did not converge"):
            call(torch.from_numpy(edges_of(SHAPES["grid"])))


@pytest.mark.parametrize("name", ["tree", "ring", "star"])
def test_factor_is_exact_on_trees_and_rings(name):
    graph = SHAPES[name]
    residual, out = np.random.default_rng(0).normal(size=(2, len(graph)))
    residual -= residual.mean()
    precondition(factorize(as_pairs(edges_of(graph)), len(graph)), residual, out)
    assert nx.laplacian_matrix(graph) @ out == pytest.approx(residual)


@pytest.mark.parametrize("name", ["ring", "grid", "barbell", "caves", "hypercube", "expander"])
def test_eigenpair_is_followed_from_flip_to_flip(name):
    graph, rng = SHAPES[name], np.random.default_rng(0)
    followed = Graph(as_pairs(edges_of(graph)), len(graph))
    followed.eigenpair()
    for step in range(30):
        pair = rng.choice(list(nx.non_edges(graph)))
        row = rng.integers(len(followed.edges))
        if step % 2 and nx.is_connected(flipped(graph, followed.edges[row].tolist())):
            pair = followed.edges[row]
            followed.delete(np.array([row]))
        else:
            followed.add(pair[None].astype(np.uint32))
        graph = flipped(graph, pair.tolist())
        assert followed.eigenpair()[0] == pytest.approx(dense_gap(graph), rel=2e-3)
