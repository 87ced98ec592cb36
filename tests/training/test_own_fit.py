"""A user's `fit` gets what its script had, and cannot train on anything but the ticket."""

import copy

import pytest
import torch
import torch.nn.functional as F
from support.graphs import small_graph
from support.typed_graphs import films
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader, RandomNodeLoader
from torch_geometric.nn import GAE, GCN, GraphSAGE, global_mean_pool, to_hetero
from torch_geometric.transforms import RandomLinkSplit
from torch_geometric.utils import (
    add_random_edge,
    dropout_edge,
    stochastic_blockmodel_graph,
    to_torch_csr_tensor,
)

import glt

PRUNED = {"rounds": 1, "edge_rate": 0.4, "pruner": "random", "weight_pruner": "none"}
PRUNED |= {"progress": False}


def communities():
    torch.manual_seed(0)
    arcs = stochastic_blockmodel_graph([40] * 6, 0.002 + 0.2 * torch.eye(6))
    return Data(x=torch.eye(6).repeat_interleave(40, 0) + torch.randn(240, 6) / 2, edge_index=arcs)


def steps(model, loss, count=40):
    adam = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(count):
        adam.zero_grad()
        loss().backward()
        adam.step()


def link_fit(model, data):
    def loss():
        z = model(data.x, data.edge_index)[data.edge_label_index]
        return F.binary_cross_entropy_with_logits((z[0] * z[1]).sum(1), data.edge_label)

    steps(model, loss)


@pytest.mark.parametrize("split", [RandomLinkSplit(is_undirected=True), lambda graph: graph])
def test_a_link_fit_learns_from_non_edges(split):
    options = {"task": "links", "rounds": 0, "progress": False}
    run = glt.search(split(communities()), model=GCN(6, 16, 2), fit=link_fit, **options)
    assert run.results.test_score[0] > 0.85


@pytest.mark.parametrize(
    "options, ratio",
    [({"add_negative_train_samples": False}, 0), ({"neg_sampling_ratio": 2}, 2), (None, 0)],
)
def test_a_link_fit_gets_as_many_non_edges_as_its_script_had(options, ratio):
    graph, seen = communities(), []
    given = graph if options is None else RandomLinkSplit(is_undirected=True, **options)(graph)
    with pytest.warns(UserWarning, match="left the model"):
        fit = lambda model, data: seen.append(data)  # noqa: E731
        glt.search(given, model=GCN(6, 4, 2), fit=fit, task="links", rounds=0, progress=False)
    (data,) = seen
    assert (data.edge_label == 0).sum() == ratio * data.edge_label.sum()
    arcs = {*map(tuple, data.edge_index.T.tolist())}
    assert not arcs & {*map(tuple, data.neg_edge_label_index.T.tolist())}


def node_loss(model, graph):
    outputs = model(graph.x, graph.edge_index)
    return F.cross_entropy(outputs[graph.train_mask], graph.y[graph.train_mask])


@pytest.mark.parametrize(
    "returned",
    [lambda m: m, lambda m: m.state_dict(), lambda m: (0.9, m), lambda m: {"model": m, "log": []}],
)
def test_the_model_that_fit_returns_is_scored(returned):
    kept = []

    def fit(model, data):
        steps(model, lambda: node_loss(model, data))
        kept.append(copy.deepcopy(model))
        steps(model, lambda: -node_loss(model, data))
        return returned(kept[-1])

    ticket = glt.search(small_graph(), model=GCN(70, 8, 2, 3), fit=fit, **PRUNED).ticket(round=1)
    torch.testing.assert_close(ticket.trained_state, dict(kept[-1].state_dict()))


GRAPHS = {
    "a loader": lambda graph: next(iter(DataLoader([graph]))),
    "a sampler": lambda graph: next(iter(RandomNodeLoader(graph, num_parts=2))),
    "fewer edges": lambda g: copy.copy(g).update(
        {"edge_index": dropout_edge(g.edge_index, 0.3)[0]}
    ),
    "other features": lambda graph: copy.copy(graph).update({"x": F.dropout(graph.x)}),
}


@pytest.mark.parametrize("inductive", [False, True])
@pytest.mark.parametrize("graph_of", GRAPHS.values(), ids=GRAPHS)
def test_a_fit_on_the_unpruned_graph_is_refused_and_one_on_its_data_is_not(graph_of, inductive):
    whole, options = small_graph(), PRUNED | {"model": GCN(70, 8, 2, 3), "inductive": inductive}

    def right(model, data):
        steps(model, lambda: node_loss(model, graph_of(data)), 3)

    def wrong(model, data):
        steps(model.to(data.x.device), lambda: node_loss(model, graph_of(whole)), 3)

    assert len(glt.search(whole, fit=right, **options).results) == 2
    with pytest.raises(glt.GltError, match="build any loader inside fit"):
        glt.search(whole, fit=wrong, **options)


def test_a_fit_may_add_edges_and_validate_on_any_graph():
    whole = small_graph()

    def fit(model, data):
        with torch.no_grad():
            node_loss(model, whole)
        data.edge_index = add_random_edge(data.edge_index, 0.5)[0]
        steps(model, lambda: node_loss(model, data), 3)

    assert len(glt.search(whole, model=GCN(70, 8, 2, 3), fit=fit, **PRUNED).results) == 2


class Pooled(GCN):
    def forward(self, x, edge_index, batch):
        return global_mean_pool(super().forward(x, edge_index), batch)


def test_a_loader_of_unpruned_graphs_is_refused_though_all_nodes_look_alike():
    graphs = [small_graph(12, 20, seed=seed) for seed in range(30)]
    graphs = [
        Data(x=torch.ones(12, 1), edge_index=graph.edge_index, y=torch.tensor([number % 2]))
        for number, graph in enumerate(graphs)
    ]

    def fit_on(chosen):
        def fit(model, data):
            for b in DataLoader(chosen(data), 8, shuffle=True):
                steps(model, lambda b=b: F.cross_entropy(model(b.x, b.edge_index, b.batch), b.y), 1)

        return glt.search(graphs, model=Pooled(1, 4, 2, 2), fit=fit, **PRUNED)

    assert len(fit_on(lambda data: data[data.train_mask]).results) == 2
    with pytest.raises(glt.GltError, match="inside fit"):
        fit_on(lambda data: graphs)


def test_a_fit_on_the_unpruned_heterogeneous_graph_is_refused():
    whole = films()

    def fit_on(chosen):
        def fit(model, data):
            graph = chosen(data)
            steps(model, lambda: model(graph.x_dict, graph.edge_index_dict)["film"].mean(), 2)

        model = to_hetero(GraphSAGE(-1, 4, 2, 3), whole.metadata())
        return glt.search(whole, model=model, fit=fit, **PRUNED)

    assert len(fit_on(lambda data: data).results) == 2
    with pytest.raises(glt.GltError, match="inside fit"):
        fit_on(lambda data: whole)


def test_a_link_fit_may_draw_its_own_negatives_score_pruned_links_and_save_the_model(tmp_path):
    extra = []

    def fit(model, data):
        edge_label = torch.ones(data.edge_label_index.size(1))  # a variable, not the attribute
        extra.append(len(edge_label) - data.pos_edge_label_index.size(1))
        z = model.encode(data.x, data.edge_index)
        steps(model, lambda: model.recon_loss(z, data.edge_label_index), 1)
        torch.save(model.encoder, tmp_path / "best.pt")

    glt.search(communities(), model=GAE(GCN(6, 8, 2)), fit=fit, task="links", **PRUNED)
    assert extra == [0, 0]


def test_the_unpruned_graph_is_noticed_later_on_and_as_a_sparse_matrix():
    whole = small_graph()
    adj_t = to_torch_csr_tensor(whole.edge_index, size=90)

    def fit(model, data):
        steps(model, lambda: node_loss(model, data), 5)
        steps(model, lambda: model(data.x, adj_t).mean(), 20)

    with pytest.raises(glt.GltError, match="inside fit"):
        glt.search(whole, model=GraphSAGE(70, 8, 2, 3), fit=fit, **PRUNED)
