"""The table of compressions: each model before and after."""

from glt.reports.groups import Panel, group_by
from glt.reports.stats import paired, spread, spread_of
from glt.reports.table import (
    ReportColumn,
    ReportTable,
    Value,
    count_column,
    score_column,
    score_note,
)

CONTROLS = {
    "narrow": "that width from scratch",
    "random-cap": "as many arcs at random",
    "mlp": "an MLP",
}


def compression_table(panel: Panel) -> ReportTable:
    rows: list[dict[str, Value]] = []
    unfollowed: dict[str, None] = {}
    forms: set[str] = set()
    for series in panel.series:
        winners = series.winners
        if not winners:
            rows.append({"form": f"compressed, {series.label}", "seeds": 0})
            continue
        seeds = [row["seed"] for row in winners]
        references = [row for row in series.rounds[0] if row["seed"] in seeds]
        ends = [series.finished[seed].conclusion(seed) for seed in seeds]
        forms |= {end.get("timed", "compact") for end in ends}
        unfollowed |= dict.fromkeys(ends[0]["unfollowed"])
        for name, results, time in (
            ("reference", references, "before_ms"),
            (f"compressed, {series.label}", winners, "after_ms"),
        ):
            row: dict[str, Value] = {"form": name, "seeds": len(results)}
            row |= {
                key: spread_of(results, key)
                for key in ("test_score", "units", "graph_sparsity", "bytes")
            }
            row["latency_ms"] = spread_of(ends, time)
            if results is winners:
                row["speed_up"] = spread(end["before_ms"] / end["after_ms"] for end in ends)
                row["difference"] = paired(winners, references)
                row["flips"] = spread_of(ends, "flips") if all("flips" in e for e in ends) else None
            rows.append(row)
        for controls in group_by(series.controls, lambda row: row["control"]):
            row = {"form": CONTROLS[controls[0]["control"]], "seeds": len(controls)}
            row["test_score"] = spread_of(controls)
            rows.append(row | {"difference": paired(controls, references)})
    columns = [
        *(ReportColumn("form", "Model"), count_column("seeds", "Seeds")),
        *(
            score_column("test_score", "Score", panel),
            score_column("difference", "Difference", panel),
        ),
        *(
            count_column("units", "Units"),
            ReportColumn("graph_sparsity", "Graph sparsity (%)", 100, ".0f"),
        ),
        *(
            ReportColumn("latency_ms", "Latency (ms)"),
            ReportColumn("speed_up", "Speed-up", style=".1f"),
        ),
        ReportColumn("bytes", "Weights (kB)", 1e-3, ".1f"),
        ReportColumn("flips", "Flips (%)", 100, ".1f"),
    ]
    work = "the whole graph" if panel.config["serve"] == "graph" else "fetching and scoring a node"
    note = (
        f"{score_note(panel)} The test items were absent from the training. Differences from the "
        f"reference are paired by seed, with a 95% interval. Latency is for {work}, "
        f"with both models {' or '.join(sorted(forms)) or 'alike'} and timed in "
        "turns. Unfinished seeds, and those whose reference does not beat a constant guess, are "
        "left out."
    )
    if unfollowed:
        note += f" These keep their width: {', '.join(unfollowed)}."
    return ReportTable("compressions", "compressed", panel, columns, rows, note)
