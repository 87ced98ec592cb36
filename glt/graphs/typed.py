"""A `HeteroData` as one flat graph, and back.

Nodes are numbered through the types in order. Each arc knows its relation and its row there.
What belongs to one type or relation keeps its own shape, under `type_key` or `relation_key`.
"""

from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from glt.graphs.attributes import ARC, under_user_names

Relation = tuple[str, str, str]
RELATION, ROW = f"{ARC}relation", f"{ARC}row"
OF_ITEMS = ("y", "train_mask", "val_mask", "test_mask", "edge_label")


@dataclass(frozen=True)
class Schema:
    counts: dict[str, int]  # of each type's nodes
    relations: list[Relation]
    groups: list[int]  # for each relation, the first of itself and its reverse
    target: str | Relation

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Schema":
        target, relations = saved["target"], list(map(tuple, saved["relations"]))
        target = target if isinstance(target, str) else tuple(target)
        return cls(saved["counts"], relations, saved["groups"], target)

    @property
    def starts(self) -> dict[str, int]:
        return dict(zip(self.counts, accumulate([0, *self.counts.values()]), strict=False))

    @property
    def target_number(self) -> int:
        """The number of the relation whose links are predicted."""
        return self.relations.index(self.target)  # type: ignore[arg-type]

    def offsets(self, relation: Any, like: Tensor) -> Tensor:
        """[2, 1]: what turns a relation's own node numbers into flat ones."""
        starts = self.starts
        return like.new_tensor([[starts[relation[0]]], [starts[relation[2]]]])

    def groups_of(self, relations: Tensor) -> Tensor:
        return relations.new_tensor(self.groups)[relations]

    def by_type(self, rows: Tensor) -> dict[str, Tensor]:
        return dict(zip(self.counts, rows.split(list(self.counts.values())), strict=True))

    def joined(self, by_type: dict[str, Any]) -> Tensor:
        """A row for each node. A type that the model left out has zeros."""
        like = by_type[self.target[0]]
        return torch.cat(
            [
                rows
                if isinstance(rows := by_type.get(name), Tensor)
                and (name in self.target[::2] or rows.shape[1:] == like.shape[1:])
                else like.new_zeros(count, *like.shape[1:])
                for name, count in self.counts.items()
            ]
        )


def schema_of(data: Data) -> Schema | None:
    return data.get("schema")


def type_key(number: int, name: str) -> str:
    return f"type:{number}:{name}"


def relation_key(number: int, name: str) -> str:
    return f"relation:{number}:{name}"


def scaling_key(number: int) -> str:
    """The key of a node type's feature scaling, which only the built-in models apply."""
    return f"scaling:{number}"


def arcs_by_relation(data: Data) -> dict[Relation, Tensor]:
    """The columns of the flat `edge_index` that each relation has."""
    relations = enumerate(data.schema.relations)
    return {relation: (data[RELATION] == n).nonzero().flatten() for n, relation in relations}


def as_pyg(data: Data) -> Data | HeteroData:
    """The graph as a `Data` or `HeteroData` under the user's own attribute names."""
    if not (schema := schema_of(data)):
        return under_user_names(data)
    typed, fields = HeteroData(), data.to_dict()

    def under(prefix: str) -> dict[str, Tensor]:
        return {k.removeprefix(prefix): v for k, v in fields.items() if k.startswith(prefix)}

    for number, name in enumerate(schema.counts):
        typed[name].update(under(type_key(number, "")))
    for number, (relation, arcs) in enumerate(arcs_by_relation(data).items()):
        rows = data[ROW][arcs]
        typed[relation].edge_index = data.edge_index[:, arcs] - schema.offsets(relation, arcs)
        typed[relation].update({k: v[rows] for k, v in under(relation_key(number, "")).items()})
    typed[schema.target].update({key: fields[key] for key in OF_ITEMS if key in fields})
    if (pairs := fields.get("edge_label_index")) is not None:
        typed[schema.target].edge_label_index = pairs - schema.offsets(schema.target, pairs)
    return typed
