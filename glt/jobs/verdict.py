"""Whether a smaller model can be expected to stay within the tolerance on new nodes.

Its validation score must. But that is noisy, and of many tries one passes by luck. So a steadier
estimate of its loss must be within half of the tolerance too.
"""

import warnings
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from glt.runs.winner import ROUNDING, gain
from glt.system.randomness import seeded
from glt.tasks.objectives import Objective

DRAWS, MOST_ITEMS = 40, 20_000
STEADY_SHARE = 0.5


class Verdict(NamedTuple):
    val_score: float
    expected_loss: float
    is_steady: bool
    validates: bool


class Judge:
    def __init__(
        self, objective: Objective, reference: Tensor, y: Tensor, metric: str, tolerance: float
    ) -> None:
        self.objective, self.reference, self.y = objective, reference, y
        self.metric, self.tolerance = metric, tolerance
        with seeded(0):
            self.sample = torch.randperm(len(y))[:MOST_ITEMS]
            self.labels = objective.plausible_labels(reference[self.sample], y[self.sample], DRAWS)
            self.resamples = self.sample[torch.randint(len(self.sample), (DRAWS, len(self.sample)))]

    def __call__(self, predictions: Tensor) -> Verdict:
        measured = self._loss(predictions, slice(None), self.y)
        with warnings.catch_warnings(action="ignore"):  # a draw may lack a class
            if self.labels is not None:  # it asks how far the two disagree, and no true label
                expected = np.nanmean(
                    [self._loss(predictions, self.sample, y) for y in self.labels]
                )
            else:
                noise = np.nanstd(
                    [self._loss(predictions, items, self.y[items]) for items in self.resamples]
                )
                expected = max(measured, 0) + noise
        share = STEADY_SHARE if self.labels is not None else 1
        return Verdict(
            float(self.objective.score(predictions, self.y)),
            float(expected),
            bool(expected <= share * self.tolerance + ROUNDING),
            measured <= self.tolerance + ROUNDING,
        )

    def _loss(self, predictions: Tensor, items: Tensor | slice, y: Tensor) -> float:
        ours, theirs = (
            self.objective.score(outputs[items], y) for outputs in (predictions, self.reference)
        )
        return -gain(self.metric, float(ours), float(theirs))
