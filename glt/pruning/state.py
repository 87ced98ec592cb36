"""What a pruner sees."""

import copy
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch_geometric.data import Data

from glt.edges import keep_arcs
from glt.errors import GltError
from glt.randomness import derive_seed, generator_for
from glt.training.base import Masks, Tensors
from glt.training.messages import UnscorableEdges
from glt.trial import Trial

T = TypeVar("T")


@dataclass
class RoundStart:
    """The search's own record of where a round begins. Pruners get copies, through `State`."""

    trial: Trial
    round: int
    masks: Masks
    weights: Tensors
    penalties: tuple[float, float]
    first: "RoundStart | None" = None
    computed: dict[Hashable, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class LearnedMasks:
    weights: Tensors  #: a real value for each weight, zero where it is already pruned
    _edges: Tensor | GltError

    @property
    def edges(self) -> Tensor:
        """A real value for each column of `state.edges`."""
        if isinstance(self._edges, GltError):
            raise self._edges
        return self._edges


class State:
    """The ticket at the start of a round. Everything is a copy, made on first use."""

    def __init__(self, start: RoundStart, viewer: str) -> None:
        self._start, self._trial = start, start.trial
        self.round = start.round
        self.num_nodes: int = start.trial.data.num_nodes
        self.generator = generator_for(start.trial.seed, start.round, viewer)

    @cached_property
    def edges(self) -> Tensor:
        """[2, m]: each surviving edge once."""
        return self._trial.pairing.edges[:, self._start.masks.edges]

    @cached_property
    def data(self) -> Data:
        """The pruned graph, with y = -1 outside the training and validation nodes."""
        arcs = self._trial.pairing.arcs_of(self._start.masks.edges)
        return keep_arcs(self._trial.data, arcs).clone()

    @cached_property
    def weights(self) -> Tensors:
        """The last round's trained parameters, by name, like `weight_masks`."""
        return {name: self._start.weights[name].clone() for name in self._start.masks.weights}

    @cached_property
    def weight_masks(self) -> Tensors:
        return copy.deepcopy(self._start.masks.weights)

    @property
    def dense(self) -> "State":
        """The state of round 1: the whole graph and the trained dense model."""
        return State(self._start.first or self._start, "dense")

    def once(self, key: Hashable, compute: Callable[["State"], T]) -> T:
        """`compute(a fresh state)`, run once a round for all the pruners that ask for `key`.

        On `state.dense` that is once a seed.
        """
        if key not in self._start.computed:
            self._start.computed[key] = compute(State(self._start, repr(key)))
        return copy.deepcopy(self._start.computed[key])

    def learned_masks(self) -> LearnedMasks:
        """UGS's joint training of the weights and the real-valued masks, from the initial weights."""
        return self.once("glt.learned_masks", State._learn_masks)

    def train(
        self,
        targets: Tensor | None = None,
        *,
        start: Tensors | None = None,
        keep: Tensor | None = None,
        epochs: int | None = None,
        lr: float | None = None,
        weight_decay: float | None = None,
        validate: bool = True,
    ) -> Tensors:
        """Train the masked model, and return its `state_dict`.

        `targets` ([nodes, classes]; a row's sum is its weight) replaces the training labels,
        `start` the initial state, and `keep` (a bool per edge) narrows the graph. The best
        validation epoch is returned, or the last one without `validate`.
        """
        given = {"epochs": epochs, "lr": lr, "weight_decay": weight_decay}
        seed = int(torch.randint(2**31, (), generator=self.generator))
        recipe = replace(
            self._trial.recipe(seed),
            targets=None if targets is None else self._checked(targets),
            validate=validate,
            **{key: value for key, value in given.items() if value is not None},  # type: ignore[arg-type]
        )
        return self._trial.trainer.fit(
            start or self._trial.initial, self._masks(keep), recipe
        ).state

    def predict(self, weights: Tensors | None = None, *, keep: Tensor | None = None) -> Tensor:
        """The logits under a `state_dict`, by default the last trained one."""
        return self._trial.trainer.predict(weights or self._start.weights, self._masks(keep).edges)

    def gradients(
        self, targets: Tensor, weights: Tensors | None = None, *, keep: Tensor | None = None
    ) -> Masks:
        """∂loss/∂(each edge's mask, at 1) as `.edges`, and ∂loss/∂(each weight) as `.weights`."""
        edges, by_weight = self._trial.trainer.gradients(
            weights or self._start.weights, self._masks(keep), self._checked(targets)
        )
        return Masks(edges[self._start.masks.edges], by_weight)

    def val_score(self, logits: Tensor) -> float:
        """The run's metric on the validation items."""
        return self._trial.score(logits, "val_mask")

    def _masks(self, keep: Tensor | None) -> Masks:
        edges, weights = self._start.masks
        return Masks(edges if keep is None else edges.masked_scatter(edges, keep), weights)

    def _checked(self, targets: Tensor) -> Tensor:
        dataset = self._trial.dataset
        if dataset.many_graphs or dataset.target != "class":
            raise GltError("A pruner can set targets only to classify the nodes of one graph.")
        shape = (dataset.data.num_nodes, self._trial.outputs)
        if targets.shape != shape or not (targets >= 0).all() or not targets.any():
            raise GltError(f"A pruner's targets must be {list(shape)}, not negative, nor all 0.")
        return targets.detach().float().contiguous()

    def _learn_masks(self) -> LearnedMasks:
        trial, masks, (s1, s2) = self._trial, self._start.masks, self._start.penalties
        recipe = trial.recipe(derive_seed(trial.seed, self._start.round, "masks"))
        problem = GltError("Edge masks cannot be learned for held-out graphs without their labels.")
        if not trial.dataset.many_graphs:
            try:
                edges, weights = trial.trainer.learn_masks(trial.initial, masks, recipe, s1, s2)
                return LearnedMasks(weights, edges[masks.edges])
            except UnscorableEdges as error:
                problem = error  # only a pruner that reads the edge masks needs to fail
        _, weights = trial.trainer.learn_masks(trial.initial, masks, recipe, None, s2)
        return LearnedMasks(weights, problem)
