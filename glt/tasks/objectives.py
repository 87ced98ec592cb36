"""The loss and the metric for each kind of target: a class, several yes/no labels, or numbers."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from glt.data.dataset import SPLITS, Dataset
from glt.errors import GltError
from glt.settings import Training
from glt.tasks.metrics import score, sign_of

SURE = 10.0  # as a logit
DOMINANT_SHARE = 0.7  # with one class above it, accuracy hides whether the others are ever found


class Objective(ABC):
    """The loss and the score of one split. It knows the training labels, and no others."""

    metrics: ClassVar[tuple[str, ...]]
    scaling: Tensor | None = None  # [2, outputs]: a prediction is output * scaling[1] + scaling[0]

    def __init__(self, dataset: Dataset, seed: int, settings: Training) -> None:
        self.train_y, self.settings = train_labels(dataset, seed), settings
        self.num_outputs = dataset.num_outputs

    @classmethod
    def defaults(cls, dataset: Dataset, given: dict[str, Any]) -> dict[str, Any]:
        """The training settings that suit these labels."""
        return {"metric": cls.metrics[0]}

    @classmethod
    def check(cls, dataset: Dataset, settings: Training, seeds: list[int]) -> None:
        if settings.metric not in cls.metrics:
            raise GltError(
                f"The metric {settings.metric} does not fit {dataset.name}: "
                f"{cls.describe(dataset)}. Choose from: {', '.join(cls.metrics)}."
            )
        for seed in seeds:
            data = dataset.split(seed)
            for split in SPLITS:
                if not cls._can_score(data.y[data[split]]):
                    raise GltError(
                        f"{split} of {dataset.name} (seed {seed}) holds one class only, so "
                        f"{settings.metric} would mean nothing. Give each split at least two "
                        "classes."
                    )

    @staticmethod
    def takes(columns: int, outputs: int) -> bool:
        """May a model give so many columns?"""
        return columns == outputs

    @staticmethod
    def _can_score(y: Tensor) -> bool:
        return True

    @staticmethod
    def describe(dataset: Dataset) -> str:
        """The task, and the classes or the range, in a few words."""
        return dataset.target

    @abstractmethod
    def loss(self, outputs: Tensor, y: Tensor, in_loss: Tensor) -> Tensor:
        """Over the rows where `in_loss` is true."""

    @abstractmethod
    def constant_guess(self) -> Tensor:
        """The best row of outputs for a model that looks at nothing."""

    def perfect(self, y: Tensor) -> Tensor:
        """Predictions that are all right."""
        return y.nan_to_num()

    def in_units(self, outputs: Tensor) -> Tensor:
        """A module's outputs as predictions in the user's units."""
        if self.scaling is None:
            return outputs
        shift, scale = self.scaling.to(outputs.device)
        return outputs * scale + shift

    def comparable(self, outputs: Tensor) -> Tensor:
        """A model's outputs, in a form where a distance between two of them means something."""
        return outputs

    def soft_loss(self, outputs: Tensor, teacher: Tensor) -> Tensor:
        """The loss with another model's outputs for labels."""
        return F.l1_loss(outputs, teacher)

    def plausible_labels(self, predictions: Tensor, y: Tensor, count: int) -> Tensor | None:
        """Draw `count` sets of labels from these predictions, after calibrating them on `y`."""
        return None

    @property
    def sign(self) -> int:
        return sign_of(self.settings.metric)

    def score(self, predictions: Tensor, y: Tensor, quick: bool = False) -> Tensor:
        return score(self.settings.metric, predictions, y, self.settings.positive_class, quick)


def train_labels(dataset: Dataset, seed: int) -> Tensor:
    data = dataset.split(seed)
    return data.y[data.train_mask]


def missing_cells(dataset: Dataset) -> str:
    missing = int(dataset.data.y.isnan().sum())
    return f" ({missing:,} cells missing)" if missing else ""


class Classes(Objective):
    metrics = ("accuracy", "roc-auc", "macro-f1", "average-precision")

    @classmethod
    def defaults(cls, dataset: Dataset, given: dict[str, Any]) -> dict[str, Any]:
        counts = train_labels(dataset, seed=0).bincount(minlength=dataset.num_outputs)
        two, dominated = len(counts) == 2, counts.max() > DOMINANT_SHARE * counts.sum()
        if dataset.many_graphs and dataset.level == "node":  # as LRGB is scored
            metric = "macro-f1"
        elif two and (dominated or not dataset.many_graphs):
            metric = "roc-auc"
        else:
            metric = "macro-f1" if dominated else "accuracy"
        # ROC-AUC is the same whichever class is the positive one.
        ranks_one = two and given.get("metric") == "average-precision"
        return {"metric": metric, "positive_class": int(not ranks_one or counts[1] <= counts[0])}

    @staticmethod
    def takes(columns: int, outputs: int) -> bool:
        return columns >= outputs

    @staticmethod
    def _can_score(y: Tensor) -> bool:
        return bool((y != y[0]).any())

    @staticmethod
    def describe(dataset: Dataset) -> str:
        present = dataset.data.y[dataset.data.y >= 0].unique().tolist()
        names = [dataset.class_names[k] if dataset.class_names else str(k) for k in present]
        shown = names if len(names) <= 4 else [*names[:2], "...", names[-1]]
        return f"{len(names):,} classes ({', '.join(shown)})"

    def perfect(self, y: Tensor) -> Tensor:
        return SURE * F.one_hot(y, self.num_outputs).float()

    @cached_property
    def class_weights(self) -> Tensor | None:
        """As scikit-learn's "balanced"."""
        if not self.settings.class_weight:
            return None
        counts = self.train_y.bincount(minlength=self.num_outputs)
        return len(self.train_y) / (counts.count_nonzero() * counts.clamp(min=1))

    def loss(self, outputs: Tensor, y: Tensor, in_loss: Tensor) -> Tensor:
        weights = self.class_weights
        if weights is not None:  # a model may have more outputs than there are classes
            weights = F.pad(weights.to(outputs), (0, outputs.size(1) - len(weights)))
        return F.cross_entropy(outputs, y.where(in_loss, -100), weights)

    def comparable(self, outputs: Tensor) -> Tensor:
        return outputs - outputs.mean(dim=1, keepdim=True)

    def soft_loss(self, outputs: Tensor, teacher: Tensor) -> Tensor:
        return F.cross_entropy(outputs, teacher.softmax(dim=1))

    def plausible_labels(self, predictions: Tensor, y: Tensor, count: int) -> Tensor | None:
        logits = self.comparable(predictions)
        logits = logits / logits.std().clamp(min=1e-12)
        # The shift undoes a class weighting, which would make a rare class seem common.
        scale, shift = torch.ones(1).requires_grad_(), torch.zeros(logits.size(1)).requires_grad_()
        optimizer = torch.optim.LBFGS([scale, shift], line_search_fn="strong_wolfe")

        @torch.enable_grad()
        def closure() -> Any:
            optimizer.zero_grad()
            # The penalty keeps a perfect score from meaning certainty.
            penalty = (scale.square().sum() / 50 + shift.square().sum()) / len(y)
            (loss := F.cross_entropy(scale * logits + shift, y) + penalty).backward()
            return loss

        optimizer.step(closure)
        return (scale * logits + shift).detach().softmax(dim=1).multinomial(count, True).T

    def constant_guess(self) -> Tensor:
        return self.train_y.bincount(minlength=self.num_outputs).float().log1p()


class MultiLabel(Objective):
    metrics: ClassVar[tuple[str, ...]] = ("average-precision", "roc-auc", "macro-f1")

    @staticmethod
    def _can_score(y: Tensor) -> bool:
        return bool(((y == 0).any(dim=0) & (y == 1).any(dim=0)).any())

    @staticmethod
    def describe(dataset: Dataset) -> str:
        return f"multi-label, {dataset.num_outputs:,} yes/no labels{missing_cells(dataset)}"

    def loss(self, outputs: Tensor, y: Tensor, in_loss: Tensor) -> Tensor:
        cells = in_loss[:, None] & ~y.isnan()
        odds = self._odds_against.to(y).expand_as(y)[cells] if self.settings.class_weight else None
        return F.binary_cross_entropy_with_logits(outputs[cells], y[cells], pos_weight=odds)

    def soft_loss(self, outputs: Tensor, teacher: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(outputs, teacher.sigmoid())

    def perfect(self, y: Tensor) -> Tensor:
        return SURE * (2 * y.nan_to_num() - 1)

    @cached_property
    def _odds_against(self) -> Tensor:
        no, yes = ((self.train_y == label).sum(dim=0).clamp(min=1) for label in (0, 1))
        return no / yes

    def constant_guess(self) -> Tensor:
        return torch.ones(self.num_outputs)  # F1 is 0 for "no", and a ranking does not care


class Regression(Objective):
    metrics = ("mae",)

    def __init__(self, dataset: Dataset, seed: int, settings: Training) -> None:
        super().__init__(dataset, seed, settings)
        if settings.target_scaling == "on":
            centre = self.constant_guess()
            spread = (self.train_y - centre).double().abs().nanmean(dim=0).float()
            self.scaling = torch.stack([centre, spread.where(spread > 0, 1)])

    @classmethod
    def defaults(cls, dataset: Dataset, given: dict[str, Any]) -> dict[str, Any]:
        y = train_labels(dataset, seed=0).double()
        mean = y.nanmean(dim=0)
        spread = (y - mean).square().nanmean(dim=0).sqrt()
        standard = ((spread > 0.5) & (spread < 2) & (mean.abs() < spread / 2)).all()
        as_given = standard or dataset.published
        return {"metric": "mae", "target_scaling": "off" if as_given else "on"}

    @classmethod
    def check(cls, dataset: Dataset, settings: Training, seeds: list[int]) -> None:
        if settings.class_weight:
            raise GltError(f"{dataset.name} is a regression, which has no classes to weight.")
        super().check(dataset, settings, seeds)

    @staticmethod
    def describe(dataset: Dataset) -> str:
        in_a_split = torch.cat([dataset.data[split] for split in SPLITS], dim=1).any(dim=1)
        y = dataset.data.y[in_a_split]
        low, high = (float(end) for end in y[~y.isnan()].aminmax())
        targets = "a target" if y.size(1) == 1 else f"{y.size(1):,} targets"
        return f"regression, {targets} from {low:,.6g} to {high:,.6g}{missing_cells(dataset)}"

    def loss(self, outputs: Tensor, y: Tensor, in_loss: Tensor) -> Tensor:
        cells = in_loss[:, None] & ~y.isnan()
        return F.l1_loss(outputs[cells], self.comparable(y)[cells])

    def comparable(self, outputs: Tensor) -> Tensor:
        if self.scaling is None:
            return outputs
        shift, scale = self.scaling.to(outputs.device)
        return (outputs - shift) / scale

    def constant_guess(self) -> Tensor:
        return self.train_y.nanmedian(dim=0).values.nan_to_num()


OBJECTIVES: dict[str, type[Objective]] = {
    "class": Classes,
    "multilabel": MultiLabel,
    "regression": Regression,
}
