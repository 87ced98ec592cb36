"""Means over seeds, and paired differences."""

import math
import statistics
from collections.abc import Iterable
from typing import NamedTuple

from glt.runs.config import Row

CONFIDENCE = 0.95
NAMES = {"roc-auc": "ROC-AUC", "macro-f1": "macro F1", "mrr": "MRR"}


class Spread(NamedTuple):
    mean: float
    deviation: float | None  # the sample's; one seed has none
    n: int


class Difference(NamedTuple):
    mean: float
    margin: float | None  # half the width of the confidence interval; equal differences have none
    n: int


def spread(values: Iterable[float]) -> Spread:
    sample = list(values)
    mean, n = statistics.fmean(sample), len(sample)
    squares = math.fsum((value - mean) ** 2 for value in sample)
    return Spread(mean, math.sqrt(squares / (n - 1)) if n > 1 else None, n)


def spread_of(rows: list[Row], column: str = "test_score") -> Spread:
    return spread(row[column] for row in rows)


def paired(rows: list[Row], baseline: list[Row], column: str = "test_score") -> Difference | None:
    """`rows` minus `baseline` on the seeds that both have, with Student's t interval."""
    from scipy import stats

    base = {row["seed"]: row[column] for row in baseline}
    differences = [row[column] - base[row["seed"]] for row in rows if row["seed"] in base]
    if not differences:
        return None
    mean, deviation, n = spread(differences)
    # A few seeds may differ by the same one test item, which is no sign of certainty.
    if deviation is None or deviation <= 1e-9 * abs(mean):
        return Difference(mean, None, n)
    _, margin = stats.t.interval(CONFIDENCE, n - 1)
    return Difference(mean, float(margin) * deviation / n**0.5, n)


def unit_of(metric: str) -> tuple[int, str]:
    """The factor that scores are shown with, and the name of the result."""
    if metric == "mae":
        return 1, "MAE"
    if metric.endswith("()"):  # the user's own, on whatever scale
        return 1, metric.removesuffix("()")
    return 100, NAMES.get(metric, metric.replace("hits", "Hits")) + " (%)"


def error_style(size: float) -> str:
    """A format with four or five digits of errors of this size, whatever the user's units."""
    digits = math.floor(math.log10(size)) if 0 < size < math.inf else 0
    return ".3e" if digits < -4 else f".{max(0, 4 - max(digits, 0) - min(digits + 1, 0))}f"
