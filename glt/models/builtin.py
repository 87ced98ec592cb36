"""The models that have a name, and the settings with which each trains well."""

from collections.abc import Callable
from typing import Any, NamedTuple

from torch.nn import Module
from torch_geometric.nn.models import GAT, GCN, GIN, GraphSAGE

from glt.data.dataset import Dataset
from glt.settings import PUBLISHED, Training


class BuiltIn(NamedTuple):
    build: Callable[[int, int, Training], Module]
    defaults: dict[str, Any]


def gcn(inputs: int, outputs: int, s: Training) -> Module:
    return GCN(inputs, s.hidden, s.layers, outputs, dropout=s.dropout, bias=False)


def gin(inputs: int, outputs: int, s: Training) -> Module:
    # jk="last" adds a linear head; without it the last MLP is only as wide as the output.
    return GIN(inputs, s.hidden, s.layers, outputs, dropout=s.dropout, jk="last")


def gat(inputs: int, outputs: int, s: Training) -> Module:
    heads = 8 if s.hidden % 8 == 0 else 1
    return GAT(inputs, s.hidden, s.layers, outputs, dropout=s.dropout, heads=heads)


def sage(inputs: int, outputs: int, s: Training) -> Module:
    return GraphSAGE(inputs, s.hidden, s.layers, outputs, dropout=s.dropout)


MODELS = {
    "gcn": BuiltIn(gcn, {}),
    "gin": BuiltIn(gin, {"hidden": 64}),
    "gat": BuiltIn(gat, {"hidden": 64}),
    "sage": BuiltIn(sage, {"hidden": 64}),
}


def defaults_for(name: str, dataset: Dataset) -> dict[str, Any]:
    published = PUBLISHED.get(dataset.name, {}) if name == "gcn" else {}
    return MODELS[name].defaults | published


def build(name: str, dataset: Dataset, settings: Training) -> Module:
    return MODELS[name].build(dataset.data.x.size(1), dataset.num_outputs, settings)
