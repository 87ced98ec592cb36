"""Every method's test score at fixed sparsities, as tables and plots.

python experiments/leaderboard.py [JOBS]
"""

import sys

import numpy as np
from common import PLOTS, save_tables, sized, table
from ticket_cells import DISTIL, GUIDED, SPARSITIES, fixed, runs_of

import glt
from glt.reports.formats import as_markdown
from glt.reports.score_board import score_boards
from glt.reports.search_tables import Target

CITATIONS = sized(["Cora", "CiteSeer", "PubMed"], ["Cora"])
RIVALS = sized(["ugs", "teddy", "fastglt", "ace", "adaglt", "early-bird"], ["ugs"])
OF_EDGES = ["proxy", "eldan", "degree", "dspar", "resistance", "jaccard", "neighbours", "random"]
OF_WEIGHTS = ["snip", "grasp", "synflow", "magnitude", "random"]
LEADERS = sized([GUIDED, ("teddy", "teddy"), ("dspar", "magnitude")], [GUIDED])
METHODS = [*LEADERS, *((name, name) for name in RIVALS)]
METHODS += sized([("degree", "magnitude"), ("random", "random")], [])
METHODS = list(dict.fromkeys(METHODS))


def cited(name, sparsities, distil, pruners, rounds):
    return fixed(name, sparsities, distil, pruners, rounds, patience=40)


def both(distil, pruners):
    """Each round on a citation graph removes 10% of the edges, and 30% of the weights."""
    cells = [cited(name, (0.65, 0.97), distil, pruners, 10) for name in CITATIONS]
    cells += [fixed(name, at, distil, pruners) for name, at in sized(SPARSITIES, {}).items()]
    return cells + sized([fixed("Minesweeper", (0.1, 0.75), 0, pruners, 1)] * (not distil), [])


BOTH = [cell for pruners in METHODS for cell in both(0, pruners)]
BOTH += [cell for pruners in LEADERS for cell in both(DISTIL, pruners)]
EDGES = [
    cited(name, (0.47, None), 0, (pruner, "none"), 6)
    for pruner in sized(["guided", *RIVALS, *OF_EDGES], RIVALS)
    for name in CITATIONS
]
WEIGHTS = [
    cited(name, (None, 0.992), 0, ("none", pruner), 4)
    for pruner in sized(["guided", *RIVALS, *OF_WEIGHTS], RIVALS)
    for name in CITATIONS
]
# For the edges and the weights. From the table of ACE-GLT (Wang et al. 2023), and for the last two
# from the commands in their repositories.
PUBLISHED = {
    "ugs": [(None, 32, 12), (67, 36, 96)],
    "early-bird": [(None, 14, 14), (59, 49, 89)],
    "ace": [(10, 40, 23), (90, 84, 97)],
    "adaglt": [(27, 43, 27), (93, 97, 97)],
    "fastglt": [(35, None, 40), (93, 95, 99)],
}


def at_published(edges, weights):
    def change(run, axis, sparsity):
        if sparsity is None:
            return ""
        curve = 100 * run.results.groupby("round")[[axis, "test_score"]].mean()
        score = np.interp(sparsity, curve[axis], curve.test_score)
        return f"{score - curve.test_score[0]:+.1f} at {sparsity}"

    rows = []
    for name in (name for name in PUBLISHED if name in RIVALS):
        rows.append([name])
        for runs, key, axis, quoted in (
            (edges, "pruner", "graph_sparsity", PUBLISHED[name][0]),
            (weights, "weight_pruner", "weight_sparsity", PUBLISHED[name][1]),
        ):
            own = (run for run in runs if run.config[key] == name)
            rows[-1] += [change(run, axis, at) for run, at in zip(own, quoted, strict=False)]
    return table(
        "### At the published sparsities\n\nOur test accuracy less the dense model's, in points, "
        "at the sparsity (%) that is quoted to match it; interpolated between rounds.",
        ["", *(f"{data}, {axis}" for axis in ("edges", "weights") for data in CITATIONS)],
        rows,
    )


def main(jobs):
    joint, edges, weights = (runs_of(cells, jobs) for cells in (BOTH, EDGES, WEIGHTS))
    citations = [run for run in joint if run.config["model"] == "gcn"]
    on_the_way = [Target("graph_sparsity", share) for share in sized((0.19, 0.41), ())]
    boards = score_boards(joint, []) + sized(score_boards(citations, on_the_way), [])
    boards += score_boards(edges, on_the_way) + score_boards(weights, [])
    save_tables("leaderboard", as_markdown(boards), at_published(edges, weights))
    plain = [run for run in joint if not run.config["distil"]]
    glt.plot(plain, PLOTS / "leaderboard_both.png", panels=["graph"])
    glt.plot(edges, PLOTS / "leaderboard_edges.png", panels=["graph"])
    glt.plot(weights, PLOTS / "leaderboard_weights.png", panels=["weight"])
    cora = [run for run in plain if run.config["dataset"] == plain[0].config["dataset"]]
    glt.plot(cora, PLOTS / "tickets_cora.png", panels=["graph", "weight"])


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2)
