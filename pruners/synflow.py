"""Tanaka et al., "Pruning Neural Networks without Any Data by Iteratively Conserving Synaptic
Flow", NeurIPS 2020.

The authors prune in 100 iterations, and ours takes a few in every round. A GNN needs edges, so the
input of ones lies on a small part of the graph. Biases and norms stay as they are.
"""

import torch
from glt.pruners.masks import largest
from glt.pruners.options import whole
from glt.pruners.snip import weights_times_gradients
from torch import Tensor

import glt


class SynFlow(glt.WeightPruner):
    """The weights on the weakest paths through the initial model. It reads no labels."""

    stateless = True

    def __init__(self, iterations: int = 5) -> None:
        self.iterations = whole("iterations", iterations)

    @torch.enable_grad()
    def score(self, state: glt.State) -> dict[str, Tensor]:
        masks = state.weight_masks
        network = state.network({name: w.abs() for name, w in state.initial_weights.items()})
        count = sum(int(mask.sum()) for mask in masks.values())
        for step in range(1, self.iterations + 1):
            for name, weight in network.weights.items():
                weight.data *= masks[name]
                weight.grad = torch.zeros_like(weight)
            network.outputs(features=torch.ones_like).sum().backward()
            flows = weights_times_gradients(network.weights)
            scores = {name: flow.abs().where(masks[name], -1) for name, flow in flows.items()}
            masks = largest(
                scores, round(count * (state.weights_left / count) ** (step / self.iterations))
            )
        return scores
