import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import torch
from scipy import stats
from support.graphs import small_graph
from support.plugin import PLUGIN

import glt
from glt.cli.main import COMMANDS, main

QUICK = ["--rounds", "2", "--epochs", "20", "--hidden", "16"]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_help_imports_nothing_heavy():
    script = f"""
import contextlib, sys
from glt.cli.main import main
for command in {list(COMMANDS)}:
    with contextlib.suppress(SystemExit):
        main([command, "--help"])
assert not {{"torch", "numpy", "pandas", "matplotlib"}} & sys.modules.keys()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "--graph-sparsity" in done.stdout


def test_version_is_the_packages(capsys):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert main(["--version"]) == 0
    assert capsys.readouterr().out == f"glt {project['version']}\n"


def test_a_reader_that_stops_early_causes_no_traceback():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-m", "glt", "--help"], **pipes) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.draws
def test_search_ends_with_the_winner_and_export_writes_it(capsys, tmp_path):
    assert (
        main(
            ["search", "DEMO", "--pruner", "none", "--weight-rate", "0.001", *QUICK, "--hidden=128"]
        )
        == 0
    )
    read, winner, saves, shown, on_test, last, where, next_ = capsys.readouterr().out.splitlines()
    assert read == (
        "demo: 4 classes (0, 1, 2, 3); 800 nodes, 2,021 edges, 200 features, 0 unlabelled nodes; "
        "the dataset's own split: 40 / 280 / 480 nodes."
    )
    assert "winning ticket is round 2" in winner and "0.2% of the weights" in saves
    assert "280 validation nodes show with 85% confidence" in shown
    assert "paired over 480 test nodes" in on_test and "more rounds may find" in last
    assert where.endswith("runs/demo-gcn-none")
    assert main(next_.split()[2:]) == 0
    assert len(glt.load("runs/demo-gcn-none").results) == 13
    assert main(["export", "runs/demo-gcn-none", "--out", "ticket.pt"]) == 0
    assert (tmp_path / "ticket.edges.csv").exists()


@pytest.mark.parametrize("seeds", ["0", "0,1,2"])
def test_search_says_when_the_winner_lost_on_test(seeds, capsys):
    lenient = ["--pruner", "random", "--edge-rate", "0.4", "--tolerance", "0.4", "--out", "run"]
    main(["search", "demo", *QUICK, *lenient, "--seeds", seeds])
    (line,) = [line for line in capsys.readouterr().out.splitlines() if line.startswith("On test")]
    assert line.endswith("It lost on test.")
    mean, low, high = (float(n) / 100 for n in re.findall(r"[+-]\d+\.\d", line))
    run = glt.load("run")
    if seeds == "0":
        data, right = run.ticket().data(), []
        for ticket in (run.ticket(), run.ticket(round=0)):
            guesses = ticket.model()(data.x, ticket.edge_index).argmax(1)
            right.append((guesses == data.y)[data.test_mask].double())
    else:
        right = [run.results.test_score[run.results["round"] == r] for r in (2, 0)]
    expected = stats.ttest_rel(*right).confidence_interval()
    assert (low, high) == pytest.approx(expected, abs=0.006)
    assert mean == pytest.approx(float(right[0].mean() - right[1].mean()), abs=0.001)


def test_search_names_no_winner_where_nothing_was_learned(capsys):
    torch.save(small_graph().update({"x": torch.zeros(90, 2)}), "blank.pt")
    main(["search", "blank.pt", *QUICK])
    said = capsys.readouterr().out
    assert "does not beat a constant guess" in said and "winning ticket" not in said


def test_search_says_when_nothing_matches(capsys):
    main(["search", "demo", "--pruner", "random", "--edge-rate", "0.9", *QUICK])
    assert "no pruned round matches the dense run" in capsys.readouterr().out


@pytest.mark.parametrize(
    "flags", [["--sign", "-2"], ["--pruner-option", "sign=-2"], ["--config", "options.toml"]]
)
def test_options_reach_a_users_pruner(flags, tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN)
    (tmp_path / "options.toml").write_text("edge-rate = 0.5\nrounds = 9\nsign = -2\n")
    assert (
        main(["search", "demo", "--pruner", "mine.py:ByNumber", "--out=run", *QUICK, *flags]) == 0
    )
    config = glt.load("run").config
    assert (config["pruner_options"], config["rounds"]) == ({"sign": -2}, 2)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("serch demo", "Did you mean 'search'"),
        ("search", "Say which data"),
        ("search Corra", "Did you mean 'Cora'"),
        ("search demo --prunr proxy", "Did you mean 'pruner'"),
        ("search demo --weight-sparsity 80", "0.8 for 80%"),
        ("search demo --config missing.toml", "Cannot read"),
        ("export nowhere --out x.pt", "not a glt run"),
    ],
)
def test_errors_are_one_line(command, message, capsys, tmp_path):
    assert main(command.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(tmp_path.iterdir())


def test_ctrl_c_says_how_to_resume(capsys, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("glt.pruning.apply.prune_edges", interrupt)
    assert main(["search", "demo", "--out", "run", *QUICK]) == 130
    assert "run the same command again" in capsys.readouterr().err
    assert len(glt.load("run").results) == 1


def test_list_names_everything(capsys):
    main(["list"])
    words = set(capsys.readouterr().out.replace(",", " ").split())
    assert {"Cora", "demo", "gat", "guided", "magnitude", "proxy-add"} <= words
