"""Scaling of feature columns that default training settings could not learn from."""

import torch
from torch import Tensor

LARGEST = 10.0
SMALLEST = 0.01


def scale_features(x: Tensor) -> tuple[Tensor, Tensor | None]:
    """Return `(x - shift) / scale` and `[shift, scale]`, or `x` and None if all is well scaled.

    Mostly non-zero columns are standardised. The others are only divided by their largest
    magnitude, so zeros stay zeros. Columns of 0 and 1 never change.
    """
    if not x.is_floating_point():
        x = x.double()
    low, high = x.aminmax(dim=0)
    peak = torch.maximum(-low, high)
    non_zero = x.count_nonzero(dim=0)
    dense = (non_zero > len(x) / 2) & ((x == 1).sum(dim=0) < non_zero) & (low < high)
    columns = x[:, dense].double()
    mean = columns.mean(dim=0)
    spread = (columns - mean).square_().mean(dim=0).sqrt()

    narrow = (spread < SMALLEST).any() or (spread < mean.abs() / 20).any()
    if not (narrow or peak.max() > LARGEST or 0 < peak.max() < SMALLEST):
        return x, None
    scaling = torch.stack([torch.zeros(len(peak)), peak.float()])
    scaling[:, dense] = torch.stack([mean, spread]).float()
    scaling[1, scaling[1] == 0] = 1
    return (x - scaling[0]).div_(scaling[1]), scaling
