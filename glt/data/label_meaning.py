"""What a column of numbers stands for: classes or measurements, and which mean "no label"."""

from typing import Literal

import torch
from torch import Tensor

from glt.errors import GltError

# How the numbers were kept. PyG keeps classes as integers; a table's cells have no type.
Storage = Literal["integers", "floats", "graph floats", "table"]

MARKS = (-1, -9, -99, -100, -999, -9999)
FEW_CLASSES = 20


def guess_target(values: Tensor, storage: Storage, origin: str) -> Literal["class", "regression"]:
    """From the labels that are not NaN. Refuses whole numbers that could be either."""
    if len(values.unique()) <= 2:
        return "class"
    if storage == "graph floats" or (values != values.round()).any():
        return "regression"
    distinct, counts = values[~torch.isin(values, class_marks(values))].unique(return_counts=True)
    if len(distinct) <= 2:
        return "class"
    low, high, few = int(distinct[0]), int(distinct[-1]), len(distinct) <= FEW_CLASSES
    skips_most = 2 * len(distinct) <= high
    if storage == "integers":
        well_filled = not skips_most and (counts < 3).float().mean() < 0.2
        if low in (0, 1) and (few or well_filled):
            return "class"
    elif low in (0, 1) and few and not skips_most:
        return "class"
    if storage == "floats" and (low < 0 or skips_most):
        return "regression"
    if storage == "table" and not few and skips_most and counts.float().mean() < 3:
        return "regression"
    raise GltError(
        f"{origin}: the labels are {len(distinct):,} whole numbers from {low:,} to {high:,}, which "
        "could be classes or measurements. Say which: --task classes or --task regression "
        '(in Python, task="classes" or task="regression").'
    )


def class_marks(values: Tensor) -> Tensor:
    """The negative numbers that mean "no label" among classes. In -1 / 1 or -2 ... 2, none does."""
    distinct = values.unique()
    negative = distinct[distinct < 0]
    usual = torch.isin(negative, torch.tensor(MARKS).to(negative))
    if len(distinct) == 2:
        return negative[usual & (negative != -1)]
    if usual.all() or (len(negative) == 1 and 0 in distinct):
        return negative
    return negative[usual & (negative <= -99)]


def measurement_marks(values: Tensor, origin: str) -> Tensor:
    """A usual mark that lies apart from the measurements: -1 among prices, -999 among degrees."""
    distinct = values.unique()
    lowest, rest = distinct[:1], distinct[1:]
    if len(rest) < 2 or float(lowest) not in MARKS:
        return lowest[:0]
    gap, span = rest[0] - lowest, rest[-1] - rest[0]
    fits_in = len(rest) <= FEW_CLASSES or gap <= 2 * rest[:6].diff().max()
    if rest[0] >= 0 and gap <= span and fits_in:
        raise _ambiguous(int(lowest), "a measurement", origin)
    return lowest if rest[0] >= 0 or gap > span else lowest[:0]


def check_is_no_class(values: Tensor, origin: str) -> None:
    """-1, 0 and 1 are as often three classes as two and a mark."""
    if values.unique().tolist() == [-1, 0, 1]:
        raise _ambiguous(-1, "a class", origin)


def _ambiguous(label: int, what: str, origin: str) -> GltError:
    return GltError(
        f'{origin}: the label {label} could be {what}, or mean "no label". Say which: --unlabelled '
        f'none or --unlabelled={label} (in Python, unlabelled="none" or "{label}").'
    )
