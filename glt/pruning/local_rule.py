"""Each node keeps the few neighbours that best stand for its neighbourhood.

The choice rests on the features of the node and its neighbours alone. So it is the same in a
request as in the whole graph, however their nodes and arcs are numbered.
"""

import copy
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch.utils.weak import WeakIdKeyDictionary
from torch_geometric.data import Data

from glt.graphs.features import blocks
from glt.models.features_only import FeaturesOnly
from glt.system.randomness import generator_for

LOCAL = "local"  # its name as a `pruner`
OWN_SHARE = 0.3  # of a node's own beliefs in its neighbourhood's
VALUES = 2**22  # for arcs, in memory at a time


class LocalRule(Module):
    """`rule(x, edge_index)` is a bool for each arc: does it stay?"""

    def __init__(self, mlp: FeaturesOnly, cap: int, target: str) -> None:
        super().__init__()
        # In 64 bits, so that the order of a sum does not show in the 32 that rank the arcs.
        self.mlp, self.cap, self.target = copy.deepcopy(mlp).double(), cap, target

    @torch.no_grad()
    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        at_once, step = torch.compiler.is_exporting(), max(1, VALUES // self.mlp.form.columns)
        beliefs = torch.cat([self._beliefs(rows) for rows in ([x] if at_once else blocks(x))])
        parts = [
            (arcs[0], arcs[1]) for arcs in ([edge_index] if at_once else edge_index.split(step, 1))
        ]
        sums = torch.zeros_like(beliefs)
        for sources, targets in parts:
            sums.index_add_(0, targets, beliefs[sources])
        means = sums / _degrees(edge_index[1], x.size(0)).clamp(min=1)[:, None]
        centres = means.lerp(beliefs, OWN_SHARE)
        distances = [(beliefs[s] - centres[t]).square().sum(dim=1) for s, t in parts]
        # Without the floor, rounding errors would rank neighbours that are all alike.
        return nearest((torch.cat(distances) + 1e-12).float(), edge_index, x.size(0), self.cap)

    def _beliefs(self, x: Tensor) -> Tensor:
        logits = self.mlp.logits(x.double())
        if self.target == "regression":
            return logits
        are_exclusive = self.target == "class" and self.mlp.form.columns > 1
        return logits.softmax(dim=1) if are_exclusive else logits.sigmoid()


def nearest(distances: Tensor, edge_index: Tensor, num_nodes: int, cap: int) -> Tensor:
    """Each node's `cap` nearest incoming arcs, any that tie with the last, and its self-loop."""
    targets, is_loop = edge_index[1], edge_index[0] == edge_index[1]
    # A positive float's bits sort as it does, so one sort orders by target and by distance.
    keys = targets * 2**32 + distances.masked_fill(is_loop, torch.inf).view(torch.int32)
    degrees = _degrees(targets, num_nodes)
    last = degrees.cumsum(0) - degrees + degrees.clamp(max=cap) - 1
    return (keys <= keys.sort().values[last[targets]]) | is_loop


def _degrees(targets: Tensor, num_nodes: int) -> Tensor:
    return targets.new_zeros(num_nodes).scatter_add(0, targets, torch.ones_like(targets))


@dataclass(frozen=True)
class Cap:
    """The rule for the graphs of a compression, which differ in size.

    Validation's graph lacks the test nodes, so a cap binds less there, and would seem to cost less
    than it does. So in a larger graph it grows in proportion.
    """

    mlp: FeaturesOnly
    arcs: int  # a node, in a graph of up to `nodes`
    nodes: int
    target: str
    random_seed: int | None = None  # for the control
    _masks: Any = field(default_factory=WeakIdKeyDictionary, init=False)

    def for_graph(self, data: Data) -> LocalRule:
        cap = max(self.arcs, self.arcs * data.num_nodes // self.nodes)
        return LocalRule(self.mlp, cap, self.target)

    def __call__(self, data: Data) -> Tensor:
        if (arcs := data.edge_index) not in self._masks:
            rule = self.for_graph(data)
            if self.random_seed is None:
                self._masks[arcs] = rule(data.x, arcs)
            else:
                chance = torch.rand(
                    data.num_edges, generator=generator_for(self.random_seed, "cap")
                )
                self._masks[arcs] = nearest(chance, arcs, data.num_nodes, rule.cap)
        return self._masks[arcs]
