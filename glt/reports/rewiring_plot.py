"""The plot of evaluations: each rewiring's score, its difference from none, and its gap."""

import textwrap

from glt.reports.groups import Panel
from glt.reports.rewiring_table import compare_rewirings
from glt.reports.sheet import LEFT, LETTER, Sheet
from glt.reports.stats import CONFIDENCE, spread_of, unit_of
from glt.reports.styles import COLOURS, INK, Style

MEAN: Style = {"color": COLOURS[0], "marker": "o", "markersize": 5.5, "linestyle": "none"}
SEED: Style = {"color": "#888888", "marker": "|", "markersize": 10, "linestyle": "none"}
BEFORE: Style = MEAN | {"color": INK, "marker": "s", "markersize": 8, "markerfacecolor": "white"}


def draw_evaluations(sheet: Sheet, panel: Panel) -> None:
    rewirings = compare_rewirings(panel)
    factor, unit = unit_of(panel.config["metric"])
    names = []
    for label, rows, _, _ in rewirings:
        edges = f", {count} edge{'s' * (count > 1)}" if (count := rows[0]["edges"]) else ""
        names.append(textwrap.fill(f"{label}{edges}, n={len(rows)}", 44))
    lines = [line for name in names for line in name.splitlines()]

    sheet.heading(panel.title)
    sheet.legend([("mean", MEAN), ("one seed", SEED), ("gap before rewiring", BEFORE)])
    left = max(LEFT, LETTER * max(map(len, lines)) + 0.2)
    scores, differences, gaps = sheet.row(height=0.3 * len(lines) + 0.3, left=left)
    for y, (_, rows, _, difference) in enumerate(rewirings):
        mean, deviation, n = spread_of(rows)
        scores.plot([factor * row["test_score"] for row in rows], [y] * n, **SEED)
        scores.errorbar(factor * mean, y, xerr=factor * (deviation or 0), **MEAN)
        if difference:
            margin = factor * (difference.margin or 0)
            differences.errorbar(factor * difference.mean, y, xerr=margin, **MEAN)
        gaps.plot(spread_of(rows, "gap_before").mean, y, **BEFORE)
        gaps.plot(spread_of(rows, "spectral_gap").mean, y, **MEAN)
    differences.axvline(0, color=INK, linestyle=":", linewidth=1.2)
    scores.set_yticks(range(len(names)), names)
    scores.set_ylim(len(names) - 0.5, -0.5)
    scores.set_xlabel(f"Test {unit},\n± deviation")
    differences.set_xlabel(f"Difference from none,\n{CONFIDENCE:.0%} interval")
    gaps.set_xlabel("Spectral gap")
    for ax in (scores, differences, gaps):
        ax.locator_params(axis="x", nbins=4)
        ax.margins(x=0.1)
