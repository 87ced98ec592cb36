"""What `y` asks for: classes, several yes/no labels, or numbers."""

from typing import Literal, NamedTuple

import torch
from torch import Tensor

from glt.data.limits import LIMITS
from glt.data.tensors import check_finite, refuse_any

UNLABELLED = -1


class Labels(NamedTuple):
    y: Tensor
    target: Literal["class", "multilabel", "regression"]
    known: Tensor  # bool [items]


def read_labels(y: Tensor, level: str, origin: str) -> Labels:
    """Negative classes, and rows of NaN, mean unlabelled."""
    floats = y.is_floating_point()
    y = y.reshape(len(y), -1).double()
    known = ~y.isnan().all(dim=1)
    y = y.where(known[:, None], 0)
    check_finite(y, origin, "y")
    binary = bool(((y == 0) | (y == 1)).all())

    if y.size(1) > 1:
        if not binary:
            return Labels(y.float(), "regression", known)
        if (y.sum(dim=1) > 1).any():
            return Labels(y.float(), "multilabel", known)
        known &= y.any(dim=1)  # one-hot rows
        y = y.argmax(dim=1)
    elif (y != y.round()).any() or (floats and not binary and (level == "graph" or _spread(y))):
        return Labels(y.float(), "regression", known)

    y = y.flatten()
    problem = f"is past the limit of {LIMITS['classes']:,} classes. Number the classes from 0."
    refuse_any(y >= LIMITS["classes"], y.long(), origin, "y", problem)
    known &= y >= 0
    return Labels(y.long().where(known, torch.tensor(UNLABELLED)), "class", known)


def _spread(whole_numbers: Tensor) -> bool:
    """Do they go below -1, or skip most values, as class numbers do not?"""
    values = whole_numbers.unique()
    return bool(values[0] < UNLABELLED or 2 * len(values) <= values[-1])
