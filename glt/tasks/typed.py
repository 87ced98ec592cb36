"""The node and link tasks on a heterogeneous graph."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from glt.graphs.features import is_sparse_enough
from glt.graphs.operations import pair_dots
from glt.graphs.typed import Schema, scaling_key, type_key
from glt.models.builtin import Builder
from glt.models.typed import Projection, Typed
from glt.settings import Training
from glt.tasks.base import Task
from glt.tasks.links import Links
from glt.tasks.nodes import Nodes


class OnTypes(Task):
    @property
    def schema(self) -> Schema:
        return self.data.schema

    @property
    def output_key(self) -> Any:
        return self.schema.target

    @property
    def in_channels(self) -> int:
        return -1  # PyG's mark for a width that the first call settles

    @property
    def classifies_nodes(self) -> bool:
        return False  # only one type's

    def build(self, body: Builder, settings: Training) -> Module:
        projections = [self._projection(n, settings.hidden) for n in range(len(self.schema.counts))]
        inner = body(settings.hidden, self.out_channels(settings), settings)
        return Typed(self.schema, projections, inner, self._input_dropout(settings))

    def _projection(self, number: int, width: int) -> Projection:
        x, scaling = self.data[type_key(number, "x")], self.data.get(scaling_key(number))
        is_bag = scaling is None and is_sparse_enough(x) and bool(x.min() >= 0)
        return Projection(self._features(number), width, scaling, is_bag)

    def _input_dropout(self, settings: Training) -> float:
        return settings.dropout

    def _features(self, number: int) -> int:
        return self.data[type_key(number, "x")][0].numel()

    def describe_graph(self) -> str:
        types = ", ".join(f"{count:,} {name}" for name, count in self.schema.counts.items())
        return f"{types} nodes, {len(set(self.schema.groups))} relations"

    def describe_features(self) -> str:
        widths = map(self._features, range(len(self.schema.counts)))
        return f"{' / '.join(f'{width:,}' for width in widths)} features"


class TypedNodes(OnTypes, Nodes):
    def training_defaults(self, built_in: str | None) -> dict[str, Any]:
        return super().training_defaults(built_in) | ({"hidden": 64} if built_in else {})

    @property
    def features_of_new_nodes(self) -> str | None:
        return type_key(list(self.schema.counts).index(str(self.schema.target)), "x")

    @property
    def items(self) -> str:
        return f"{self.schema.target} nodes"


class TypedDot(Module):
    """Unlike a cosine, it can say that a film is popular, or a user busy."""

    def __init__(self, source: str, target: str) -> None:
        super().__init__()
        self.source, self.target = source, target

    def forward(self, z: dict[str, Tensor], edge_label_index: Tensor) -> Tensor:
        source, target = edge_label_index
        both = torch.cat([z[self.source], z[self.target]])
        return pair_dots(both, torch.stack([source, target + z[self.source].size(0)]))


class TypedLinks(OnTypes, Links):
    default_weight_pruner = "guided"

    @property
    def default_pruner(self) -> str:
        return "random"  # it keeps who is popular, which guided edges lost on validation

    def training_defaults(self, built_in: str | None) -> dict[str, Any]:
        return super().training_defaults(built_in) | ({"epochs": 200} if built_in else {})

    def _input_dropout(self, settings: Training) -> float:
        return 0.0  # a node's only feature is often which node it is

    def build(self, body: Builder, settings: Training) -> Module:
        model = super().build(body, settings)
        model.decode = TypedDot(*self.schema.target[::2])
        return model

    def describe_split(self) -> str:
        return f"{super().describe_split()} of {' '.join(self.schema.target)}"
