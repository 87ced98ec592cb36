"""What a search means."""

import copy
import random
from itertools import pairwise

import networkx as nx
import numpy as np
import pytest
import torch
from support.graphs import same_ticket, same_tickets, small_graph
from torch_geometric.nn import GraphSAGE
from torch_geometric.nn.models import GCN

import glt

QUICK = {"rounds": 3, "epochs": 8, "hidden": 16, "progress": False}
EDGE_PRUNERS = ["ugs", "eldan", "proxy", "random", "degree", "guided"]


def search(data=None, **options):
    return glt.search(small_graph() if data is None else data, **QUICK | options)


def edge_set(edge_index):
    return {frozenset(arc) for arc in edge_index.T.tolist() if arc[0] != arc[1]}


def accuracy(logits, data, split):
    return (logits.argmax(1) == data.y)[data[split]].double().mean().item()


@pytest.mark.parametrize("engine", ["sparse", "torch"])
@pytest.mark.parametrize("pruner", EDGE_PRUNERS)
def test_each_row_describes_its_ticket(pruner, engine):
    data = small_graph(awkward=True)
    run = search(data, pruner=pruner, engine=engine, edge_rate=0.4, weight_rate=0.5)
    all_edges, all_weights = len(edge_set(data.edge_index)), 70 * 16 + 16 * 3
    tickets = [run.ticket(round=r) for r in range(4)]
    for r, ticket in enumerate(tickets):
        row, edges, pruned = ticket.result, edge_set(ticket.edge_index), ticket.data()
        assert len(edges) == row["edges"] == round(all_edges * 0.6**r)
        assert row["graph_sparsity"] == pytest.approx(1 - len(edges) / all_edges)
        nonzero = sum(int(w.count_nonzero()) for w in ticket.trained_state.values())
        assert nonzero == row["weights"] == round(all_weights * 0.5**r)
        assert row["weight_sparsity"] == pytest.approx(1 - nonzero / all_weights)

        stays = [u == v or frozenset((u, v)) in edges for u, v in data.edge_index.T.tolist()]
        assert torch.equal(ticket.edge_index, data.edge_index[:, stays])
        assert torch.equal(pruned.edge_weight, data.edge_weight[stays])
        messages = int((ticket.edge_index[0] != ticket.edge_index[1]).sum()) + 90
        assert row["macs"] == 90 * nonzero + messages * (16 + 3)

        graph = nx.Graph(map(tuple, edges))
        size = max(map(len, nx.connected_components(graph)))
        largest = [graph.subgraph(c) for c in nx.connected_components(graph) if len(c) == size]
        gaps = [np.sort(nx.normalized_laplacian_spectrum(part))[1] for part in largest]
        assert min(abs(row["spectral_gap"] - gap) for gap in gaps) < 1e-8

        stock = GCN(70, 16, 2, 3, bias=False).eval()
        stock.load_state_dict(ticket.trained_state)
        logits = stock(data.x, ticket.edge_index, pruned.edge_weight)
        assert accuracy(logits, data, "val_mask") == pytest.approx(row["val_score"])
        assert accuracy(logits, data, "test_mask") == pytest.approx(row["test_score"])
    for before, after in pairwise(tickets):
        assert edge_set(after.edge_index) < edge_set(before.edge_index)
        for name, mask in after.weight_masks.items():
            assert not (mask & ~before.weight_masks[name]).any()
            assert torch.equal(after.initial_state[name], before.initial_state[name])


@pytest.mark.parametrize("pruner", EDGE_PRUNERS)
def test_test_labels_reach_only_the_test_score(pruner):
    data, changed = small_graph(), small_graph()
    changed.y[data.test_mask] = torch.arange(int(data.test_mask.sum())) // 5  # new classes too
    a, b = (search(d, pruner=pruner) for d in (data, changed))
    assert all(same_ticket(a.ticket(round=r), b.ticket(round=r)) for r in range(4))
    assert list(a.results.val_score) == list(b.results.val_score)
    assert list(a.results.test_score) != list(b.results.test_score)


@pytest.mark.parametrize("pruner", ["eldan", "proxy", "degree"])
def test_structural_pruners_ignore_features_and_labels(pruner):
    other = small_graph().update({"x": small_graph(seed=1).x, "y": small_graph().y.roll(1)})
    a, b = (search(d, pruner=pruner, edge_rate=0.3).ticket(round=3) for d in (None, other))
    assert torch.equal(a.edge_index, b.edge_index)


@pytest.mark.parametrize("pruner", EDGE_PRUNERS)
def test_extreme_targets_are_met(pruner):
    run = search(pruner=pruner, graph_sparsity=0.999, weight_sparsity=0.998)
    last = run.ticket(round=3)
    assert (last.result["edges"], last.result["weights"]) == (0, 2)
    assert all(mask.any() for mask in last.weight_masks.values())


def test_none_means_a_rate_of_zero():
    assert set(search(pruner="none").results.graph_sparsity) == {0}
    assert set(search(weight_pruner="none").results.weight_sparsity) == {0}


def test_pruning_at_initialisation_takes_the_graph_first():
    results = search(pruner="proxy", graph_sparsity=0.5, prune_at_init=True).results
    assert list(results.edges[1:]) == [round(results.edges[0] * 0.5)] * 3
    assert list(results.weight_sparsity) == pytest.approx([0, 0.2, 0.36, 0.488], abs=1e-3)


def test_rewinding_goes_back_to_an_early_epoch():
    data, start = small_graph(), search(rounds=0, dropout=0).ticket().initial_state
    model = GCN(70, 16, 2, 3, bias=False)
    model.load_state_dict(start)
    adam = torch.optim.Adam(model.parameters(), 0.01, weight_decay=5e-4)
    for _ in range(3):
        adam.zero_grad()
        logits = model(data.x, data.edge_index)[data.train_mask]
        torch.nn.functional.cross_entropy(logits, data.y[data.train_mask]).backward()
        adam.step()
    rewound = search(dropout=0, rewind_epoch=3).ticket(round=2).initial_state
    torch.testing.assert_close(rewound, model.state_dict(), atol=5e-5, rtol=0)


def test_a_seed_fixes_the_result_whatever_ran_before():
    both, alone = search(seeds=[0, 1], engine="torch"), search(seeds=[1], engine="torch")
    assert same_ticket(both.ticket(1, 3), alone.ticket(1, 3))
    assert not same_ticket(both.ticket(0, 3), both.ticket(1, 3))


def test_controls_change_one_ingredient_each(monkeypatch):
    from glt.training.trial import Trial

    calls, train = [], Trial.train
    monkeypatch.setattr(Trial, "train", lambda *a, **k: calls.append(a[1:]) or train(*a, **k))
    run = search(rounds=1, edge_rate=0.5, controls=True)
    assert list(run.controls.control) == [
        "fresh-init",
        "random-edges",
        "random-weights",
        "no-edges",
        "narrow",
        "self-trained",
    ]
    (ticket,), (same, fresh), (other_edges, _), (other_weights, _), (no_edges, _) = calls[1:-2]
    assert same.covers(ticket) and ticket.covers(same)
    assert other_edges.edges.sum() == ticket.edges.sum() > no_edges.edges.sum() == 0
    assert not torch.equal(other_edges.edges, ticket.edges)
    for name, mask in ticket.weights.items():
        assert not torch.equal(fresh[name], run.ticket().initial_state[name])
        assert other_weights.weights[name].sum() == mask.sum()
    assert not torch.equal(*(next(iter(m.weights.values())) for m in (ticket, other_weights)))
    assert same_tickets(run, search(rounds=1, edge_rate=0.5))


@pytest.mark.parametrize("engine", ["sparse", "torch"])
def test_the_caller_is_left_as_found(engine, tmp_path, monkeypatch, two_threads):
    def surroundings():
        denormal = (torch.full((1 << 17,), 1e-39) * 0.5).count_nonzero()
        states = (
            random.getstate(),
            np.random.get_state()[1].tolist(),
            torch.get_rng_state().tolist(),
        )
        return states, torch.get_num_threads(), int(denormal), torch.is_grad_enabled()

    monkeypatch.chdir(tmp_path)
    data = small_graph()
    untouched, before = copy.deepcopy(data), surroundings()
    search(data, engine=engine, hidden=130, controls=True)
    assert surroundings() == before
    torch.testing.assert_close(data.to_dict(), untouched.to_dict(), atol=0, rtol=0)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("engine", ["sparse", "torch"])
def test_a_nan_loss_stops_the_search(engine):
    with pytest.raises(glt.GltError, match="NaN"):
        search(engine=engine, lr=1e30)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pruner": "proxi"}, "Did you mean 'proxy'"),
        ({"pruner": "magnitude"}, "magnitude is no edge pruner"),
        ({"weight_pruner": "magnitud"}, "Did you mean 'magnitude'"),
        ({"model": "sagee"}, "Did you mean 'sage'"),
        ({"epoch": 3}, "Did you mean 'epochs'"),
        ({"graph_sparsity": 80}, "0.8 for 80%"),
        ({"weight_rate": float("nan")}, "weight_rate is nan"),
        ({"edge_rate": 0.1, "graph_sparsity": 0.5}, "not both"),
        ({"rounds": 0, "graph_sparsity": 0.5}, "needs rounds"),
        ({"rounds": 2.5}, "whole number"),
        ({"rewind_epoch": 8}, "below the 8 epochs"),
        ({"seeds": []}, "seeds is empty"),
        ({"metric": "mae"}, "does not fit"),
        ({"device": "cuda:99"}, "not available"),
        ({"engine": "sparse", "layers": 3}, "two-layer gcn"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(options, message, tmp_path):
    with pytest.raises(glt.GltError, match=message):
        search(out=tmp_path / "run", **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "least"), [("Cora", 0.805), ("CiteSeer", 0.695), ("PubMed", 0.78)]
)
def test_dense_accuracy_on_the_citation_graphs(name, least, data_root):
    ticket = glt.search(name, rounds=0, data_root=data_root).ticket()
    assert ticket.result["test_score"] >= least
    data = ticket.data()
    stock = GCN(data.num_features, 512, 2, int(data.y.max()) + 1, dropout=0.5, bias=False)
    stock.load_state_dict(ticket.trained_state)
    found = accuracy(stock.eval()(data.x, data.edge_index), data, "test_mask")
    assert found == pytest.approx(ticket.result["test_score"])


def test_only_the_named_dataset_gets_its_published_settings(tmp_path):
    torch.save(small_graph(), tmp_path / "Cora.pt")
    assert search(tmp_path / "Cora.pt", rounds=0).config["lr"] == 0.01


def test_a_search_runs_where_gradients_are_off():
    with torch.inference_mode():
        run = search(engine="torch")
    assert same_tickets(run, search(engine="torch"))


def test_whole_numbers_that_cannot_be_classes_are_regressed():
    data = small_graph().update({"y": torch.arange(90.0) % 7 - 3})
    config = search(data).config
    assert (config["metric"], config["pruner"]) == ("mae", "guided")


def test_negative_edge_weights_are_refused_for_the_gcn():
    data = small_graph(awkward=True)
    with pytest.raises(glt.GltError, match="negative"):
        search(data.update({"edge_weight": -data.edge_weight}))


def sage(inputs, outputs):
    return GraphSAGE(inputs, 16, 2, outputs)


@pytest.mark.parametrize(("model", "per_unit"), [("gcn", 73), (sage, 146)])
def test_the_narrow_control_is_the_widest_unpruned_model_that_fits(model, per_unit, monkeypatch):
    from glt.training.trial import Trial

    calls, train = [], Trial.train
    monkeypatch.setattr(Trial, "train", lambda *a, **k: calls.append(a[1]) or train(*a, **k))
    options = {"hidden": 16} if model == "gcn" else {}
    run = glt.search(
        small_graph(), model=model, rounds=3, weight_rate=0.7, epochs=3, controls=True, **options
    )
    narrow = run.controls.query("control == 'narrow'")
    assert list(narrow["round"]) == [1, 2]  # in round 3 even one unit has too many weights
    cut = [m for m in calls if m.edges.all() and m.num_weights < calls[0].num_weights]
    assert [masks.num_weights for masks in cut] == [4 * per_unit, per_unit]
