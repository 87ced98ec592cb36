"""One seed's model on one task: what searches, controls and evaluations train and score."""

import copy
import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import Module
from torch_geometric.data import Data

from glt.data.dataset import SPLITS, Dataset
from glt.engines.base import Masks, Model, Recipe, Tensors, diverged
from glt.engines.choice import ENGINES
from glt.engines.torch.on_graph import OnGraph
from glt.errors import GltError
from glt.graphs.edges import pairing_of
from glt.objectives.base import Objective
from glt.objectives.own import OwnObjective
from glt.plugins.own_training import OwnTraining
from glt.settings import Training
from glt.system.randomness import derive_seed, seeded
from glt.tasks.base import Task
from glt.tasks.choice import task_for
from glt.training.model_source import ModelSource

# From a graph and the share of its edges to remove, a mask of those that stay.
EdgeRule = Callable[[Data, float], Tensor]


class Outcome(NamedTuple):
    state: Tensors
    val_score: float
    test_score: float
    scored_edges: Tensor  # a mask of the whole graph's
    val_predictions: Tensor


class Trial:
    """`data`, `pairing` and all masks are of the graph that is trained on: here, the whole one."""

    edge_rule: EdgeRule | None = None  # for edges that arrive after the training

    def __init__(
        self,
        model: ModelSource,
        dataset: Dataset,
        settings: Training,
        seed: int,
        own: OwnTraining | None = None,
        shortcuts: tuple[str, ...] = (),
    ) -> None:
        self.model, self.settings, self.seed, self.own = model, settings, seed, own or OwnTraining()
        self.dataset, self.task = dataset, task_for(dataset, seed)
        self.whole_pairing = pairing_of(self.task.visible)
        self.taught = self._taught()
        self.data = self.taught.visible
        self.pairing = self.whole_pairing if self.taught is self.task else pairing_of(self.data)
        self.module = model.build(self.task, settings, seed)
        self.probe, self.call = model.called(self.module, self.task, settings)
        self.runnable = Model(self.module, model.built_in, self.call, shortcuts)
        self.objective = self._objective()
        self.engine = ENGINES[settings.engine](self.runnable, self.taught, self.objective)
        self.initial: Tensors = dict(self.module.state_dict())
        self.dense = Masks(
            torch.ones(self.pairing.num_edges, dtype=torch.bool), all_weights(self.module)
        )

    def with_model(self, model: ModelSource, settings: Training) -> "Trial":
        shortcuts = self.runnable.shortcuts
        return type(self)(model, self.dataset, settings, self.seed, self.own, shortcuts)

    def _taught(self) -> Task:
        return self.task

    def _objective(self) -> Objective:
        usual = self.task.objective(self.task.dataset, self.seed, self.settings)
        if self.own.loss is None and self.own.metric is None:
            return usual
        call, turn = self.call, self.task.as_given
        return OwnObjective(
            usual, self.own.loss, self.own.metric, lambda rows, y: turn(call.as_returned(rows), y)
        )

    @property
    def classifies_nodes(self) -> bool:
        """And can a pruner score any beliefs about them on validation?"""
        return self.task.classifies_nodes

    def recipe(self, seed: int, edges: Tensor) -> Recipe:
        """For a training with this edge mask."""
        return Recipe(self.settings.epochs, self.settings.lr, self.settings.weight_decay, seed)

    def scoring_recipe(self, edges: Tensor) -> Recipe:
        """The same for every ticket of a seed, so that comparisons between them are paired."""
        return replace(self.recipe(derive_seed(self.seed, "training"), edges), own=self.own)

    def scored_edges(self, edges: Tensor) -> Tensor:
        return edges

    def train(self, masks: Masks, start: Tensors | None = None) -> Outcome:
        """Train a ticket afresh, on the training labels, and score its best validation epoch."""
        recipe, scored = self.scoring_recipe(masks.edges), self.scored_edges(masks.edges)
        state, val_score = self.engine.fit(start or self.initial, masks, recipe)
        predictions = self.held_out(state, masks.edges, scored)
        if not predictions["test_mask"].isfinite().all():
            raise diverged(recipe)
        scores = {
            k: float(self.objective.score(p, self.task.labels(k))) for k, p in predictions.items()
        }
        if self.settings.fanout:  # the training validated on samples
            val_score = scores["val_mask"]
        test_score = scores["test_mask"]
        if math.isnan(val_score + test_score):
            raise GltError("The metric gave NaN, so no score can be recorded. Return a number.")
        return Outcome(state, val_score, test_score, scored, predictions["val_mask"])

    def held_out(self, state: Tensors, edges: Tensor, scored: Tensor) -> Tensors:
        """The predictions for the validation and test items."""
        if self.engine.runs_the_module:
            return self.predictions(self.trained(state), self.task, scored, *SPLITS[1:])
        outputs = self.engine.predict(state, scored)
        return {split: outputs[self.task.data[split]] for split in SPLITS[1:]}

    def tested(
        self, state: Tensors, scored: Tensor, cut: Callable[[Module], Module] = copy.copy
    ) -> Tensor:
        if not self.engine.runs_the_module:
            return self.engine.predict(state, scored)[self.task.data.test_mask]
        return self.predictions(cut(self.trained(state)), self.task, scored, "test_mask")[
            "test_mask"
        ]

    def predictions(self, module: Module, task: Task, edges: Tensor, *splits: str) -> Tensors:
        """Here, since an engine knows neither the test pairs nor the nodes that arrive."""
        net = self.on_graph(module, task.data, edges)
        items = torch.stack([task.data[split] for split in splits]).any(dim=0).nonzero().flatten()
        with seeded(0):
            outputs = net.outputs_for(items.to(net.sampler.data.y.device), net.sampler, exact=True)
        outputs = self.objective.in_units(outputs).cpu()
        return {split: outputs[task.data[split][items]] for split in splits}

    def on_graph(self, module: Module, data: Data, edges: Tensor) -> OnGraph:
        """A copy of the module, where it can give exact outputs."""
        kind = self.task.sampler_for(self.settings)
        home, is_whole = kind.home(self.settings), data.edge_index is self.task.data.edge_index
        pairing = self.whole_pairing if is_whole else pairing_of(data)
        sampler = kind(copy.copy(data).to(home), pairing, edges, self.settings)
        return OnGraph(
            self.runnable._replace(module=copy.deepcopy(module).to(home).eval()), sampler
        )

    @torch.no_grad()
    def val_score(self, state: Tensors, outputs: Tensor) -> float:
        if self.call.scores_pairs or self.taught is not self.task:
            raise GltError("The validation items cannot be scored from this model's outputs.")
        predictions = self.task.read_out(lambda: self.trained(state), outputs, "val_mask")
        return float(self.objective.score(predictions, self.task.labels("val_mask")))

    def trained(self, state: Tensors) -> Module:
        module = copy.deepcopy(self.module)
        module.load_state_dict(state)
        return module.eval()


def all_weights(module: Module) -> Tensors:
    named = module.named_parameters()
    return {name: torch.ones(p.shape, dtype=torch.bool) for name, p in named if p.dim() >= 2}
