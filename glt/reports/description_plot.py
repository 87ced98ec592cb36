"""The figures of `glt describe` against the sparsity."""

from glt.reports.description import Described
from glt.reports.description_tables import FIGURES
from glt.reports.scale import Scale
from glt.reports.sheet import COLUMNS, Sheet
from glt.reports.styles import Style

DRAWN: tuple[str, ...] = ("homophily", "isolated_nodes", "components", "kept_at_training_nodes")
DRAWN += ("features_read", "noise_removed_share")


def draw_description(sheet: Sheet, lines: list[Described], styles: dict[str, Style]) -> None:
    searches = [line for line in lines if line.series.config["kind"] == "search"]
    means = {
        line.series.full_name: list(map(line.mean_of, line.series.rounds)) for line in searches
    }
    plots = []
    for column in (column for column in FIGURES if column.key in DRAWN):
        along = "weight_sparsity" if column.key == "features_read" else "graph_sparsity"
        curves = {name: [r for r in rows if column.key in r] for name, rows in means.items()}
        if curves := {name: rows for name, rows in curves.items() if rows and rows[-1][along]}:
            plots.append((column, along, curves))
    if plots:
        sheet.legend([(name, styles[name]) for name in means])
    for start in range(0, len(plots), COLUMNS):
        batch = plots[start : start + COLUMNS]
        axes = sheet.row(len(batch), height=1.9, shares=False)
        for ax, (column, along, curves) in zip(axes, batch, strict=True):
            scale = Scale(ax, along, [row for rows in curves.values() for row in rows], None)
            ax.set_ylabel(column.heading.replace(" at ", "\nat "))
            for name, rows in curves.items():
                values = [column.factor * row[column.key] for row in rows]
                ax.plot([scale.place([row]) for row in rows], values, **styles[name])
