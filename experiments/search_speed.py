"""The whole default search, start-up included, against stock PyG, the torch engine and the floor.

python experiments/search_speed.py [DATASET ...]
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import stock_ugs
from common import machine, run_glt, save_tables, search_command, sized, table, timed
from floor import floor_seconds

import glt
from glt.graphs.masks import Masks
from glt.jobs.search_plan import plan_search

OTHER_PRUNERS = ["guided", "random", "proxy", "eldan"]
TORCH_EPOCHS = sized(8, 2)


def command(data: str, pruner: str, out: Path, **options: int) -> tuple[float, float]:
    """The seconds and the peak gigabytes of one `glt search`."""
    return timed(run_glt, search_command(data, out, pruner=pruner, **options))


def torch_engine_seconds(run: glt.Run) -> float:
    """From a few epochs on the middle round's ticket, as for stock PyG."""
    search = plan_search(run.dataset, {"engine": "torch", "hidden": run.config["hidden"]})
    trial = search.setup.trial(0, search.config)
    rounds, ticket = run.config["rounds"], run.ticket(round=run.config["rounds"] // 2)
    masks = Masks(ticket.edge_mask, ticket.weight_masks)

    def per_epoch(train, *penalties) -> float:
        short, long = (
            timed(
                train,
                trial.initial,
                masks,
                replace(trial.scoring_recipe(trial.dense.edges), epochs=n),
                *penalties,
            )
            for n in (1, 1 + TORCH_EPOCHS)
        )
        return (long[0] - short[0]) / TORCH_EPOCHS

    trial.engine.learn_masks(
        trial.initial, masks, replace(trial.scoring_recipe(trial.dense.edges), epochs=1), 0, 0
    )
    learning, fitting = (
        per_epoch(trial.engine.learn_masks, 0.01, 0.01),
        per_epoch(trial.engine.fit),
    )
    return run.config["epochs"] * (rounds * learning + (rounds + 1) * fitting)


def main(names: list[str], scratch: Path) -> None:
    for pruner in sized(["ugs", *OTHER_PRUNERS], ["ugs"]):  # fills the kernel cache
        command("demo", pruner, scratch / pruner, rounds=1, epochs=2)
    # The commands come first: a child's peak memory starts from that of this process.
    measured = {
        name: {p: command(name, p, scratch / f"{name}-{p}") for p in ["ugs", *OTHER_PRUNERS]}
        for name in names
    }
    against, by_pruner = [], []
    for name, commands in measured.items():
        run, (ours, gigabytes) = glt.load(scratch / f"{name}-ugs"), commands["ugs"]
        stock = stock_ugs.search_seconds(run.dataset.split(0))
        on_torch, floor = torch_engine_seconds(run), floor_seconds(run)
        against.append(
            [name, f"{ours:.1f}", f"{run.results.seconds.sum():.1f}", f"{gigabytes:.2f}"]
            + [f"{stock:.0f}", f"**{stock / ours:.0f}×**", f"{on_torch:.0f}"]
            + [f"{on_torch / ours:.1f}×", f"{floor:.1f}", f"{ours / floor:.1f}×"]
        )
        seconds = {pruner: result[0] for pruner, result in commands.items()}
        pairs = [("guided", "ugs"), ("proxy", "random"), ("eldan", "random")]
        by_pruner.append(
            [name, *(f"{s:.1f}" for s in seconds.values())]
            + [f"{seconds[a] / seconds[b]:.2f}" for a, b in pairs]
        )
    save_tables(
        "search_speed",
        table(
            f"`glt search DATA --pruner ugs`, in seconds, with a warm kernel cache ({machine()}). "
            "Stock PyG and the torch engine are timed for a few epochs and multiplied up.",
            ["", "glt", "of which rounds", "peak GB", "stock PyG", "speed-up", "torch engine"]
            + ["speed-up", "floor", "glt / floor"],
            against,
        ),
        table(
            "The same command with each pruner, in seconds.",
            ["", "ugs", *OTHER_PRUNERS, "guided / ugs", "proxy / random", "eldan / random"],
            by_pruner,
        ),
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1:] or sized(["Cora", "CiteSeer", "PubMed"], ["demo"]), Path(folder))
