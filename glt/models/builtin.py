"""The models that have a name, and the settings with which each trains well."""

from collections.abc import Callable
from typing import Any, NamedTuple

from torch.nn import Module, init
from torch_geometric.nn.models import GAT, GCN, GIN, GraphSAGE

from glt.models.drew import DRew
from glt.models.gnn import GNN, MLP, Shape
from glt.models.residual import Attention, Convolution, DeeperGCN, Residual
from glt.models.ugs_gcn import UgsGCN
from glt.settings import Training

Builder = Callable[[int, int, Training], Module]
AUTO = "auto"


class BuiltIn(NamedTuple):
    build: Callable[..., Module]  # from inputs, outputs, settings and any options
    defaults: dict[str, Any]
    normalises: bool = False  # it takes the root of each node's total edge weight
    samples: bool = True  # it can train on sampled neighbours
    options: type | None = None  # the table of its `model_options`
    reads_graph: bool = True


def gnn(inputs: int, outputs: int, s: Training, **options: Any) -> Module:
    """A convolution, a norm and a residual connection of your choice (Luo et al. 2024)."""
    return GNN(inputs, outputs, s, Shape(**options))


def mlp(inputs: int, outputs: int, s: Training) -> Module:
    """A network that reads no edge, to show what the graph adds."""
    return MLP(inputs, outputs, s)


def gcn(inputs: int, outputs: int, s: Training) -> Module:
    """PyG's GCN, without biases."""
    return GCN(inputs, s.hidden, s.layers, outputs, dropout=s.dropout, bias=False)


def ugs_gcn(inputs: int, outputs: int, s: Training) -> Module:
    """The GCN of UGS's own code, for use with --arcs."""
    return UgsGCN(inputs, s.hidden, s.layers, outputs, s.dropout)


def gin(inputs: int, outputs: int, s: Training) -> Module:
    """PyG's GIN, with a linear head."""
    # jk="last" adds a linear head; without it the last MLP is only as wide as the output.
    model = GIN(inputs, s.hidden, s.layers, outputs, dropout=s.dropout, jk="last")
    # Under PyG's own initialisation, the biases drown small features in these many linear maps.
    for parameter in model.parameters():
        (init.xavier_uniform_ if parameter.dim() > 1 else init.zeros_)(parameter)
    return model


def gat(inputs: int, outputs: int, s: Training) -> Module:
    """PyG's GAT, with eight heads."""
    heads = 8 if s.hidden % 8 == 0 else 1
    return GAT(inputs, s.hidden, s.layers, outputs, dropout=s.dropout, heads=heads)


def sage(inputs: int, outputs: int, s: Training) -> Module:
    """PyG's GraphSAGE."""
    return GraphSAGE(inputs, s.hidden, s.layers, outputs, dropout=s.dropout)


def res_gcn(inputs: int, outputs: int, s: Training) -> Module:
    """A deep residual GCN (Platonov et al. 2023)."""
    return Residual(Convolution, inputs, s.hidden, s.layers, outputs, s.dropout)


def res_gat(inputs: int, outputs: int, s: Training) -> Module:
    """A deep residual GAT (Platonov et al. 2023)."""
    return Residual(Attention, inputs, s.hidden, s.layers, outputs, s.dropout)


def deeper_gcn(inputs: int, outputs: int, s: Training) -> Module:
    """DeeperGCN, the 28-layer network of UGS on ogbn-arxiv (Li et al. 2020)."""
    return DeeperGCN(inputs, s.hidden, s.layers, outputs, s.dropout)


def drew_gcn(inputs: int, outputs: int, s: Training) -> Module:
    """DRew, whose deeper layers read nodes further away, with a delay (Gutteridge et al. 2023)."""
    return DRew(inputs, s.hidden, s.layers, outputs, s.dropout, s.delay_beyond)


RESIDUAL = {"hidden": 64, "layers": 10, "dropout": 0.2, "lr": 0.003, "weight_decay": 0.0}

MODELS = {
    "gnn": BuiltIn(gnn, {"hidden": 64, "layers": 3, "weight_decay": 5e-5}, options=Shape),
    "mlp": BuiltIn(mlp, {"hidden": 64}, reads_graph=False),
    "gcn": BuiltIn(gcn, {}, normalises=True),
    "ugs-gcn": BuiltIn(ugs_gcn, {}, normalises=True),
    "gin": BuiltIn(gin, {"hidden": 64, "lr": 0.002, "weight_decay": 5e-3}),
    "gat": BuiltIn(gat, {"hidden": 64}),
    "sage": BuiltIn(sage, {"hidden": 64}),
    "res-gcn": BuiltIn(res_gcn, RESIDUAL, normalises=True),
    "res-gat": BuiltIn(res_gat, RESIDUAL),
    "drew-gcn": BuiltIn(drew_gcn, RESIDUAL | {"layers": 3}, normalises=True, samples=False),
    "deeper-gcn": BuiltIn(deeper_gcn, {"hidden": 128, "layers": 28, "weight_decay": 0.0}),
}
