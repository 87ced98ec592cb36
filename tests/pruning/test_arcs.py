"""Pruning by arcs, and UGS's own network."""

import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from support.graphs import small_graph
from support.small_graphs import small_graphs
from support.typed_graphs import films
from torch.testing import assert_close
from torch_geometric.nn import GraphSAGE
from torch_geometric.utils import to_dense_adj

import glt
from glt.jobs.search_plan import plan_search

QUICK = {"arcs": True, "rounds": 1, "epochs": 5, "hidden": 8, "edge_rate": 0.5}


def trial_of(data, **options):
    search = plan_search(data, {"arcs": True, **options})
    return search.setup.trial(0, search.config)


@pytest.mark.parametrize("pruner", ["ugs", "guided", "proxy", "degree", "jaccard", "resistance"])
def test_each_direction_is_counted_pruned_and_exported(pruner, tmp_path):
    data = small_graph()
    glt.search(data, pruner=pruner, out=tmp_path, **QUICK)
    ticket = glt.load(tmp_path).ticket(round=1)
    pruned = ticket.data()
    assert pruned.num_edges == ticket.result["edges"] == data.num_edges // 2
    right = ticket.model()(pruned.x, pruned.edge_index).argmax(dim=1) == data.y
    assert ticket.result["test_score"] == pytest.approx(float(right[data.test_mask].float().mean()))
    assert ticket.result["spectral_gap"] == pytest.approx(glt.spectral_gap(pruned), abs=1e-4)
    (file,) = ticket.export(tmp_path / "edges.csv")
    assert pd.read_csv(file).values.tolist() == pruned.edge_index.T.tolist()
    assert pruned.is_directed() or pruner not in ("ugs", "guided")


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (small_graph(), {"task": "links"}),
        (small_graph(), {"fanout": "3,3"}),
        (small_graph(), {"inductive": True, "pruner": "random"}),
        (films(), {"model": "sage"}),
        (small_graphs("class"), {"pruner": "random"}),
    ],
)
def test_any_task_counts_twice_as_many(data, options):
    by_arcs, by_edges = (glt.search(data, **QUICK | options | {"arcs": a}) for a in (True, False))
    assert by_arcs.rows()[0]["edges"] == 2 * by_edges.rows()[0]["edges"]
    assert by_arcs.rows()[1]["graph_sparsity"] == pytest.approx(0.5, abs=0.01)


def test_the_rule_for_a_new_graph_goes_by_arcs_too():
    ticket = glt.search(small_graph(), pruner="random", **QUICK).ticket(round=1)
    assert ticket.sparsify(small_graph(seed=1)).is_directed()


def test_each_arc_of_a_users_model_has_a_gradient_of_its_own():
    data, model = small_graph(), GraphSAGE(70, 8, 1, 3)
    trial = trial_of(data, model=model)
    found = trial.engine.gradients(trial.initial, trial.dense, lambda z: z.sin().sum()).edges
    masks, conv = torch.ones(data.num_edges, requires_grad=True), model.convs[0]
    adjacency = to_dense_adj(data.edge_index, edge_attr=masks, max_num_nodes=90)[0].T
    means = adjacency @ data.x / adjacency.detach().sum(dim=1, keepdim=True).clamp(min=1)
    (conv.lin_l(means) + conv.lin_r(data.x)).sin().sum().backward()
    assert_close(found, masks.grad)


@pytest.mark.parametrize("engine", ["sparse", "torch"])
@pytest.mark.parametrize("dense_features", [False, True])
def test_ugs_gcn_is_its_formula_with_signed_masks(engine, dense_features):
    torch.manual_seed(0)
    data = small_graph()
    data.x += dense_features * torch.rand_like(data.x)
    trial = trial_of(data, model="ugs-gcn", hidden=8, engine=engine)
    edges = (torch.rand(data.num_edges) - 0.15) * (torch.rand(data.num_edges) < 0.8)

    def loss(logits):
        return F.cross_entropy(logits[data.train_mask], data.y[data.train_mask])

    found = trial.engine.gradients(trial.initial, trial.dense._replace(edges=edges), loss)
    first, second = (w.clone().requires_grad_() for w in trial.initial.values())
    sent = to_dense_adj(data.edge_index, edge_attr=edges.requires_grad_(), max_num_nodes=90)[0]
    sent = sent + torch.eye(90)
    root = sent.sum(dim=1).rsqrt().diag()
    spread = root @ sent.T @ root
    loss(spread @ (spread @ data.x @ first.T).relu() @ second.T).backward()
    assert_close(found.edges, edges.grad * (edges != 0))
    assert_close(list(found.weights.values()), [first.grad, second.grad])


@pytest.mark.parametrize("engine", ["sparse", "torch"])
def test_masks_that_leave_no_positive_degree_stop_nothing(engine):
    options = {"model": "ugs-gcn", "pruner": "ugs", "lr": 0.9, "s1": 1.0, "epochs": 30}
    run = glt.search(small_graph(edges=900), engine=engine, **QUICK | options)
    assert run.results.val_score.notna().all()
