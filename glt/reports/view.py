"""What the user chose to see in a plot of searches."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import isfinite
from numbers import Real

from glt.errors import GltError, check_known, unknown_name
from glt.reports.groups import Series
from glt.reports.stats import unit_of

PANELS = {"graph": "graph_sparsity", "weight": "weight_sparsity", "macs": "macs"}


@dataclass(frozen=True)
class View:
    labels: Mapping[str, str] = field(default_factory=dict)
    columns: Sequence[str] = ()  # of the results, one for each panel; by default, all that move
    limits: Mapping[str, Sequence[float]] = field(default_factory=dict)  # by column, or "score"

    def label(self, series: Series) -> str:
        return next((self.labels[k] for k in _keys(series) if k in self.labels), series.full_name)


def checked_view(
    labels: Mapping[str, str],
    panels: Sequence[str],
    limits: Mapping[str, Sequence[float]],
    series: Sequence[Series],
) -> View:
    if not (isinstance(labels, Mapping) and isinstance(limits, Mapping)):
        raise GltError("labels and limits are dicts, as in labels={'proxy': 'ProxyDelete'}.")
    known = [key for line in series if line.config["kind"] == "search" for key in _keys(line)]
    if not known and (labels or panels or limits):
        raise GltError("Labels, panels and limits are for searches, and none of these runs is one.")
    if unknown := [name for name in labels if name not in known]:
        raise unknown_name("line", unknown[0], dict.fromkeys(known[::3]))
    panels = panels.replace(",", " ").split() if isinstance(panels, str) else panels
    check_known("panel", panels, PANELS)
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
    return View(labels, [PANELS[name] for name in dict.fromkeys(panels)], by_column)


def _keys(series: Series) -> list[str]:
    """What a line can be called by, the most exact first."""
    edges, weights = series.config["pruner"], series.config["weight_pruner"]
    return [series.full_name, series.label, weights if edges == "none" else edges]
