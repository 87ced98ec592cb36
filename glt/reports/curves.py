"""The plot of searches: score against sparsity and cost, with the controls."""

import math
import textwrap
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator

from glt.reports.groups import Panel, Series, group_by
from glt.reports.sheet import COLUMNS, INK, Sheet, Style, style_of
from glt.reports.stats import spread_of, unit_of
from glt.reports.view import View
from glt.runs.config import Row

DENSE: Style = {"color": INK, "linestyle": ":", "linewidth": 1.2}
HOLLOW: Style = {"markerfacecolor": "white", "linewidth": 1.1}
RING: Style = {"marker": "o", "markersize": 9, "markerfacecolor": "none", "linestyle": "none"}
CROSS: Style = {"marker": "x", "markersize": 4, "alpha": 0.5, "linestyle": "none"}
CONTROLS = ("fresh-init", "random-edges", "random-weights", "no-edges", "narrow", "self-trained")
FEW_LINES = 6  # with more, bands and a ring for each seed would hide the curves
NAMES = {
    "graph_sparsity": "Graph sparsity (%)",
    "weight_sparsity": "Weight sparsity (%)",
    "macs": "Multiply-adds of one inference",
}
TICKS = 7


class Scale:
    """Places the rows' values of a column on an axis, and labels it."""

    def __init__(
        self, ax: Axes, column: str, rows: list[Row], limits: Sequence[float] | None
    ) -> None:
        self.ax, self.column = ax, column
        rows = [{column: end} for end in limits] if limits else rows
        left = [self._left(row) for row in rows]
        some = [amount for amount in left if amount > 0] or [1.0]
        self._most, least = max(some), min(some)
        span = math.log10(self._most / least)
        # Nothing left has no logarithm, and gets a place of its own past the rest.
        self._nothing = span * 1.15 or 1.0
        ticks = {self._position(amount): self._name(amount) for amount in self._ticks(least)}
        if min(left) <= 0:
            span = self._nothing
            ticks[span] = self._name(0)
        margin = 0.04 * span or 1.0
        ax.set_xticks(list(ticks), list(ticks.values()))
        ax.set_xlim(-margin, span + margin)
        ax.set_xlabel(NAMES[column])

    def place(self, rows: list[Row]) -> float:
        """The position of the rows' mean."""
        return self._position(sum(map(self._left, rows)) / len(rows))

    def _left(self, row: Row) -> float:
        return row["macs"] if self.column == "macs" else 1 - row[self.column]

    def _position(self, amount: float) -> float:
        return math.log10(self._most / amount) if amount > 0 else self._nothing

    def _name(self, amount: float) -> str:
        if self.column == "macs":
            return EngFormatter(sep="", usetex=False, useMathText=False)(amount)
        return f"{round(100 * (1 - amount), 6) + 0:.8g}"

    def _ticks(self, least: float) -> list[float]:
        """Round amounts between `least` and the most, as many as fit."""
        if least == self._most:
            return [float(f"{least:.3g}")]
        options = [list(MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(least, self._most))]
        if self._most / least > 6:
            decades = range(
                math.ceil(math.log10(self._most)), math.floor(math.log10(least)) - 1, -1
            )
            options = [
                [step * 10.0**decade for decade in decades[::stride] for step in steps]
                for steps, stride in (((5, 2, 1), 1), ((3, 1), 1), ((1,), 1), ((1,), 2))
            ]
        slack = (self._most / least) ** 0.03
        within = [
            [t for t in ticks if least / slack <= t <= self._most * slack] for ticks in options
        ]
        return next((ticks for ticks in within if len(ticks) <= TICKS), within[-1])


def draw_searches(sheet: Sheet, panel: Panel, styles: dict[str, Style], view: View) -> None:
    drawn = [series for series in panel.series if series.results]
    moving = [column for column in NAMES if any(_moves(series, column) for series in drawn)]
    columns = view.columns or moving or ["macs"]
    drawn = [line for line in drawn if any(_is_drawn(line, column) for column in columns)]
    few, seeds = len(drawn) <= FEW_LINES, {_seeds(series) for series in drawn}
    key = [
        (view.label(line) + f", {_seeds(line)}" * (len(seeds) > 1), styles[line.full_name])
        for line in drawn
    ]
    key.append(("dense", DENSE))
    if few and any(series.winners for series in drawn):
        key.append(("a seed's winning ticket", RING | {"color": INK}))
    if few and any(series.taken_back for series in drawn):
        key.append(("a step that was taken back", CROSS | {"color": INK}))
    about = ["edge / weight pruner"] * (not view.labels) + [*seeds] * (len(seeds) == 1)
    sheet.heading("; ".join([panel.title, *about]))
    sheet.legend(key)
    axes = sheet.row(len(columns), height=2.5 if few else 3.8, fills=True)
    for ax, column in zip(axes, columns, strict=True):
        scale = _frame(ax, column, panel, view, labelled=ax is axes[0])
        for series in (line for line in drawn if _is_drawn(line, column)):
            style = styles[series.full_name]
            _curve(scale, series.rounds, style | ({} if few else {"linewidth": 1.1}), band=few)
            for rows, mark in ((series.winners, RING), (series.taken_back, CROSS)) * few:
                scores = [_factor(row) * row["test_score"] for row in rows]
                places = [scale.place([row]) for row in rows]
                if rows:
                    ax.plot(places, scores, zorder=1.9, color=style["color"], **mark)
    if controlled := [series for series in drawn if series.controls]:
        _draw_controls(sheet, panel, controlled, view)


def _is_drawn(series: Series, column: str) -> bool:
    return _moves(series, column) or len(series.rounds) == 1


def _moves(series: Series, column: str) -> bool:
    """Does the column change over the rounds? If not, the curve would be a vertical line."""
    seeds = group_by(series.results, lambda row: row["seed"])
    return any(row[column] != rows[0][column] for rows in seeds for row in rows)


def _draw_controls(sheet: Sheet, panel: Panel, controlled: list[Series], view: View) -> None:
    ticket: Style = {"color": "black", "marker": "o"}
    styles = {name: style_of(number + 1) | HOLLOW for number, name in enumerate(CONTROLS)}
    sheet.heading(f"Controls: {panel.title}")
    sheet.legend([("ticket", ticket), *styles.items(), ("dense", DENSE)])
    # One series has room for both sparsities; several get the one that they prune.
    plots = [(series, _pruned_column(series)) for series in controlled]
    if len(plots) == 1:
        plots = [(controlled[0], c) for c in list(NAMES)[:2] if _moves(controlled[0], c)] or plots
    for start in range(0, len(plots), COLUMNS):
        batch = plots[start : start + COLUMNS]
        titles = [textwrap.wrap(view.label(s), 40) for s, _ in batch]
        axes = sheet.row(len(batch), height=2.1, title_lines=max(map(len, titles)))
        for ax, (series, column), title in zip(axes, batch, titles, strict=True):
            scale = _frame(ax, column, panel, view, labelled=ax is axes[0])
            ax.set_title("\n".join(title), size=9, pad=3)
            for rows in group_by(series.controls, lambda row: row["control"]):
                _curve(scale, _along(series.rounds, rows), styles[rows[0]["control"]])
            _curve(scale, series.rounds, ticket)


def _along(rounds: list[list[Row]], controls: list[Row]) -> list[list[Row]]:
    """One control's rows, grouped as the tickets' are."""
    found = {(row["seed"], row["round"]): row for row in controls}
    keys = ([(row["seed"], row["round"]) for row in rows] for rows in rounds)
    return [rows for each in keys if (rows := [found[key] for key in each if key in found])]


def _frame(ax: Axes, column: str, panel: Panel, view: View, labelled: bool) -> Scale:
    """The axes, and the dense score of every seed that any series has."""
    rows = [row for series in panel.series for row in series.results]
    dense = list({row["seed"]: row for row in rows if row["round"] == 0}.values())
    ax.axhline(_factor(rows[0]) * spread_of(dense).mean, zorder=3, **DENSE)
    if labelled:
        ax.set_ylabel(f"Test {unit_of(panel.config['metric'])[1]}")
    if ends := view.limits.get("score"):
        ax.set_ylim(ends[0], ends[1])
    return Scale(ax, column, rows, view.limits.get(column))


def _curve(scale: Scale, rounds: list[list[Row]], style: Style, band: bool = True) -> None:
    """The mean over seeds, in a band of one deviation."""
    places, factor = [scale.place(rows) for rows in rounds], _factor(rounds[0][0])
    scores = [spread_of(rows) for rows in rounds]
    scale.ax.plot(places, [factor * score.mean for score in scores], **style)
    if band and any(score.deviation for score in scores):
        low, high = (
            [factor * (score.mean + side * (score.deviation or 0)) for score in scores]
            for side in (-1, 1)
        )
        scale.ax.fill_between(places, low, high, color=style["color"], alpha=0.14, linewidth=0)


def _factor(row: Row) -> int:
    return unit_of(row["metric"])[0]


def _pruned_column(series: Series) -> str:
    return "graph_sparsity" if series.config["edge_rate"] else "weight_sparsity"


def _seeds(series: Series) -> str:
    most, fewest = len(series.rounds[0]), len(series.rounds[-1])
    if fewest < most:
        return f"{fewest} to {most} seeds"
    return f"{most} seeds" if most > 1 else "1 seed"
