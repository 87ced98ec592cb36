"""Li et al., "DeeperGCN: All You Need to Train Deeper GCNs" (2020): UGS's model for ogbn-arxiv."""

from torch import Tensor
from torch.nn import Dropout, Linear, Module, ModuleList, ReLU, Sequential
from torch_geometric.nn import GENConv

from glt.models.norms import MeasuredNorm


class DeeperGCN(Module):
    """Each layer but the first adds conv(dropout(ReLU(norm(x)))) to x."""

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
