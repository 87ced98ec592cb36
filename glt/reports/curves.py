"""The plot of searches: score against sparsity and cost, with the controls."""

import math
import textwrap
import warnings

from matplotlib.axes import Axes

from glt.reports.groups import Panel, Series, group_by
from glt.reports.history_plot import draw_histories
from glt.reports.scale import NAMES, Scale
from glt.reports.sheet import COLUMNS, Sheet, add_legend
from glt.reports.stats import spread_of, unit_of
from glt.reports.styles import INK, Style, style_of
from glt.reports.view import View
from glt.runs.config import Row

DENSE: Style = {"color": INK, "linestyle": ":", "linewidth": 1.2}
HOLLOW: Style = {"markerfacecolor": "white", "linewidth": 1.1}
RING: Style = {"marker": "o", "markersize": 9, "markerfacecolor": "none", "linestyle": "none"}
CROSS: Style = {"marker": "x", "markersize": 4, "alpha": 0.5, "linestyle": "none"}
CONTROLS = ("fresh-init", "random-edges", "random-weights", "no-edges", "narrow", "self-trained")
FEW_LINES = 6  # with more, bands and rings would hide the curves
GRAPH, WEIGHT = "graph_sparsity", "weight_sparsity"
Key = list[tuple[str, Style]]


def columns_of(panel: Panel, view: View) -> list[str]:
    """By default the graph's sparsity, and the weights' too if that does not follow from it."""
    moving = [c for c in (GRAPH, WEIGHT) if any(_moves(series, c) for series in panel.series)]
    return list(view.columns) or (moving[:1] if _power_of(panel) else moving) or ["macs"]


def warn_of_hidden_lines(panel: Panel, columns: list[str]) -> None:
    for line in (line for line in panel.series if line.results and "history" not in columns):
        if not any(_is_drawn(line, column) for column in columns):
            message = f"{line.full_name} is left out, since it does not move along these panels."
            warnings.warn(message, stacklevel=1)


def draw_searches(sheet: Sheet, panel: Panel, styles: dict[str, Style], view: View) -> None:
    if columns := [column for column in columns_of(panel, view) if column != "history"]:
        key, about = _key([panel], columns, styles, view)
        sheet.heading("; ".join([panel.title, *about]))
        sheet.legend(key)
        has_top = GRAPH in columns and bool(_power_of(panel))
        axes = sheet.row(len(columns), 2.5 if _is_few(panel) else 3.8, 2 * has_top, fills=True)
        for ax, column in zip(axes, columns, strict=True):
            _draw(ax, panel, column, styles, view, labelled=ax is axes[0])
        if controlled := [series for series in panel.series if series.controls]:
            _draw_controls(sheet, panel, controlled, view)
    if "history" in view.columns:
        draw_histories(sheet, panel, view)


def draw_side_by_side(
    sheet: Sheet, panels: list[Panel], styles: dict[str, Style], view: View
) -> None:
    """One plot for each dataset, under one legend."""
    columns = [columns_of(panel, view)[0] for panel in panels]
    key, about = _key(panels, columns, styles, view)
    sheet.heading("; ".join(about))
    sheet.legend(key)
    rows = math.ceil(len(panels) / sheet.most_columns)
    across = math.ceil(len(panels) / rows)
    for start in range(0, len(panels), across):
        batch = list(zip(panels, columns, strict=True))[start : start + across]
        titles = [textwrap.wrap(panel.title, sheet.letters // across - 6) for panel, _ in batch]
        has_top = any(column == GRAPH and _power_of(panel) for panel, column in batch)
        above = max(map(len, titles)) + 2 * has_top
        axes = sheet.row(len(batch), 2.2, above, across=across, shares=False)
        for ax, (panel, column), title in zip(axes, batch, titles, strict=True):
            _draw(ax, panel, column, styles, view, labelled=True)
            ax.set_title("\n".join(title), size="medium", weight="bold", pad=4)


def draw_on(
    ax: Axes, panel: Panel, column: str, styles: dict[str, Style], view: View, with_key: bool
) -> None:
    _draw(ax, panel, column, styles, view, labelled=True)
    if with_key:
        add_legend(ax, _key([panel], [column], styles, view)[0], fontsize="small")


def _key(
    panels: list[Panel], columns: list[str], styles: dict[str, Style], view: View
) -> tuple[Key, list[str]]:
    """The legend's entries, and what is true of them all."""
    lines = [line for panel in panels for line in panel.series if line.results]
    lines = view.in_order(line for line in lines if any(_is_drawn(line, c) for c in columns))
    seeds, few = {_seeds(line) for line in lines}, all(map(_is_few, panels))
    # With no scale for the weights, each line says how far they go.
    says_weights = columns == [GRAPH] and not _power_of(panels[0])
    key = {}
    for line in lines:
        name = view.label(line) + f", {_seeds(line)}" * (len(seeds) > 1 and len(panels) == 1)
        if says_weights and _moves(line, WEIGHT):
            name += f", to {100 * spread_of(line.rounds[-1], WEIGHT).mean:.3g}% weight sparsity"
        key[line.full_name] = name, styles[line.full_name]
    entries = [*key.values(), ("dense", DENSE)]
    if few and any(line.winners for line in lines):
        entries.append(
            ("winner" if seeds == {"1 seed"} else "median winner", RING | {"color": INK})
        )
    if few and any(line.taken_back for line in lines):
        entries.append(("a step that was taken back", CROSS | {"color": INK}))
    return entries, ["edge / weight pruner"] * (not view.labels) + [*seeds] * (len(seeds) == 1)


def _draw(
    ax: Axes, panel: Panel, column: str, styles: dict[str, Style], view: View, labelled: bool
) -> None:
    scale, few = _frame(ax, column, panel, view, labelled), _is_few(panel)
    if column == GRAPH and (power := _power_of(panel)):
        scale.show_weights(power)
    elif column == GRAPH and not any(_moves(series, WEIGHT) for series in panel.series):
        ax.set_xlabel(f"{NAMES[GRAPH]}, with all weights")
    lines = view.in_order(s for s in panel.series if s.results and _is_drawn(s, column))
    for place, series in enumerate(lines):
        style = styles[series.full_name] | {"zorder": 2.9 - 0.8 * place / len(lines)}
        _curve(scale, series.rounds, style | ({} if few else {"linewidth": 1.1}), band=few)
        missed = [[row] for row in series.taken_back]
        for rounds, mark in ((_median_winner(series), RING), (missed, CROSS)) * few:
            if rounds:
                _curve(
                    scale,
                    rounds,
                    mark | {"color": style["color"], "zorder": 1.9, "clip_on": bool(view.limits)},
                    band=False,
                )


def _median_winner(series: Series) -> list[list[Row]]:
    """The point of the mean curve at which the middle seed has its winner."""
    winners = sorted(series.winners, key=lambda row: (row[GRAPH], row[WEIGHT]))
    middle = winners[(len(winners) - 1) // 2 :][:1]
    return [rows for rows in series.rounds if middle and middle[0] in rows][-1:]


def _power_of(panel: Panel) -> float | None:
    """If in every round the share of weights left is that of the edges to one power, that power."""
    rows = [row for series in panel.series for row in series.results if row["round"]]
    if not rows or not all(0 < row[column] < 1 for row in rows for column in (GRAPH, WEIGHT)):
        return None
    powers = [math.log(1 - row[WEIGHT]) / math.log(1 - row[GRAPH]) for row in rows]
    return powers[-1] if max(powers) < 1.05 * min(powers) else None


def _is_few(panel: Panel) -> bool:
    return len(panel.series) <= FEW_LINES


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
        titles = [textwrap.wrap(view.label(s), sheet.letters // COLUMNS) for s, _ in batch]
        axes = sheet.row(len(batch), height=2.1, above=max(map(len, titles)))
        for ax, (series, column), title in zip(axes, batch, titles, strict=True):
            scale = _frame(ax, column, panel, view, labelled=ax is axes[0])
            ax.set_title("\n".join(title), size="medium", pad=3)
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
