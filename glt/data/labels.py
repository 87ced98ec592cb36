"""What `y` asks for: classes, several yes/no labels, or numbers."""

from contextlib import suppress
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from glt.data.dataset import Target
from glt.data.tensors import LIMITS, check_finite, check_limit, refuse_any
from glt.errors import GltError
from glt.settings import Reading

UNLABELLED = -1
TARGET_OF_TASK: dict[str | None, Target] = {
    "classes": "class",
    "multi-label": "multilabel",
    "regression": "regression",
}
# How the numbers were kept. PyG keeps classes as integers; a table's cells have no type.
Storage = Literal["integers", "floats", "graph floats", "table"]

MARKS = (-1, -9, -99, -100, -999, -9999)
FEW_CLASSES = 20


class Spelling(NamedTuple):
    """How a table wrote its one label column."""

    texts: dict[float, str]  # for each value of y
    numeric: bool  # otherwise y only numbers the texts, in sorted order


class Labels(NamedTuple):
    y: Tensor
    target: Target
    known: Tensor  # bool [items]
    class_names: list[str] | None = None


def read_labels(
    y: Tensor, spelling: Spelling | None, level: str, seen: Tensor, reading: Reading, origin: str
) -> Labels:
    """NaN means unlabelled. Only the labels of the `seen` items decide how the others are read."""
    storage: Storage = "graph floats" if level == "graph" else "floats"
    storage = "table" if spelling else storage if y.is_floating_point() else "integers"
    y, target = y.reshape(len(y), -1).double(), TARGET_OF_TASK.get(reading.task)
    check_finite(y.where(~y.isnan(), 0), origin, "y")
    if spelling and not spelling.numeric:
        if target not in (None, "class"):
            example = next(iter(spelling.texts.values()), "")
            raise GltError(
                f"{origin}: the task {reading.task} needs numbers, but the labels are text such as "
                f"'{example}'. Use --task classes, or choose another --label-column."
            )
        return _classes(y[:, 0], seen, spelling, origin)

    guess_marks = reading.unlabelled is None
    y = _without(y, _given_marks(reading.unlabelled))
    if y[seen].isnan().all():
        raise GltError(f"{origin}: no training or validation row has a label.")
    if y.size(1) > 1:
        target = target or _guess_for_columns(y[seen], origin)
    target = target or guess_target(_present(y[seen]), storage, origin)

    if target == "multilabel":
        return _with_gaps(_yes_or_no(y, seen, guess_marks, origin), target)
    if target == "regression":
        for column in y.T if guess_marks else ():
            column[:] = _without(column, measurement_marks(_present(column[seen]), origin))
        return _with_gaps(y, target)
    column = _from_one_hot(y, origin) if y.size(1) > 1 else y[:, 0]
    if guess_marks:
        check_is_no_class(_present(column[seen]), origin)
        marks = class_marks(_present(column[seen]))
        only_tested = ~seen & (column < 0) & (_present(_without(column, marks)[seen]) >= 0).all()
        column = _without(column, marks).masked_fill(only_tested, torch.nan)
    return _classes(column, seen, spelling, origin)


def _present(values: Tensor) -> Tensor:
    return values[~values.isnan()]


def _without(y: Tensor, marks: Tensor) -> Tensor:
    return y.masked_fill(torch.isin(y, marks.double()), torch.nan)


def _given_marks(unlabelled: str | None) -> Tensor:
    numbers = []
    for mark in (unlabelled or "").split(","):
        with suppress(ValueError):  # a table's reader has dealt with the words
            numbers.append(float(mark))
    return torch.tensor(numbers, dtype=torch.float64)


def _guess_for_columns(y: Tensor, origin: str) -> Target:
    values = set(_present(y).unique()[:9].tolist())
    if values != {-1, 1}:
        if not values <= {0, 1, *MARKS}:
            return "regression"
        y = _without(y, torch.tensor(MARKS))
        ones = y[~y.isnan().all(dim=1)].sum(dim=1)
        if (ones == 1).all():
            return "class"
        if not (ones <= 1).all():
            return "multilabel"
    raise GltError(
        f"{origin}: the {y.size(1)} columns of labels could be one-hot classes, or a yes or no "
        "each. Say which: --task classes (a row with no 1 is then unlabelled) or --task "
        'multi-label (in Python, task="classes" or task="multi-label").'
    )


def _yes_or_no(y: Tensor, seen: Tensor, guess_marks: bool, origin: str) -> Tensor:
    if set(_present(y[seen]).unique()[:3].tolist()) == {-1, 1}:
        y = y.masked_fill(y == -1, 0)
    elif guess_marks:
        y = _without(y, torch.tensor(MARKS))
    problem = "is neither 0 nor 1, as the task multi-label needs. Mark a missing one with NaN."
    refuse_any((y != 0) & (y != 1) & ~y.isnan(), y, origin, "y", problem)
    return y


def _from_one_hot(y: Tensor, origin: str) -> Tensor:
    ones = (y == 1).sum(dim=1)
    problem = "classes are marked in this row, and the task classes needs one. Use another task."
    refuse_any(ones > 1, ones, origin, "y", problem)
    refuse_any((y > 0) & (y != 1), y, origin, "y", "is neither 0 nor 1, as one-hot classes are.")
    return (y == 1).byte().argmax(dim=1).double().masked_fill(ones == 0, torch.nan)


def _with_gaps(y: Tensor, target: Target) -> Labels:
    known = ~y.isnan().all(dim=1)
    return Labels(y.where(known[:, None], 0).float(), target, known)


def _classes(column: Tensor, seen: Tensor, spelling: Spelling | None, origin: str) -> Labels:
    """A tensor's class numbers stay, so that output k means class k. Others get 0, 1, 2, ..."""
    known = ~column.isnan()
    seen_classes, every = _present(column[seen]).unique(), column[known].unique()
    counts_up = ((every >= 0) & (every == every.round())).all() and (seen_classes[:1] <= 1).all()
    if counts_up and not spelling and (len(seen_classes) != 2 or seen_classes[1] == 1):
        problem = f"is past the limit of {LIMITS['classes']:,} classes. Number the classes from 0."
        refuse_any(column >= LIMITS["classes"], column.long(), origin, "y", problem)
        return Labels(column.nan_to_num(UNLABELLED).long(), "class", known)

    check_limit(f"{origin}, the labels", "classes", len(every))
    # Classes that training never sees come last, so that a test label cannot renumber the others.
    order = (~torch.isin(every, seen_classes)).byte().argsort(stable=True)
    y = torch.full((len(column),), UNLABELLED)
    y[known] = order.argsort()[torch.searchsorted(every, column[known])]
    values = every[order].tolist()
    names = [spelling.texts[value] if spelling else f"{value:.15g}" for value in values]
    return Labels(y, "class", known, names)


def guess_target(values: Tensor, storage: Storage, origin: str) -> Literal["class", "regression"]:
    """Are these labels classes or measurements? Whole numbers that could be either are refused."""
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
