"""What the methods share that choose edges and weights in one go."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor

import glt


class Scores(NamedTuple):
    edges: Tensor  # for the columns of `state.dense.edges`
    weights: dict[str, Tensor]


class Joint(ABC):
    """It runs once a round, for both of its halves. Its attributes are its options."""

    regrows = trains = True

    @abstractmethod
    def find(self, state: glt.State) -> Scores: ...

    def found(self, state: glt.State) -> Scores:
        return state.once((self.find.__qualname__, *vars(self).items()), self.find)


class JointEdges(Joint, glt.ScorePruner):
    needs_labels = needs_edge_gradients = True

    def score(self, state: glt.State) -> Tensor:
        return self.found(state).edges


class JointWeights(Joint, glt.WeightPruner):
    def score(self, state: glt.State) -> dict[str, Tensor]:
        return self.found(state).weights


def prunes_edges(state: glt.State) -> bool:
    """Not if another pruner has already chosen this round's."""
    return state.next_edge_mask is None


def unpruned(state: glt.State) -> glt.State:
    """With all that the method has to choose from."""
    edges = state.dense.edge_mask if prunes_edges(state) else state.next_edge_mask
    return state.with_masks(edges, state.dense.weight_masks)


def prunes_weights(state: glt.State) -> bool:
    return state.weights_left < state.dense.weights_left


class EdgeDescent:
    """Adam on a step's edge values, with an L1 penalty."""

    def __init__(self, lr: float, penalty: float = 0.0) -> None:
        self.lr, self.penalty = lr, penalty
        self.adam: torch.optim.Adam | None = None

    def __call__(self, step: glt.TrainingStep) -> None:
        if step.edges is not None and step.edge_gradients is not None:
            self.adam = self.adam or torch.optim.Adam([step.edges], self.lr)
            step.edges.grad = step.edge_gradients + self.penalty * step.edges.sign()
            self.adam.step()
