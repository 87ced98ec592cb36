"""What the records of a run hold. docs/runs.md describes the format."""

import json
import math
import re
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from glt.data.dataset import Dataset
from glt.data.features import scaled_in_its_form
from glt.graphs.features import SPARSE_FROM, count_non_zeros, csr
from glt.graphs.masks import Masks, Tensors
from glt.graphs.typed import Schema
from glt.runs.store import Record

BITS_FROM = 2**22  # edges
DESCRIBED = ("name", "level", "target", "published", "featureless", "own_split", "unlabelled")
PARTS = re.compile("(mask|values|starts|columns|dense|json)/")
NAMES = ("node_ids", "class_names", "feature_names")


class StoredRound(NamedTuple):
    masks: Masks
    test_scores: Tensor | None  # of each test item

    @classmethod
    def of(cls, record: Record) -> "StoredRound":
        return cls(read_round(record)[0], record.tensors.get("test_scores"))


def round_record(
    info: dict[str, Any], masks: Masks, trained: Tensors, train_edges: Tensor, **more: Tensor | None
) -> Record:
    tensors = {"edge_mask": masks.edges}
    if len(masks.edges) >= BITS_FROM:
        tensors = {"edge_bits": torch.from_numpy(np.packbits(masks.edges.numpy()))}
    if not train_edges.equal(masks.edges):  # an inductive round trains on a subgraph
        tensors["taught_edge_mask"] = train_edges
    for name, tensor in trained.items():
        mask = masks.weights.get(name)
        tensors |= {f"trained/{name}": tensor} if mask is None else _packed(name, tensor, mask)
    tensors |= {name: tensor for name, tensor in more.items() if tensor is not None}
    shapes = {name: list(tensor.shape) for name, tensor in trained.items()}
    return Record(info | {"shapes": list(shapes.items()), "edges": len(masks.edges)}, tensors)


def read_round(record: Record, as_trained: bool = False) -> tuple[Masks, Tensors]:
    masks, trained = {}, {}
    for name, shape in record.info["shapes"]:
        if f"trained/{name}" in record.tensors:
            trained[name] = record.tensors[f"trained/{name}"]
        else:
            trained[name], masks[name] = _unpacked(name, record.tensors, shape)
    edges = record.tensors.get("edge_mask")
    if edges is None:
        edges = _bits(record.tensors["edge_bits"], record.info["edges"])
    return Masks(
        record.tensors.get("taught_edge_mask", edges) if as_trained else edges, masks
    ), trained


def data_record(dataset: Dataset) -> Record:
    tensors = dataset.data.to_dict()
    x, schema = tensors.pop("x"), tensors.pop("schema", None)
    typed = {k: t for k, t in tensors.items() if k.startswith("type:") and t.dtype == x.dtype}
    for key in typed:
        tensors |= _of_features(key, tensors.pop(key))
    if dataset.scaling is None:
        tensors |= _of_features("x", x)
    else:
        assert dataset.raw_x is not None
        tensors |= _of_features("own_x", dataset.raw_x)
        tensors["scaling"] = dataset.scaling
    if dataset.false_edges is not None:
        tensors["false_edges"] = dataset.false_edges
    # As a tensor, since millions of ids would overflow the header.
    names = json.dumps({key: getattr(dataset, key) for key in NAMES}).encode()
    tensors["json/names"] = torch.frombuffer(bytearray(names), dtype=torch.uint8)
    about = {key: getattr(dataset, key) for key in DESCRIBED}
    info = {"dataset": about, "x_shape": list(x.shape)}
    if schema:
        info |= {"schema": asdict(schema), "shapes": {k: list(t.shape) for k, t in typed.items()}}
    return Record(info, tensors)


def read_data(record: Record) -> Dataset:
    tensors, shape, about = record.tensors, record.info["x_shape"], record.info["dataset"]
    rest: dict[str, Any] = {
        name: tensor for name, tensor in tensors.items() if not PARTS.match(name)
    }
    if "schema" in record.info:
        rest |= {k: _features(k, tensors, size) for k, size in record.info["shapes"].items()}
        rest["schema"] = Schema.from_json(record.info["schema"])
    scaling, about = (
        rest.pop("scaling", None),
        about | {"false_edges": rest.pop("false_edges", None)},
    )
    if "json/names" in tensors:  # format 1 has them in `about`
        about = about | json.loads(tensors["json/names"].numpy().tobytes())
    raw_x: Tensor | None
    if any(name.endswith("/own_x") for name in tensors):
        raw_x = _features("own_x", tensors, shape)
        x = scaled_in_its_form(raw_x, tensors["scaling"])
    else:
        x = _features("x", tensors, shape)
        raw_x = None if scaling is None else x.double() * scaling[1] + scaling[0]  # format 1
    return Dataset(data=Data(x=x, **rest), raw_x=raw_x, scaling=scaling, **about)


def _of_features(name: str, x: Tensor) -> Tensors:
    if x.is_sparse_csr:
        parts = {"starts": x.crow_indices(), "columns": x.col_indices(), "values": x.values()}
        return {f"{part}/{name}": tensor for part, tensor in parts.items()}
    is_dense = x.numel() >= SPARSE_FROM or count_non_zeros(x) > x.numel() / 2
    return {f"dense/{name}": x} if is_dense else _packed(name, x, x != 0)


def _features(name: str, tensors: Tensors, shape: list[int]) -> Tensor:
    if f"starts/{name}" in tensors:
        starts, columns, values = (tensors[f"{p}/{name}"] for p in ("starts", "columns", "values"))
        return csr(starts, columns, values, shape[1])
    dense = tensors.get(f"dense/{name}")
    return _unpacked(name, tensors, shape)[0] if dense is None else dense


def _packed(name: str, tensor: Tensor, mask: Tensor) -> Tensors:
    """A bit for each entry, and the values where it is set."""
    flat = mask.flatten().numpy()
    values = tensor.flatten().numpy()[np.flatnonzero(flat)]
    return {
        f"mask/{name}": torch.from_numpy(np.packbits(flat)),
        f"values/{name}": torch.from_numpy(values),
    }


def _unpacked(name: str, tensors: Tensors, shape: list[int]) -> tuple[Tensor, Tensor]:
    mask = _bits(tensors[f"mask/{name}"], math.prod(shape)).view(shape)
    values = tensors[f"values/{name}"]
    return values.new_zeros(shape).masked_scatter_(mask, values), mask


def _bits(packed: Tensor, count: int) -> Tensor:
    return torch.from_numpy(np.unpackbits(packed.numpy(), count=count)).bool()
