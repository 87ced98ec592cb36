"""Deep residual models. The GCN and GAT are after Platonov et al., "A critical look at the
evaluation of GNNs under heterophily" (ICLR 2023), with blocks of the form
x + FeedForward(Aggregate(LayerNorm(x))).
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import GELU, Dropout, LayerNorm, Linear, Module, ModuleList, ReLU, Sequential
from torch_geometric.nn import GENConv, MessagePassing
from torch_geometric.utils import add_remaining_self_loops, softmax

from glt.graphs.edges import of_the_graph
from glt.models.norms import MeasuredNorm


class Neighbours(NamedTuple):
    arcs: Tensor  # each once, with self-loops
    normalised: Tensor


@of_the_graph
def neighbours(edge_index: Tensor, edge_weight: Tensor | None, nodes: int) -> Neighbours:
    ones = torch.ones_like(edge_index[0], dtype=torch.float)
    weight = ones if edge_weight is None else edge_weight
    (source, target), weight = add_remaining_self_loops(edge_index, weight, 1.0, nodes)
    keys, arc = (target * nodes + source).unique(return_inverse=True)
    source, target = keys % nodes, keys // nodes
    weight = weight.new_zeros(keys.size(0)).index_add(0, arc, weight)
    degree = weight.new_zeros(nodes).index_add(0, target, weight)
    root = torch.where(degree == 0, torch.inf, degree).rsqrt()
    return Neighbours(torch.stack([source, target]), root[source] * weight * root[target])


class Convolution(MessagePassing):
    """D^-½ (A + I) D^-½ x."""

    def __init__(self, width: int) -> None:
        super().__init__(aggr="sum")

    def forward(self, x: Tensor, graph: Neighbours) -> Tensor:
        return self.propagate(graph.arcs, x=x, weight=graph.normalised)

    def message(self, x_j: Tensor, weight: Tensor) -> Tensor:
        return x_j * weight[:, None]


class Attention(MessagePassing):
    """GAT's attention, with up to eight heads that are at least eight wide."""

    def __init__(self, width: int) -> None:
        super().__init__(aggr="sum", node_dim=0)
        heads = next((h for h in (8, 4, 2) if width % h == 0 and width >= 8 * h), 1)
        self.value = Linear(width, width)
        self.as_source, self.as_target = Linear(width, heads), Linear(width, heads, bias=False)

    def forward(self, x: Tensor, graph: Neighbours) -> Tensor:
        x = self.value(x)
        weight = self.edge_updater(graph.arcs, logit=(self.as_source(x), self.as_target(x)))
        heads = x.unflatten(1, (weight.size(1), -1))
        return self.propagate(graph.arcs, x=heads, weight=weight).flatten(1)

    def edge_update(self, logit_j: Tensor, logit_i: Tensor, index: Tensor, size_i: int) -> Tensor:
        return softmax(F.leaky_relu(logit_j + logit_i, 0.2), index, num_nodes=size_i)

    def message(self, x_j: Tensor, weight: Tensor) -> Tensor:
        return x_j * weight[:, :, None]


class Block(Module):
    def __init__(self, aggregate: Module, width: int, dropout: float) -> None:
        super().__init__()
        self.norm, self.aggregate = LayerNorm(width), aggregate
        self.feed_forward = Sequential(
            Linear(width, width), Dropout(dropout), GELU(), Linear(width, width), Dropout(dropout)
        )

    def forward(self, x: Tensor, graph: Neighbours) -> Tensor:
        return x + self.feed_forward(self.aggregate(self.norm(x), graph))


class Residual(Module):
    """`layers` blocks around `aggregate`, which is `Convolution` or `Attention`."""

    def __init__(
        self,
        aggregate: Callable[[int], Module],
        inputs: int,
        width: int,
        layers: int,
        outputs: int,
        dropout: float,
    ) -> None:
        super().__init__()
        self.first = Sequential(Linear(inputs, width), Dropout(dropout), GELU())
        self.blocks = ModuleList(Block(aggregate(width), width, dropout) for _ in range(layers))
        self.last = Sequential(LayerNorm(width), Linear(width, outputs))

    def forward(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        graph = neighbours(edge_index, edge_weight, x.size(0))
        x = self.first(x)
        for block in self.blocks:
            x = block(x, graph)
        return self.last(x)


class DeeperGCN(Module):
    """Li et al., "DeeperGCN: All You Need to Train Deeper GCNs" (2020): UGS's model for ogbn-arxiv.

    Each layer but the first adds conv(dropout(ReLU(norm(x)))) to x.
    """

    def __init__(self, inputs: int, width: int, layers: int, outputs: int, dropout: float) -> None:
        super().__init__()
        self.first, self.last = Linear(inputs, width), Linear(width, outputs)
        self.convs = ModuleList(
            GENConv(width, width, t=0.1, learn_t=True, num_layers=1, bias=True)
            for _ in range(layers)
        )
        self.activations = ModuleList(
            Sequential(MeasuredNorm(width), ReLU(), Dropout(dropout)) for _ in range(layers)
        )

    def forward(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        """Edge weights are ignored."""
        x = self.convs[0](self.first(x), edge_index)
        for activation, conv in zip(self.activations, self.convs[1:], strict=False):
            x = x + conv(activation(x), edge_index)
        return self.last(self.activations[-1](x))
