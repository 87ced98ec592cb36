"""Batch norm whose statistics are measured for the weights as they are at the end of an epoch.

A running mean trails the weights, so that a model may validate at chance for its first ten epochs.
"""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor
from torch.nn import BatchNorm1d, Module

from glt.graphs.batch import Batch

SAMPLE = 512  # training items, or more where a batch has more


class MeasuredNorm(BatchNorm1d):
    """Outside glt's trainings it is `BatchNorm1d`."""


@torch.no_grad()
def measure_norms(
    model: Module, forward: Callable[[Batch], Tensor], batches: Callable[[], Iterator[Batch]]
) -> None:
    momenta = {norm: norm.momentum for norm in model.modules() if isinstance(norm, MeasuredNorm)}
    if not momenta:
        return
    model.eval()
    for norm in momenta:
        norm.train().reset_running_stats()
        norm.momentum = None  # a plain mean over the batches
    seen, remaining = 0, batches()
    while seen < SAMPLE and (batch := next(remaining, None)):
        seen += len(forward(batch))
    for norm, momentum in momenta.items():
        norm.momentum = momentum
