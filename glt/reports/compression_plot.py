"""The plot of compressions: score against latency, size and edges."""

from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from glt.reports.curves import DENSE
from glt.reports.groups import Panel, group_by
from glt.reports.sheet import Sheet
from glt.reports.stats import spread_of, unit_of
from glt.reports.styles import Style

AXES = {"latency_ms": ("Latency (ms)", 1), "bytes": ("Weights (kB)", 1e-3), "edges": ("Edges", 1)}
RESULT: Style = {"marker": "*", "markersize": 11, "markeredgecolor": "black", "linestyle": "none"}
MISSED: Style = {"marker": "x", "markersize": 5, "linestyle": "none"}
SCRATCH: Style = {"marker": "D", "markersize": 5, "markerfacecolor": "white", "linestyle": "none"}
LOOKS = {"from scratch": SCRATCH, "mlp": SCRATCH | {"marker": "s"}}


def draw_compressions(sheet: Sheet, panel: Panel, styles: dict[str, Style]) -> None:
    """Each seed has a line, since each finds its own way down."""
    drawn, (factor, unit) = [s for s in panel.series if s.results], unit_of(panel.config["metric"])
    grey: Style = {"color": "#888888"}
    key = [(f"edges by {series.label}", styles[series.label]) for series in drawn]
    key += [("reference", DENSE), ("a seed's result", grey | RESULT)]
    key += [("outside the tolerance", grey | MISSED)]
    students = {row["student"] for series in drawn for row in series.results}
    key += [
        (name.replace("mlp", "an MLP"), grey | LOOKS[name]) for name in LOOKS if name in students
    ]
    sheet.heading(f"{panel.title}: compressed")
    sheet.legend(key)
    axes = sheet.row()
    axes[0].set_ylabel(f"Test {unit}")
    references = [row for series in drawn for row in series.rounds[0]]
    for ax, (column, (name, scale)) in zip(axes, AXES.items(), strict=True):
        ax.axhline(factor * spread_of(references).mean, zorder=3, **DENSE)
        ax.set_xlabel(name)
        if column != "edges":
            ax.set_xscale("log")
            values = [scale * row[column] for series in drawn for row in series.results]
            ax.set_xlim(min(values) / 1.4, max(values) * 1.4)
            ax.xaxis.set_major_locator(
                LogLocator(subs=(1, 2, 5) if max(values) < 10 * min(values) else (1, 3))
            )
            ax.xaxis.set_minor_formatter(NullFormatter())
        ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
        for series in drawn:
            style = styles[series.label]
            seeds = group_by(series.results, lambda row: row["seed"])
            others = [row for row in series.results if row["student"] in LOOKS]
            tried = [[row for row in own if row not in others] for own in seeds]
            lines = [([row for row in own if row["accepted"]], {"linewidth": 0.9}) for own in tried]
            for rows, look in (
                *lines,
                ([row for own in tried for row in own if not row["accepted"]], MISSED),
                *(([row], LOOKS[row["student"]]) for row in others),
                (series.winners, RESULT),
            ):
                places = [scale * row[column] for row in rows]
                ax.plot(places, [factor * row["test_score"] for row in rows], **style | look)
        if column == "edges":
            most = max(1, *(row["edges"] for row in references))
            ax.set_xlim(-0.04 * most, 1.04 * most)
            ax.locator_params(axis="x", nbins=4)
