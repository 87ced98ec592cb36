"""Masks of the largest values, for pruners that keep their own while they work."""

import numpy as np
import torch
from torch import Tensor

Tensors = dict[str, Tensor]


def top(values: Tensor, count: int) -> Tensor:
    """A mask of the `count` largest. Of equal ones the first stay."""
    flat = values.flatten().numpy()
    if not 0 < count < len(flat):
        return torch.full(values.shape, count > 0)
    least = np.partition(flat, -count)[-count]
    mask = flat > least
    mask[np.flatnonzero(flat == least)[: count - np.count_nonzero(mask)]] = True
    return torch.from_numpy(mask).view(values.shape)


def joined(layers: Tensors) -> Tensor:
    return torch.cat([layer.flatten() for layer in layers.values()])


def split(flat: Tensor, like: Tensors) -> Tensors:
    parts = flat.split([layer.numel() for layer in like.values()])
    return {name: part.view(like[name].shape) for name, part in zip(like, parts, strict=True)}


def largest(layers: Tensors, count: int) -> Tensors:
    """`top`, across the layers."""
    return split(top(joined(layers), count), layers)
