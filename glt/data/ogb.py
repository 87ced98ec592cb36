"""The Open Graph Benchmark's raw files (Hu et al. 2020), read without its package."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.utils import index_to_mask

from glt.data.dataset import SPLITS
from glt.data.given_links import WORDS
from glt.data.tensor_files import load_safely

_REBUILD = np.empty(0).__reduce__()[0]
# The splits of links are NumPy arrays, saved under the name that NumPy 1 had for that function.
ARRAYS: tuple[Any, ...] = (
    np.ndarray,
    _REBUILD,
    (_REBUILD, "numpy.core.multiarray._reconstruct"),
)


def read_ogb_nodes(files: list[Path]) -> Data:
    edges, x, y, *parts = files
    data = Data(x=_table(x, np.float32), edge_index=_table(edges).t(), y=_table(y).long().flatten())
    for key, part in zip(SPLITS, parts, strict=True):
        data[key] = index_to_mask(_table(part).long().flatten(), data.num_nodes)
    return data


def read_ogb_links(files: list[Path]) -> Data:
    """Messages pass on the training links, without their weights and years."""
    data = Data(x=_table(files[0], np.float32))
    for word, file in zip(WORDS, files[1:], strict=True):
        part = load_safely(file, *ARRAYS)
        for kind, key in (("pos", "edge"), ("neg", "edge_neg")):
            if key in part:
                data[f"{word}_{kind}_edge_index"] = torch.as_tensor(part[key]).long().t()
    return data.update({"edge_index": data.train_pos_edge_index})


def _table(file: Path, kind: Any = np.int32) -> Tensor:
    return torch.from_numpy(np.loadtxt(file, dtype=kind, delimiter=",", ndmin=2))
