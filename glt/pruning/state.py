"""What a pruner sees."""

import copy
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from glt.errors import GltError
from glt.graphs.attributes import keep_arcs
from glt.graphs.features import for_user_code
from glt.graphs.masks import Masks, Tensors
from glt.graphs.typed import as_pyg
from glt.pruning.learned_masks import LearnedMasks, learn_masks
from glt.pruning.network import Network
from glt.settings import Penalties
from glt.system.randomness import derive_seed, generator_for, seeded
from glt.training.distillation import distance_to
from glt.training.engine import ByRows, Loss, TrainingStep
from glt.training.trial import Trial

T = TypeVar("T")


@dataclass
class RoundStart:
    """The search's own record of where a round begins. Pruners get copies, through `State`."""

    trial: Trial
    round: int
    masks: Masks
    weights: Tensors
    penalties: Penalties
    first: "RoundStart | None" = None
    computed: dict[Hashable, Any] = field(default_factory=dict)

    def following(self, masks: Masks, weights: Tensors) -> "RoundStart":
        """The start of the next round, once this one has left `masks` and trained `weights`."""
        first = self.first or self
        return RoundStart(self.trial, self.round + 1, masks, weights, self.penalties, first)

    def again(self) -> "RoundStart":
        """The start of the next round, once this one has been taken back."""
        return self.following(self.masks, self.weights)


class Goal(NamedTuple):
    """What a round will leave."""

    edges: int
    weights: int
    edge_mask: Tensor | None = None  # once the edge pruner has chosen


class State:
    """The ticket at the start of a round. Everything is a copy, made on first use."""

    def __init__(self, start: RoundStart, viewer: str, goal: Goal | None = None) -> None:
        self._start, self._trial = start, start.trial
        self.round = start.round
        self.num_nodes: int = start.trial.data.num_nodes
        self.num_edges = start.masks.num_edges
        self._goal = goal or Goal(self.num_edges, start.masks.num_weights)
        self.edges_left, self.weights_left = self._goal[:2]
        self.sign = start.trial.objective.sign
        self.sampled = bool(start.trial.settings.fanout)
        self.lr, self.epochs = start.trial.settings.lr, start.trial.settings.epochs
        self.classifies_nodes = start.trial.classifies_nodes
        self.generator = generator_for(start.trial.seed, start.round, viewer)

    @cached_property
    def edges(self) -> Tensor:
        """[2, m]: each surviving edge once."""
        return self._trial.pairing.edges_of(self._start.masks.edges)

    @cached_property
    def edge_mask(self) -> Tensor:
        """Which columns of `dense.edges` survive."""
        return self._start.masks.edges.clone()

    @cached_property
    def next_edge_mask(self) -> Tensor | None:
        """For the weight pruner: the `edge_mask` that this round leaves."""
        return copy.deepcopy(self._goal.edge_mask)

    @cached_property
    def data(self) -> Data | HeteroData:
        """The pruned graph, with y = -1 outside the training and validation nodes."""
        arcs = self._trial.pairing.arcs_of(self._start.masks.edges)
        return for_user_code(
            as_pyg(self._trial.task.for_pruners(keep_arcs(self._trial.data, arcs)))
        )

    @cached_property
    def labels(self) -> Data:
        """The `y`, `train_mask` and `val_mask` of `data`, with no copy of the graph."""
        data = self._trial.task.for_pruners(self._trial.data)
        return Data(**{key: data[key].clone() for key in ("y", "train_mask", "val_mask")})

    @cached_property
    def weights(self) -> Tensors:
        """The last round's trained parameters, by name, like `weight_masks`."""
        return {name: self._start.weights[name].clone() for name in self._start.masks.weights}

    @cached_property
    def initial_weights(self) -> Tensors:
        """The weights that every round rewinds to, the pruned ones too."""
        return {name: self._trial.initial[name].clone() for name in self._start.masks.weights}

    @cached_property
    def weight_masks(self) -> Tensors:
        """A bool for each weight, by parameter name: does it survive?"""
        return copy.deepcopy(self._start.masks.weights)

    @property
    def dense(self) -> "State":
        """The state of round 1: the whole graph and the trained dense model."""
        return State(self._start.first or self._start, "dense")

    def with_masks(self, edges: Tensor | None = None, weights: Tensors | None = None) -> "State":
        """The same round with another `edge_mask` or `weight_masks`, which may hold pruned ones."""
        now = self._start.masks
        masks = Masks(now.edges if edges is None else edges, now.weights | (weights or {}))
        if _forms(masks) != _forms(now):
            raise GltError("with_masks takes bools shaped as state.edge_mask and weight_masks are.")
        start = replace(self._start, masks=copy.deepcopy(masks), computed={})
        start.first = self._start.first or self._start
        state = State(start, "other masks", self._goal)
        state.generator = self.generator
        return state

    def once(self, key: Hashable, compute: Callable[["State"], T]) -> T:
        """`compute(a fresh state)`, run once a round for all the pruners that ask for `key`.

        On `state.dense` that is once a seed.
        """
        if key not in self._start.computed:
            fresh = State(self._start, repr(key), self._goal)
            with seeded(derive_seed(self._trial.seed, self.round, repr(key))):  # whoever asks first
                self._start.computed[key] = compute(fresh)
        return copy.deepcopy(self._start.computed[key])

    def learned_masks(self, epochs: int | None = None) -> LearnedMasks:
        """UGS's joint training of weights and real-valued masks, from the initial weights."""
        start = self._start
        return self.once(
            ("glt.learned_masks", epochs),
            lambda _: learn_masks(start.trial, start.masks, start.round, start.penalties, epochs),
        )

    def train(
        self,
        targets: Tensor | None = None,
        *,
        loss: Callable[[Tensor, Tensor], Tensor] | None = None,
        start: Tensors | None = None,
        keep: Tensor | None = None,
        epochs: int | None = None,
        lr: float | None = None,
        weight_decay: float | None = None,
        validate: bool = True,
        on_step: Callable[[TrainingStep], bool | None] | None = None,
        soft_edges: bool = False,
    ) -> Tensors:
        """Train the masked model, and return its `state_dict`.

        `targets` ([nodes, classes]; a row's sum is its weight) replaces the training labels,
        and so does `loss(outputs, rows)`, which covers every row. `start` replaces the initial
        state, and `keep` (a bool per edge) narrows the graph. The best validation epoch is
        returned, or the last one without `validate`. `on_step` is called after each step, and
        with `soft_edges` it also gets a value for each edge, which starts at 1.
        """
        given = {"epochs": epochs, "lr": lr, "weight_decay": weight_decay}
        seed = int(torch.randint(2**31, (), generator=self.generator))
        recipe = replace(
            self._trial.recipe(seed, self._masks(keep).edges),
            targets=None if targets is None else self._checked(targets),
            loss=loss,
            validate=validate,
            on_step=on_step,
            soft_edges=soft_edges,
            **{key: value for key, value in given.items() if value is not None},  # type: ignore[arg-type]
        )
        initial = self._state(start) if start else self._trial.initial
        return self._trial.engine.fit(initial, self._masks(keep), recipe).state

    def predict(self, weights: Tensors | None = None, *, keep: Tensor | None = None) -> Tensor:
        """The outputs under a `state_dict`, by default the last trained one."""
        return self._trial.engine.predict(self._state(weights), self._masks(keep).edges)

    def gradients(self, loss: Loss, weights: Tensors | None = None) -> Masks:
        """The gradient of `loss(logits)` by each edge's mask, at 1 (`.edges`), and `.weights`."""
        masks = self._start.masks
        edges, by_weight = self._trial.engine.gradients(self._state(weights), masks, loss)
        return Masks(edges[masks.edges], by_weight)

    def edge_gradients(
        self, loss: Callable[..., Tensor], weights: Tensors | None = None, *, by_rows: bool = False
    ) -> Callable[[Tensor], Tensor]:
        """A function from a positive mask value per edge to the gradient there; cheap to repeat.

        With `by_rows` it is `loss(outputs, rows)`, which a sampled search sums over its batches.
        """
        masks = self._start.masks
        whole: Any = ByRows(loss) if by_rows else loss
        at = self._trial.engine.edge_gradients(self._state(weights), masks, whole)
        return lambda values: at(self._masks(values.float()).edges).masked_select(masks.edges)

    def network(self, weights: Tensors | None = None) -> Network:
        """The model with the initial state, or these weights, for autograd of any order."""
        given = {name: self._state(weights)[name] for name in weights or ()}
        return Network(self._trial, self._start.masks, self._trial.initial | given)

    def distance_to(self, reference: Tensor) -> Callable[..., Tensor]:
        """A loss for any task: how far outputs, or some `rows` of them, are from `reference`."""
        return distance_to(reference, self._trial.objective)

    def val_score(self, logits: Tensor) -> float:
        """The run's metric on the validation items."""
        return self._trial.val_score(self._start.weights, logits)

    def _state(self, weights: Tensors | None) -> Tensors:
        """The last trained `state_dict`, with `weights` in place of its own."""
        trained = self._start.weights
        for name, tensor in (weights or {}).items():
            if name not in trained or tensor.shape != trained[name].shape:
                shapes = {key: list(value.shape) for key, value in trained.items()}
                raise GltError(f"A pruner gave {name} as {list(tensor.shape)}, not as in {shapes}.")
        return trained | {k: t.detach().to(trained[k]) for k, t in (weights or {}).items()}

    def _masks(self, keep: Tensor | None) -> Masks:
        edges, weights = self._start.masks
        if keep is not None:
            count = self._start.masks.num_edges
            if keep.shape != (count,):
                raise GltError(
                    f"A pruner gave an edge mask of shape {list(keep.shape)}. Give one value for "
                    f"each of the {count} columns of state.edges."
                )
            edges = (
                keep
                if count == len(edges)
                else keep.new_zeros(len(edges)).masked_scatter_(edges, keep)
            )
        return Masks(edges, weights)

    def _checked(self, targets: Tensor) -> Tensor:
        if not self.classifies_nodes:
            raise GltError("A pruner can give targets only to classify one graph's nodes.")
        fits = targets.dim() == 2 and len(targets) == self.num_nodes
        if not (fits and targets.size(1) >= self._trial.task.width):
            raise GltError(f"A pruner's targets are {list(targets.shape)}, not [nodes, classes].")
        if not (targets >= 0).all() or not targets.any():
            raise GltError("A pruner's targets must not be negative, NaN or all 0.")
        return targets.detach().float().contiguous()


def _forms(masks: Masks) -> list[tuple[torch.Size, torch.dtype]]:
    return [(mask.shape, mask.dtype) for mask in (masks.edges, *masks.weights.values())]
