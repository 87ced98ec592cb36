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
DRIFT = 0.05  # in the number of alerts, from which the map is worth its time
FEWEST_ITEMS = 200  # with fewer, the tails are chance


@dataclass(frozen=True)
class Calibration:
    """Straight lines between the `knots`, a row of which belongs to each score."""

    knots: Tensor
    bends: Tensor  # how the slope changes at each knot; it is 1 before the first and after the last
    shift: Tensor
    form: OutputForm
    of_two_logits: bool  # the score is then their difference

    @classmethod
    def between(cls, ours: Tensor, theirs: Tensor, form: OutputForm) -> "Calibration | None":
        """From two models' scores for the same items. None where their alerts already agree."""
        found, wanted = (count_alerts(scores, thresholds_of(theirs)) for scores in (ours, theirs))
        if len(ours) < FEWEST_ITEMS or found.allclose(wanted, rtol=DRIFT):
            return None
        knots, wanted = (s.quantile(torch.tensor(LEVELS), dim=0).T for s in (ours, theirs))
        widths = knots.diff()
        # A flat stretch would lose the ranking, and tied scores cannot be spread out.
        slopes = (wanted.diff() / widths).where(widths > 1e-4, 1).clamp(min=0.01)
        bends = torch.nn.functional.pad(slopes, (1, 1), value=1).diff()
        return cls(knots, bends, wanted[:, 0] - knots[:, 0], form, form.columns > ours.size(1))

    def as_lists(self) -> dict[str, Any]:
        return {k: v.tolist() if isinstance(v, Tensor) else v for k, v in asdict(self).items()}

    @classmethod
    def from_lists(cls, entries: dict[str, Any]) -> "Calibration":
        tensors: Any = {k: torch.tensor(v) for k, v in entries.items() if isinstance(v, list)}
        return cls(**entries | tensors | {"form": OutputForm(**entries["form"])})

    def __call__(self, outputs: Tensor) -> Tensor:
        """Both are in the model's own form."""
        logits = outputs.logit(eps=1e-7) if self.form.ends_in == "sigmoid" else outputs
        knots, bends, shift = (t.to(logits.device) for t in (self.knots, self.bends, self.shift))
        scores = logits.diff() if self.of_two_logits else logits
        change = ((scores[..., None] - knots).relu() * bends).sum(dim=-1) + shift
        change = torch.cat([-change, change], dim=1) / 2 if self.of_two_logits else change
        return self.form.finish(logits + change)


def thresholds_of(scores: Tensor) -> Tensor:
    """A row for each of `TOPS`, and a column for each score."""
    return scores.quantile(1 - torch.tensor(TOPS), dim=0)


def count_alerts(scores: Tensor, thresholds: Tensor) -> Tensor:
    return (scores[:, None] > thresholds).sum(dim=0).float()
