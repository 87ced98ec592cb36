"""The local edge rule against a plain loop, and in requests against the whole graph."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.graphs import small_graph
from torch_geometric.data import Data
from torch_geometric.utils import k_hop_subgraph

from glt.models.features_only import FeaturesOnly, OutputForm
from glt.pruning.local_rule import OWN_SHARE, Cap, LocalRule


def mlp(features=70):
    torch.manual_seed(0)
    return FeaturesOnly(features, 8, OutputForm(3, False, None))


@pytest.mark.parametrize("values", [2**22, 50])
def test_each_node_keeps_the_neighbours_nearest_to_its_neighbourhood(values, monkeypatch):
    monkeypatch.setattr("glt.pruning.local_rule.VALUES", values)
    data, model = small_graph(60, 300), mlp()
    (sources, targets), beliefs = data.edge_index, model(data.x).softmax(dim=1)
    kept = LocalRule(model, 2, "class")(data.x, data.edge_index)
    for node in targets.unique():
        around = sources[targets == node]
        centre = OWN_SHARE * beliefs[node] + (1 - OWN_SHARE) * beliefs[around].mean(dim=0)
        best = sorted(around.tolist(), key=lambda n: (beliefs[n] - centre).norm())[:2]
        assert {*sources[kept & (targets == node)].tolist()} == {*best}
    assert kept.equal(LocalRule(model, 2, "class")(data.x.to_sparse_csr(), data.edge_index))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(seed=st.integers(0, 999), arcs=st.integers(0, 300), kinds=st.sampled_from([1, 3, 1000]))
def test_a_node_has_the_same_arcs_in_any_request_and_is_never_cut_off(seed, arcs, kinds):
    rule = LocalRule(mlp(5), 2, "class")
    torch.manual_seed(seed)
    x, edge_index = torch.randn(kinds, 5)[torch.randint(kinds, (30,))], torch.randint(30, (2, arcs))
    kept, is_loop = rule(x, edge_index), edge_index[0] == edge_index[1]
    assert edge_index[1, kept & ~is_loop].unique().equal(edge_index[1, ~is_loop].unique())
    assert kept[is_loop].all()

    nodes, ends, (centre,), inside = k_hop_subgraph(0, 1, edge_index, True, num_nodes=30)
    order, turn = torch.randperm(len(nodes)), torch.randperm(ends.size(1))
    in_request = rule(x[nodes[order]], order.argsort()[ends[:, turn]])
    into_centre = ends[1, turn] == centre
    assert in_request[into_centre].equal(kept[inside][turn][into_centre])


def test_a_cap_binds_on_validations_graph_as_it_will_on_the_whole():
    cap = Cap(mlp(), arcs=2, nodes=100, target="class")
    assert [cap.for_graph(Data(num_nodes=n)).cap for n in (60, 100, 125, 1000)] == [2, 2, 2, 20]
