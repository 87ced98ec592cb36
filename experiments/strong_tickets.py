"""`guided` on `auto`'s models, with and without `--distil`, and `--adaptive` beside the default.

python experiments/strong_tickets.py [JOBS]
"""

import sys
from statistics import fmean

from common import difference, save_tables, sized, table
from ticket_cells import DISTIL, ROUNDS, SPARSITIES, Cell, fixed, runs_of

FIXED = [fixed(name, at, distil) for distil in (0, DISTIL) for name, at in SPARSITIES.items()]
FIXED += sized([fixed("BlogCatalog", (0.9, 0.95), distil) for distil in (0, DISTIL)], [])
FIXED += sized([fixed("Tolokers", (0.9, 0.9), DISTIL)], [])
SCHEDULES = [
    Cell(name, {"adaptive": on})
    for name in sized(["Cora", "CiteSeer", "PubMed", "Photo", "Tolokers", "Squirrel"], ["Cora"])
    for on in (False, True)
]
SCHEDULES += sized([Cell("Minesweeper", {"adaptive": True})], [])
HEADER = ["Graph / weight sparsity (%)", "Dense", "Ticket", "Difference [95%]"]


def against_dense(run, rows):
    dense = [run.rounds(row["seed"])[0] for row in rows]
    graph, weight, score, before = (
        100 * fmean(row[key] for row in of)
        for key, of in (
            ("graph_sparsity", rows),
            ("weight_sparsity", rows),
            ("test_score", rows),
            ("test_score", dense),
        )
    )
    return [f"{graph:.0f} / {weight:.1f}", f"{before:.1f}", f"{score:.1f}", difference(rows, dense)]


def at_fixed_sparsities(jobs):
    rows = []
    for cell, run in zip(FIXED, runs_of(FIXED, jobs), strict=True):
        last = [run.rounds(seed)[-1] for seed in run.config["seeds"]]
        rows.append([cell.name, cell.options["distil"], *against_dense(run, last)])
    about = f"### `guided`\n\nTest scores (%) after {ROUNDS} rounds; means of three seeds."
    return table(about, ["Graph", "`--distil`", *HEADER], sorted(rows))


def by_schedule(jobs):
    rows = []
    for cell, run in zip(SCHEDULES, runs_of(SCHEDULES, jobs), strict=True):
        winners = list(map(run.winner, run.config["seeds"]))
        rounds = fmean(len(run.rounds(winner["seed"])) - 1 for winner in winners)
        left = fmean((1 - w["graph_sparsity"]) * (1 - w["weight_sparsity"]) for w in winners)
        schedule = "adaptive" if cell.options["adaptive"] else "default"
        rows.append([cell.name, schedule, f"{rounds:.1f}", f"{100 * left:.2f}"])
        rows[-1] += against_dense(run, winners)
    about = "### `--adaptive`\n\n`guided`'s winners; means of three seeds. "
    about += "Size is the product of the two shares left."
    return table(about, ["Graph", "Schedule", "Rounds", "Size (%)", *HEADER], rows)


if __name__ == "__main__":
    jobs = int(sys.argv[1]) if sys.argv[1:] else 2
    save_tables("strong_tickets", at_fixed_sparsities(jobs), by_schedule(jobs))
