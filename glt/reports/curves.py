"""The plot of searches: score against sparsity and cost, with the controls."""

import textwrap

from matplotlib.axes import Axes

from glt.reports.groups import Panel, Series, group_by
from glt.reports.scales import NAMES, Scale
from glt.reports.sheet import COLUMNS, INK, Sheet, Style, style_of
from glt.reports.stats import spread_of, unit_of
from glt.runs.store import Row

DENSE: Style = {"color": INK, "linestyle": ":", "linewidth": 1.2}
WINNER: Style = {"markersize": 8, "markeredgecolor": "black", "markeredgewidth": 1.3}
WINNER |= {"linestyle": "none"}
STAR: Style = {"marker": "*", "markersize": 13, "markeredgewidth": 0.9}
HOLLOW: Style = {"markerfacecolor": "white", "linewidth": 1.1}
CONTROLS = ("fresh-init", "random-edges", "random-weights", "no-edges")


def draw_searches(sheet: Sheet, panel: Panel, styles: dict[str, Style]) -> None:
    drawn = [series for series in panel.series if series.results]
    controlled = [series for series in drawn if series.controls]
    alone = len(drawn) == 1
    winner = WINNER | (STAR if alone else {})

    key = [(f"{series.label}, {_seeds(series)}", styles[series.label]) for series in drawn]
    key.append(("dense", DENSE))
    if any(series.winners for series in drawn):
        example = styles[drawn[0].label] if alone else {"marker": "o", "color": "#BBBBBB"}
        key.append(("a seed's winning ticket", example | winner))
    sheet.heading(panel.title)
    sheet.legend(key)
    axes = sheet.row()
    for ax, column in zip(axes, NAMES, strict=True):
        scale = _frame(ax, column, panel, labelled=ax is axes[0])
        for series in drawn:
            _curve(scale, series.rounds, styles[series.label])
            places = [scale.place([row]) for row in series.winners]
            scores = [_factor(row) * row["test_score"] for row in series.winners]
            ax.plot(places, scores, zorder=4, **styles[series.label] | winner)
    if controlled:
        _draw_controls(sheet, panel, controlled)


def _draw_controls(sheet: Sheet, panel: Panel, controlled: list[Series]) -> None:
    ticket: Style = {"color": "black", "marker": "o"}
    styles = {name: style_of(number + 1) | HOLLOW for number, name in enumerate(CONTROLS)}
    sheet.heading(f"Controls: {panel.title}")
    sheet.legend([("ticket", ticket), *styles.items(), ("dense", DENSE)])
    # One series has room for both sparsities; several get the one that they prune.
    plots = [(series, _pruned_column(series)) for series in controlled]
    if len(plots) == 1:
        plots = [(controlled[0], "graph_sparsity"), (controlled[0], "weight_sparsity")]
    for start in range(0, len(plots), COLUMNS):
        batch = plots[start : start + COLUMNS]
        titles = [textwrap.wrap(s.label, 40) if len(panel.series) > 1 else [] for s, _ in batch]
        axes = sheet.row(len(batch), height=2.1, title_lines=max(map(len, titles)))
        for ax, (series, column), title in zip(axes, batch, titles, strict=True):
            scale = _frame(ax, column, panel, labelled=ax is axes[0])
            ax.set_title("\n".join(title), size=9, pad=3)
            for rows in group_by(series.controls, lambda row: row["control"]):
                _curve(scale, group_by(rows, lambda row: row["round"]), styles[rows[0]["control"]])
            _curve(scale, series.rounds, ticket)


def _frame(ax: Axes, column: str, panel: Panel, labelled: bool) -> Scale:
    """The axes, and the dense score of every seed that any series has."""
    rows = [row for series in panel.series for row in series.results]
    dense = list({row["seed"]: row for row in rows if row["round"] == 0}.values())
    ax.axhline(_factor(rows[0]) * spread_of(dense).mean, zorder=3, **DENSE)
    if labelled:
        ax.set_ylabel(f"Test {unit_of(panel.config['metric'])[1]}")
    return Scale(ax, column, rows)


def _curve(scale: Scale, rounds: list[list[Row]], style: Style) -> None:
    """The mean over seeds, in a band of one deviation."""
    places, factor = [scale.place(rows) for rows in rounds], _factor(rounds[0][0])
    scores = [spread_of(rows) for rows in rounds]
    scale.ax.plot(places, [factor * score.mean for score in scores], **style)
    if any(score.deviation for score in scores):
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
