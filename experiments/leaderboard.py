"""Run tickets/leaderboard.toml, or finish it, and write its tables and plots.

python experiments/leaderboard.py [JOBS]
"""

import os
import sys

import numpy as np
from common import PLOTS, RUNS, machine, save_tables, sized, sweep, table

import glt
from glt.reports.formats import as_markdown
from glt.reports.leaderboard import leaderboards

DATASETS = sized(["Cora", "CiteSeer", "PubMed"], ["demo"])
HEADER = ["", *(f"{data}, {axis}" for axis in ("edges", "weights") for data in DATASETS)]
# For the edges and the weights. From the table of ACE-GLT (Wang et al. 2023), and for the last two
# from the commands in their repositories.
PUBLISHED = {
    "ugs": [("none", 32, 12), (67, 36, 96)],
    "early-bird": [("none", 14, 14), (59, 49, 89)],
    "ace": [(10, 40, 23), (90, 84, 97)],
    "adaglt": [(27, 43, 27), (93, 97, 97)],
    "fastglt": [(35, "not given", 40), (93, 95, 99)],
}
PUBLISHED = sized(PUBLISHED, {"ugs": [own[:1] for own in PUBLISHED["ugs"]]})


def beside_published(boards):
    rows = []
    for name, figures in PUBLISHED.items():
        rows.append([name])
        for board, key, quoted in zip(
            boards, [(name, "none"), ("none", name)], figures, strict=False
        ):
            entries = {own.panel.config["dataset"]: own for own in board.methods[key].values()}
            for data, theirs in zip(DATASETS, quoted, strict=True):
                rows[-1].append(f"{100 * entries[data].mean(board.axes[0]):.0f} ({theirs})")
    return table(
        "### Beside the published figures\n\nOur highest matching sparsity (%); in brackets, the "
        "quoted one.",
        HEADER,
        rows,
    )


def at_published(runs):
    searches = {
        (run.config["dataset"], run.config["pruner"], run.config["weight_pruner"]): run
        for run in runs
    }

    def change(run, axis, sparsity):
        if isinstance(sparsity, str):
            return ""
        curve = 100 * run.results.groupby("round")[[axis, "test_score"]].mean()
        return f"{np.interp(sparsity, curve[axis], curve.test_score) - curve.test_score[0]:+.1f}"

    rows = []
    for name, (edges, weights) in PUBLISHED.items():
        rows.append([name])
        for data, quoted in zip(DATASETS, edges, strict=True):
            rows[-1].append(change(searches[data, name, "none"], "graph_sparsity", quoted))
        for data, quoted in zip(DATASETS, weights, strict=True):
            rows[-1].append(change(searches[data, "none", name], "weight_sparsity", quoted))
    return table(
        "Our test accuracy at the quoted sparsity, less the dense model's, in points; interpolated "
        "between rounds.",
        HEADER,
        rows,
    )


def main(jobs):
    os.environ["THP_MEM_ALLOC_ENABLE"] = "1"  # the workers' large tensors cost fewer page faults
    few = ["ugs", "none"]
    runs = sweep("tickets/leaderboard", RUNS / "leaderboard", jobs, pruner=few, weight_pruner=few)
    boards = leaderboards(runs)
    about = f"Each search had one core ({machine()}), and the machine was shared.\n"
    published = beside_published(boards), at_published(runs)
    save_tables("leaderboard", about, as_markdown(boards), *published)
    for board, name in zip(boards, ("edges", "weights", "both"), strict=True):
        own = [run for panel in board.panels for series in panel.series for run in series.runs]
        panels = ["graph"] * (name != "weights") + ["weight"] * (name != "edges")
        glt.plot(own, PLOTS / f"leaderboard_{name}.png", panels=panels)
    cora = [run for run in own if run.config["dataset"] == DATASETS[0]]
    glt.plot(cora, PLOTS / "tickets_cora.png", panels=panels, limits={"score": (55, 85)})


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2)
