"""What the user chose to see in a plot of searches."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from math import isfinite
from numbers import Real
from typing import Any

from matplotlib.colors import is_color_like

from glt.errors import GltError, check_known, unknown_name
from glt.reports.groups import Panel, Series
from glt.reports.sheet import COLUMN, PAGE
from glt.reports.stats import unit_of
from glt.reports.styles import Style

PANELS = {"graph": "graph_sparsity", "weight": "weight_sparsity", "macs": "macs"}
WIDTHS = {"column": COLUMN, "page": PAGE}


@dataclass(frozen=True)
class View:
    labels: Mapping[str, str] = field(default_factory=dict)
    columns: Sequence[str] = ()  # of the results, one for each panel; by default, all that move
    limits: Mapping[str, Sequence[float]] = field(default_factory=dict)  # by column, or "score"
    width: float | None = None
    order: Sequence[str] = ()
    colors: Mapping[str, Any] = field(default_factory=dict)

    def label(self, series: Series) -> str:
        *exact, pruner = _keys(series)
        if (
            pruner in self.labels
            and series.details
            and not self.labels.keys() & {*exact} - {pruner}
        ):
            return f"{self.labels[pruner]} ({series.details})"
        return _entry_for(series, self.labels, series.full_name)

    def in_order(self, lines: Iterable[Series]) -> list[Series]:
        places = {name: place for place, name in enumerate(self.order)}
        return sorted(lines, key=lambda line: _entry_for(line, places, len(places)))

    def restyled(self, panels: list[Panel], styles: dict[str, Style]) -> dict[str, Style]:
        lines = (line for p in panels if p.config["kind"] == "search" for line in p.series)
        colors = {line.full_name: _entry_for(line, self.colors, None) for line in lines}
        return styles | {k: styles[k] | {"color": c} for k, c in colors.items() if c is not None}


def _entry_for(series: Series, entries: Mapping[str, Any], default: Any) -> Any:
    return next((entries[key] for key in _keys(series) if key in entries), default)


def checked_view(
    series: Sequence[Series],
    labels: Mapping[str, str],
    panels: Sequence[str],
    limits: Mapping[str, Sequence[float]],
    width: Any,
    order: Sequence[str],
    colors: Mapping[str, Any],
) -> View:
    if not all(isinstance(given, Mapping) for given in (labels, limits, colors)):
        raise GltError("labels, limits and colors are dicts, as in labels={'proxy': 'Ours'}.")
    width, order = WIDTHS.get(width, width), [order] if isinstance(order, str) else order
    if width is not None and not (isinstance(width, int | float) and 2 <= width <= 50):
        raise GltError(f"width is {width!r}, but must be column, page, or inches from 2 to 50.")
    if width and width < PAGE and any(line.config["kind"] == "evaluate" for line in series):
        raise GltError("An evaluation has names beside three plots. Give it the width of a page.")
    if wrong := [color for color in colors.values() if not is_color_like(color)]:
        raise GltError(f"{wrong[0]!r} is no colour. Give a name or a code, such as red or #0072B2.")
    searches = [line for line in series if line.config["kind"] == "search"]
    known = [key for line in searches for key in _keys(line)]
    if not known and (labels or panels or limits or order or colors):
        raise GltError("None of these runs is a search, so their plot takes only a width.")
    if unknown := [name for name in (*labels, *order, *colors) if name not in known]:
        raise unknown_name("line", unknown[0], dict.fromkeys(line.full_name for line in searches))
    panels = panels.replace(",", " ").split() if isinstance(panels, str) else panels
    check_known("panel", panels, [*PANELS, "history"])
    for name, ends in limits.items():
        if name not in (*PANELS, "score"):
            raise unknown_name("axis", name, [*PANELS, "score"])
        is_pair = isinstance(ends, Sequence) and [isinstance(e, Real) for e in ends] == [True] * 2
        if not (is_pair and all(map(isfinite, ends)) and ends[0] < ends[1]):
            raise GltError(f"The {name} limits must be two numbers, the lower first.")
        if name in ("graph", "weight") and not (ends[0] >= 0 and ends[1] < 1):
            raise GltError(f"The {name} limits must be fractions from 0 to below 1, as in 0,0.9.")
        if name == "macs" and ends[0] <= 0:
            raise GltError("The macs limits must be above 0.")
    if ends := limits.get("score", ()):
        shown = [unit_of(r["metric"])[0] * r["test_score"] for line in series for r in line.results]
        if shown and (max(shown) < ends[0] or min(shown) > ends[1]):
            raise GltError(
                f"The score limits would hide every score: as they are shown, those lie between "
                f"{min(shown):.4g} and {max(shown):.4g}."
            )
    by_column = {PANELS.get(name, name): ends for name, ends in limits.items()}
    columns = [PANELS.get(name, name) for name in dict.fromkeys(panels)]
    return View(labels, columns, by_column, width, order, colors)


def _keys(series: Series) -> list[str]:
    """What a line can be called by, the most exact first."""
    edges, weights = series.config["pruner"], series.config["weight_pruner"]
    return [series.full_name, series.label, weights if edges == "none" else edges]
