"""How much a smaller model may be expected to lose on new nodes.

Its validation score is noisy, and of many tries one passes by luck. So the loss counts as small
only if it is small beyond that noise, or if the two models hardly disagree.
"""

import warnings
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from glt.runs.winner import PairedError, gain
from glt.system.randomness import seeded
from glt.tasks.metrics import sign_of
from glt.tasks.objectives import Objective

DRAWS, MOST_ITEMS = 40, 20_000
STEADY_SHARE = 0.5  # of the tolerance, for the loss that disagreements are expected to bring
CONFIDENCE = 0.85


class Verdict(NamedTuple):
    val_score: float
    expected_loss: float
    loss_bound: float  # the least tolerance that accepts it


class Judge:
    def __init__(self, objective: Objective, reference: Tensor, y: Tensor, metric: str) -> None:
        self.objective, self.reference, self.y, self.metric = objective, reference, y, metric
        self.score = float(objective.score(reference, y))
        self.error = PairedError(objective, reference, y)
        with seeded(0):
            self.sample = torch.randperm(len(y))[:MOST_ITEMS]
            self.labels = objective.plausible_labels(reference[self.sample], y[self.sample], DRAWS)

    def __call__(self, predictions: Tensor) -> Verdict:
        score = float(self.objective.score(predictions, self.y))
        measured = -gain(self.metric, score, self.score)
        margin = NormalDist().inv_cdf(CONFIDENCE) * self.error(predictions)
        bound = -gain(self.metric, score - sign_of(self.metric) * margin, self.score)
        if self.labels is None:
            return Verdict(score, bound, bound)
        with warnings.catch_warnings(action="ignore"):  # a draw may lack a class
            expected = float(np.nanmean([self._loss(predictions, y) for y in self.labels]))
        return Verdict(score, expected, min(bound, max(measured, expected / STEADY_SHARE)))

    def _loss(self, predictions: Tensor, y: Tensor) -> float:
        """Against labels drawn from the reference's beliefs, so no true label's luck is in it."""
        ours, theirs = (
            float(self.objective.score(outputs[self.sample], y, quick=True))
            for outputs in (predictions, self.reference)
        )
        return -gain(self.metric, ours, theirs)
