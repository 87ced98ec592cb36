"""A rising map from a smaller model's scores to the reference's, so that thresholds still hold.

Matching outputs on average shrinks their tails, which is where thresholds lie.
"""

from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import Tensor

from glt.models.features_only import OutputForm

TOPS = (0.1, 0.05, 0.02)  # the shares of the items that a threshold may let through
LEVELS = sorted([0.005, *TOPS, 0.25])
LEVELS = [*LEVELS, 0.5, *(1 - level for level in reversed(LEVELS))]
DRIFT = 0.03  # in the number of alerts, from which the map is worth its time
FEWEST_ITEMS = 200  # with fewer, the tails are chance


@dataclass
class Calibration:
    """Straight lines between the `knots`, a row of which belongs to each score."""

    knots: Tensor
    slopes: Tensor  # beyond the knots it is 1
    shift: Tensor
    form: OutputForm
    of_two_logits: bool  # the score is then their difference

    @classmethod
    def between(cls, ours: Tensor, theirs: Tensor, form: OutputForm) -> "Calibration | None":
        """From two models' scores for the same items. None where their alerts already agree."""
        if (before := drift(ours, theirs)) <= DRIFT:
            return None
        knots, targets = (s.quantile(torch.tensor(LEVELS), dim=0).T for s in (ours, theirs))
        # Tied scores give equal knots, between which the map must still rise.
        knots = knots + 1e-4 * ours.std(dim=0)[:, None].clamp(min=1) * torch.arange(len(LEVELS))
        slopes = (targets.diff() / knots.diff()).clamp(min=0.01)  # so that the ranking stays
        found = cls(knots, slopes, targets[:, 0] - knots[:, 0], form, form.columns > ours.size(1))
        return found if drift(ours + found._change(ours), theirs) < before else None

    def _change(self, scores: Tensor) -> Tensor:
        firsts, lasts, gains, shift = (part.to(scores.device) for part in self._parts)
        return (scores[..., None].clamp(firsts, lasts) - firsts).mul(gains).sum(dim=-1) + shift

    def __post_init__(self) -> None:
        parts = self.knots[:, :-1], self.knots[:, 1:], self.slopes - 1, self.shift
        self._parts = [part.clone() for part in parts]

    def as_lists(self) -> dict[str, Any]:
        return {k: v.tolist() if isinstance(v, Tensor) else v for k, v in asdict(self).items()}

    @classmethod
    def from_lists(cls, entries: dict[str, Any]) -> "Calibration":
        tensors: Any = {k: torch.tensor(v) for k, v in entries.items() if isinstance(v, list)}
        return cls(**entries | tensors | {"form": OutputForm(**entries["form"])})

    def __call__(self, outputs: Tensor) -> Tensor:
        """Both are in the model's own form."""
        logits = outputs.logit(eps=1e-7) if self.form.ends_in == "sigmoid" else outputs
        change = self._change(logits.diff() if self.of_two_logits else logits)
        change = torch.cat([-change, change], dim=1) / 2 if self.of_two_logits else change
        return self.form.finish(logits + change)


def drift(ours: Tensor, theirs: Tensor) -> float:
    """The mean share by which the number of alerts changes, as far as these items can show it."""
    if len(ours) < FEWEST_ITEMS:
        return 0.0
    found, wanted = (count_alerts(scores, thresholds_of(theirs)) for scores in (ours, theirs))
    return float(((found - wanted).abs() / wanted.clamp(min=1)).mean())


def thresholds_of(scores: Tensor) -> Tensor:
    """A row for each of `TOPS`, and a column for each score."""
    return scores.quantile(1 - torch.tensor(TOPS), dim=0)


def count_alerts(scores: Tensor, thresholds: Tensor) -> Tensor:
    return (scores[:, None] > thresholds).sum(dim=0).float()
