"""What the records of a run hold. docs/runs.md describes the format."""

import math

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from glt.data.dataset import Dataset
from glt.runs.store import Record, Row
from glt.training.base import Masks, Tensors

DATA_KEY = "data"


def initial_key(seed: int) -> str:
    return f"seed-{seed}/initial"


def round_key(seed: int, round_: int) -> str:
    return f"seed-{seed}/round-{round_:02}"


def controls_key(seed: int, round_: int) -> str:
    return f"seed-{seed}/controls-{round_:02}"


def round_record(row: Row, masks: Masks, trained: Tensors) -> Record:
    tensors = {"edge_mask": masks.edges}
    for name, tensor in trained.items():
        mask = masks.weights.get(name)
        tensors |= {f"trained/{name}": tensor} if mask is None else _packed(name, tensor, mask)
    shapes = {name: list(tensor.shape) for name, tensor in trained.items()}
    return Record({"results": [row], "shapes": list(shapes.items())}, tensors)


def read_round(record: Record) -> tuple[Masks, Tensors]:
    masks, trained = {}, {}
    for name, shape in record.info["shapes"]:
        if f"trained/{name}" in record.tensors:
            trained[name] = record.tensors[f"trained/{name}"]
        else:
            trained[name], masks[name] = _unpacked(name, record.tensors, shape)
    return Masks(record.tensors["edge_mask"], masks), trained


def data_record(dataset: Dataset) -> Record:
    tensors = dataset.data.to_dict()
    x = tensors.pop("x")
    tensors |= _packed("x", x, x != 0)
    if dataset.scaling is not None:
        tensors["scaling"] = dataset.scaling
    described = ("name", "level", "target", "node_ids", "class_names", "published")
    about = {key: getattr(dataset, key) for key in described}
    return Record({"dataset": about, "x_shape": list(x.shape)}, tensors)


def read_data(record: Record) -> Dataset:
    x, _ = _unpacked("x", record.tensors, record.info["x_shape"])
    rest = {name: tensor for name, tensor in record.tensors.items() if "/" not in name}
    scaling = rest.pop("scaling", None)
    return Dataset(data=Data(x=x, **rest), scaling=scaling, **record.info["dataset"])


def _packed(name: str, tensor: Tensor, mask: Tensor) -> Tensors:
    """A bit for each entry, and the values where it is set."""
    flat = mask.flatten().numpy()
    values = tensor.flatten().numpy()[np.flatnonzero(flat)]
    return {
        f"mask/{name}": torch.from_numpy(np.packbits(flat)),
        f"values/{name}": torch.from_numpy(values),
    }


def _unpacked(name: str, tensors: Tensors, shape: list[int]) -> tuple[Tensor, Tensor]:
    bits = np.unpackbits(tensors[f"mask/{name}"].numpy(), count=math.prod(shape))
    mask, values = torch.from_numpy(bits).bool().view(shape), tensors[f"values/{name}"]
    return values.new_zeros(shape).masked_scatter_(mask, values), mask
