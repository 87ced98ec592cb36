"""Whole commands, each pruner, and what huge pages and the sparse engine are worth.

The other features have their own tables; docs/speed.md lists them.
"""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import stock_loops
import torch
from common import machine, run_glt, save_tables, shrunk, sized, source, table, timed

import glt
from glt.jobs.setup import set_up
from glt.models.recipes import NODES
from glt.pruning.base import EdgePruner
from glt.pruning.registry import installed

LARGE_EPOCH = """
import time, torch, glt
from torch_geometric.data import Data
n = 150_000
data = Data(torch.randn(n, 64), torch.randint(n, (2, 10 * n)), y=torch.randint(5, (n,)))
run = glt.search({}, model="gnn", rounds=0, epochs={}, progress=False)
print(run.rows()[0]["seconds"])
"""


def stock_training(data, recipe) -> float:
    """Seconds for one training on a CSR adjacency, from a few epochs."""
    setup = set_up(source(data), recipe)
    epoch = stock_loops.nodes(setup.trial(0, setup.config), "CSR")
    return timed(epoch, repeats=5)[0] * setup.training.epochs


def commands(name: str, folder: Path) -> list[object]:
    """A search without glt would at least train 21 times."""
    out, flags = folder / name, sized([], ["--rounds=1", "--epochs=1"])
    search = timed(run_glt, ["search", source(name), "--out", out, *flags])[0]
    run = glt.load(out)
    recipe = run.config.get("chosen", {}).get("0", {}).get("recipe", {})
    stock, rounds = stock_training(name, recipe) * len(run.rows()), run.results.seconds.sum()
    row = [
        name,
        f"{search:.0f}",
        f"{search - rounds:.0f}",
        f"{stock:.0f}",
        f"{stock / search:.1f}×",
    ]
    for command, call in (
        (
            ["export", out, "--out", folder / f"{name}.pt2"],
            lambda: run.ticket().export(out / "m.pt2"),
        ),
        (["report", out], lambda: glt.report(run)),
    ):
        row.append(f"{timed(run_glt, command)[0]:.1f}; {timed(call)[0]:.1f}")
    return row


def choosing(name: str) -> list[object]:
    seconds, run = timed(
        lambda: glt.search(
            source(name), **shrunk({"model": "auto", "rounds": 0, "progress": False})
        )
    )
    return [name, f"{seconds - run.rows()[0]['seconds']:.1f}"]


def pruners(name: str, recipe: dict) -> dict[str, str]:
    seconds = {}
    for pruner in sized(["random", *sorted({*installed(EdgePruner)} - {"none"})], ["random"]):
        options = shrunk(recipe | {"pruner": pruner, "weight_pruner": "magnitude", "rounds": 1})
        seconds[pruner] = glt.search(source(name), progress=False, **options).rows()[1]["seconds"]
    stock = stock_training(name, recipe)
    return {pruner: f"{each:.1f} ({each / stock:.2f})" for pruner, each in seconds.items()}


def engines(name: str) -> list[object]:
    seconds = []
    for engine in ("sparse", "torch"):
        setup = set_up(source(name), {"model": "gcn", "engine": engine})
        trial = setup.trial(0, setup.config)
        recipe = replace(trial.scoring_recipe(trial.dense.edges), epochs=sized(10, 1))
        seconds.append(timed(trial.engine.fit, trial.initial, trial.dense, recipe, repeats=2)[0])
    return [name, *(f"{100 * each:.1f}" for each in seconds), f"{seconds[1] / seconds[0]:.1f}×"]


def huge_pages(label: str, data: str, epochs: int) -> list[object]:
    command = [sys.executable, "-c", LARGE_EPOCH.format(data, epochs)]
    off, on = (
        float(subprocess.check_output(command, env=os.environ | {"THP_MEM_ALLOC_ENABLE": flag}))
        for flag in "01"
    )
    return [label, f"{off:.1f}", f"{on:.1f}", f"{off / on:.2f}×"]


def main() -> None:
    torch.manual_seed(0)
    with TemporaryDirectory() as folder:
        whole = [commands(n, Path(folder)) for n in sized(("Cora", "Photo", "Tolokers"), ("Cora",))]
    others = (
        "Texas",
        "Chameleon",
        "Squirrel",
        "Minesweeper",
        "Computers",
        "PubMed",
        "IMDB",
        "PROTEINS",
    )
    small, large = (
        pruners("Cora", {}),
        pruners(sized("Squirrel", "Cora"), NODES[0] | {"epochs": 100}),
    )
    pages = sized(
        [("Photo, 100 epochs", "'Photo'", 100), ("150,000 nodes, 10 epochs", "data", 10)], []
    )
    tables = [
        table(
            f"Seconds for `glt search DATA` with no other flag ({machine()}). Without glt, a "
            "search at least trains the chosen model 21 times; that is timed for a few epochs on a "
            "CSR adjacency, and multiplied up. The last two columns give the command's time, and "
            "then Python's.",
            [
                "",
                "Search",
                "Of which start and choice",
                "21 stock trainings",
                "Ratio",
                "Export",
                "Report",
            ],
            whole,
        ),
        table(
            "Seconds that `auto` takes to choose.",
            ["", "Seconds"],
            [*map(choosing, sized(others, ()))],
        ),
        table(
            "Seconds for a first round, to prune and to train, and in brackets that as a share of "
            "one stock training on a CSR adjacency, which prunes nothing.",
            ["Edge pruner", "`gcn` on Cora", "`gnn` on Squirrel"],
            [[pruner, small[pruner], large[pruner]] for pruner in small],
        ),
        table(
            "Milliseconds for an epoch of `gcn` on each engine.",
            ["", "sparse", "torch", "Ratio"],
            [
                *map(
                    engines, sized(("Cora", "PubMed", "Minesweeper", "Photo", "Physics"), ("Cora",))
                )
            ],
        ),
        table(
            "Seconds for a dense training of `gnn`, by `THP_MEM_ALLOC_ENABLE`.",
            ["", "0", "1", "Speed-up"],
            [huge_pages(*case) for case in pages],
        ),
    ]
    save_tables("feature_speed", *(each for each in tables if each.count("\n") > 4))


if __name__ == "__main__":
    main()
