"""The tables of `glt describe`."""

from glt.reports.description import Described
from glt.reports.groups import Panel
from glt.reports.table import ReportColumn, ReportTable, Value, count_column, score_column
from glt.runs.config import Row

FIGURES = [
    ReportColumn("homophily", "Homophily", style=".3f"),
    ReportColumn("mean_degree", "Mean degree"),
    count_column("max_degree", "Largest degree"),
    count_column("isolated_nodes", "Isolated nodes"),
    count_column("components", "Components"),
    ReportColumn("kept_at_training_nodes", "Edges kept at training nodes (%)", 100, ".1f"),
    ReportColumn("kept_elsewhere", "Edges kept elsewhere (%)", 100, ".1f"),
    count_column("features_read", "Features read"),
    count_column("noise_removed", "False edges removed"),
    ReportColumn("noise_removed_share", "False edges removed (%)", 100, ".1f"),
]
SPARSITIES = [
    ReportColumn("graph_sparsity", "Graph sparsity (%)", 100, ".1f"),
    ReportColumn("weight_sparsity", "Weight sparsity (%)", 100, ".1f"),
]


def description_tables(panel: Panel, lines: list[Described]) -> list[ReportTable]:
    tables = [_by_round(panel, line) for line in lines]
    last = {line.series.full_name: line.mean_of(_last(line)) for line in lines}
    dense = {"dense": lines[0].mean_of(lines[0].series.rounds[0])}
    at = "Means over seeds, at each line's last round, or for a compression its result."
    sizes = {name: int(members.sum()) for name, members in _groups(lines[0]).items()}
    by_items = f"{at} Degrees are those of the whole graph. In brackets are the first seed's items."
    for key, name, prefix, rounds, note in (
        ("layers", "weights left in each layer (%)", "weights_left:", last, at),
        ("accuracy", "test accuracy by class and degree (%)", "accuracy:", dense | last, by_items),
        ("mae", "test error by degree", "mae:", dense | last, by_items),
    ):
        found = dict.fromkeys(k for row in rounds.values() for k in row if k.startswith(prefix))
        rows: list[dict[str, Value]] = []
        for column in found:
            part = column.removeprefix(prefix)
            named = f"{part} ({sizes[part]:,})" if part in sizes else part
            rows.append({"": named} | {line: row.get(column) for line, row in rounds.items()})
        look = (1, ".4g") if key == "mae" else (100, ".1f")
        columns = [ReportColumn("", ""), *(ReportColumn(line, line, *look) for line in rounds)]
        tables.append(ReportTable(key, name, panel, columns, rows, note))
    return [table for table in (*tables, _overlaps(panel, last, at)) if table.rows]


def _by_round(panel: Panel, line: Described) -> ReportTable:
    if panel.config["kind"] == "compress":  # whose seeds have no round in common
        rounds = [line.series.rounds[0], _last(line)]
    else:
        rounds = line.series.rounds
    rows = list(map(line.mean_of, rounds))
    columns = [
        count_column("round", "Round"),
        *SPARSITIES,
        score_column("test_score", "Score", panel),
    ]
    columns += [column for column in FIGURES if any(column.key in row for row in rows)]
    note = "Means over seeds. Homophily is the share of arcs whose two ends have one class."
    return ReportTable(
        "rounds", f"the rounds of {line.series.full_name}", panel, columns, rows, note
    )


def _overlaps(panel: Panel, last: dict[str, Row], at: str) -> ReportTable:
    rows: list[dict[str, Value]] = [
        {"line": name, "with": "its other seeds" if other == "seeds" else other}
        | {key: row[f"{key}:{other}"] for key in ("overlap", "chance")}
        for name, row in last.items()
        for other in ("seeds", *last)
        if f"overlap:{other}" in row and row["graph_sparsity"]
    ]
    columns = [ReportColumn("line", "Line"), ReportColumn("with", "With")]
    columns += [
        ReportColumn(key, f"{key.title()} (%)", 100, ".1f") for key in ("overlap", "chance")
    ]
    note = (
        f"{at} Overlap is the edges that both keep, as a share of those that either keeps. Chance "
        "is that of random choices of the same sizes. The other line "
        "must have a round at about that sparsity."
    )
    return ReportTable("overlap", "overlap of the kept edges", panel, columns, rows, note)


def _last(line: Described) -> list[Row]:
    is_compressed = line.series.config["kind"] == "compress" and line.series.winners
    return line.series.winners if is_compressed else line.series.rounds[-1]


def _groups(line: Described) -> Row:
    return next(iter(line.structures.values())).groups
