"""Tickets of `auto`'s models: `guided` beside its rivals, with `--distil`, and with `--adaptive`.

python experiments/strong_tickets.py [JOBS]
"""

import sys
from statistics import fmean

from common import RUNS, difference, save_tables, search, sized, table
from joblib import Parallel, delayed

import glt
from glt.models.recipes import NODES
from glt.reports.formats import as_markdown
from glt.reports.score_board import score_boards

SEEDS, ROUNDS, DISTIL = [0, 1, 2], 3, 10
# What `auto` chooses for all three seeds, pinned to spare every search the race. On Squirrel its
# choice varies, and this is the commonest. The citation graphs have UGS's `gcn`.
MODELS = {"Photo": NODES[11], "Tolokers": NODES[0], "Squirrel": NODES[8]}
MODELS |= {"BlogCatalog": NODES[9], "Minesweeper": NODES[6]}
SPARSITIES = {"Photo": (0.9, 0.95), "Tolokers": (0.8, 0.75), "Squirrel": (0.8, 0.9)}
SPARSITIES = sized(SPARSITIES, {"Tolokers": (0.8, 0.75)})
GUIDED = ("guided", "guided")
LEADERS = sized([GUIDED, ("teddy", "teddy"), ("dspar", "magnitude")], [GUIDED])
OTHERS = [("degree", "magnitude"), *((n, n) for n in ("ugs", "random", "early-bird", "fastglt"))]
FURTHER = [("BlogCatalog", (0.9, 0.95), 0), ("BlogCatalog", (0.9, 0.95), DISTIL)]
FURTHER += [("Tolokers", (0.9, 0.9), DISTIL)]
BOTH_SCHEDULES = sized(["Cora", "CiteSeer", "PubMed", "Squirrel"], ["Cora"])


def fixed(name, sparsities, distil=0, pruners=GUIDED):
    options = dict(zip(("graph_sparsity", "weight_sparsity"), sparsities, strict=True))
    options |= dict(zip(("pruner", "weight_pruner"), pruners, strict=True))
    return name, options | {"distil": distil, "rounds": ROUNDS}


def searched(name, options):
    out = RUNS / "strong" / "-".join(map(str, [name, *options.values()]))
    search(name, seeds=SEEDS, out=out, progress=False, **MODELS.get(name, {}), **options)
    return out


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


def main(jobs):
    own = [fixed(name, at, w) for w in (0, DISTIL) for name, at in SPARSITIES.items()]
    own += [fixed(*cell) for cell in sized(FURTHER, [])]
    schedules = [(name, {"adaptive": on}) for name in BOTH_SCHEDULES for on in (False, True)]
    schedules = sized([("Minesweeper", {"adaptive": True})], []) + schedules
    rivals = [(0, pruners) for pruners in (*LEADERS[1:], *sized(OTHERS, OTHERS[:1]))]
    rivals += [(DISTIL, pruners) for pruners in LEADERS[1:]]
    rivals = [fixed(name, at, *rival) for rival in rivals for name, at in SPARSITIES.items()]
    cells = [*schedules[:1], *own, *schedules[1:], *rivals]
    folders = Parallel(sized(jobs, 1), batch_size=1)(delayed(searched)(*cell) for cell in cells)

    def run_of(cell):
        return glt.load(folders[cells.index(cell)])

    header = ["Graph / weight sparsity (%)", "Dense", "Ticket", "Difference [95%]"]
    rows = []
    for (name, options), run in zip(own, map(run_of, own), strict=True):
        last = [run.rounds(seed)[-1] for seed in run.config["seeds"]]
        rows.append([name, options["distil"], *against_dense(run, last)])
    about = (
        f"### `guided`\n\nTest scores (%), each reached in {ROUNDS} rounds; means of three seeds."
    )
    tables = [table(about, ["Graph", "`--distil`", *header], sorted(rows))]
    tables.append(
        as_markdown(score_boards([*map(run_of, own[: 2 * len(SPARSITIES)] + rivals)], []))
    )
    rows = []
    for (name, options), run in zip(schedules, map(run_of, schedules), strict=True):
        winners = [run.winner(seed) for seed in run.config["seeds"]]
        rounds = f"{len(run.rows()) / len(winners) - 1:.1f}"
        left = fmean((1 - w["graph_sparsity"]) * (1 - w["weight_sparsity"]) for w in winners)
        schedule = "adaptive" if options["adaptive"] else "default"
        rows.append([name, schedule, rounds, f"{100 * left:.2f}", *against_dense(run, winners)])
    about = (
        "### `--adaptive`\n\nThe winners of `guided`. Size is the product of the two shares left."
    )
    tables.append(table(about, ["Graph", "Schedule", "Rounds", "Size (%)", *header], rows))
    save_tables("strong_tickets", *tables)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2)
