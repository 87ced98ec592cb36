"""Which round wins. Only validation scores decide."""

from statistics import NormalDist
from typing import NamedTuple

from glt.data.dataset import Dataset
from glt.errors import GltError
from glt.objectives.base import Objective
from glt.objectives.metrics import sign_of
from glt.runs.store import Row
from glt.settings import Training
from glt.tasks.base import Task
from glt.tasks.choice import task_for

ROUNDING = 1e-9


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


def own_guess_score(task: Task, objective: Objective) -> float:
    """For the user's metric, which a stored run cannot call."""
    guess, y = guess_score(task, objective), task.labels("val_mask")
    if objective.score(objective.perfect(y), y) < guess:
        raise GltError(
            "The metric is lower for right answers than for a constant guess, but higher must be "
            "better. For an error, return its negative."
        )
    return guess


def matches_dense(row: Row, dense: Row, tolerance: float, confidence: float) -> bool:
    return most_lost(row, dense, confidence) <= tolerance + ROUNDING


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
