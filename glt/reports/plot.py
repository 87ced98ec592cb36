"""Plots of runs. The caller's matplotlib settings are not changed, and count only on their axes."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from glt.errors import GltError
from glt.reports.compression_plot import draw_compressions
from glt.reports.curves import (
    columns_of,
    draw_on,
    draw_searches,
    draw_side_by_side,
    warn_of_hidden_lines,
)
from glt.reports.groups import Panel, Sources, find_runs, panels_of
from glt.reports.rewiring_plot import draw_evaluations
from glt.reports.sheet import PAGE, WIDE, Sheet, our_look
from glt.reports.styles import styles_for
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
PIXELS_ACROSS, MOST_PIXELS = 1300, 60_000


def plot(
    runs: Sources,
    out: str | Path | None = None,
    *,
    labels: Mapping[str, str] | None = None,
    panels: Sequence[str] = (),
    limits: Mapping[str, Sequence[float]] | None = None,
    width: str | float | None = None,
    order: Sequence[str] = (),
    colors: Mapping[str, Any] | None = None,
    ax: Axes | Sequence[Axes] | None = None,
) -> Figure:
    """Draw runs, given as `Run`s or as the folders of runs and sweeps, and return the figure.

    With `out`, it is also written as a PNG, SVG or PDF. `width` is "column", "page" or inches.

    For searches, `labels` renames lines, `order` says which come first, and `colors` colours them.
    `panels` picks from "graph", "weight", "macs" and "history". `limits` has the two ends of any of
    the first three, or of "score". `ax` is your own axes: one for each dataset and panel.
    """
    found = _with_results(find_runs(runs))
    series = [line for panel in found for line in panel.series]
    view = checked_view(series, labels or {}, panels, limits or {}, width, order, colors or {})
    ending = None if out is None else _ending_of(Path(out))
    figure = figure_of(found, view) if ax is None else _on_axes(list(np.ravel(ax)), found, view)  # type: ignore[arg-type]
    if out is not None and ending:
        write_atomically(Path(out), as_bytes(figure, ending))
    return figure


def save_plot(runs: Sequence[Run], out: Path) -> None:
    write_atomically(out, as_bytes(figure_of(_with_results(runs)), _ending_of(out)))


def figure_of(panels: list[Panel], view: View = USUAL) -> Figure:
    styles = view.restyled(panels, styles_for(panels))
    searches = [panel for panel in panels if panel.config["kind"] == "search"]
    for panel in searches:
        warn_of_hidden_lines(panel, columns_of(panel, view))
    single = [panel for panel in searches if _is_one_plot(panel, view)]
    width = view.width or (PAGE if len(single) == len(panels) <= 2 else WIDE)
    with our_look(width):
        sheet, together = Sheet(width), single if len(single) > 1 else []
        if together:
            draw_side_by_side(sheet, together, styles, view)
        for panel in (p for p in panels if not any(p is drawn for drawn in together)):
            if panel.config["kind"] == "search":
                draw_searches(sheet, panel, styles, view)
            elif panel.config["kind"] == "compress":
                draw_compressions(sheet, panel, styles)
            else:
                draw_evaluations(sheet, panel)
        return sheet.finish()


def as_bytes(figure: Figure, ending: str) -> bytes:
    dpi = min(PIXELS_ACROSS / figure.get_figwidth(), MOST_PIXELS / figure.get_figheight())
    with our_look(figure.get_figwidth()):
        figure.savefig(picture := io.BytesIO(), format=ending, dpi=dpi, metadata=METADATA[ending])
    return picture.getvalue()


def _on_axes(axes: list[Axes], panels: list[Panel], view: View) -> Figure:
    if any(panel.config["kind"] != "search" for panel in panels) or "history" in view.columns:
        raise GltError("Your own axes take the sparsity or the macs of searches. Leave ax out.")
    plots = [(p, column) for p in panels for column in view.columns or columns_of(p, view)[:1]]
    if len(axes) != len(plots) or not all(isinstance(ax, Axes) for ax in axes):
        raise GltError(f"ax must be {len(plots)} matplotlib Axes, one for each dataset and panel.")
    styles = view.restyled(panels, styles_for(panels))
    for panel in panels:
        warn_of_hidden_lines(panel, [column for own, column in plots if own is panel])
    for ax, (panel, column) in zip(axes, plots, strict=True):
        draw_on(ax, panel, column, styles, view, with_key=ax is axes[0])
    figure: Any = axes[0].figure
    return figure.figure  # which a subfigure lies in


def _is_one_plot(panel: Panel, view: View) -> bool:
    columns = columns_of(panel, view)
    return (
        len(columns) == 1 and columns != ["history"] and not any(s.controls for s in panel.series)
    )


def _with_results(runs: Sequence[Run]) -> list[Panel]:
    if not (panels := [panel for panel in panels_of(runs) if panel.has_results]):
        raise GltError("There is nothing to draw: no run has a result yet. Run them again.")
    return panels


def _ending_of(out: Path) -> str:
    if (ending := out.suffix.lower().removeprefix(".")) not in METADATA:
        raise GltError(f"Cannot draw {out}. End it in .png, .svg or .pdf.")
    return ending
