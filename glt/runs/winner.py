"""Which round wins. Only validation scores decide."""

import math
import warnings
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from glt.data.dataset import Dataset
from glt.errors import GltError
from glt.runs.config import Row
from glt.settings import Training
from glt.system.randomness import generator_for
from glt.tasks.base import Task
from glt.tasks.choice import task_for
from glt.tasks.metrics import sign_of
from glt.tasks.objectives import Objective

ROUNDING = 1e-9
RESAMPLES = 100  # enough for a standard error, to 7% of itself


class Guess(NamedTuple):
    """The validation score of one answer for every item, and how far luck alone may move it."""

    score: float
    noise: float

    def is_beaten_by(self, row: Row) -> bool:
        # A correlation, say, is NaN for a constant.
        return not gain(row["metric"], row["val_score"], self.score) <= self.noise


def constant_guess(dataset: Dataset, seed: int, settings: Training) -> Guess:
    task = task_for(dataset, seed)
    score = guess_score(task, task.objective(task.dataset, seed, settings))
    # The best of many epochs beats any guess by a little. This bounds a share's standard error.
    return Guess(score, 0.5 / len(task.labels("val_mask")) ** 0.5)


def guess_score(task: Task, objective: Objective) -> float:
    y = task.labels("val_mask")
    return float(objective.score(objective.constant_guess().repeat(len(y), 1), y))


def user_guess_score(task: Task, objective: Objective) -> float:
    """A constant guess's score by the user's metric, which must be higher for right answers."""
    guess, y = guess_score(task, objective), task.labels("val_mask")
    if objective.score(objective.perfect(y), y) < guess:
        raise GltError(
            "The metric is lower for right answers than for a constant guess, but higher must be "
            "better. For an error, return its negative."
        )
    return guess


def matches_dense(row: Row, dense: Row, tolerance: float, confidence: float) -> bool:
    return most_lost(row, dense, confidence) <= tolerance + ROUNDING


def is_smaller(row: Row, reference: Row) -> bool:
    """Of a compression's round. A rule fitted to a tiny training graph may remove no edge."""
    return row["units"] < reference["units"] or row["edges"] < reference["edges"]


def speed_up_in(times: dict[str, Any]) -> float:
    """Of a compression's result, over the reference at its fastest: exported, or as it is."""
    return min(times["before_ms"], times.get("original_ms", math.inf)) / times["after_ms"]


def most_lost(row: Row, dense: Row, confidence: float) -> float:
    """The loss against dense that validation can rule out exceeding, with that confidence."""
    margin = NormalDist().inv_cdf(confidence) * (row["val_error"] or 0)
    worst = row["val_score"] - sign_of(dense["metric"]) * margin
    return -gain(dense["metric"], worst, dense["val_score"])


def gain(metric: str, score: float, reference: float) -> float:
    """A difference of scores, or for an error the share by which it is lower."""
    if sign_of(metric) > 0:
        return score - reference
    return (reference - score) / reference if reference else -float(score > 0)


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
            return np.array([self._score(predictions[items], self.y[items]) for items in draws])

    def _score(self, predictions: Tensor, y: Tensor) -> float:
        try:
            return float(self.objective.score(predictions, y, quick=True))
        except GltError:  # a resample may lack a class, which the user's metric may refuse
            return math.nan
