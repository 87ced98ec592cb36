"""The report as one HTML page, which loads nothing and runs nothing."""

import base64
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import jinja2

from glt.reports.groups import SETUP, group_by
from glt.reports.plot import render, styles_for
from glt.reports.table import Best, Printable, ReportTable


def as_html(tables: Sequence[Printable]) -> str:
    groups = group_by(
        (t for t in tables if isinstance(t, ReportTable)), lambda table: id(table.panel)
    )
    styles = styles_for([group[0].panel for group in groups])
    sections: list[dict[str, Any]] = [
        {"title": table.title, "tables": [table]}
        for table in tables
        if not isinstance(table, ReportTable)
    ]
    for group in groups:
        panel = group[0].panel
        svg = render([panel], styles, "svg") if panel.has_results else b""
        sections.append(
            {
                "title": panel.title,
                "picture": base64.b64encode(svg).decode(),
                "tables": group,
                "settings": {k: panel.config[k] for k in SETUP if panel.config.get(k) is not None},
            }
        )
    source = files("glt.reports").joinpath("page.html.jinja").read_text(encoding="utf-8")
    template = jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return template.render(sections=sections, is_best=lambda cell: isinstance(cell, Best)) + "\n"
