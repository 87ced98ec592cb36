"""Every method's test score at fixed sparsities, as tables and plots.

python experiments/leaderboard.py [JOBS]
"""

import sys

from common import PLOTS, save_tables, sized
from ticket_cells import DISTIL, GUIDED, SPARSITIES, fixed, runs_of

import glt
from glt.reports.formats import as_markdown
from glt.reports.score_board import score_boards
from glt.reports.search_tables import Target

CITATIONS = sized(["Cora", "CiteSeer", "PubMed"], ["Cora"])
# The costlier a graph, the fewer methods it gets.
LEADERS = sized([GUIDED, ("teddy", "teddy")], [GUIDED])
ON_MINESWEEPER = sized([*LEADERS, ("dspar", "magnitude"), ("random", "random")], [])
ON_STRONG = [*ON_MINESWEEPER, ("degree", "magnitude"), ("ugs", "ugs")]
OTHERS = [(name, name) for name in ("early-bird", "fastglt", "ace", "adaglt")]
ON_CITATIONS = sized(ON_STRONG + OTHERS, LEADERS)
OF_EDGES = ["guided", "proxy", "eldan", "degree", "dspar", "resistance", "jaccard", "neighbours"]
OF_WEIGHTS = ["guided", "snip", "grasp", "synflow", "magnitude"]


def cited(sparsities, distil, methods, rounds, graphs=CITATIONS[:2]):
    return [
        fixed(name, sparsities, distil, pruners, rounds, patience=40)
        for pruners in methods
        for name in graphs
    ]


def strong(distil, methods):
    return [fixed(name, at, distil, own) for own in methods for name, at in SPARSITIES.items()]


# Each round on a citation graph removes 10% of the edges, and 40% of the weights.
BOTH = cited((0.41, 0.92), 0, ON_CITATIONS, 5, CITATIONS) + sized(strong(0, ON_STRONG), [])
BOTH += [fixed("Minesweeper", (0.1, 0.75), 0, pruners, 1) for pruners in ON_MINESWEEPER]
BOTH += cited((0.41, 0.92), DISTIL, LEADERS, 5) + sized(strong(DISTIL, LEADERS), [])
EDGES = cited((0.41, None), 0, [(name, "none") for name in [*sized(OF_EDGES, []), "random"]], 1)
WEIGHTS = cited((None, 0.98), 0, [("none", n) for n in [*sized(OF_WEIGHTS, []), "random"]], 1)


def main(jobs):
    joint, edges, weights = (runs_of(cells, jobs) for cells in (BOTH, EDGES, WEIGHTS))
    on_citations = [run for run in joint if run.config["model"] == "gcn"]
    on_strong = [run for run in joint if run.config["model"] != "gcn" and run.config["rounds"] > 1]
    boards = score_boards(joint, []) + score_boards(on_citations, [Target("graph_sparsity", 0.19)])
    boards += score_boards(on_strong, [Target("graph_sparsity", 0.5)])
    boards += score_boards([*edges, *weights], [])
    save_tables("leaderboard", as_markdown(boards))
    plain = [run for run in joint if not run.config["distil"]]
    glt.plot(plain, PLOTS / "leaderboard.png", panels=["graph"])
    cora = [run for run in plain if run.config["dataset"] == plain[0].config["dataset"]]
    glt.plot(cora, PLOTS / "tickets_cora.png")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2)
