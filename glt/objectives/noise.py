"""How far chance moves the difference between two models' scores on the same items."""

import math
import warnings

import numpy as np
import torch
from torch import Tensor

from glt.errors import GltError
from glt.objectives.base import Objective
from glt.system.randomness import generator_for

RESAMPLES = 100  # enough for a standard error, to 7% of itself


class PairedError:
    """The standard error of a model's score less the `reference` predictions', by the bootstrap."""

    def __init__(self, objective: Objective, reference: Tensor, y: Tensor) -> None:
        self.objective, self.y = objective, y
        self.resampled = self._resampled(reference)
        # Two models that agree on all n items may still differ on about one in n of the next.
        self.one_item = abs(float(objective.score(reference, y))) / len(y)

    def __call__(self, predictions: Tensor) -> float:
        differences = self._resampled(predictions) - self.resampled
        differences = differences[np.isfinite(differences)]
        return math.hypot(differences.std(ddof=1) if len(differences) > 1 else 0, self.one_item)

    def _resampled(self, predictions: Tensor) -> np.ndarray:
        """Every call draws the same items."""
        generator, count = generator_for("resampled"), len(self.y)
        draws = (torch.randint(count, (count,), generator=generator) for _ in range(RESAMPLES))
        with warnings.catch_warnings(action="ignore"):
            return np.array([self._score(predictions[own], self.y[own]) for own in draws])

    def _score(self, predictions: Tensor, y: Tensor) -> float:
        try:
            return float(self.objective.score(predictions, y))
        except GltError:  # a resample may lack a class, which the user's metric may refuse
            return math.nan
