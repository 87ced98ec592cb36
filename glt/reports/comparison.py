"""What an evaluation found: each rewiring at the edge count that validation chooses."""

from typing import NamedTuple

from glt.objectives.metrics import sign_of
from glt.reports.groups import Panel, group_by
from glt.reports.stats import Difference, paired, spread_of
from glt.runs.run import Run
from glt.runs.store import Row
from glt.spectral.options import options_for


class Rewiring(NamedTuple):
    label: str
    rows: list[Row]  # one a seed, at the chosen count
    tried: list[int]
    difference: Difference | None  # from the baseline


def compare_rewirings(panel: Panel, baseline: str = "none") -> list[Rewiring]:
    sign = sign_of(panel.config["metric"])
    found: list[Rewiring] = []
    for label, rows in _rows_by_label(panel).items():
        counts = group_by(sorted(rows, key=lambda row: row["edges"]), lambda row: row["edges"])
        # A count that lacks seeds cannot win by the luck of the ones it has. Ties go to fewer.
        best = max(counts, key=lambda c: (len(c), sign * spread_of(c, "val_score").mean))
        found.append(Rewiring(label, best, [count[0]["edges"] for count in counts], None))
    bases = [r for r in found if r.label.lower() == baseline.lower()]
    bases = bases or [r for r in found if r.rows[0]["rewire"] == baseline.lower()]
    base = max(bases, key=lambda rewiring: len(rewiring.rows), default=None)
    return [
        r if base is None or r is base else r._replace(difference=paired(r.rows, base.rows))
        for r in sorted(found, key=lambda rewiring: rewiring is not base)
    ]


def at_chance(runs: list[Run]) -> str:
    """What to say if the unrewired model learned nothing, and otherwise no text."""
    unrewired = ((run, row) for run in runs for row in run.rows() if row["rewire"] == "none")
    learned = {row["seed"]: run.learned(row["seed"]) for run, row in unrewired}
    if not (failed := sum(not own for own in learned.values())):
        return ""
    return (
        f"In {failed} of {len(learned)} seeds the unrewired model does not beat a constant guess "
        "on validation, so these scores say little about rewiring. Check the labels and features, "
        "or try another model or more epochs."
    )


def _rows_by_label(panel: Panel) -> dict[str, list[Row]]:
    """A method is named with the options that it has. Of two equal trainings, the first counts."""
    pooled: dict[str, dict[tuple[int, int], Row]] = {}
    for series in panel.series:
        for row in series.results:
            options = options_for(row["rewire"], series.config)
            said = ", ".join(f"{key}={value}" for key, value in options.items())
            label = f"{row['rewire']} ({said})" if said else row["rewire"]
            pooled.setdefault(label, {}).setdefault((row["seed"], row["edges"]), row)
    return {label: list(rows.values()) for label, rows in pooled.items()}
