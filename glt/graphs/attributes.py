"""The user's further attributes, kept in a `Data` under a prefix that says what they follow.

PyG tells that from an attribute's length, which stops working once as many arcs are left as nodes.
"""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

ARC, NODE, GRAPH = "arc:", "node:", "graph:"
WHOLE, NUMBER = "whole:", "number:"  # any other tensor; a Python number, kept as a tensor
ARC_VALUES = ("edge_weight", "edge_attr")

# How the user gave what glt holds in a form of its own. Their code gets it back in that way.
GIVEN_X = f"{NODE}x"  # whole numbers, or a vector
GIVEN_Y = "form:y"  # no rows; only the type and the shape of one
GIVEN_ADJ_T = "form:adj_t"
BY_ARCS = "form:arcs"  # if it is there, each direction of an edge is an edge of its own


def keys_under(data: Data, prefix: str) -> list[str]:
    return [key for key in data.to_dict() if key.startswith(prefix)]


def arc_keys(data: Data) -> list[str]:
    return [key for key in data.to_dict() if key in ARC_VALUES or key.startswith(ARC)]


def keep_arcs(data: Data, arcs: Tensor) -> Data:
    """A shallow copy with the chosen arcs (a mask, or their numbers) and their attributes."""
    kept = copy.copy(data)
    kept.edge_index = data.edge_index[:, arcs]
    return kept.update({key: data[key][arcs] for key in arc_keys(data)})


def under_user_names(data: Data) -> Data:
    named = {}
    for key, value in data.to_dict().items():
        name = key.partition(":")[2]
        if key.startswith(NUMBER):
            named[name] = value.item()
        elif key.startswith((ARC, NODE, GRAPH, WHOLE)) and key != GIVEN_X:
            named[name] = value
        elif not name:
            named[key] = value
    return Data.from_dict(named)


def counted_by_arcs(data: Data) -> Data:
    return copy.copy(data).update({BY_ARCS: torch.ones(1, dtype=torch.bool)})


def map_tensors(function: Callable[[Tensor], Any], value: Any) -> Any:
    """Apply a function to each tensor in a model's arguments, in copies of their containers."""
    if isinstance(value, Tensor):
        return function(value)
    if isinstance(value, Data | HeteroData):
        value = copy.copy(value)
        for store in value.stores:
            store.update({k: function(v) for k, v in store.items() if isinstance(v, Tensor)})
        return value
    if type(value) in (list, tuple):
        return type(value)(map_tensors(function, part) for part in value)
    if type(value) is dict:
        return {key: map_tensors(function, part) for key, part in value.items()}
    return value


def tensors_in(value: Any) -> list[Tensor]:
    value = value.to_dict() if isinstance(value, Data | HeteroData) else value
    if isinstance(value, Mapping | list | tuple):
        parts = value.values() if isinstance(value, Mapping) else value
        return [tensor for part in parts for tensor in tensors_in(part)]
    return [value] if isinstance(value, Tensor) else []
