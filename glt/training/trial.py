"""One seed's model on one task: what searches, controls and evaluations train and score."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import Module
from torch_geometric.data import Data

from glt.errors import GltError
from glt.graphs.attributes import keep_arcs
from glt.graphs.edges import Pairing, pairing_of
from glt.graphs.masks import Masks, Tensors, all_weights
from glt.settings import Training
from glt.system.randomness import derive_seed, seeded
from glt.tasks.base import Task
from glt.tasks.objectives import Objective
from glt.tasks.user_objective import UserObjective
from glt.training.bound_model import BoundModel
from glt.training.distillation import Distillation
from glt.training.engine import Engine, Recipe, diverged
from glt.training.engine_choice import engine_named
from glt.training.model_spec import ModelSpec
from glt.training.user_training import UserTraining

# From a graph and the share of its edges to remove, a mask of those that stay.
EdgeRule = Callable[[Data, float], Tensor]
# From a graph, a mask of the arcs that stay.
ArcRule = Callable[[Data], Tensor]


class Outcome(NamedTuple):
    val_score: float
    test_score: float
    val_predictions: Tensor
    state: Tensors
    test_predictions: Tensor


class Subgraph(NamedTuple):
    """The graph at one stage: training, validation or test."""

    task: Task
    arcs: Tensor | None  # which of the whole graph's arcs it has; None for all
    pairing: Pairing


@dataclass(frozen=True, eq=False)
class Trial:
    """`data`, `pairing` and all edge masks are those of the training graph.

    That is the whole graph, unless the trial is inductive. Then training and pruning see neither
    the validation nor the test nodes, and validation sees no test node.
    """

    spec: ModelSpec
    task: Task
    user: UserTraining = UserTraining()
    edge_rule: EdgeRule | None = None  # prunes the graphs that have new nodes
    distillation: Distillation | None = None  # for every ticket
    arc_rule: ArcRule | None = None

    def with_edge_rule(self, rule: EdgeRule) -> "Trial":
        return self._with(edge_rule=rule)

    def with_arc_rule(self, rule: ArcRule) -> "Trial":
        """Then the rule alone says which edges each graph has."""
        return self._with(arc_rule=rule)

    def with_spec(self, spec: ModelSpec) -> "Trial":
        """To score with another module. The engine stays this trial's."""
        return self._with(spec=spec, dense=self.dense)

    def rewound_to(self, state: Tensors) -> "Trial":
        return self._with(initial=state)

    def distilled_from(self, dense: Tensors, weight: float) -> "Trial":
        outputs = self.engine.predict(dense, self.dense.edges)
        of_classes = self.task.dataset.target == "class" and self.task.dataset.level != "link"
        return self._with(distillation=Distillation(weight, outputs, self.objective, of_classes))

    def _with(self, **changes: Any) -> "Trial":
        """Unlike `replace`, it shares the engine and the subgraphs, which are costly to make."""
        other = copy.copy(self)
        vars(other).update(changes, engine=self.engine)
        return other

    @property
    def seed(self) -> int:
        return self.task.seed

    @property
    def settings(self) -> Training:
        return self.spec.settings

    @cached_property
    def whole(self) -> Subgraph:
        return Subgraph(self.task, None, pairing_of(self.task.visible))

    @cached_property
    def train_graph(self) -> Subgraph:
        return self._without("val_mask", "test_mask")

    @cached_property
    def val_graph(self) -> Subgraph:
        return self._without("test_mask")

    def _without(self, *splits: str) -> Subgraph:
        if not self.settings.inductive:
            return self.whole
        task, arcs = self.task.without(*splits)
        return self.whole if task is self.task else Subgraph(task, arcs, pairing_of(task.visible))

    @property
    def data(self) -> Data:
        return self.train_graph.task.visible

    @property
    def pairing(self) -> Pairing:
        return self.train_graph.pairing

    @cached_property
    def initial(self) -> Tensors:
        """The `state_dict` that every ticket starts from."""
        return dict(self.spec.module.state_dict())

    @cached_property
    def dense(self) -> Masks:
        edges = torch.ones(self.pairing.num_edges, dtype=torch.bool)
        return Masks(edges, all_weights(self.spec.module))

    @cached_property
    def objective(self) -> Objective:
        usual = self.task.objective(self.task.dataset, self.seed, self.settings)
        if self.user.loss is None and self.user.metric is None:
            return usual
        call, turn = self.spec.call, self.task.as_given
        return UserObjective(
            usual, self.user.loss, self.user.metric, lambda rows, y: turn(call.as_returned(rows), y)
        )

    @cached_property
    def engine(self) -> Engine:
        return engine_named(self.settings.engine)(self.spec, self.train_graph.task, self.objective)

    @property
    def classifies_nodes(self) -> bool:
        """Are the outputs the classes of all nodes, the validation ones among them?"""
        return self.task.classifies_nodes and not self.settings.inductive

    def recipe(self, seed: int, edges: Tensor) -> Recipe:
        """The options of a training with this edge mask."""
        settings, val_data = self.settings, None
        if settings.inductive:
            task, _, pairing = self.val_graph
            val_data = keep_arcs(
                task.visible, pairing.arcs_of(self.edges_in(self.val_graph, edges))
            )
        return Recipe(settings.epochs, settings.lr, settings.weight_decay, seed, val_data=val_data)

    def scoring_recipe(self, edges: Tensor) -> Recipe:
        """The same for every ticket of a seed, so that comparisons between them are paired."""
        recipe = self.recipe(derive_seed(self.seed, "training"), edges)
        return replace(recipe, user=self.user, distillation=self.distillation)

    def edges_in(self, graph: Subgraph, edges: Tensor) -> Tensor:
        """A mask of the training graph's edges, carried over to a graph that has new nodes.

        The edge rule prunes that graph afresh. Without one, the new nodes' edges all stay.
        """
        if self.arc_rule:
            return graph.pairing.edges_with(self.arc_rule(graph.task.visible))
        trained_on = self.train_graph.arcs
        if graph is self.train_graph or trained_on is None:
            return edges
        if self.edge_rule and not edges.all():
            return self.edge_rule(graph.task.visible, 1 - int(edges.count_nonzero()) / len(edges))
        known = trained_on if graph.arcs is None else trained_on[graph.arcs]
        pruned = graph.pairing.edge_of_arc[known][~self.pairing.arcs_of(edges)].long()
        return torch.ones(graph.pairing.num_edges, dtype=torch.bool).index_fill(0, pruned, False)

    def train(self, masks: Masks, start: Tensors | None = None, **changes: Any) -> Outcome:
        """Train a ticket afresh, with any `changes` to the recipe, and score its best epoch."""
        recipe = replace(self.scoring_recipe(masks.edges), **changes)
        state, val_score = self.engine.fit(start or self.initial, masks, recipe)
        val, test = self.predict(state, masks.edges, "val_mask", "test_mask")
        if not test.isfinite().all():
            raise diverged(recipe)
        if self.settings.fanout:  # the training validated on samples
            val_score = self.score(val, "val_mask")
        test_score = self.score(test, "test_mask")
        if math.isnan(val_score + test_score):
            raise GltError("The metric gave NaN, so no score can be recorded. Return a number.")
        return Outcome(val_score, test_score, val, state, test)

    def score(self, predictions: Tensor, split: str) -> float:
        return float(self.objective.score(predictions, self.task.labels(split)))

    def item_scores(self, test: Tensor) -> Tensor | None:
        """For each test item, whether it is right, or its error. A link's score is only a rank."""
        y, dataset = self.task.labels("test_mask"), self.task.dataset
        if dataset.target == "class":
            return test.argmax(dim=1) == y
        if dataset.target == "regression":
            return (test - y).abs().nanmean(dim=1)
        is_right = ((test > 0) == y).float().where(~y.isnan(), torch.nan)
        return None if dataset.level == "link" else is_right.nanmean(dim=1)

    def predict(self, model: Tensors | Module, edges: Tensor, *splits: str) -> list[Tensor]:
        """Exact predictions for each split, by a `state_dict` or by a narrowed module."""
        if isinstance(model, dict) and not self.engine.runs_the_module:
            outputs = self.engine.predict(model, edges)
            return [outputs[self.task.data[split]] for split in splits]
        module = self.spec.load(model) if isinstance(model, dict) else model
        if self.val_graph is self.whole:
            return self.predict_on(self.whole, module, self.edges_in(self.whole, edges), *splits)
        graphs = (self.val_graph if split == "val_mask" else self.whole for split in splits)
        return [
            self.predict_on(graph, module, self.edges_in(graph, edges), split)[0]
            for graph, split in zip(graphs, splits, strict=True)
        ]

    def predict_on(
        self, graph: Subgraph, module: Module, edges: Tensor, *splits: str
    ) -> list[Tensor]:
        """Predictions on one stage's graph, where `edges` is a mask of that graph's edges."""
        data = graph.task.data
        net = self.bind(module, data, edges, graph.pairing)
        items = torch.stack([data[split] for split in splits]).any(dim=0).nonzero().flatten()
        with seeded(0):
            outputs = net.outputs_for(items.to(net.sampler.data.y.device), net.sampler, exact=True)
        outputs = self.objective.in_units(outputs).cpu()
        return [outputs[data[split][items]] for split in splits]

    def bind(
        self, module: Module, data: Data, edges: Tensor, pairing: Pairing | None = None
    ) -> BoundModel:
        """A copy of the module on `data`, on the device where it can give exact outputs."""
        kind = self.task.sampler_for(self.settings)
        home = kind.home(self.settings)
        sampler = kind(copy.copy(data).to(home), pairing or pairing_of(data), edges, self.settings)
        return self.spec.with_module(module).bind(sampler, device=home)

    @torch.no_grad()
    def val_score(self, state: Tensors, outputs: Tensor) -> float:
        """The validation score, given the model's output for every node."""
        if self.spec.call.scores_pairs or self.train_graph is not self.whole:
            raise GltError("The validation items cannot be scored from this model's outputs.")
        predictions = self.task.read_out(lambda: self.spec.load(state), outputs, "val_mask")
        return self.score(predictions, "val_mask")
