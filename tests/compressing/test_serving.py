"""Workloads, budgets, and the model that is handed over."""

from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from support.graphs import small_graph
from torch.testing import assert_close
from torch_geometric.data import Data
from torch_geometric.nn import GCN, GraphSAGE
from torch_geometric.utils import k_hop_subgraph, to_undirected

import glt
from glt.cli.main import main
from glt.jobs.setup import set_up
from glt.models.features_only import OutputForm
from glt.tickets.calibration import Calibration
from glt.tickets.latency import in_turns
from glt.tickets.workloads import hops_of

QUICK = {"epochs": 25, "recovery_epochs": 20, "progress": False}


def crowded(signal=0.4, alike=0.9):
    """Two classes, and twenty neighbours a node, of which this share is in its class."""
    torch.manual_seed(0)
    y, sources, targets = torch.arange(1000) % 2, *torch.randint(1000, (2, 10_000))
    targets = targets // 2 * 2 + (y[sources] + (torch.rand(10_000) > alike)) % 2
    x = torch.randn(1000, 6) + signal * (2 * y[:, None] - 1)
    return Data(x=x, y=y, edge_index=to_undirected(torch.stack([sources, targets])))


def test_nodes_are_served_from_a_thinned_graph_by_files_that_need_torch_alone(tmp_path, capsys):
    data = crowded()
    data.x = 100 * data.x + 5000  # which the rule must scale as the model does
    torch.save(data, tmp_path / "graph.pt")
    command = "--model gcn --hidden 16 --epochs 25 --recovery-epochs 20 --tolerance 0.05 --controls"
    command = ["compress", str(tmp_path / "graph.pt"), *command.split(), "--serve", "nodes"]
    assert main([*command, "--out", str(tmp_path / "run")]) == 0
    said, run = capsys.readouterr().out, glt.load(tmp_path / "run")
    ticket = run.ticket()
    assert "keeps its best 2 incoming arcs" in said and "A request holds 3 hops" in said
    assert list(run.controls.control) == ["narrow", "random-cap", "mlp"]

    thinned = ticket.sparsify(data)
    assert thinned.edge_index.equal(ticket.edge_index) and thinned.num_edges < data.num_edges / 8
    files = ticket.export(tmp_path / "model.pt2")
    assert [file.name for file in files] == ["model.pt2", "model.edges.pt2"]
    program, rule = (torch.export.load(file).module() for file in files)
    assert data.edge_index[:, rule(data.x, data.edge_index)].equal(ticket.edge_index)
    assert not len(rule(data.x[:1], data.edge_index[:, :0]))

    outputs, split = program(data.x, ticket.edge_index), ticket.data()
    nodes, ends, place, _ = k_hop_subgraph(7, 3, thinned.edge_index, True, directed=True)
    assert_close(program(data.x[nodes], ends)[place], outputs[7:8], atol=1e-4, rtol=0)
    before = run.ticket(round=0).model()(data.x, data.edge_index)
    flips = (before.argmax(dim=1) != outputs.argmax(dim=1))[split.test_mask].float().mean()
    assert run.conclusion(0)["flips"] == pytest.approx(float(flips))
    with pytest.raises(glt.GltError, match="x, of 6 columns"):
        ticket.sparsify(Data(edge_index=data.edge_index, num_nodes=1000))


@pytest.mark.parametrize("pays", [False, True])
def test_a_whole_graph_loses_edges_only_where_that_saves_time(pays, monkeypatch):
    monkeypatch.setattr("glt.jobs.serving._is_faster", lambda *_: pays)
    run = glt.compress(crowded(), model="gcn", hidden=4, tolerance=0.05, **QUICK)
    assert bool(run.winner()["graph_sparsity"]) == pays


def test_a_rival_whose_scores_tie_does_not_take_the_thresholds_over():
    data = crowded(alike=0.55)
    data.x = (2.0 * data.y[:, None] - 1).repeat(1, 6)  # so that an MLP has only two scores
    run = glt.compress(data, model=lambda *_: GCN(6, 256, 2, 2), **QUICK)
    mlps = run.results.query("student == 'mlp'")
    assert mlps.accepted.all() and mlps.val_score.max() > run.winner()["val_score"] + 0.002
    assert run.winner()["student"] != "mlp"


def test_a_slow_first_call_is_not_what_is_timed():
    assert in_turns(iter([6000.0, 2000.0]).__next__) == [2000]


def test_an_mlp_is_handed_over_where_the_graph_only_misleads(tmp_path):
    class Probabilities(GCN):
        def forward(self, x, edge_index):
            return super().forward(x, edge_index).squeeze(1).sigmoid()

    data, build = crowded(signal=0.5, alike=0.55), lambda *_: Probabilities(6, 256, 2, 1)
    glt.compress(data, model=build, serve="nodes", out=tmp_path / "run", **QUICK)
    run = glt.load(tmp_path / "run")
    ticket = run.ticket()
    assert ticket.result["student"] == "mlp" and ticket.result["test_score"] > 0.9
    imitating, from_scratch = run.results.query("student == 'mlp'").val_score
    assert ticket.result["val_score"] >= max(imitating, from_scratch) - 0.002
    assert not ticket.sparsify(data).edge_index.diff(dim=0).any()
    outputs, test = ticket.compact(build)(data.x, data.edge_index), ticket.data().test_mask
    assert outputs.shape == (1000,) and 0 <= outputs.min() < outputs.max() <= 1
    reference = run.ticket(round=0).model(build)(data.x, data.edge_index)
    cut = reference[test].quantile(0.75)
    assert (outputs[test] > cut).float().mean() == pytest.approx(0.25, abs=0.15)


@pytest.mark.parametrize(
    "form", [(1, True, "sigmoid"), (2, False, "log_softmax"), (3, False, None)]
)
def test_recalibration_keeps_the_ranking_and_restores_the_tails(form):
    torch.manual_seed(0)
    form, columns = OutputForm(*form), 3 if form[0] == 3 else 1
    theirs = torch.randn(40_000, columns).exp() - 3
    ours = (theirs + 3 + torch.rand_like(theirs)).log()
    calibration = Calibration.between(ours[::2], theirs[::2], form)
    calibration, ours, theirs = (
        Calibration.from_lists(calibration.as_lists()),
        ours[1::2],
        theirs[1::2],
    )
    if form.flat:
        found = calibration(ours[:, 0].sigmoid()).logit()[:, None]
    elif form.ends_in:
        logs = calibration(F.pad(ours, (1, 0)).log_softmax(dim=1))
        assert_close(logs.exp().sum(dim=1), torch.ones(len(logs)))
        found = logs.diff()
    else:
        found = calibration(ours)
    assert (found.gather(0, ours.argsort(dim=0)).diff(dim=0)[:19_000] > -1e-3).all()
    for top in (0.1, 0.05, 0.02):
        alerts = (found > theirs.quantile(1 - top, dim=0)).float().mean(dim=0)
        assert_close(alerts, torch.full((columns,), top), rtol=0.2, atol=0)
    assert Calibration.between(theirs, theirs, form) is None


def test_recalibration_gets_past_tied_scores():
    theirs = torch.randn(20_000, 1, generator=torch.Generator().manual_seed(0))
    ours = 0.5 * theirs.relu()
    found = Calibration.between(ours, theirs, OutputForm(1, False, None))(ours)
    assert (found > theirs.quantile(0.98)).float().mean() == pytest.approx(0.02, rel=0.1)


def test_the_mlp_learns_targets_in_any_units():
    data = crowded()
    data.y = 3e5 + 5e4 * data.x[:, 0]
    (exact := GraphSAGE(6, 1, 1).requires_grad_(False)).convs[0].lin_l.bias.fill_(3e5)
    exact.convs[0].lin_r.weight[0, 0] = 5e4
    run = glt.compress(data, model=exact, split_seed=0, **QUICK | {"recovery_epochs": 150})
    assert run.results.set_index("student").test_score["mlp"] < 1e4


def test_a_result_that_times_slower_than_the_reference_gives_way(monkeypatch):
    def slower_with_a_rule(self, spec, rule, program):
        return {"before_ms": 1.0, "after_ms": 2.0 if rule else 1.0}

    monkeypatch.setattr("glt.jobs.serving.Serving.compare", slower_with_a_rule)
    monkeypatch.setattr("glt.jobs.compress.is_clearly_less", lambda a, b: a < b)
    run = glt.compress(crowded(), model="gcn", hidden=4, tolerance=0.05, serve="nodes", **QUICK)
    assert run.results.query("cap == 2").accepted.any()
    assert not run.rounds()[run.conclusion(0)["round"]]["graph_sparsity"]


def test_a_rival_that_cannot_be_trained_is_left_out(tmp_path, monkeypatch):
    def diverge(_):
        raise glt.GltError("The loss turned NaN")

    monkeypatch.setattr("glt.jobs.compress_rounds.draw_anew", diverge)
    options = {"model": "gcn", "hidden": 4, "pruner": "none", "out": tmp_path} | QUICK
    glt.compress(small_graph(300, 900), tolerance=0.3, max_bytes=300, **options)
    results = glt.load(tmp_path).results
    assert list(results["round"]) == list(results.index) and "from scratch" not in {
        *results.student
    }


def test_another_budget_or_tolerance_reuses_the_rounds(tmp_path):
    data, options = small_graph(300, 900), {"model": "gcn", "hidden": 16, "pruner": "none"} | QUICK

    def records():
        return {path: path.stat().st_mtime_ns for path in Path(tmp_path).rglob("round-*")}

    loose = glt.compress(data, tolerance=0.3, out=tmp_path, **options).winner()
    before = records()
    tight = glt.compress(data, tolerance=0.01, out=tmp_path, **options)
    alone = glt.compress(data, tolerance=0.01, **options)
    assert_close(tight.ticket().trained_state, alone.ticket().trained_state, atol=0, rtol=0)
    assert tight.winner()["bytes"] > loose["bytes"] and before.items() <= records().items()
    assert list(tight.results.accepted) == list(tight.results.loss_bound <= 0.01 + 1e-9)
    assert glt.load(tmp_path).winner() == tight.winner()

    small = glt.compress(data, max_bytes=300, out=tmp_path, **options)
    within = small.results.query("bytes <= 300")
    assert small.winner()["bytes"] <= 300 and small.winner()["val_score"] == within.val_score.max()
    with pytest.warns(match="no model is 1000 times as fast"):
        glt.compress(data, speed_up=1000, out=tmp_path, **options).ticket()
    before = records()
    assert glt.compress(data, tolerance=0.3, out=tmp_path, **options).winner() == loose
    assert records() == before


def test_a_speed_up_gets_the_best_model_that_reaches_it(monkeypatch):
    def in_proportion_to_size(self, spec, form, rule):
        return lambda: float(sum(weight.numel() for weight in spec.module.parameters()))

    monkeypatch.setattr("glt.tickets.workloads.WholeGraphs.timer", in_proportion_to_size)
    options = {"model": "gcn", "hidden": 16, "pruner": "none", "tolerance": 0} | QUICK
    run = glt.compress(small_graph(300, 900), speed_up=7, **options)
    fast = run.results.query("units <= 2")
    assert run.winner()["units"] <= 2 and run.winner()["val_score"] == fast.val_score.max()


@pytest.mark.parametrize("kind, hops", [(GraphSAGE, (3, 3)), (GCN, (3, 4))])
def test_a_request_holds_the_hops_that_the_model_reads(kind, hops):
    torch.manual_seed(0)
    assert hops_of(set_up(small_graph(), {"model": kind(70, 16, 3, 3)}).spec) == hops


@pytest.mark.parametrize(
    "options, message",
    [
        ({"serve": "nodes", "task": "links"}, "Use --serve graph"),
        ({"serve": "nodes", "model": GCN(70, 8, 2, 3, norm="layer_norm")}, "one node at a time"),
        ({"pruner": "local", "task": "links"}, "ranks neighbours by their features"),
        ({"max_bytes": 100, "model": "gcn"}, "take 292 bytes"),
    ],
)
def test_what_cannot_be_served_is_refused_before_any_training(options, message, tmp_path):
    with pytest.raises(glt.GltError, match=message):
        glt.compress(small_graph(), out=tmp_path / "run", **{"model": "gcn"} | options)
    assert not (tmp_path / "run").exists()
