"""The GCN of UGS's own code (Chen et al., ICML 2021), which differs from PyG's in three ways.

A node's degree counts the arcs that it sends. A learned edge mask keeps its sign. And the weights
start as those of `torch.nn.Linear` do.
"""

import math
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Module, ModuleList, init
from torch_geometric.nn import GCNConv
from torch_geometric.utils import add_remaining_self_loops

from glt.graphs.edges import of_the_graph


@of_the_graph
def normalised_at_senders(
    edge_index: Tensor, edge_weight: Tensor | None, nodes: int
) -> tuple[Tensor, Tensor]:
    """Where negative masks leave a node no positive degree, it is silent. UGS's code gives NaN."""
    ones = torch.ones_like(edge_index[0], dtype=torch.float)
    weight = ones if edge_weight is None else edge_weight
    arcs, weight = add_remaining_self_loops(edge_index, weight, 1.0, nodes)
    degree = weight.new_zeros(nodes).index_add(0, arcs[0], weight)
    root = torch.where(degree > 0, degree, torch.inf).rsqrt()
    return arcs, root[arcs[0]] * weight * root[arcs[1]]


class UgsGCN(Module):
    def __init__(self, inputs: int, width: int, layers: int, outputs: int, dropout: float) -> None:
        super().__init__()
        widths, self.dropout = [inputs, *[width] * (layers - 1), outputs], dropout
        convs = [GCNConv(a, b, normalize=False, bias=False) for a, b in pairwise(widths)]
        for conv in convs:
            init.kaiming_uniform_(conv.lin.weight, a=math.sqrt(5))
        self.convs = ModuleList(convs)

    def forward(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        graph = normalised_at_senders(edge_index, edge_weight, x.size(0))
        for number, conv in enumerate(self.convs):
            x = conv(F.dropout(x.relu(), self.dropout, self.training) if number else x, *graph)
        return x
