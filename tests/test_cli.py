import subprocess
import sys

import pytest
from test_pruners import PLUGIN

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


def test_search_ends_with_the_winner_and_export_writes_it(capsys, tmp_path):
    assert (
        main(
            ["search", "DEMO", "--pruner", "none", "--weight-rate", "0.001", *QUICK, "--hidden=128"]
        )
        == 0
    )
    *_, winner, saves, where = capsys.readouterr().out.splitlines()
    assert "winning ticket is round 2" in winner and "0.2% of the weights" in saves
    assert where.endswith("runs/demo-gcn-none")
    assert main(["export", "runs/demo-gcn-none", "--out", "ticket.pt"]) == 0
    assert (tmp_path / "ticket.edges.csv").exists()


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

    monkeypatch.setattr("glt.pruning.pair.prune_edges", interrupt)
    assert main(["search", "demo", "--out", "run", *QUICK]) == 130
    assert "run the same command again" in capsys.readouterr().err
    assert len(glt.load("run").results) == 1


def test_list_names_everything(capsys):
    main(["list"])
    words = set(capsys.readouterr().out.replace(",", " ").split())
    assert {"Cora", "demo", "gat", "guided", "magnitude", "proxy-add"} <= words
