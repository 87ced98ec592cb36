"""Yue et al., "Fast Track to Winning Tickets: Repowering One-Shot Pruning for Graph Neural
Networks", AAAI 2025.

Ours validates only before each swap, leaves out the two losses that spread the edge values, and
cuts straight to the round's sparsity, as their command for Cora does. The defaults were chosen on
validation; the authors train for 400 `search_epochs`.
"""

import math

import torch
from glt.pruners.joint import (
    EdgeDescent,
    Joint,
    JointEdges,
    JointWeights,
    Scores,
    prunes_edges,
    unpruned,
)
from glt.pruners.masks import top
from glt.pruners.options import amount, whole
from torch import Tensor

import glt

EDGES = ""  # among the names of the weights
EDGE_PENALTY = 1e-4


class FastGlt(Joint):
    def __init__(
        self, dense_epochs: int = 30, search_epochs: int = 30, every: int = 3, share: float = 0.3
    ) -> None:
        self.dense_epochs = whole("dense_epochs", dense_epochs)
        self.search_epochs = whole("search_epochs", search_epochs)
        self.every, self.share = whole("every", every), amount("share", share, most=1)

    def find(self, state: glt.State) -> Scores:
        swaps, epochs = _Swaps(self, state), self.dense_epochs + self.search_epochs
        unpruned(state).train(
            epochs=epochs, validate=False, on_step=swaps, soft_edges=prunes_edges(state)
        )
        return Scores(swaps.best.pop(EDGES, torch.empty(0)), swaps.best)


class _Swaps:
    def __init__(self, how: FastGlt, state: glt.State) -> None:
        self.how, self.state, self.edges = how, state, state.dense.edges
        self.descend, self.epoch = EdgeDescent(state.lr, EDGE_PENALTY), 0
        self.masks: dict[str, Tensor] = {}
        self.best: dict[str, Tensor] = {}
        self.best_score = -math.inf

    def __call__(self, step: glt.TrainingStep) -> None:
        self.descend(step)
        values, gradients = dict(step.weights), dict(step.gradients)
        if step.edges is not None and step.edge_gradients is not None:
            values[EDGES], gradients[EDGES] = step.edges, step.edge_gradients
        since, is_new, self.epoch = (
            step.epoch - self.how.dense_epochs,
            step.epoch > self.epoch,
            step.epoch,
        )
        if since == 0 and is_new:
            self.masks = {
                name: top(value.abs(), self._count(name, value)) for name, value in values.items()
            }
        for name, mask in self.masks.items():
            values[name] *= mask
        if since >= 0 and is_new and since % self.how.every == 0:
            if not (score := self.state.sign * step.val_score()) <= self.best_score:
                self.best_score = score
                self.best = {name: mask + values[name].abs() for name, mask in self.masks.items()}
            share = self.how.share * (1 + math.cos(math.pi * since / self.how.search_epochs)) / 2
            for name, value in values.items():
                self._swap(name, value, gradients[name].abs(), share)

    def _count(self, name: str, values: Tensor) -> int:
        """Every layer is as sparse as the others."""
        if name == EDGES:
            return self.state.edges_left
        return math.ceil(values.numel() * self.state.weights_left / self.state.dense.weights_left)

    def _swap(self, name: str, values: Tensor, promise: Tensor, share: float) -> None:
        mask, count = self.masks[name], self._count(name, values)
        if count in (0, mask.numel()):
            return
        if name == EDGES:
            degree = self.edges[:, mask].flatten().bincount(minlength=self.state.num_nodes)
            promise += degree.clamp(min=1)[self.edges].prod(dim=0) ** -1.5
        kept = top(values.abs() + mask, count - int(share * count))
        self.masks[name] = top(promise.masked_fill_(kept, torch.inf), count)
        if name == EDGES:  # a weight returns at 0
            values[~mask] = values[mask].mean()
        values *= self.masks[name]


class FastGltEdges(FastGlt, JointEdges):
    """One cut by learned value, and then swaps by gradient and degree during a training."""

    stateless = True
    default_weight_pruner = "fastglt"


class FastGltWeights(FastGlt, JointWeights):
    """One cut by magnitude, and then swaps by gradient during a training."""

    stateless = True
