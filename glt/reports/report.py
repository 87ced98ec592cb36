"""`glt.report` and `glt.tables`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from glt.errors import GltError, check_known, unknown_name
from glt.reports.best import ranking_table, rankings
from glt.reports.compression_table import compression_table
from glt.reports.formats import as_csv, as_latex, as_markdown, as_text
from glt.reports.groups import Panel, Sources, find_runs, group_by, panels_of
from glt.reports.leaderboard import leaderboards
from glt.reports.rewiring_table import compare_rewirings, rewiring_table
from glt.reports.score_board import score_boards
from glt.reports.search_tables import Target, search_tables
from glt.reports.table import Printable, ReportTable
from glt.runs.run import Run
from glt.settings import FRACTION, checked
from glt.system.files import write_atomically

if TYPE_CHECKING:
    from pandas import DataFrame

Sparsities = float | Sequence[float]


def _as_html(tables: Sequence[Printable]) -> str:
    from glt.reports.page import as_html  # it alone needs matplotlib

    return as_html(tables)


FORMATS = {".md": as_markdown, ".csv": as_csv, ".tex": as_latex, ".html": _as_html, ".txt": as_text}


def report(
    runs: Sources,
    out: str | Path | None = None,
    *,
    graph_sparsity: Sparsities = (),
    weight_sparsity: Sparsities = (),
    baseline: str | None = None,
    leaderboard: bool = False,
    best: bool = False,
    labels: Mapping[str, str] | None = None,
) -> str:
    """Compare runs, given as `Run`s or as the folders of runs and sweeps.

    Returns the tables as text, and writes them to `out` in the format that its ending names.
    Scores are given at the rounds nearest the named sparsities, or else at the last round.
    With `leaderboard`, the tables set methods against datasets instead. With `best`, they only rank
    the settings by validation. `labels` renames pruners.
    """
    path = None if out is None else _checked_out(Path(out))
    tables = _tables(runs, graph_sparsity, weight_sparsity, baseline, leaderboard, best, labels)
    if path is not None:
        content = FORMATS[path.suffix.lower()](tables).encode()
        # A CSV file that does not begin as a report does may be a dataset or a run's own table.
        is_table = path.suffix.lower() == ".csv" and path.is_file()
        if is_table and path.read_bytes().split(b",")[:3] != content.split(b",")[:3]:
            raise GltError(f"{path} holds a table that is not a report. Choose another name.")
        write_atomically(path, content)
    return as_text(tables)


def tables(
    runs: Sources,
    *,
    graph_sparsity: Sparsities = (),
    weight_sparsity: Sparsities = (),
    baseline: str | None = None,
    leaderboard: bool = False,
    best: bool = False,
    labels: Mapping[str, str] | None = None,
) -> dict[str, "DataFrame"]:
    """The tables of `report` as DataFrames, by name, with scores and sparsities as fractions."""
    from pandas import DataFrame

    found = _tables(runs, graph_sparsity, weight_sparsity, baseline, leaderboard, best, labels)
    records = (record for table in found for record in table.records())
    return {
        rows[0]["table"]: DataFrame(rows).drop(columns="table")
        for rows in group_by(records, lambda record: record["table"])
    }


def _tables(
    sources: Sources,
    graph_sparsity: Sparsities,
    weight_sparsity: Sparsities,
    baseline: str | None,
    leaderboard: bool,
    best: bool,
    labels: Mapping[str, str] | None,
) -> Sequence[Printable]:
    runs = find_runs(sources)
    if labels:
        roles = ("pruner", "weight_pruner")
        known = {run.config[role]: None for run in runs for role in roles if role in run.config}
        check_known("pruner", labels, known)
        if len({labels.get(name, name) for name in known}) < len(known):
            raise GltError("These labels give two pruners one name. Give each its own.")
        runs = [run.with_labels(labels) for run in runs]
        baseline = labels.get(baseline or "", baseline)
    if best:
        if graph_sparsity or weight_sparsity or baseline or leaderboard:
            raise GltError("best ranks the last rounds, and takes no other option. Leave them out.")
        return list(map(ranking_table, rankings(panels_of(runs), strictly=True)))
    if not leaderboard:
        return report_tables(runs, graph_sparsity, weight_sparsity, baseline)
    if baseline:
        raise GltError("A leaderboard has no baseline. Leave it out.")
    scores = score_boards(runs, targets := _targets(graph_sparsity, weight_sparsity))
    if targets and not scores:
        raise GltError(
            f"No search with fixed rates reaches {targets[0]}. Name a lower one, or none."
        )
    return [*scores, *leaderboards(runs)]


def report_text(runs: Sequence[Run]) -> str:
    return as_text(report_tables(runs))


def report_tables(
    runs: Sequence[Run],
    graph_sparsity: Sparsities = (),
    weight_sparsity: Sparsities = (),
    baseline: str | None = None,
) -> list[ReportTable]:
    targets, panels = _targets(graph_sparsity, weight_sparsity), panels_of(runs)
    known = [name for panel in panels for name in _names(panel)]
    if baseline is not None and baseline.lower() not in map(str.lower, known):
        raise unknown_name("baseline", baseline, known)
    tuned = [ranked for ranked in rankings(panels) if len({id(c.panel) for c in ranked}) > 1]
    tables = list(map(ranking_table, tuned))
    # Of dense runs, the other tables would only add test scores to choose by.
    done = {id(c.panel) for ranked in tuned for c in ranked if _is_dense(c.panel)}
    for panel in (panel for panel in panels if id(panel) not in done):
        base = baseline if str(baseline).lower() in map(str.lower, _names(panel)) else None
        if panel.config["kind"] == "search":
            tables += search_tables(panel, targets, base)
        elif panel.config["kind"] == "compress":
            tables.append(compression_table(panel))
        else:
            tables.append(rewiring_table(panel, base or "none"))
    return tables


def _targets(graph: Sparsities, weight: Sparsities) -> list[Target]:
    return [
        Target(name, checked(name, sparsity, FRACTION))
        for name, given in (("graph_sparsity", graph), ("weight_sparsity", weight))
        for sparsity in (given if isinstance(given, Sequence) else [given])
    ]


def _is_dense(panel: Panel) -> bool:
    return not any(series.config["rounds"] for series in panel.series)


def _names(panel: Panel) -> list[str]:
    """What can be the baseline."""
    if panel.config["kind"] != "evaluate":
        return [name for series in panel.series for name in (series.config["pruner"], series.label)]
    return [
        name
        for rewiring in compare_rewirings(panel)
        for name in (rewiring.rows[0]["rewire"], rewiring.label)
    ]


def _checked_out(out: Path) -> Path:
    if out.suffix.lower() not in FORMATS:
        raise GltError(f"Cannot write a report to {out}. End it in one of: {', '.join(FORMATS)}.")
    return out
