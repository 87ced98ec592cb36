"""One seed's model on one dataset: what searches, controls and evaluations train and score."""

from typing import NamedTuple

import torch
from torch import Tensor

from glt.data.dataset import Dataset
from glt.edges import pair_arcs
from glt.models.source import ModelSource
from glt.randomness import derive_seed
from glt.settings import Training
from glt.training.base import Masks, Recipe, Tensors, diverged
from glt.training.engines import make_trainer
from glt.training.metrics import score


class Outcome(NamedTuple):
    state: Tensors
    val_score: float
    test_score: float


class Trial:
    def __init__(self, model: ModelSource, dataset: Dataset, settings: Training, seed: int) -> None:
        self.model, self.dataset, self.settings, self.seed = model, dataset, settings, seed
        self.data = dataset.without_test_labels(seed)
        self.pairing = pair_arcs(self.data.edge_index, self.data.num_nodes)
        self.outputs = dataset.num_outputs
        module = model.build(dataset, settings, seed)
        self.trainer = make_trainer(module, model.built_in, dataset, self.data, settings)
        self.initial: Tensors = dict(module.state_dict())
        self.dense = Masks(
            torch.ones(self.pairing.edges.size(1), dtype=torch.bool),
            {
                name: torch.ones(weight.shape, dtype=torch.bool)
                for name, weight in module.named_parameters()
                if weight.dim() >= 2
            },
        )

    def recipe(self, seed: int) -> Recipe:
        return Recipe(self.settings.epochs, self.settings.lr, self.settings.weight_decay, seed)

    @property
    def scoring_recipe(self) -> Recipe:
        """The same for every ticket of a seed, so that comparisons between them are paired."""
        return self.recipe(derive_seed(self.seed, "training"))

    def train(self, masks: Masks, start: Tensors | None = None) -> Outcome:
        """Train a ticket afresh, on the training labels, and score its best validation epoch."""
        state, val_score = self.trainer.fit(start or self.initial, masks, self.scoring_recipe)
        outputs = self.trainer.predict(state, masks.edges)
        if not outputs.isfinite().all():
            raise diverged(self.scoring_recipe)
        return Outcome(state, val_score, self.score(outputs, "test_mask"))

    def score(self, outputs: Tensor, split: str) -> float:
        items = self.data[split]
        return float(score(self.settings.metric, outputs[items], self.dataset.data.y[items]))
