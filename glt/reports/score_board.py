"""Methods against datasets, by their test scores at one sparsity, as papers print them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from glt.reports.groups import Panel, Series, group_by, panels_of
from glt.reports.leaderboard import BOARDS, axes_of, headings_of, methods_of
from glt.reports.search_tables import SAME_SPARSITY, Target, distance, rows_at
from glt.reports.stats import spread_of, unit_of
from glt.reports.table import MISSING, Best, ReportColumn, plain, score_column
from glt.runs.config import Row
from glt.runs.run import Run
from glt.settings import TARGETS
from glt.tasks.metrics import sign_of

Method = tuple[str, str]
DENSE = ("dense", "")


class ScoreColumn(NamedTuple):
    panel: Panel
    rows: dict[Method, list[Row]]  # a row for each seed; the dense model's come first

    def merit(self, method: Method) -> float:
        return sign_of(self.panel.config["metric"]) * spread_of(self.rows[method]).mean

    def beaten_by(self, method: Method) -> int:
        if method not in self.rows:
            return len(self.rows)
        return sum(self.merit(rival) > self.merit(method) for rival in [*self.rows][1:])

    def cell(self, method: Method) -> str:
        if method not in self.rows:
            return MISSING
        column = score_column("", "", self.panel)
        column = column._replace(style=".1f") if column.factor != 1 else column
        text = column.show(spread_of(self.rows[method]))
        return Best(text) if method != DENSE and not self.beaten_by(method) else text

    def sparsities(self, axes: tuple[str, ...]) -> str:
        row = [*self.rows.values()][-1][0]
        return " / ".join(f"{100 * row[axis]:.1f}" for axis in axes)


class ScoreBoard(NamedTuple):
    title: str
    axes: tuple[str, ...]
    columns: list[ScoreColumn]
    names: int = 2

    @property
    def headings(self) -> list[str]:
        return headings_of([column.panel for column in self.columns])

    @property
    def cells(self) -> list[list[str]]:
        methods = dict.fromkeys(m for column in self.columns for m in column.rows if m != DENSE)
        ranked = sorted(methods, key=lambda m: sum(c.beaten_by(m) for c in self.columns))
        return [
            ["sparsity (%)", "", *(column.sparsities(self.axes) for column in self.columns)],
            *([*map(plain, m), *(c.cell(m) for c in self.columns)] for m in [DENSE, *ranked]),
        ]

    @property
    def note(self) -> str:
        configs = [column.panel.config for column in self.columns]
        metrics = dict.fromkeys(unit_of(config["metric"])[1] for config in configs)
        models = dict.fromkeys(config["model"] for config in configs)
        seeds = sorted({len(rows) for column in self.columns for rows in column.rows.values()})
        return (
            f"Test {' or '.join(metrics)}, mean ± standard deviation over "
            f"{' or '.join(map(str, seeds))} seeds. The best ticket is bold. Model: "
            f"{', '.join(models)}. {MISSING} is a method with no round at that sparsity."
        )

    def records(self) -> list[dict[str, Any]]:
        return [
            {"table": self.title}
            | {key: column.panel.config[key] for key in ("dataset", "model", "metric")}
            | {"setting": column.panel.setting, "edge_pruner": edges, "weight_pruner": weights}
            | {"seeds": len(rows)}
            | {key: spread_of(rows, key).mean for key in (*TARGETS.values(), "val_score")}
            | ReportColumn("test_score", "").fields(spread_of(rows))
            for column in self.columns
            for (edges, weights), rows in column.rows.items()
        ]


def score_boards(runs: Sequence[Run], targets: Sequence[Target]) -> list[ScoreBoard]:
    """Tickets compete only with those that were trained alike, and at a fixed sparsity."""
    searches = [run for run in runs if axes_of(run) and not run.config.get("adaptive")]
    boards = []
    for alike in group_by(searches, lambda run: [axes_of(run), run.config.get("distil", 0.0)]):
        axes, panels = axes_of(alike[0]), panels_of(alike)
        methods, distil = methods_of(panels), alike[0].config.get("distil")
        places: list[Target | None] = [*targets] or [None]
        for target in places:
            found = (
                _column(panel, {m: own[n] for m, own in methods.items() if n in own}, target)
                for n, panel in enumerate(panels)
            )
            columns = [column for column in found if len(column.rows) > 1]
            where = f"nearest {target}" if target else "at the last round"
            title = f"Scores {where}: {BOARDS[axes]}" + f", distil={distil or 0:g}" * bool(distil)
            boards += [ScoreBoard(title, axes, columns)] * bool(columns)
    return boards


def _column(panel: Panel, methods: dict[Method, Series], target: Target | None) -> ScoreColumn:
    """At the sparsity that most of the methods have a round at, on the seeds that they share."""

    def at(place: Row) -> dict[Method, list[Row]]:
        return {
            method: rows
            for method, series in methods.items()
            for rows in sorted(series.rounds[1:], key=lambda rows: -distance(rows[0], place))
            if distance(rows[0], place) <= SAME_SPARSITY
        }

    places = (rows_at(series, target) for series in methods.values())
    most = max((at(rows[0]) for rows in places if rows and rows[0]["round"]), key=len, default={})
    dense = {r["seed"]: r for series in panel.series for r in series.results if not r["round"]}
    seeds = set(dense).intersection(*({row["seed"] for row in rows} for rows in most.values()))
    rows = {DENSE: [*dense.values()], **most} if seeds else {}
    return ScoreColumn(
        panel, {m: [r for r in own if r["seed"] in seeds] for m, own in rows.items()}
    )
