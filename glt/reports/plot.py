"""Plots of runs, as files. The caller's matplotlib settings are neither used nor changed."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib

from glt.errors import GltError
from glt.reports.compression_plot import draw_compressions
from glt.reports.curves import draw_searches
from glt.reports.groups import Panel, Sources, find_runs, panels_of
from glt.reports.rewiring_plot import draw_evaluations
from glt.reports.sheet import Sheet, Style, style_of
from glt.reports.view import View, checked_view
from glt.runs.run import Run
from glt.system.files import write_atomically

# Without a date in it, the same runs give the same file.
METADATA: dict[str, dict[str, Any]] = {
    "png": {},
    "svg": {"Date": None},
    "pdf": {"CreationDate": None},
}
USUAL = View()
DPI, MOST_PIXELS = 130, 60_000
LOOK: dict[Any, Any] = {
    "font.size": 9,
    "text.parse_math": False,  # a $ in a name is a dollar
    "lines.markersize": 3.5,
    "lines.linewidth": 1.4,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#E6E6E6",
    "legend.frameon": False,
    "legend.borderpad": 0.2,
    "legend.borderaxespad": 0,
    "legend.handlelength": 2.8,
    "legend.columnspacing": 1.4,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.hashsalt": "glt",
}


def plot(
    runs: Sources,
    out: str | Path,
    *,
    labels: Mapping[str, str] | None = None,
    panels: Sequence[str] = (),
    limits: Mapping[str, Sequence[float]] | None = None,
) -> None:
    """Draw runs, given as `Run`s or as the folders of runs and sweeps, to a PNG, SVG or PDF.

    For searches, `labels` renames lines, `panels` picks from "graph", "weight" and "macs", and
    `limits` has the two ends of any of those axes, or of "score".
    """
    found = find_runs(runs)
    series = [line for panel in panels_of(found) for line in panel.series]
    save_plot(found, Path(out), checked_view(labels or {}, panels, limits or {}, series))


def save_plot(runs: Sequence[Run], out: Path, view: View = USUAL) -> None:
    ending = out.suffix.lower().removeprefix(".")
    if ending not in METADATA:
        raise GltError(f"Cannot draw {out}. End it in .png, .svg or .pdf.")
    panels = [panel for panel in panels_of(runs) if panel.has_results]
    if not panels:
        raise GltError("There is nothing to draw: no run has a result yet. Run them again.")
    write_atomically(out, render(panels, styles_for(panels), ending, view))


def styles_for(panels: list[Panel]) -> dict[str, Style]:
    """A line looks the same in every panel."""
    series = [line for panel in panels for line in panel.series if line.label]
    names = dict.fromkeys(s.full_name if "weight_pruner" in s.config else s.label for s in series)
    return {name: style_of(number) for number, name in enumerate(names)}


def render(panels: list[Panel], styles: dict[str, Style], ending: str, view: View = USUAL) -> bytes:
    picture = io.BytesIO()
    with matplotlib.rc_context():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(LOOK)
        sheet = Sheet()
        for panel in panels:
            if panel.config["kind"] == "search":
                draw_searches(sheet, panel, styles, view)
            elif panel.config["kind"] == "compress":
                draw_compressions(sheet, panel, styles)
            else:
                draw_evaluations(sheet, panel)
        figure = sheet.finish()
        dpi = min(DPI, MOST_PIXELS / figure.get_figheight())
        figure.savefig(picture, format=ending, dpi=dpi, metadata=METADATA[ending])
    return picture.getvalue()
