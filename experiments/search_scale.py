"""Dense features and large graphs: `auto` against `torch`, and a round's cost as graphs grow.

python experiments/search_scale.py [EPOCHS]

It takes about half an hour, mostly for the two rounds of EPOCHS (200) on the large graph.
"""

import resource
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context

import torch
from common import machine, save_tables, shrunk, sized, source, table, timed
from torch_geometric.data import Data
from torch_geometric.utils import to_undirected

import glt
from glt.jobs.search_plan import plan_search

PRUNERS = sized(["ugs", "guided", "proxy", "eldan", "degree", "random"], [])
FEW_EPOCHS = 5
WARM_UP, WIDE, SMALL, LARGE = sized((2_000, 4_000, 17_000, 170_000), (200, 200, 200, 300))
# A process for each round, so that its peak memory is its own.
FRESH = partial(ProcessPoolExecutor, 1, get_context("spawn"), max_tasks_per_child=1)


def arxiv_like(nodes: int, features: int = 128, classes: int = 40) -> Data:
    """Seven edges a node, two in three within a class, and half the nodes labelled for training."""
    torch.manual_seed(0)
    y, draw = torch.arange(nodes) % classes, torch.rand(nodes)
    source, target = torch.randint(nodes, (2, 7 * nodes))
    within = (target - target % classes + y[source]).clamp(max=nodes - 1)
    target = torch.where(torch.rand(len(target)) < 2 / 3, within, target)
    return Data(
        x=0.2 * torch.randn(classes, features)[y] + torch.randn(nodes, features),
        edge_index=to_undirected(torch.stack([source, target])),
        y=y,
        train_mask=draw < 0.5,
        val_mask=(draw >= 0.5) & (draw < 0.7),
        test_mask=draw >= 0.7,
    )


def epoch_row(name: str, data, everyone: bool = False) -> list[str]:
    milliseconds = []
    for engine in ("auto", "torch"):
        search = plan_search(source(data), shrunk({"model": "gcn", "engine": engine}))
        trial = search.setup.trial(0, search.config)
        targets = torch.eye(trial.task.width)[trial.data.y] if everyone else None
        recipe = replace(trial.scoring_recipe(trial.dense.edges), epochs=5, targets=targets)
        seconds, _ = timed(trial.engine.fit, trial.initial, trial.dense, recipe, repeats=2)
        milliseconds.append((trial.settings.engine, 1000 * seconds / recipe.epochs))
    (picked, auto), (_, on_torch) = milliseconds
    return [name, picked, f"{auto:.0f}", f"{on_torch:.0f}", f"{on_torch / auto:.1f}×"]


def one_round(nodes: int, pruner: str, epochs: int, density: float) -> tuple[float, float]:
    """The seconds of round 1, and the peak gigabytes of the process."""

    def search(nodes: int, epochs: int) -> glt.Run:
        data = arxiv_like(nodes)
        data.x *= torch.rand(data.x.shape) < density
        return glt.search(
            data,
            pruner=pruner,
            rounds=1,
            progress=False,
            **shrunk({"model": "gcn", "epochs": epochs}),
        )

    search(WARM_UP, 2)  # loads the kernels
    seconds = search(nodes, epochs).rows()[1]["seconds"]
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def round_row(pruner: str, epochs: int, density: float = 1.0) -> list[object]:
    with sized(FRESH, ThreadPoolExecutor)() as fresh:
        (small, _), (large, gigabytes) = (
            fresh.submit(one_round, nodes, pruner, epochs, density).result()
            for nodes in (SMALL, LARGE)
        )
    figures = [f"{small:.1f}", f"{large:.1f}", f"{large / small:.1f}×", f"{gigabytes:.1f}"]
    print(pruner, epochs, *figures, flush=True)
    return [pruner, f"{density:.0%}", epochs, *figures]


def main(epochs: int) -> None:
    # Every pruner but guided trains as ugs does, so two long rounds stand for all six.
    rounds = [round_row(pruner, epochs) for pruner in sized(("ugs", "guided"), ("ugs",))]
    rounds += [round_row(pruner, FEW_EPOCHS) for pruner in PRUNERS]
    rounds.append(round_row("ugs", FEW_EPOCHS, density=0.1))
    engines = [
        epoch_row("Minesweeper", "Minesweeper"),
        epoch_row("17,000 nodes, 128 dense features", arxiv_like(SMALL)),
        epoch_row("4,000 nodes, 768 dense features", arxiv_like(WIDE, 768)),
        *(
            epoch_row(f"{name}, loss on all nodes", name, True)
            for name in sized(("Cora", "PubMed"), ("Cora",))
        ),
    ]
    save_tables(
        "search_scale",
        table(
            f"Milliseconds an epoch of the dense `gcn`, with its validation ({machine()}).",
            ["", "`auto` picks", "`auto`", "`torch`", "speed-up"],
            engines,
        ),
        table(
            "Seconds for round 1 on generated graphs with 7 edges a node, 128 features and 40 "
            "classes. Few epochs give the eigensolves and the bookkeeping more weight than the "
            "default 200. `guided` includes its teacher.",
            ["pruner", "non-zero features", "epochs", "17,000 nodes", "170,000 nodes", "ratio"]
            + ["peak GB"],
            rounds,
        ),
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)
