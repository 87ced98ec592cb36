"""`adaptive`: validation decides each step."""

import math

import pytest
import torch
from support.graphs import same_tickets, small_graph

import glt
from glt.cli.main import main
from glt.graphs.masks import Masks
from glt.jobs.schedules import schedule_for
from glt.settings import Pruning

PLAIN = {"pruner": "degree", "weight_pruner": "magnitude", "adaptive": True, "progress": False}
QUICK = PLAIN | {"epochs": 15, "hidden": 16, "tolerance": 0.05}


@pytest.mark.parametrize("edges, weights", [(0.9, 0.02), (0.1, 0.3), (1.0, 1.0), (0.03, 0.99)])
def test_it_ends_within_a_last_step_of_a_known_frontier(edges, weights):
    every = torch.ones(10_000, dtype=torch.bool)
    schedule = schedule_for(Pruning(adaptive=True), Masks(every, {"w": every}))
    least, best, rounds = (edges * 10_000, weights * 10_000), (10_000, 10_000), 0
    while not schedule.is_over:
        goal = schedule.goal(rounds := rounds + 1)
        kept = all(left >= bound for left, bound in zip(goal, least, strict=True))
        schedule, best = schedule.after({"kept": kept}), goal if kept else best
    assert all(0 <= math.log2(a / b) < 1 / 8 + 1e-3 for a, b in zip(best, least, strict=True))
    assert rounds <= Pruning.rounds


@pytest.fixture(scope="module")
def run():
    return glt.search("demo", seeds=[0, 1], rounds=40, **QUICK)


def test_each_round_prunes_one_axis_of_the_last_ticket_that_held(run):
    held = run.ticket(0, round=0)
    for row in run.rounds(0)[1:]:
        ticket = run.ticket(0, row["round"])
        assert (row["edges"] < held.result["edges"]) != (row["weights"] < held.result["weights"])
        assert not (ticket.edge_mask & ~held.edge_mask).any()
        assert not any((m & ~held.weight_masks[k]).any() for k, m in ticket.weight_masks.items())
        lowest = row["val_score"] - 1.0364 * row["val_error"]
        assert row["kept"] == (lowest >= run.rounds(0)[0]["val_score"] - 0.05)
        held = ticket if row["kept"] else held
    assert run.winner(0) == held.result and 0 < held.round < row["round"] < 40


def test_it_resumes_and_extends_and_then_has_no_more_to_do(run, tmp_path, monkeypatch):
    options = QUICK | {"out": tmp_path, "seeds": [0, 1]}
    assert len(glt.search("demo", rounds=3, **options).rounds(0)) == 4
    glt.search("demo", rounds=40, **options)
    (tmp_path / "seed-0" / "round-02.safetensors").unlink()
    assert same_tickets(glt.search("demo", rounds=40, **options), run)
    monkeypatch.setattr("glt.jobs.search.SeedSearch.run", pytest.fail)
    assert glt.search("demo", rounds=50, **options).is_finished(1)
    with pytest.raises(glt.GltError, match="tolerance is 0.05 there and 0.1 here"):
        glt.search("demo", **options | {"tolerance": 0.1})


def test_reports_give_the_winners_and_not_the_steps_that_failed(run):
    sparsity = sum(run.winner(seed)["weight_sparsity"] for seed in (0, 1)) / 2
    tickets, scores = glt.report(run).split("scores at the last round")
    assert all(
        f"{100 * sparsity:.2f}" in text and "(adaptive)" in text for text in (tickets, scores)
    )
    assert f"{100 * sparsity:.1f} (" in glt.report(run, leaderboard=True)


@pytest.mark.draws
def test_it_sweeps_with_controls_for_the_steps_that_held(tmp_path):
    file = tmp_path / "s.toml"
    file.write_text(
        'data = "demo"\npruner = "none"\nweight_pruner = "magnitude"\nadaptive = [true, false]\n'
        "epochs = 3\nhidden = 4\nrounds = 9\ntolerance = 0\ncontrols = true"
    )
    assert main(["sweep", str(file), "--out", str(tmp_path / "out")]) == 0
    adaptive, fixed = glt.sweep(file, tmp_path / "out", progress=False)
    assert len(adaptive.rows()) < len(fixed.rows()) and not adaptive.results.graph_sparsity.any()
    assert [row["round"] for row in adaptive.rows() if not row["kept"]] and adaptive.is_finished(0)
    assert {row["round"] for row in adaptive.rows("controls")} | {0} == {
        row["round"] for row in adaptive.rows() if row["kept"]
    }


def test_it_says_when_the_rounds_ran_out(run, tmp_path, capsys):
    flags = "--adaptive --pruner degree --weight-pruner magnitude --epochs 15 --hidden 16"
    flags += f" --tolerance 0.05 --rounds 3 --controls --out {tmp_path}"
    assert main(["search", "demo", *flags.split()]) == 0
    assert "steps were cut short" in (said := capsys.readouterr().out) and "--rounds 13" in said
    assert "+ (" in glt.report(tmp_path, leaderboard=True)
    assert "+ (" not in glt.report(run, leaderboard=True)


@pytest.mark.parametrize("option", ["edge_rate", "weight_sparsity"])
def test_a_rate_beside_it_is_refused(option):
    with pytest.raises(glt.GltError, match=f"{option} would have no effect, since adaptive"):
        glt.search(small_graph(), **PLAIN, **{option: 0.5})
