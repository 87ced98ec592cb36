"""A checked dataset, in the one shape that the rest of the library reads."""

import copy
import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import torch
from torch import Tensor
from torch_geometric.data import Data

from glt.graphs.attributes import BY_ARCS
from glt.graphs.features import MOST_DENSE, blocks

SPLITS = ("train_mask", "val_mask", "test_mask")
Target = Literal["class", "multilabel", "regression"]


@dataclass(frozen=True)
class Dataset:
    """One graph, or many joined into one disconnected graph.

    `data` holds CPU tensors: `x` (float32 in a form of `graphs.features`, or long for categories),
    `edge_index`, perhaps `edge_weight` and `edge_attr`, `y`, and the three `SPLITS` as bool
    `[items, splits]`. Items are nodes or graphs, as `level` says. Classes are long, with -1 for
    unlabelled items, which are in no split; other targets are float32 `[items, outputs]`, with NaN
    in a missing cell. With many graphs, `batch` gives each node's graph, and nodes and arcs are
    ordered by graph.

    For links, the items are the columns of `edge_label_index`, and `edge_index` lacks the held-out
    ones. Where each seed draws its own split there are no items yet, only a `split_seed`.

    The user's further attributes have keys with a colon (see `graphs.attributes`). A typed graph
    has a `schema`, and its items are of one type (see `graphs.typed`).
    """

    name: str
    data: Data
    level: Literal["node", "graph", "link"] = "node"
    target: Target = "class"
    node_ids: list[str] | None = None  # the user's ids, where they are not 0, 1, 2, ...
    class_names: list[str] | None = None
    feature_names: list[str] | None = None
    raw_x: Tensor | None = None  # the user's features, where `data.x` is scaled
    scaling: Tensor | None = None  # [2, features]: x = (raw_x - scaling[0]) / scaling[1]
    featureless: bool = False  # `data.x` only tells the nodes apart
    own_split: bool = True  # it came with the data, and was not drawn
    unlabelled: int = 0  # items with no label
    scalable: bool = False  # badly scaled features may be scaled
    fit_non_edges: int = 0  # how many a user's `fit` gets beside the training links
    false_edges: Tensor | None = None  # [2, n]: those that `noise` added
    published: bool = False  # loaded by name, rather than a user's file of that name
    # How a file was read, for the first line. A run does not store them.
    notes: tuple[str, ...] = ()
    split_by: str | None = None

    @property
    def many_graphs(self) -> bool:
        return "batch" in self.data

    @cached_property
    def num_outputs(self) -> int:
        if self.target != "class":
            return self.data.y.size(1)
        # Not even the number of classes may depend on a test label.
        seen = (self.data.train_mask | self.data.val_mask).any(dim=1)
        return int(self.data.y[seen].max()) + 1

    def split(self, seed: int) -> Data:
        """A shallow copy of `data` with the one split that `seed` picks."""
        data = copy.copy(self.data)
        for key in SPLITS:
            data[key] = data[key][:, seed % data[key].size(1)].contiguous()
        return data

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the data, without the attributes that only some models take."""
        fields, schema = self.data.to_dict(), self.data.get("schema")
        tensors = {
            k: v
            for k, v in fields.items()
            if k not in ("schema", BY_ARCS) and (schema or ":" not in k)
        }
        digest = digest_of(tensors, f"{(self.node_ids, self.class_names)!r}{schema or ''}")
        return fingerprint_with_scaling(digest, self.scaling)


def digest_of(tensors: dict[str, Tensor], words: str = "") -> str:
    digest = hashlib.sha256(words.encode())
    for key, tensor in sorted(tensors.items()):
        digest.update(f"{key}{tuple(tensor.shape)}{tensor.dtype}".encode())
        for part in _parts_of(tensor):
            digest.update(part.flatten().contiguous().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def _parts_of(tensor: Tensor) -> Iterable[Tensor]:
    """The same features have the same digest in either form, as far as both can be had."""
    if not tensor.is_sparse_csr:
        return [tensor]
    if tensor.numel() <= MOST_DENSE:
        return blocks(tensor)
    return tensor.crow_indices(), tensor.col_indices(), tensor.values()


def fingerprint_with_scaling(fingerprint: str, scaling: Tensor | None) -> str:
    """Features in metres and in feet can be the same once scaled, and their models are not."""
    if scaling is None:
        return fingerprint
    return hashlib.sha256(fingerprint.encode() + scaling.numpy().tobytes()).hexdigest()
