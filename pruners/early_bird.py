"""You et al., "Early-Bird GCNs: Graph-Network Co-Optimization Towards More Efficient GCN Training
and Inference via Drawing Early-Bird Lottery Tickets", AAAI 2022.

The edge values are learned by plain gradients, with none of the authors' ADMM. The ticket is
retrained from the initial weights.
"""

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
    def __init__(self, threshold: float = 0.1, steady_epochs: int = 3) -> None:
        self.threshold = amount("threshold", threshold, most=1)
        self.steady_epochs = whole("steady_epochs", steady_epochs)

    def find(self, state: glt.State) -> Scores:
        watch = _Watch(self, state)
        unpruned(state).train(validate=False, on_step=watch, soft_edges=prunes_edges(state))
        return watch.scores


class _Watch:
    scores: Scores

    def __init__(self, how: EarlyBird, state: glt.State) -> None:
        self.how, self.state, self.descend = how, state, EdgeDescent(state.lr)
        self.masks: list[Tensor] = []
        self.epoch = self.steady = 0

    def __call__(self, step: glt.TrainingStep) -> bool:
        self.descend(step)
        if step.epoch > self.epoch:
            edges = torch.empty(0) if step.edges is None else step.edges.abs()
            self.scores = Scores(
                edges, {name: weight.abs() for name, weight in step.weights.items()}
            )
            masks = [top(edges, self.state.edges_left)]
            masks.append(top(joined(self.scores.weights), self.state.weights_left))
            moved = [
                (a != b).sum() / max(len(a), 1) for a, b in zip(masks, self.masks, strict=False)
            ]
            self.steady = self.steady + 1 if moved and max(moved) < self.how.threshold else 0
            self.masks, self.epoch = masks, step.epoch
        return self.steady >= self.how.steady_epochs


class EarlyBirdEdges(EarlyBird, JointEdges):
    """The smallest learned edge values, as soon as the masks stop moving."""

    stateless = True
    default_weight_pruner = "early-bird"


class EarlyBirdWeights(EarlyBird, JointWeights):
    """The smallest weights, as soon as the masks stop moving."""

    stateless = True
