"""Gutteridge et al., "DRew: Dynamically Rewired Message Passing with Delay", ICML 2023.

    x[t+1] = normalise( x[t] + Σ over k = 1 … t+1 of ReLU(BatchNorm(Â_k x[t − τ(k)] W_kt)) )

Â_k joins the pairs at distance exactly k, normalised with self-loops as in a GCN, and the delay is
τ(k) = max(k − ν, 0). The authors skip a distance that no pair in the batch has. Ours keeps its
self-loops, so that a graph's output does not depend on its batch.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Linear, Module, ModuleList
from torch_geometric.nn import GCNConv

from glt.accel.optional import available
from glt.graphs.distances import count_by_distance, pairs_by_distance
from glt.graphs.edges import of_the_graph
from glt.models.norms import MeasuredNorm
from glt.system.memory import memory_limit

BYTES_A_PAIR = 100  # with the transposed matrix, and room for the training itself


class Ring(NamedTuple):
    """Â_k."""

    sum_sources: Callable[[Tensor], Tensor]
    roots: Tensor  # [nodes, 1]: 1 / √(1 + a node's number of sources)

    def spread(self, x: Tensor) -> Tensor:
        sent = self.roots * x
        return self.roots * (sent + self.sum_sources(sent))


def _summing(starts: Tensor, sources: Tensor, nodes: int) -> Callable[[Tensor], Tensor]:
    """Sums each node's sources' rows. torch's own backward pass is several times slower."""
    if available("shortcuts"):
        from glt.accel.pattern import Pattern

        return partial(Pattern.of_csr(starts, sources, nodes).times, None)
    return partial(F.embedding_bag, sources.long(), offsets=starts[:-1].long(), mode="sum")


@of_the_graph
def far_rings(edge_index: Tensor, nodes: int, farthest: int) -> list[Ring]:
    """The normalised adjacency at each distance from 2 to `farthest`."""
    device, rings = edge_index.device, []
    most = memory_limit(str(device)) // BYTES_A_PAIR
    for starts, sources in pairs_by_distance(edge_index, nodes, farthest, most)[1:]:
        rings.append(
            Ring(
                _summing(starts.to(device), sources.to(device), nodes),
                (1.0 + starts.diff()).rsqrt()[:, None].to(device),
            )
        )
    return rings


class Layer(Module):
    def __init__(self, width: int, distances: int, nu: int, dropout: float) -> None:
        super().__init__()
        self.nu, self.dropout = nu, dropout
        self.near = GCNConv(width, width, bias=False)  # a layer of PyG's, so edges can be scored
        self.far = ModuleList(Linear(width, width, bias=False) for _ in range(distances - 1))
        self.norms = ModuleList(MeasuredNorm(width) for _ in range(distances))

    def forward(
        self,
        states: list[Tensor],
        edge_index: Tensor,
        edge_weight: Tensor | None,
        rings: list[Ring],
    ) -> Tensor:
        total = states[-1]
        for k, norm in enumerate(self.norms, start=1):
            x = states[-1 - max(k - self.nu, 0)]
            x = (
                self.near(x, edge_index, edge_weight)
                if k == 1
                else rings[k - 2].spread(self.far[k - 2](x))
            )
            total = total + F.dropout(norm(x), self.dropout, self.training).relu()
        return F.normalize(total)


class DRew(Module):
    def __init__(
        self, inputs: int, width: int, layers: int, outputs: int, dropout: float, nu: int
    ) -> None:
        super().__init__()
        self.first, self.last = Linear(inputs, width), Linear(width, outputs)
        self.layers = ModuleList(Layer(width, t + 1, nu, dropout) for t in range(layers))

    def forward(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        if torch.compiler.is_exporting():
            raise RuntimeError(
                "drew-gcn searches the graph for distances, which torch cannot trace"
            )
        rings, states = far_rings(edge_index, x.size(0), len(self.layers)), [self.first(x)]
        for layer in self.layers:
            states.append(layer(states, edge_index, edge_weight, rings))
        return self.last(states[-1])

    def further_macs(self, edge_index: Tensor, nodes: int) -> int:
        """The multiply-adds of the sums at distances from 2, with their self-loops."""
        pairs = count_by_distance(edge_index, nodes, len(self.layers))
        terms = sum(count + nodes for t in range(len(pairs)) for count in pairs[1 : t + 1])
        return terms * len(self.first.weight)
