"""What a `Data` holds beside its graph, features, labels and split, kept for the user's model."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.utils import is_sparse, to_edge_index

from glt.data.dataset import SPLITS
from glt.data.given_links import link_marks
from glt.data.splits import split_fields
from glt.data.tensors import plain
from glt.graphs.attributes import ARC, ARC_VALUES, GIVEN_ADJ_T, GRAPH, NODE, NUMBER, WHOLE

GLTS_OWN = {"x", "edge_index", *ARC_VALUES, "y", *SPLITS, "batch", "ptr", "num_nodes", "adj_t"}


def with_edge_index(data: Any) -> Any:
    """The graph of `ToSparseTensor`, or of one relation of it, as arcs and their weights."""
    if "edge_index" in data or not is_sparse(data.get("adj_t")):
        return data
    adj_t, data = data.adj_t, copy.copy(data)
    is_loose = isinstance(adj_t, Tensor) and adj_t.layout == torch.sparse_coo
    ends, values = to_edge_index(adj_t.coalesce() if is_loose else adj_t)
    data.edge_index, data[GIVEN_ADJ_T] = ends.flip(0), torch.tensor(True)
    if values.dim() > 1 or (values != 1).any():
        data["edge_attr" if values.dim() > 1 else "edge_weight"] = values
    return data


def numbers_of(value: object) -> Tensor | None:
    """As a tensor, if it is one, an array or a list of numbers."""
    if isinstance(value, np.ndarray | list):
        try:
            value = torch.tensor(value) if len(value) else None
        except (TypeError, ValueError, RuntimeError):
            return None
    usable = isinstance(value, Tensor) and value.layout == torch.strided and not value.is_complex()
    return plain(value) if usable else None  # type: ignore[arg-type]


def further_tensors(given: Data) -> dict[str, Tensor]:
    """The extra tensors of a `Data`, without its split or any copy of its labels."""
    taken, y = {*GLTS_OWN, *split_fields(given), *link_marks(given)}, numbers_of(given.get("y"))
    found = {key: numbers_of(v) for key, v in given.to_dict().items() if key not in taken}
    return {
        key: tensor
        for key, tensor in found.items()
        if tensor is not None and ":" not in key and not _same_values(tensor, y)
    }


def further_attributes(given: Data, nodes: int, arcs: int, graphs: int) -> dict[str, Tensor]:
    """The extra attributes, by prefix. Where lengths tie, the name decides, as in PyG."""
    numbers = {k: v for k, v in given.to_dict().items() if isinstance(v, int | float)}
    found = {
        NUMBER + key: torch.from_numpy(np.array(value))
        for key, value in numbers.items()
        if key not in GLTS_OWN and abs(value) < 2**63
    }
    for key, tensor in further_tensors(given).items():
        prefixes = {arcs: ARC, nodes: NODE} | ({arcs: ARC} if "edge" in key else {})
        prefixes |= {graphs: GRAPH} if graphs > 1 and graphs not in prefixes else {}
        rows = len(tensor) if tensor.dim() and not key.endswith("edge_index") else -1
        found[prefixes.get(rows, WHOLE) + key] = tensor
    return found


def _same_values(a: Tensor, b: Tensor | None) -> bool:
    if b is not None and a.dim() == 2 and len(a) == b.numel() and a.size(1) > 1:  # one-hot
        a = a.double().argmax(dim=1).where(b.flatten() >= 0, b.flatten())
    if b is None or a.numel() != b.numel():
        return False
    return a.flatten().double().allclose(b.flatten().double(), rtol=0, atol=0, equal_nan=True)
