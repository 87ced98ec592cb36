"""Deep residual GCN and GAT, after Platonov et al., "A critical look at the evaluation of GNNs
under heterophily" (ICLR 2023). Each block is x + FeedForward(Aggregate(LayerNorm(x))).
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import GELU, Dropout, LayerNorm, Linear, Module, ModuleList, Sequential
from torch_geometric.nn import MessagePassing
from torch_geometric.utils import add_remaining_self_loops, softmax

from glt.models.pattern import Pattern


class Neighbours:
    """A graph with self-loops, sorted once for all the layers of a pass."""

    def __init__(self, edge_index: Tensor, edge_weight: Tensor, nodes: int) -> None:
        (source, target), weight = add_remaining_self_loops(edge_index, edge_weight, 1.0, nodes)
        self.pattern = Pattern(target, source, (nodes, nodes))
        self.source, self.target = self.pattern.columns, self.pattern.rows
        weight = self.pattern.merged(weight)
        degree = weight.new_zeros(nodes).index_add(0, self.target, weight)
        root = torch.where(degree == 0, torch.inf, degree).rsqrt()
        self.normalised = root[self.source] * weight * root[self.target]


class WeightedSum(MessagePassing):
    """Each node's sum over its neighbours, with a [heads, arcs] `weight`."""

    def __init__(self) -> None:
        super().__init__(aggr="sum", node_dim=0)

    def forward(self, x: Tensor, graph: Neighbours, weight: Tensor) -> Tensor:
        heads = x.unflatten(1, (len(weight), -1))
        # A sparse product is several times faster, but makes no messages for a hook to see.
        if self._message_forward_hooks:
            arcs = torch.stack([graph.source, graph.target])
            return self.propagate(arcs, x=heads, weight=weight.T).flatten(1)
        if len(weight) == 1:
            return graph.pattern.times(weight[0], x)
        each = zip(weight, heads.unbind(1), strict=True)
        return torch.cat([graph.pattern.times(values, head) for values, head in each], dim=1)

    def message(self, x_j: Tensor, weight: Tensor) -> Tensor:
        return x_j * weight[:, :, None]


class Convolution(Module):
    """D^-½ (A + I) D^-½ x."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.sum = WeightedSum()

    def forward(self, x: Tensor, graph: Neighbours) -> Tensor:
        return self.sum(x, graph, graph.normalised[None])


class Attention(Module):
    """GAT's attention, with up to eight heads that are at least eight wide."""

    def __init__(self, width: int) -> None:
        super().__init__()
        heads = next((h for h in (8, 4, 2) if width % h == 0 and width >= 8 * h), 1)
        self.value = Linear(width, width)
        self.as_source, self.as_target = Linear(width, heads), Linear(width, heads, bias=False)
        self.sum = WeightedSum()

    def forward(self, x: Tensor, graph: Neighbours) -> Tensor:
        x = self.value(x)
        weights = []
        # Head by head, since gathering and scattering whole vectors beats short rows on a CPU.
        for source, target in zip(self.as_source(x).T, self.as_target(x).T, strict=True):
            logits = source.index_select(0, graph.source) + target.index_select(0, graph.target)
            weights.append(softmax(F.leaky_relu(logits, 0.2), graph.target, num_nodes=len(x)))
        return self.sum(x, graph, torch.stack(weights))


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
        weight = x.new_ones(edge_index.size(1)) if edge_weight is None else edge_weight
        graph = Neighbours(edge_index, weight, len(x))
        x = self.first(x)
        for block in self.blocks:
            x = block(x, graph)
        return self.last(x)
