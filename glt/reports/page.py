"""Reports and descriptions as HTML pages, which load nothing else."""

import base64
from collections.abc import Sequence
from typing import Any

import jinja2
from matplotlib.figure import Figure

from glt.reports.description import Described
from glt.reports.description_plot import draw_description
from glt.reports.description_tables import description_tables
from glt.reports.drawing import drawing_of
from glt.reports.groups import SETUP, Panel, group_by
from glt.reports.plot import as_bytes, figure_of
from glt.reports.sheet import Sheet, our_look
from glt.reports.styles import COLOURS, styles_for
from glt.reports.table import Best, Printable, ReportTable


def as_html(tables: Sequence[Printable]) -> str:
    groups = group_by(
        (t for t in tables if isinstance(t, ReportTable)), lambda table: id(table.panel)
    )
    sections: list[dict[str, Any]] = [
        {"title": table.title, "tables": [table]}
        for table in tables
        if not isinstance(table, ReportTable)
    ]
    for group in groups:
        panel = group[0].panel
        sections.append(_section(panel, group, figure_of([panel]) if panel.has_results else None))
    return _page("glt report", sections)


def description_page(descriptions: list[tuple[Panel, list[Described]]]) -> str:
    sections = []
    for panel, lines in descriptions:
        with our_look():
            draw_description(sheet := Sheet(), lines, styles_for([panel]))
        section = _section(panel, description_tables(panel, lines), sheet.finish())
        sections.append(section | {"drawing": drawing_of(lines)})
    return _page("glt describe", sections)


def _section(panel: Panel, tables: Sequence[Printable], figure: Figure | None) -> dict[str, Any]:
    return {
        "title": panel.title,
        "picture": figure and figure.axes and base64.b64encode(as_bytes(figure, "svg")).decode(),
        "inches": figure and figure.get_figwidth(),
        "tables": tables,
        "settings": {k: panel.config[k] for k in SETUP if panel.config.get(k) is not None},
    }


def _page(title: str, sections: list[dict[str, Any]]) -> str:
    loader = jinja2.PackageLoader("glt.reports", ".")
    pages = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    values = {"title": title, "sections": sections, "colours": COLOURS}
    page = pages.get_template("page.html.jinja")
    return page.render(values, is_best=lambda cell: isinstance(cell, Best)) + "\n"
