"""The table of evaluations."""

from glt.reports.comparison import at_chance, compare_rewirings
from glt.reports.groups import Panel
from glt.reports.stats import spread_of
from glt.reports.table import (
    Column,
    Table,
    Value,
    count_column,
    difference_note,
    score_column,
    score_note,
)


def rewiring_table(panel: Panel, baseline: str) -> Table:
    rows: list[dict[str, Value]] = []
    rewirings = compare_rewirings(panel, baseline)
    for label, found, _, difference in rewirings:
        means = ("edges", "edges_changed", "gap_before", "spectral_gap", "seconds")
        row: dict[str, Value] = {"rewire": label, "seeds": len(found)}
        row |= {column: spread_of(found, column).mean for column in means}
        row |= {"test_score": spread_of(found), "baseline": baseline, "difference": difference}
        if sizes := [own for own in found if own["gap_nodes"] is not None]:
            row["gap_nodes"] = spread_of(sizes, "gap_nodes").mean
        rows.append(row)
    columns = [
        Column("rewire", "Rewiring"),
        count_column("seeds", "Seeds"),
        count_column("edges", "Edges asked"),
        Column("edges_changed", "Edges changed", style=".8g"),
        score_column("test_score", "Score", panel),
        score_column("difference", f"Difference from {baseline}", panel),
        Column("gap_before", "Gap before", style=".4g"),
        Column("spectral_gap", "Gap after", style=".4g"),
        count_column("gap_nodes", "Nodes of its component"),
        Column("seconds", "Time (s)", style=".1f"),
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
    return Table("rewirings", "rewirings", panel, columns, rows, " ".join(notes))
