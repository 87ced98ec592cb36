"""What an evaluation found: each rewiring at the edge count that validation chooses."""

from typing import NamedTuple

from glt.reports.groups import Panel, group_by
from glt.reports.stats import Difference, paired, spread_of
from glt.reports.table import (
    ReportColumn,
    ReportTable,
    Value,
    count_column,
    difference_note,
    score_column,
    score_note,
)
from glt.runs.config import Row
from glt.runs.run import Run
from glt.spectral.options import options_for
from glt.tasks.metrics import sign_of


class MethodScores(NamedTuple):
    label: str
    rows: list[Row]  # one a seed, at the chosen count
    tried: list[int]
    difference: Difference | None  # from the baseline


def compare_rewirings(panel: Panel, baseline: str = "none") -> list[MethodScores]:
    sign = sign_of(panel.config["metric"])
    found: list[MethodScores] = []
    for label, rows in _rows_by_label(panel).items():
        counts = group_by(sorted(rows, key=lambda row: row["edges"]), lambda row: row["edges"])
        # A count that lacks seeds cannot win by the luck of the ones it has. Ties go to fewer.
        best = max(counts, key=lambda c: (len(c), sign * spread_of(c, "val_score").mean))
        found.append(MethodScores(label, best, [count[0]["edges"] for count in counts], None))
    bases = [r for r in found if r.label.lower() == baseline.lower()]
    bases = bases or [r for r in found if r.rows[0]["rewire"] == baseline.lower()]
    base = max(bases, key=lambda rewiring: len(rewiring.rows), default=None)
    return [
        r if base is None or r is base else r._replace(difference=paired(r.rows, base.rows))
        for r in sorted(found, key=lambda rewiring: rewiring is not base)
    ]


def at_chance(runs: list[Run]) -> str:
    """What to say if the unrewired model learned nothing, and otherwise no text."""
    unrewired = ((run, row) for run in runs for row in run.rows() if row["rewire"] == "none")
    learned = {row["seed"]: run.learned(row["seed"]) for run, row in unrewired}
    if not (failed := sum(not beats for beats in learned.values())):
        return ""
    return (
        f"In {failed} of {len(learned)} seeds the unrewired model does not beat a constant guess "
        "on validation, so these scores say little about rewiring. Check the labels and features, "
        "or try another model or more epochs."
    )


def _rows_by_label(panel: Panel) -> dict[str, list[Row]]:
    """A method is named with the options that it has. Of two equal trainings, the first counts."""
    pooled: dict[str, dict[tuple[int, int], Row]] = {}
    for series in panel.series:
        for row in series.results:
            options = options_for(row["rewire"], series.config)
            said = ", ".join(f"{key}={value}" for key, value in options.items())
            label = f"{row['rewire']} ({said})" if said else row["rewire"]
            pooled.setdefault(label, {}).setdefault((row["seed"], row["edges"]), row)
    return {label: list(rows.values()) for label, rows in pooled.items()}


def rewiring_table(panel: Panel, baseline: str) -> ReportTable:
    rows: list[dict[str, Value]] = []
    rewirings = compare_rewirings(panel, baseline)
    for label, found, _, difference in rewirings:
        means = ("edges", "edges_changed", "gap_before", "spectral_gap", "seconds")
        row: dict[str, Value] = {"rewire": label, "seeds": len(found)}
        row |= {column: spread_of(found, column).mean for column in means}
        row |= {"test_score": spread_of(found), "baseline": baseline, "difference": difference}
        if sizes := [result for result in found if result["gap_nodes"] is not None]:
            row["gap_nodes"] = spread_of(sizes, "gap_nodes").mean
        rows.append(row)
    columns = [
        ReportColumn("rewire", "Rewiring"),
        count_column("seeds", "Seeds"),
        count_column("edges", "Edges asked"),
        ReportColumn("edges_changed", "Edges changed", style=".8g"),
        score_column("test_score", "Score", panel),
        score_column("difference", f"Difference from {baseline}", panel),
        ReportColumn("gap_before", "Gap before", style=".4g"),
        ReportColumn("spectral_gap", "Gap after", style=".4g"),
        count_column("gap_nodes", "Nodes of its component"),
        ReportColumn("seconds", "Time (s)", style=".1f"),
    ]
    notes = [score_note(panel), difference_note(baseline)]
    if "parameters" in panel.config:
        notes.append(f"The model has {panel.config['parameters']:,} parameters.")
    if tried := sorted({n for r in rewirings if len(r.tried) > 1 for n in r.tried}):
        notes.append(f"The mean validation score chose among {', '.join(map(str, tried))} edges.")
    if remark := at_chance([run for series in panel.series for run in series.runs]):
        notes.append(remark)
    if not rows:
        notes = ["There is no result yet."]
    return ReportTable("rewirings", "rewirings", panel, columns, rows, " ".join(notes))
