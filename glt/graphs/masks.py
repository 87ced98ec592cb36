"""Which edges and weights a ticket keeps."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import Module

Tensors = dict[str, Tensor]


class Masks(NamedTuple):
    """A value for each edge of the full graph and each weight: bools, unless said otherwise."""

    edges: Tensor
    weights: Tensors

    @property
    def num_edges(self) -> int:
        return int(self.edges.count_nonzero())

    @property
    def num_weights(self) -> int:
        return sum(int(mask.count_nonzero()) for mask in self.weights.values())

    def covers(self, other: "Masks") -> bool:
        """Is everything that `other` keeps kept here too?"""
        pairs = [
            (self.edges, other.edges),
            *((m, other.weights[k]) for k, m in self.weights.items()),
        ]
        return not any((theirs & ~ours).any() for ours, theirs in pairs)


def all_weights(module: Module) -> Tensors:
    named = module.named_parameters()
    return {name: torch.ones(p.shape, dtype=torch.bool) for name, p in named if p.dim() >= 2}
