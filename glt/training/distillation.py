"""A loss towards the dense model's outputs, which a ticket learns beside the labels."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch.nn.functional as F
from torch import Tensor

from glt.tasks.objectives import Objective


def distance_to(reference: Tensor, objective: Objective) -> Callable[..., Tensor]:
    """The mean squared distance of some rows of the output, as a share of the variance."""
    wanted = objective.comparable(reference.detach())
    variance = float(wanted.var(dim=0, correction=0).mean().clamp(min=1e-12))

    def distance(outputs: Tensor, rows: Tensor | None = None) -> Tensor:
        errors = objective.comparable(outputs) - (wanted if rows is None else wanted[rows])
        return errors.square().mean() / variance

    return distance


@dataclass(frozen=True)
class Distillation:
    weight: float
    outputs: Tensor  # the dense model's, for every row
    objective: Objective
    of_classes: bool

    @cached_property
    def beliefs(self) -> Tensor:
        return self.outputs.softmax(dim=1)

    @cached_property
    def _distance(self) -> Callable[..., Tensor]:
        return distance_to(self.outputs, self.objective)

    def loss(self, outputs: Tensor, rows: Tensor) -> Tensor:
        """For classes it is the KL divergence, up to a constant."""
        if self.of_classes:
            return self.weight * F.cross_entropy(outputs, self.beliefs[rows])
        return self.weight * self._distance(outputs, rows)
