"""The tuned CPU engine for the built-in two-layer GCN."""

import math
from collections.abc import Callable
from types import ModuleType

import numpy as np
import torch
from torch import Tensor

from glt.accel.fused import at_senders, graph
from glt.accel.fused.adam import step_number
from glt.accel.fused.features import as_rows
from glt.accel.fused.machine import Array, torch_threads
from glt.accel.fused.network import FusedGCN
from glt.accel.fused.output import cross_entropy
from glt.accel.fused.packing import unpack
from glt.accel.optional import SHORTCUTS, available
from glt.errors import GltError
from glt.graphs.features import count_non_zeros
from glt.graphs.masks import Masks, Tensors
from glt.tasks.base import Task
from glt.tasks.objectives import Objective
from glt.training.engine import Engine, Fitted, Loss, Recipe, diverged, masks_near_one
from glt.training.model_spec import ModelSpec
from glt.training.torch_engine import TorchEngine

NORMS: dict[str | None, ModuleType] = {"gcn": graph, "ugs-gcn": at_senders}
ARC_COST = 3  # reading a neighbour takes about as long as this many features


class FusedEngine(Engine):
    runs_the_module = False

    @torch_threads()
    def __init__(self, spec: ModelSpec, task: Task, objective: Objective) -> None:
        data = task.visible
        # The kernels know cross-entropy only.
        self._general = lambda: TorchEngine(
            spec.with_shortcuts(SHORTCUTS if available("shortcuts") else ()), task, objective
        )
        x, self.arcs, self.norm = data.x, graph.all_arcs(data), NORMS[spec.built_in]
        # For each hidden unit, (Â X) W₁ reads all of X, and Â (X W₁) its non-zeros and the arcs.
        dense = x.numel() <= count_non_zeros(x) + ARC_COST * len(self.arcs.edge)
        self.x = x.to_dense().contiguous().numpy() if dense else as_rows(x)
        self.objective, self.dropout = objective, objective.settings.dropout
        self.val_mask, self.val_y = data.val_mask.numpy(), data.y[data.val_mask]
        self.nobody = np.zeros_like(self.val_mask)
        is_label = data.y[:, None] == torch.arange(objective.num_outputs)
        self.labels = (is_label & data.train_mask[:, None]).float()
        if (class_weights := getattr(objective, "class_weights", None)) is not None:
            self.labels *= class_weights

    @torch_threads()
    def fit(self, start: Tensors, masks: Masks, recipe: Recipe) -> Fitted:
        if recipe.loss or recipe.on_step:
            return self._general().fit(start, masks, recipe)
        network = self._network(start, masks, recipe)
        (weights,), val_score = self._train(network, recipe, [network.weights.values])
        return Fitted(unpack(network.layout, weights, start), val_score)

    @torch_threads()
    def learn_masks(
        self, start: Tensors, masks: Masks, recipe: Recipe, edge_l1: float | None, weight_l1: float
    ) -> tuple[Masks, float]:
        soft = masks_near_one(masks, recipe.seed)
        network = self._network(
            start, masks, recipe, None if edge_l1 is None else soft.edges, soft.weights
        )
        watched = [network.edge_values[: network.num_edges], network.weight_masks.values]
        (edges, weights), val_score = self._train(network, recipe, watched, edge_l1, weight_l1)
        return Masks(torch.from_numpy(edges), unpack(network.layout, weights, start)), val_score

    @torch_threads()
    def predict(self, state: Tensors, edge_mask: Tensor) -> Tensor:
        masks = Masks(edge_mask, {name: weight.bool() for name, weight in state.items()})
        network = FusedGCN(self.x, self.arcs, self.norm, state, masks, self.nobody, ~self.nobody)
        network.forward()
        return torch.from_numpy(network.scored_logits())

    @torch_threads()
    def gradients(self, state: Tensors, masks: Masks, loss: Loss) -> Masks:
        network = self._differentiable(state, masks)
        edges = self._backward(network, loss)
        return Masks(edges, unpack(network.layout, network.weight_gradient(), state))

    @torch_threads()
    def edge_gradients(
        self, state: Tensors, masks: Masks, loss: Loss
    ) -> Callable[[Tensor], Tensor]:
        network = self._differentiable(state, masks)
        network.first_layer.freeze()

        @torch_threads()
        def at(edges: Tensor) -> Tensor:
            network.set_edges(edges)
            return self._backward(network, loss)

        return at

    def _differentiable(self, state: Tensors, masks: Masks) -> FusedGCN:
        return FusedGCN(
            *(self.x, self.arcs, self.norm, state, masks._replace(edges=masks.edges.bool())),
            *(~self.nobody, self.nobody),
            soft_edges=masks.edges.float(),
            keep_gradients=True,
        )

    @torch.enable_grad()
    def _backward(self, network: FusedGCN, loss: Loss) -> Tensor:
        network.forward()
        logits = torch.from_numpy(network.train_logits()).requires_grad_()
        (error,) = torch.autograd.grad(loss(logits), logits)
        network.backward(error.contiguous().numpy())
        return torch.from_numpy(network.edge_gradient()[: network.num_edges])

    def _targets(self, recipe: Recipe) -> Array:
        targets = self.labels if recipe.targets is None else recipe.targets
        if targets.shape != self.labels.shape:  # the kernels check no bounds
            raise GltError(f"Targets are {list(targets.shape)}, not {list(self.labels.shape)}.")
        shares = targets.numpy() / targets.numpy().sum()
        if taught := recipe.distillation:
            shares += taught.beliefs.numpy() * (taught.weight / len(shares))
        return shares

    def _network(
        self,
        start: Tensors,
        masks: Masks,
        recipe: Recipe,
        soft_edges: Tensor | None = None,
        soft_weights: Tensors | None = None,
    ) -> FusedGCN:
        in_loss = np.asarray(self._targets(recipe).any(axis=1))
        scored = self.val_mask if recipe.validate else self.nobody
        return FusedGCN(
            self.x, self.arcs, self.norm, start, masks, in_loss, scored, soft_edges, soft_weights
        )

    def _train(
        self,
        network: FusedGCN,
        recipe: Recipe,
        watched: list[Array],
        edge_l1: float | None = None,
        weight_l1: float = 0.0,
    ) -> tuple[list[Array], float]:
        """The `watched` arrays as they were at the chosen epoch, and its validation score."""
        keys = np.random.default_rng(recipe.seed).integers(2**62, size=recipe.epochs + 1).tolist()
        targets = self._targets(recipe)[network.field.in_loss]
        best, best_score, best_epoch = watched, math.nan, 0
        network.forward(self.dropout, keys[0])
        for epoch in range(1, recipe.epochs + 1):
            step = step_number(epoch, recipe.lr, recipe.weight_decay)
            loss, error = cross_entropy(network.train_logits(), targets)
            if not math.isfinite(loss):
                raise diverged(recipe)
            network.backward(error, step, weight_l1)
            if edge_l1 is not None:
                network.step_edges(step, edge_l1)
            if recipe.validate or epoch < recipe.epochs:
                network.forward(self.dropout, keys[epoch])
            if recipe.validate:
                val_score = self._val_score(network.scored_logits())
                if not val_score <= best_score:
                    best, best_score = [array.copy() for array in watched], val_score
                    best_epoch = epoch
                if recipe.history is not None:
                    recipe.history.append((loss, val_score))
                if recipe.on_epoch and recipe.on_epoch(epoch, loss, val_score):
                    break
                if epoch - best_epoch == self.objective.settings.patience:
                    break
        return best, best_score

    def _val_score(self, logits: Array) -> float:
        # In NumPy, since an epoch can be shorter than 20 torch calls.
        if self.objective.settings.metric == "accuracy":
            return np.count_nonzero(logits.argmax(axis=1) == self.val_y.numpy()) / len(logits)
        return float(self.objective.score(torch.from_numpy(logits), self.val_y))
