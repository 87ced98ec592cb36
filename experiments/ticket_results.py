"""Run the sweeps in tickets/, or finish them, and write their tables and plots.

python experiments/ticket_results.py [JOBS]
"""

import os
import sys
from contextlib import chdir

from common import ROOT, save_tables, table

import glt
from glt.data.download import resolve_root

DATASETS = ["Cora", "CiteSeer", "PubMed"]
PRUNERS = ["guided", "ugs", "eldan", "proxy", "degree", "random"]
CONTROLS = ["fresh-init", "random-edges", "random-weights", "no-edges"]
# Graph sparsity, weight sparsity and accuracy, quoted from Jamadandi et al., NeurIPS 2024.
PUBLISHED = {
    "ugs": [(79.85, 97.86, 68.46), (78.10, 97.50, 66.50), (68.67, 94.52, 76.90)],
    "eldan": [(79.70, 97.31, 68.73), (77.84, 96.78, 64.60), (70.11, 93.17, 78.00)],
    "proxy": [(78.81, 97.24, 69.26), (77.50, 95.83, 65.43), (78.81, 97.24, 75.25)],
}


def sweep(name: str, folder: str, jobs: int) -> list[glt.Run]:
    return glt.sweep(ROOT / f"experiments/tickets/{name}.toml", ROOT / "runs" / folder, jobs=jobs)


def sparsities(run: glt.Run) -> tuple[float, ...]:
    return tuple(round(100 * run.config[f"{part}_sparsity"], 2) for part in ("graph", "weight"))


def describe(run: glt.Run) -> list[str]:
    return [run.config["dataset"], "{:g} / {:g}".format(*sparsities(run)), run.config["pruner"]]


def score(run: glt.Run, round_: int = -1, column: str = "test_score", control: str = "") -> str:
    rows = run.controls.query("control == @control") if control else run.results
    scores = 100 * rows[rows["round"] == round_ % (run.config["rounds"] + 1)][column]
    assert len(scores) == len(run.config["seeds"])
    return f"{scores.mean():.1f} ± {scores.std():.1f}"


def published(run: glt.Run) -> str:
    row = PUBLISHED.get(run.config["pruner"], [()] * 3)[DATASETS.index(run.config["dataset"])]
    return f"{row[2]:.2f}" if row[:2] == sparsities(run) else ""


def main(jobs: int) -> None:
    os.environ["GLT_DATA"] = str(resolve_root(None).resolve())
    paper, controls = sweep("paper", "paper", jobs), sweep("controls", "paper", jobs)
    longer, deep = sweep("more-rounds", "more-rounds", jobs), sweep("deep", "deep", jobs)
    with chdir(os.environ["GLT_DATA"]):
        mixed = sweep("heterophily", "heterophily", jobs)

    rows = []
    for name, ugs_row in zip(DATASETS, PUBLISHED["ugs"], strict=True):
        runs = [run for run in paper if run.config["dataset"] == name]
        runs.sort(key=lambda r: (sparsities(r) != ugs_row[:2], PRUNERS.index(r.config["pruner"])))
        rows.append([name, "0 / 0", "dense", score(runs[0], 0, "val_score"), score(runs[0], 0), ""])
        rows += [[*describe(r), score(r, column="val_score"), score(r), published(r)] for r in runs]
        glt.plot(runs[: len(PRUNERS)], ROOT / "plots" / f"tickets_{name.lower()}.png")

    def against_dense(caption: str, runs: list[glt.Run]) -> str:
        header = [*first, "validation", "dense test", "test"]
        cells = [[*describe(r), score(r, column="val_score"), score(r, 0), score(r)] for r in runs]
        return table(caption, header, cells)

    first = ["", "GS / WS", "pruner"]
    save_tables(
        "ticket_results",
        "Scores in %, as mean ± deviation over seeds 0, 1 and 2. GS and WS are graph and weight "
        "sparsity in %.\n",
        table(
            "## The paper's table\n\nAccuracy after 10 rounds.",
            [*first, "validation", "test", "published (quoted)"],
            rows,
        ),
        against_dense("## UGS in 20 rounds", longer),
        table(
            "## Controls\n\nTest accuracy of the last of those 10 rounds.",
            [*first, "ticket", *CONTROLS],
            [[*describe(r), score(r), *(score(r, control=c) for c in CONTROLS)] for r in controls],
        ),
        against_dense("## Deeper\n\nAccuracy after 20 rounds.", deep),
        against_dense(
            "## Where neighbours differ in class\n\nAfter 5 rounds: ROC-AUC on Minesweeper, "
            "accuracy on the others.",
            mixed,
        ),
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2)
