"""How often a winning ticket loses on test, by the confidence that validation must give.

python experiments/winners.py [JOBS]
"""

import copy
import sys

import numpy as np
import torch
from common import RUNS, load, save_tables, search, sized, sweep, table
from joblib import Parallel, delayed
from torch_geometric.data import Data
from torch_geometric.transforms import RandomNodeSplit

import glt
from glt.reports.formats import as_markdown
from glt.reports.leaderboard import leaderboards
from glt.settings import Pruning

OUT = RUNS / "winners"
CITATIONS = sized(["Cora", "CiteSeer", "PubMed"], ["Cora"])
GRAPHS, SPLITS = [*CITATIONS, *sized(["Photo", "Minesweeper"], ["Photo"])], range(sized(6, 1))
FEW_LABELS = {"num_train_per_class": 20, "num_val": sized(500, 200), "num_test": sized(1000, 200)}
SCHEDULES = {
    "guided": {"rounds": 15, "graph_sparsity": 0.95, "weight_sparsity": 0.995},
    "ugs": {"rounds": 15, "graph_sparsity": 0.52, "weight_sparsity": 0.97},
}
SCHEDULES = sized(SCHEDULES, {"guided": SCHEDULES["guided"]})
CONFIDENCES = (0.5, 0.7, Pruning.confidence, 0.95)
HEADER = ["Winners that lose", "Test change (points)", "Graph / weight sparsity (%)"]


def search_split(name, pruner, split, few_labels):
    """With `few_labels` the split has the published sizes, and otherwise it is 60 / 20 / 20."""
    whole = load(name)
    data, options = Data(x=whole.x, edge_index=whole.edge_index, y=whole.y), {"split_seed": split}
    if few_labels:
        torch.manual_seed(split)
        data, options = RandomNodeSplit("random", **FEW_LABELS)(data), {}
    if name not in CITATIONS:
        options |= {"hidden": 64, "patience": 40}
    out = OUT / f"{name}-{pruner}-{split}{'-few' * few_labels}"
    search(
        data, pruner=pruner, seeds=[split], out=out, progress=False, **SCHEDULES[pruner], **options
    )
    return out


def winner(run, confidence, seed=None):
    run = copy.copy(run)
    run.config = run.config | {"confidence": confidence}
    return run.winner(seed)


def summary(runs, confidence):
    winners = [winner(run, confidence) for run in runs]
    changes = np.array(
        [w["test_score"] - r.rounds()[0]["test_score"] for w, r in zip(winners, runs, strict=True)]
    )
    graph, weight = (
        100 * np.mean([w[f"{axis}_sparsity"] for w in winners]) for axis in ("graph", "weight")
    )
    lose = int((changes < -Pruning.tolerance - 1e-9).sum())
    return [f"{lose} of {len(runs)}", f"{100 * changes.mean():+.2f}", f"{graph:.0f} / {weight:.0f}"]


def by_graph(caption, runs):
    rows = []
    for name, pruner in dict.fromkeys(key[:2] for key in runs):
        own = [run for key, run in runs.items() if key[:2] == (name, pruner)]
        last = np.mean(
            [run.rounds()[-1]["test_score"] - run.rounds()[0]["test_score"] for run in own]
        )
        rows.append(
            [
                name,
                pruner,
                *summary(own, Pruning.confidence),
                *summary(own, 0.5)[:2],
                f"{100 * last:+.1f}",
            ]
        )
    plain = [f"{heading}, at 0.5" for heading in HEADER[:2]]
    return table(
        caption, ["Graph", "Pruner", *HEADER, *plain, "Test change of the last round"], rows
    )


def main(jobs):
    cells = [(g, p, s, g in CITATIONS) for s in SPLITS for g in GRAPHS for p in SCHEDULES]
    many_labels = [(g, "guided", s, False) for s in SPLITS for g in CITATIONS[:2]]
    folders = Parallel(sized(jobs, 1))(delayed(search_split)(*cell) for cell in cells + many_labels)
    runs = dict(zip(cells + many_labels, map(glt.load, folders), strict=True))
    cited = [runs[cell] for cell in cells if cell[0] in CITATIONS and cell[1] == "guided"]
    rows = [
        [c, *summary([runs[cell] for cell in cells], c)[:2], summary(cited, c)[2]]
        for c in CONFIDENCES
    ]
    long = search("Cora", rounds=30, seeds=[0, 1, 2], out=OUT / "Cora-30", progress=False)
    scores = [
        [seed, f"{100 * long.rounds(seed)[0]['test_score']:.1f}"]
        + [
            "round {round}: {0:.1f}".format(100 * own["test_score"], **own)
            for own in (long.winner(seed), winner(long, 0.5, seed))
        ]
        for seed in long.config["seeds"]
    ]
    public = sweep("tickets/winners", OUT / "public", jobs, pruner=["guided"])
    save_tables(
        "winners",
        table(
            "### By confidence\n\nA winner loses if it is over a point below dense on test.",
            ["Confidence", *HEADER[:2], "Sparsity of guided's on the citation graphs (%)"],
            rows,
        ),
        by_graph("### By graph, at the default confidence", {cell: runs[cell] for cell in cells}),
        by_graph(
            "### Citation graphs with 60% of the nodes to train on",
            {c: runs[c] for c in many_labels},
        ),
        table(
            "### `glt search Cora --rounds 30`\n\nTest accuracy (%).",
            ["Seed", "Dense", "Winner", "At 0.5"],
            scores,
        ),
        as_markdown(leaderboards(public)),
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2)
