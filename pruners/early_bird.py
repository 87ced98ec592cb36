"""You et al., "Early-Bird GCNs: Graph-Network Co-Optimization Towards More Efficient GCN Training
and Inference via Drawing Early-Bird Lottery Tickets", AAAI 2022.

The edge values are learned by plain gradients, with none of the authors' ADMM. The ticket is
retrained from the initial weights.
"""

from collections import deque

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
from glt.pruners.masks import joined, top
from glt.pruners.options import amount, whole
from torch import Tensor

import glt


class EarlyBird(Joint):
    def __init__(self, threshold: float = 0.3, steady_epochs: int = 3) -> None:
        self.threshold = amount("threshold", threshold, most=1)
        self.steady_epochs = whole("steady_epochs", steady_epochs)

    def find(self, state: glt.State) -> Scores:
        watch = _Watch(self, state)
        unpruned(state).train(validate=False, on_step=watch, soft_edges=prunes_edges(state))
        return watch.scores


class _Watch:
    """A mask's distance is its greatest from the last few, as a share of its first distance."""

    scores: Scores

    def __init__(self, how: EarlyBird, state: glt.State) -> None:
        self.how, self.state, self.descend = how, state, EdgeDescent(state.lr)
        self.earlier: deque[list[Tensor]] = deque(maxlen=how.steady_epochs)
        self.first, self.epoch = torch.zeros(2), 0

    def __call__(self, step: glt.TrainingStep) -> bool:
        self.descend(step)
        if step.epoch == self.epoch:
            return False
        edges = torch.empty(0) if step.edges is None else step.edges.abs()
        self.scores = Scores(edges, {name: weight.abs() for name, weight in step.weights.items()})
        masks = [top(edges, self.state.edges_left)]
        masks.append(top(joined(self.scores.weights), self.state.weights_left))
        is_steady = len(self.earlier) == self.earlier.maxlen and self._is_steady(masks)
        self.earlier.append(masks)
        self.epoch = step.epoch
        return is_steady

    def _is_steady(self, masks: list[Tensor]) -> bool:
        moved = [
            [int((a != b).sum()) for a, b in zip(masks, old, strict=True)] for old in self.earlier
        ]
        distance = torch.tensor(moved).amax(dim=0)
        self.first = self.first.where(self.first > 0, distance)
        # The mean is NaN while no mask has moved at all.
        return bool((distance / self.first).nanmean() < self.how.threshold)


class EarlyBirdEdges(EarlyBird, JointEdges):
    """The smallest learned edge values, as soon as the masks stop moving."""

    stateless = True
    default_weight_pruner = "early-bird"


class EarlyBirdWeights(EarlyBird, JointWeights):
    """The smallest weights, as soon as the masks stop moving."""

    stateless = True
