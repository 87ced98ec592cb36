"""Run the sweeps in tickets/, or finish them, and write their tables.

python experiments/ticket_results.py [JOBS]
"""

import os
import sys
from contextlib import chdir

from common import RUNS, difference, save_tables, search, sized, sweep, table

import glt
from glt.data.download import resolve_root

DATASETS = sized(["Cora", "CiteSeer", "PubMed"], ["demo"])
CONTROLS = ["fresh-init", "random-edges", "random-weights", "no-edges", "narrow"]
FIRST = ["", "GS / WS", "edge / weight pruner"]
# Graph sparsity, weight sparsity and accuracy, quoted from Jamadandi et al., NeurIPS 2024.
PUBLISHED = {
    "ugs": [(79.85, 97.86, 68.46), (78.10, 97.50, 66.50), (68.67, 94.52, 76.90)],
    "eldan": [(79.70, 97.31, 68.73), (77.84, 96.78, 64.60), (70.11, 93.17, 78.00)],
    "proxy": [(78.81, 97.24, 69.26), (77.50, 95.83, 65.43), (78.81, 97.24, 75.25)],
}
# The cells of each sweep that tiny mode runs.
TINY_CELLS = {
    "deep": {"graph_sparsity": [0.9]},
    "paper": {"pruner": ["ugs", "random"]},
    "ugs-variants": {"arcs": [False]},
    "controls": {"pruner": ["ugs"]},
    "grid": {"pruner": ["random"], "weight_pruner": ["magnitude"]},
    "heterophily": {"pruner": ["ugs"]},
}


def runs_of(name: str, jobs: int) -> list[glt.Run]:
    return sweep(f"tickets/{name}", RUNS / name, jobs, **TINY_CELLS[name])


def sparsities(run: glt.Run) -> tuple[float, ...]:
    return tuple(round(100 * run.config[f"{part}_sparsity"], 2) for part in ("graph", "weight"))


def describe(run: glt.Run) -> list[str]:
    pruners = "{pruner} / {weight_pruner}".format(**run.config)
    return [run.config["dataset"], "{:g} / {:g}".format(*sparsities(run)), pruners]


def score(run: glt.Run, round_: int = -1, column: str = "test_score", control: str = "") -> str:
    rows = run.controls.query("control == @control") if control else run.results
    scores = 100 * rows[rows["round"] == round_ % (run.config["rounds"] + 1)][column]
    assert len(scores) == len(run.config["seeds"])
    return f"{scores.mean():.1f} ± {scores.std():.1f}"


def published(run: glt.Run) -> str:
    row = PUBLISHED.get(run.config["pruner"], [()] * 3)[DATASETS.index(run.config["dataset"])]
    return f"{row[2]:.2f}" if row[:2] == sparsities(run) else ""


def last_difference(run: glt.Run, other: glt.Run) -> str:
    last = ([own.rounds(seed)[-1] for seed in own.config["seeds"]] for own in (run, other))
    return difference(*last)


def papers_table(runs: list[glt.Run]) -> str:
    rows = []
    for name, ugs_row in zip(DATASETS, PUBLISHED["ugs"], strict=False):
        own = [run for run in runs if run.config["dataset"] == name]
        (random,) = [run for run in own if run.config["pruner"] == "random"]
        rows.append(
            [name, "0 / 0", "dense", score(random, 0, "val_score"), score(random, 0), "", ""]
        )
        for run in sorted(own, key=lambda run: sparsities(run) != ugs_row[:2]):
            is_rival = run is not random and sparsities(run) == sparsities(random)
            scores = [score(run, column="val_score"), score(run), published(run)]
            rows.append([*describe(run), *scores, last_difference(run, random) if is_rival else ""])
    return table(
        "## The table of Jamadandi et al.\n\n`ugs-gcn` with `--arcs`, after 10 rounds. The "
        "difference is paired by seed, with a 95% interval.",
        [*FIRST, "validation", "test", "published (quoted)", "test, from random arcs"],
        rows,
    )


def narrow(run: glt.Run) -> glt.Run:
    """The last round's `narrow` control, without the other controls and rounds."""
    hidden = max(1, int(run.config["hidden"] * (1 - run.config["weight_sparsity"])))
    return search(run.config["dataset"], hidden=hidden, rounds=0, seeds=run.config["seeds"])


def main(jobs: int) -> None:
    os.environ["GLT_DATA"] = str(resolve_root(None).resolve())
    names = ("deep", "paper", "ugs-variants", "controls", "grid")
    deep, paper, variants, controls, grid = (runs_of(name, jobs) for name in names)
    with chdir(os.environ["GLT_DATA"]):
        mixed = runs_of("heterophily", jobs)

    def against_dense(run: glt.Run) -> list[str]:
        return [*describe(run), score(run, column="val_score"), score(run, 0), score(run)]

    variants += [
        r for r in paper if r.config["pruner"] == "ugs" and r.config["dataset"] != "PubMed"
    ]
    cells = {(run.config["pruner"], run.config["weight_pruner"]): score(run) for run in grid}
    edges, weights = (list(dict.fromkeys(own)) for own in zip(*cells, strict=True))
    save_tables(
        "ticket_results",
        "Scores in %, as mean ± deviation over seeds 0, 1 and 2. GS and WS are graph and weight "
        "sparsity in %. The model is `gcn`, unless it is named.\n",
        papers_table(paper),
        table(
            "## UGS by edges and by arcs\n\nAfter 10 rounds.",
            [*FIRST, "model", "prunes", "test"],
            [
                [*describe(r), r.config["model"], "arcs" if r.config["arcs"] else "edges", score(r)]
                for r in sorted(variants, key=lambda r: DATASETS.index(r.config["dataset"]))
            ],
        ),
        table(
            "## Controls\n\nTest accuracy after 10 rounds. `ugs` prunes the arcs of `ugs-gcn`.",
            [*FIRST, "dense", "ticket", *CONTROLS],
            [
                [*describe(r), score(r, 0), score(r), *(score(r, control=c) for c in CONTROLS)]
                for r in controls
            ],
        ),
        table(
            "## Which half gives the gain\n\nTest accuracy on Cora at 60 / 95, after 5 rounds. The "
            f"dense model has {score(grid[0], 0)}.",
            ["", *(f"`{name}` weights" for name in weights)],
            [[f"`{own}` edges", *(cells[own, name] for name in weights)] for own in edges],
        ),
        table(
            "## Deeper\n\nAccuracy after 20 rounds.",
            [*FIRST, "validation", "dense test", "test", "narrow test"],
            [[*against_dense(run), score(narrow(run))] for run in deep],
        ),
        table(
            "## Where neighbours differ in class\n\nAfter 5 rounds: ROC-AUC on Minesweeper, "
            "accuracy on the others.",
            [*FIRST, "validation", "dense test", "test"],
            list(map(against_dense, mixed)),
        ),
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2)
