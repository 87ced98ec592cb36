"""Mini-batches, the models around them, and ticket searches on datasets of many graphs."""

import networkx as nx
import numpy as np
import pytest
import torch
from sklearn import metrics
from support.graphs import same_ticket
from support.small_graphs import small_graphs
from torch_geometric.data import Batch
from torch_geometric.nn import GCN, global_mean_pool

import glt
from glt.data.sources import load_dataset
from glt.graphs.attributes import keep_arcs
from glt.graphs.edges import pair_arcs
from glt.models.builtin import MODELS
from glt.settings import Training
from glt.tasks.objectives import Classes
from glt.tasks.samplers import GraphBatches

QUICK = {"hidden": 16, "layers": 2, "epochs": 2, "batch_size": 8, "progress": False}


def dense_gap(graph):
    component = graph.subgraph(max(nx.connected_components(graph), key=len))
    laplacian = nx.normalized_laplacian_matrix(component).toarray()
    return np.linalg.eigvalsh(laplacian)[1] if len(component) > 1 else 0.0


@pytest.mark.parametrize("task", ["class", "node"])
@pytest.mark.parametrize("batch_size", [1, 7, 100])
def test_shuffled_batches_of_pruned_graphs_are_those_of_pyg(task, batch_size):
    torch.manual_seed(0)
    graphs = small_graphs(task)
    data = load_dataset(graphs).split(0)
    pairing = pair_arcs(data.edge_index, data.num_nodes)
    edge_mask = torch.rand(pairing.edges.size(1)) < 0.7
    arc_masks = pairing.arcs_of(edge_mask).split([graph.num_edges for graph in graphs])
    batches = GraphBatches(data, pairing, edge_mask, Training(batch_size=batch_size))
    seen = []
    for batch in batches.covering(data.train_mask.nonzero().flatten(), shuffle=True):
        numbers = data.batch[batch.items].unique_consecutive() if task == "node" else batch.items
        stock = Batch.from_data_list([keep_arcs(graphs[n], arc_masks[n]) for n in numbers])
        ours = batch.graph.to_dict() | {"y": data.y[batch.items]}
        for key in ("x", "edge_index", "y", "batch", "edge_weight", "edge_attr"):
            assert ours[key].tolist() == stock[key].tolist(), key
        assert len(numbers) <= batch_size
        seen += numbers.tolist()
    assert seen != sorted(seen) == list(range(24))


@pytest.mark.parametrize(
    ("task", "metric", "stock"),
    [
        ("class", "accuracy", lambda y, out: metrics.accuracy_score(y, out.argmax(1))),
        ("multilabel", "average-precision", metrics.average_precision_score),
        ("regression", "mae", metrics.mean_absolute_error),
        ("node", "macro-f1", lambda y, out: metrics.f1_score(y, out.argmax(1), average="macro")),
    ],
)
@pytest.mark.parametrize("learned", [False, True])
def test_each_task_is_learned_and_scored_by_its_metric(task, metric, stock, learned):
    graphs = small_graphs(task, categories=True)
    options = QUICK | ({"epochs": 15} if learned else {"lr": 1e-9})
    run = glt.search(graphs, model="gin", rounds=0, **options)
    row, test = run.rows()[0], Batch.from_data_list(graphs[32:])
    outputs = run.ticket().model()(test.x, test.edge_index, test.batch).detach()
    assert row["metric"] == metric
    assert row["test_score"] == pytest.approx(stock(test.y.numpy(), outputs.numpy()), rel=1e-4)
    if learned:
        assert row["test_score"] < 0.2 if metric == "mae" else row["test_score"] > 0.85


def test_two_skewed_classes_of_graphs_are_scored_by_roc_auc():
    graphs = small_graphs()
    for number, graph in enumerate(graphs):
        graph.y = torch.tensor([int(number % 8 == 0)])
    assert Classes.defaults(load_dataset(graphs), {})["metric"] == "roc-auc"


@pytest.mark.parametrize("name", [name for name in MODELS if MODELS[name].reads_graph])
def test_every_model_finds_tickets_and_sees_each_graph_on_its_own(name):
    graphs = small_graphs(categories=True)
    run = glt.search(graphs, model=name, rounds=1, edge_rate=0.3, **QUICK)
    total = sum(graph.num_edges for graph in graphs) // 2
    assert run.config["pruner"] == "proxy"
    assert [row["edges"] for row in run.rows()] == [total, round(0.7 * total)]

    model = run.ticket(round=1).model()

    def outputs(some):
        batch = Batch.from_data_list(some)
        return model(batch.x, batch.edge_index, batch.batch, batch.edge_weight)

    alone = torch.cat([outputs([graph]) for graph in graphs[:6]])
    torch.testing.assert_close(outputs(graphs[:6]), alone, atol=1e-4, rtol=1e-3)
    graphs[0].x[0, 0] = 2
    with pytest.raises(glt.GltError, match="category beyond"):
        outputs(graphs[:1])


def test_the_gap_is_a_mean_and_the_head_costs_once_a_graph(tmp_path):
    graphs = small_graphs()
    glt.search(graphs, model="gcn", rounds=1, edge_rate=0.4, out=tmp_path, **QUICK)
    ticket = glt.load(tmp_path).ticket(round=1)
    data = ticket.data()
    assert torch.equal(torch.load(ticket.export(tmp_path / "t.pt")[0])["batch"], data.batch)
    whole = nx.empty_graph(data.num_nodes)
    whole.add_edges_from(data.edge_index.T.tolist())
    each = [whole.subgraph((data.batch == n).nonzero().flatten().tolist()) for n in range(40)]
    assert ticket.result["spectral_gap"] == pytest.approx(np.mean([dense_gap(g) for g in each]))
    assert data.edge_index[0].bincount(minlength=data.num_nodes)[data.batch >= 32].sum() < sum(
        graph.num_edges for graph in graphs[32:]
    )

    left = {name: int(mask.sum()) for name, mask in ticket.weight_masks.items()}
    products = sum(n * (40 if "head" in name else data.num_nodes) for name, n in left.items())
    assert ticket.result["macs"] == products + 2 * 16 * (data.num_edges + data.num_nodes)


def test_pooling_is_standardised_for_the_trained_weights():
    graphs = small_graphs()
    run = glt.search(graphs, model="res-gcn", rounds=0, **QUICK | {"batch_size": 12})
    model, train, seen = run.ticket().model(), Batch.from_data_list(graphs[:24]), []
    model.pooling.register_forward_hook(lambda *call: seen.append(call[-1]))
    model(train.x, train.edge_index, train.batch, train.edge_weight)
    torch.testing.assert_close(seen[0].mean(dim=0), model.pooling.bias, atol=1e-3, rtol=0)


def test_test_labels_reach_no_ticket():
    graphs, flipped = small_graphs(), small_graphs()
    for graph in flipped[32:]:
        graph.y = 1 - graph.y
    a, b = (glt.search(data, model="gin", rounds=1, **QUICK) for data in (graphs, flipped))
    assert same_ticket(a.ticket(round=1), b.ticket(round=1))
    assert a.rows()[1]["test_score"] == pytest.approx(1 - b.rows()[1]["test_score"])


def test_one_graph_a_step():
    run = glt.search(small_graphs(), model="sage", rounds=0, **QUICK | {"batch_size": 1})
    assert run.rows()[0]["test_score"] > 0.85


def test_an_edge_pruner_that_needs_labels_is_refused():
    with pytest.raises(glt.GltError, match="labels must stay unseen"):
        glt.search(small_graphs(), pruner="ugs")


@pytest.mark.parametrize("task", ["class", "multilabel", "regression", "node"])
def test_guided_prunes_held_out_graphs_without_their_labels(task):
    graphs, options = small_graphs(task), {"rounds": 1, "epochs": 2, "edge_rate": 0.4, "layers": 3}
    options |= {"student_epochs": 2}
    first = glt.search(graphs, pruner="guided", batch_size=16, **options).ticket(round=1)
    for graph in graphs[32:]:
        graph.y = 1 - graph.y.clamp(max=1)
    second = glt.search(graphs, pruner="guided", batch_size=16, **options).ticket(round=1)
    assert same_ticket(first, second)
    assert first.result["test_score"] != second.result["test_score"]


def test_a_users_model_is_given_batch_and_must_pool():
    class Pooled(GCN):
        def forward(self, x, edge_index, batch):
            return global_mean_pool(super().forward(x, edge_index), batch)

    options = {"rounds": 1, "epochs": 2, "progress": False}
    run = glt.search(small_graphs(), model=Pooled(3, 8, 2, 2), **options)
    assert run.rows()[1]["weights"] == round(0.8 * (3 * 8 + 8 * 2))
    with pytest.raises(glt.GltError, match="a row per graph"):
        glt.search(small_graphs(), model=GCN(3, 8, 2, 2), **options)


def test_gin_learns_proteins(data_root):
    run = glt.search("PROTEINS", data_root=data_root, model="gin", rounds=0, epochs=8)
    assert run.config["metric"] == "accuracy"
    assert run.rows()[0]["val_score"] >= 0.7
