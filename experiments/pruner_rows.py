"""The rows that set edge pruners beside the dense model and beside random pruning."""

from common import difference, sized

from glt.reports.stats import spread_of

SEEDS = sized([0, 1, 2], [0, 1])
HALF = {"graph_sparsity": 0.5, "weight_sparsity": 0.9, "rounds": 4}
# The noise of a ROC-AUC is slow to estimate, however small the graph.
LINKS = {"task": "links"} | sized({}, {"metric": "mrr"})
HEADER = ["Data", "Edge pruner", "Graph / weight sparsity (%)", "Validation", "Test"]
HEADER += ["Test, from dense", "Validation, from random", "Test, from random"]


def at_round(run, round_):
    return [row for row in run.rows() if row["round"] == round_]


def shown(rows, column, factor):
    mean, deviation, _ = spread_of(rows, column)
    return f"{factor * mean:.2f} ± {factor * deviation:.2f}"


def against(rows, others, column, factor):
    return difference(rows, others, column, factor, digits=2)


def comparison(name, runs, factor=100):
    dense, random = at_round(runs["guided"], 0), runs["random"]
    columns = ("val_score", "test_score")
    rows = [[name, "dense", "0 / 0", *(shown(dense, c, factor) for c in columns), "", "", ""]]
    for pruner, run in runs.items():
        last, base = (at_round(r, run.config["rounds"]) for r in (run, random))
        sparsity = " / ".join(f"{100 * last[0][f'{k}_sparsity']:.0f}" for k in ("graph", "weight"))
        rivals = ["" if run is random else against(last, base, c, factor) for c in columns]
        scores = [shown(last, column, factor) for column in columns]
        rows.append(
            [name, pruner, sparsity, *scores, against(last, dense, columns[1], factor), *rivals]
        )
    return rows
