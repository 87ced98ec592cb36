"""The two ways in: a dataset to train on, and a bare graph to rewire."""

import copy
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import torch.utils.data
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.transforms import NormalizeFeatures

from glt.data.build import Unchecked, build_dataset
from glt.data.dataset import Dataset
from glt.data.demo import demo_graph
from glt.data.download import folder_of, resolve_root
from glt.data.features import filled
from glt.data.files.formats import container_of
from glt.data.files.paths import read_tables
from glt.data.files.request import FILE_OPTIONS, Request
from glt.data.many import join_dataset
from glt.data.named import NAMES, PUBLISHED, dataset_named
from glt.data.published import read_published
from glt.data.tensors import checked_arcs, count_nodes
from glt.data.typed import build_typed, typed_graphs
from glt.errors import GltError, unknown_name
from glt.graphs.attributes import keys_under
from glt.graphs.features import for_user_code
from glt.settings import Reading, pick
from glt.system.memory import LARGE

Location = str | os.PathLike[str]


def load_dataset(source: object, *, data_root: Location | None = None, **options: Any) -> Dataset:
    """Read and check a name, a path, a DataFrame, or any of the PyG objects in docs/data.md.

    The options are the fields of `Reading`.
    """
    reading = Reading(**pick(Reading, options))
    if isinstance(source, Dataset):
        return source
    raw = _read(source, data_root, Request(reading, for_training=True))
    dataset = (build_dataset if isinstance(raw.data, Data) else build_typed)(raw, reading)
    if not is_read_by_glt(source):
        dataset = _apart_from_the_callers(dataset)
    return replace(dataset, published=isinstance(source, str) and bool(dataset_named(source)))


def is_read_by_glt(source: object) -> bool:
    """Its tensors are glt's own, and no model was written for them."""
    return isinstance(source, str | os.PathLike | pd.DataFrame)


def _apart_from_the_callers(dataset: Dataset) -> Dataset:
    """Large tensors stay shared, and so mapped if they were. glt never writes to them."""
    held = [t for t in (*dataset.data.to_dict().values(), dataset.raw_x) if isinstance(t, Tensor)]
    return copy.deepcopy(dataset, {id(t): t for t in held if t.is_sparse_csr or t.nbytes >= LARGE})


def load_graph(
    source: object,
    *,
    data_root: Location | None = None,
    left_out: list[str] | None = None,
    **options: Any,
) -> tuple[Data, list[str] | None]:
    """Read what `load_dataset` reads, or an edge list, with no need for labels or features.

    Returns the graph with all that came with it, and the user's node ids if it has any. What a
    file has and the graph has not is added to `left_out`. Many graphs come joined, with `batch`.
    """
    request = Request(Reading(**pick(Reading, options)), for_training=False)
    raw = _read(source, data_root, request)
    if not isinstance(raw.data, Data):
        raise GltError(f"{raw.origin} has types. Make it a plain graph with to_homogeneous().")
    data, num_nodes = copy.copy(raw.data), count_nodes(raw.data, raw.origin)
    for key in keys_under(data, "form:"):
        del data[key]
    data.edge_index = checked_arcs(data, num_nodes, raw.origin)
    if "x" not in data:
        data.num_nodes = num_nodes
    elif is_read_by_glt(source):
        data.update(for_user_code(Data(x=filled(data.x)[0] if raw.has_gaps else data.x)))
    if raw.spelling and "y" in data:
        data.y = _as_pyg_keeps_labels(data.y)
    if left_out is not None:
        left_out += request.left_out
    return data, raw.node_ids


def _as_pyg_keeps_labels(y: Tensor) -> Tensor:
    """Whole numbers as integers, with -1 for no label."""
    marked = y.nan_to_num(-1)
    return marked.long() if ((marked >= -1) & (marked == marked.long())).all() else y


def _read(source: object, data_root: Location | None, request: Request) -> Unchecked:
    if isinstance(source, str) and (name := dataset_named(source)):
        request.refuse(f"the dataset {name}", *FILE_OPTIONS)
        return _read_named(name, data_root, request.reading)
    if isinstance(source, str | os.PathLike):
        return read_tables(_existing(os.fspath(source)), request)
    if isinstance(source, pd.DataFrame):
        return read_tables(source, request)
    request.refuse("a graph in memory", *FILE_OPTIONS)
    if isinstance(source, Data):
        return Unchecked("data", "The Data", source)
    if isinstance(source, torch.utils.data.Dataset) and getattr(source, "len", int)() == 1:
        first = source[0]  # a PyG dataset of one graph, or of its three link splits
        source = first if typed_graphs(first) else source
    if typed_graphs(source):
        return Unchecked("data", "The HeteroData", source)
    if isinstance(source, Sequence | torch.utils.data.Dataset):
        return Unchecked("data", "The graphs", join_dataset(source, "The graphs"))
    raise GltError(
        f"Cannot read a graph from a {type(source).__name__}. Give a dataset's name, a path, "
        "a DataFrame of edges, a PyG Data or HeteroData, or a list of Data."
    )


def _read_named(name: str, data_root: Location | None, reading: Reading) -> Unchecked:
    if name == "demo":
        return Unchecked(name, name, demo_graph(), scalable=False)
    dataset = PUBLISHED[name]
    data = read_published(dataset, folder_of(dataset, resolve_root(data_root)), reading.directed)
    if dataset.family == "Planetoid" and reading.features != "raw":
        data = NormalizeFeatures()(data)
    # The others are benchmarked as published, but LRGB's pixel statistics come unscaled.
    scalable, dated = dataset.family == "LRGBDataset", dataset.family == "OGB links"
    return Unchecked(name, name, data, scalable, links_recur=dated)


def _existing(text: str) -> Path:
    path = Path(os.path.expanduser(text))
    if text and (os.path.exists(path) or container_of(path)):
        return path
    if path.suffix or os.sep in text:
        raise GltError(f"There is no file or folder {path}. Check the path.")
    raise unknown_name("dataset", text, NAMES)
