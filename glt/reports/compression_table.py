"""The table of compressions: each model before and after."""

from glt.reports.groups import Panel
from glt.reports.stats import paired, spread, spread_of
from glt.reports.table import (
    ReportColumn,
    ReportTable,
    Value,
    count_column,
    score_column,
    score_note,
)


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
        forms |= {"exported" if "original_ms" in end else "compact" for end in ends}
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
            rows.append(row)
        if controls := series.controls:
            row = {"form": "that width from scratch", "seeds": len(controls)}
            row |= {
                key: spread_of(controls, key) for key in ("test_score", "units", "graph_sparsity")
            }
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
    ]
    note = (
        f"{score_note(panel)} The test items were absent from the training. Differences from the "
        "reference are paired by seed, with a 95% interval. Latency is for the whole graph, "
        f"without sparsify, with both models {' or '.join(sorted(forms)) or 'alike'} and timed in "
        "turns. Unfinished seeds, and those whose reference does not beat a constant guess, are "
        "left out."
    )
    if unfollowed:
        note += f" These keep their width: {', '.join(unfollowed)}."
    return ReportTable("compressions", "compressed", panel, columns, rows, note)
