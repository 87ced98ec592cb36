"""One family of classic GNNs, after Luo et al., "Classic GNNs are Strong Baselines" (NeurIPS 2024).

A linear layer reads the features once, so depth costs little on wide ones. Each further layer is a
convolution, a norm, ReLU and dropout, with a residual connection. A linear head follows.
"""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor
from torch.nn import (
    BatchNorm1d,
    Dropout,
    Identity,
    LayerNorm,
    Linear,
    Module,
    ModuleList,
    ReLU,
    Sequential,
)
from torch_geometric.nn import GATConv, GCNConv, GINConv, SAGEConv

from glt.settings import FRACTION, Training, option

CONVS: dict[str, Callable[[int], Module]] = {
    "gcn": lambda width: GCNConv(width, width),
    "sage": lambda width: SAGEConv(width, width),
    "gat": lambda width: GATConv(width, width),
    "gin": lambda width: GINConv(Sequential(Linear(width, width), ReLU(), Linear(width, width))),
}
NORMS = {"batch": BatchNorm1d, "layer": LayerNorm, "none": Identity}


@dataclass(frozen=True)
class Shape:
    """The options of `gnn`, beside its width, depth and dropout."""

    conv: str = option("gcn", tuple(CONVS), "the convolution")
    norm: str = option("batch", tuple(NORMS), "the norm after it")
    residual: str = option("identity", ("identity", "linear", "none"), "how a layer is skipped")
    input_dropout: float = option(0.0, FRACTION, "dropout of the features")


class Layer(Module):
    def __init__(self, width: int, dropout: float, shape: Shape) -> None:
        super().__init__()
        self.conv, self.norm = CONVS[shape.conv](width), NORMS[shape.norm](width)
        self.dropout, self.adds_input = Dropout(dropout), shape.residual == "identity"
        self.reads_weights = shape.conv == "gcn"
        # SAGE has a linear map of its input already.
        has_skip = shape.residual == "linear" and shape.conv != "sage"
        self.skip = Linear(width, width, bias=False) if has_skip else None

    def forward(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None) -> Tensor:
        out = self.conv(x, edge_index, *[edge_weight] * self.reads_weights)
        x = x if out.size(0) == x.size(0) else x[: out.size(0)]  # a sample's last hop is done with
        out = self.dropout(self.norm(out + self.skip(x) if self.skip else out).relu())
        return out + x if self.adds_input else out


class GNN(Module):
    def __init__(self, inputs: int, outputs: int, settings: Training, shape: Shape) -> None:
        super().__init__()
        width, dropout = settings.hidden, settings.dropout
        self.first = Sequential(
            Dropout(shape.input_dropout), Linear(inputs, width), ReLU(), Dropout(dropout)
        )
        self.layers = ModuleList(Layer(width, dropout, shape) for _ in range(settings.layers))
        self.head = Linear(width, outputs)

    def forward(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        x = self.first(x)
        for layer in self.layers:
            x = layer(x, edge_index, edge_weight)
        return self.head(x)


class MLP(Module):
    """It is called as the others are, and reads no edge."""

    def __init__(self, inputs: int, outputs: int, settings: Training) -> None:
        super().__init__()
        widths = [inputs, *[settings.hidden] * (settings.layers - 1)]
        hidden = [
            part
            for width in widths[:-1]
            for part in (Linear(width, settings.hidden), ReLU(), Dropout(settings.dropout))
        ]
        self.layers = Sequential(*hidden, Linear(widths[-1], outputs))

    def forward(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        return self.layers(x)
