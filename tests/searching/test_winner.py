"""The winner allows for validation's noise, and the summary says what validation shows."""

import re

import pytest
import torch
from scipy import stats
from support.graphs import small_graph
from support.typed_graphs import films

import glt
from glt.cli.main import main
from glt.runs.winner import matches_dense

RANDOM = {"pruner": "random", "hidden": 16, "epochs": 30, "progress": False}
FLAGS = ["search", "demo", "--hidden=16", "--epochs=30", "--out=run"]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_winner_is_the_last_round_whose_lower_bound_is_within_the_tolerance():
    winners = []
    for confidence in (0.5, None, 0.9999):
        run = glt.search(
            "demo", rounds=10, tolerance=0.04, confidence=confidence, out="a", **RANDOM
        )
        rows = run.results
        bound = rows.val_score - stats.norm.ppf(confidence or 0.85) * rows.val_error
        winners.append(glt.load("a").ticket().round)
        assert winners[-1] == rows["round"][bound >= rows.val_score[0] - 0.04].max()
    assert winners[0] > winners[2] and winners == sorted(winners, reverse=True)


def test_an_error_is_judged_as_a_share():
    dense, row = {"metric": "mae", "val_score": 50}, {"val_score": 50.2, "val_error": 0.4}
    assert matches_dense(row, dense, 0.01, 0.5) and not matches_dense(row, dense, 0.01, 0.85)
    assert matches_dense(row | {"val_error": 0.2}, dense, 0.01, 0.85)


def test_the_noise_is_the_standard_error_of_the_paired_difference():
    run = glt.search("demo", rounds=1, edge_rate=0.6, **RANDOM)
    right = []
    for ticket in (run.ticket(round=1), run.ticket(round=0)):
        data = ticket.data()
        right.append((ticket.model()(data.x, data.edge_index).argmax(1) == data.y)[data.val_mask])
    expected = stats.sem(right[0].double() - right[1].double())
    assert run.results.val_error[1] == pytest.approx(expected, rel=0.2)


def measurements():
    data = small_graph()
    return data.update({"y": data.y + data.x.sum(1) / 7})


@pytest.mark.parametrize(
    "data, options",
    [
        (small_graph, {"metric": "macro-f1", "inductive": True}),
        (small_graph, {"metric": "roc-auc", "fanout": [3, 3]}),
        (small_graph, {"metric": lambda out, y: (out.argmax(1) == y).double().mean()}),
        (small_graph, {"task": "links", "metric": "hits@3"}),
        (measurements, {}),
        (films, {}),
    ],
)
def test_every_task_has_its_noise_and_a_resumed_search_the_same(data, options):
    options = RANDOM | {"epochs": 10, "edge_rate": 0.4} | options
    glt.search(data(), rounds=1, out="a", **options)
    resumed, whole = (glt.search(data(), rounds=2, out=out, **options) for out in ("a", None))
    assert list(resumed.results.val_error) == pytest.approx(list(whole.results.val_error))
    assert (whole.results.val_error[1:] > 0).all()


def test_no_test_label_takes_part():
    data = small_graph(nodes=300, edges=900)
    other = data.clone()
    other.y[other.test_mask] = other.y[other.test_mask].roll(1)
    a, b = (glt.search(own, rounds=3, **RANDOM).results for own in (data, other))
    assert a[["val_score", "val_error"]].equals(b[["val_score", "val_error"]])


def test_a_few_items_that_all_agree_do_not_prove_a_match(capsys):
    torch.save(small_graph(), "small.pt")
    command = [
        "search",
        "small.pt",
        "--pruner=none",
        "--weight-rate=0.0001",
        "--rounds=1",
        "--model=gcn",
    ]
    main(command)
    said = capsys.readouterr().out
    assert "no pruned round matches" in said and "18 validation nodes cannot rule out" in said
    main([*command, *re.search(r"--tolerance [\d.]+\d", said)[0].split()])
    assert "the winning ticket is round 1" in capsys.readouterr().out


def test_more_rounds_are_not_advised_after_a_win_that_may_be_luck(capsys):
    main([*FLAGS, "--pruner=random", "--rounds=2", "--edge-rate=0.3", "--tolerance=0.9"])
    assert "more rounds" in capsys.readouterr().out
    rows = glt.load("run").results
    barely = f"--tolerance={rows.val_score[0] - rows.val_score[2] + 1e-6}"
    main([*FLAGS, "--pruner=random", "--rounds=2", "--edge-rate=0.3", barely, "--confidence=0.5"])
    said = capsys.readouterr().out
    assert "ticket is round 2" in said and "by luck" in said and "rounds" not in said


def test_the_summary_names_the_controls_that_validate_as_well(capsys):
    main([*FLAGS, "--rounds=1", "--controls", "--tolerance=0.9"])
    said, run = capsys.readouterr().out, glt.load("run")
    as_good = run.controls.val_score >= run.winner()["val_score"] - 0.01
    assert re.findall(r"The control (\S+)", said) == list(run.controls.control[as_good])
    assert as_good.any() and not as_good.all()


def test_the_gap_has_its_components_size():
    import networkx as nx

    run = glt.search("demo", rounds=2, edge_rate=0.7, **RANDOM)
    for row in run.rows():
        graph = nx.Graph(run.ticket(round=row["round"]).edge_index.T.tolist())
        assert row["gap_nodes"] == max(map(len, nx.connected_components(graph)))
