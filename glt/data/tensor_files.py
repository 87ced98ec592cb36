"""`.npz` and `.pt` files, opened so that no code in them can run."""

import pickle
import re
import zipfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data, HeteroData
from torch_geometric.data.data import DataEdgeAttr, DataTensorAttr
from torch_geometric.data.storage import (
    AttrType,
    BaseStorage,
    EdgeStorage,
    GlobalStorage,
    NodeStorage,
)

from glt.data.dataset import SPLITS
from glt.data.many import join_graphs
from glt.data.splits import hints_at_a_split, holds_parts
from glt.data.tensors import (
    arcs_of_pairs,
    check_finite,
    check_limit,
    check_node_numbers,
    count_nodes,
)
from glt.errors import GltError
from glt.graphs.features import BLOCK
from glt.system.memory import LARGE, empty_array

MAPPED = "node_features"
NPZ_KEYS = {"node_features": "x", "node_labels": "y"} | {f"{key}s": key for key in SPLITS}
# A Data caches which attributes belong to edges in a defaultdict, which torch refuses to fill.
# So it is loaded as a plain dict, and then dropped.
AS_PLAIN_DICT: Any = (lambda *_: {}, "collections.defaultdict")
DATA_CLASSES = (Data, DataEdgeAttr, DataTensorAttr, GlobalStorage, AttrType, AS_PLAIN_DICT)
# A checkpoint often has its score beside the weights.
# Each C type has a class of its own, and which of them is int64 depends on the platform.
NUMPY_TYPES = tuple(type(np.dtype(code)) for code in "dfilq")
NUMPY_NUMBERS = (np.float64(0).__reduce__()[0], np.dtype, *NUMPY_TYPES)
TYPED_CLASSES = (HeteroData, BaseStorage, NodeStorage, EdgeStorage)


def read_npz(
    path: Path, directed: bool, required: tuple[str, ...] = ("edges",), for_training: bool = False
) -> Data:
    """Read the format of Platonov et al. (ICLR 2023)."""
    names = npz_names(path)
    if missing := [name for name in required if name not in names]:
        raise GltError(
            f"{path} has no array named {' or '.join(missing)}. "
            f"It holds: {', '.join(names) or 'nothing'}."
        )
    name = next((n for n in names if re.search("^x$|feat|attr", n.lower())), None)
    if name and for_training and "node_features" not in names:
        raise GltError(f"{path}: {name} could be the features. Name it node_features.")
    arrays = npz_arrays(path, [*NPZ_KEYS, "edges"])
    edges = arrays.pop("edges")
    data = Data(**{NPZ_KEYS.get(name, name): array for name, array in arrays.items()})
    for key in SPLITS:
        if key in data and getattr(data[key], "ndim", 1) == 2:
            data[key] = data[key].t()
    if "x" in data:
        check_finite(data.x, str(path), "node_features")
    elif "y" in data:
        data.num_nodes = len(data.y)

    if edges.numel() and (edges.dim() != 2 or 2 not in edges.shape):
        raise GltError(f"{path}: edges must have shape [edges, 2], got {list(edges.shape)}.")
    data.edge_index = edges.reshape(-1, 2).t() if edges.size(-1) in (0, 2) else edges
    num_nodes = count_nodes(data, str(path))
    check_node_numbers(edges, num_nodes, str(path), "edges")
    data.edge_index = arcs_of_pairs(data.edge_index, num_nodes, directed)
    return data


def npz_names(path: Path) -> list[str]:
    _check_unpacked_size(path)
    with zipfile.ZipFile(path) as archive:
        return [name.removesuffix(".npy") for name in archive.namelist()]


def npz_arrays(path: Path, wanted: list[str]) -> dict[str, Any]:
    """The wanted arrays that the file has, and any that may be a split: tensors, or its words."""
    arrays: dict[str, Any] = {}
    with path.open("rb") as stream, np.lib.npyio.NpzFile(stream, allow_pickle=False) as file:
        for name in file:
            needed = name in wanted or hints_at_a_split(name)
            try:
                array = np.atleast_1d(_member(file, name))
                if array.dtype.kind in "US" and name not in wanted:
                    words = array.astype(str).ravel().tolist()
                    if needed or (holds_parts({*words}) and len({*words}) < len(words)):
                        arrays[name] = words
                elif needed:
                    # torch can do little with unsigned integers or a foreign byte order.
                    kind = "i8" if array.dtype.kind == "u" else array.dtype.newbyteorder("=")
                    arrays[name] = torch.from_numpy(array.astype(kind, copy=False))
            except GltError:
                raise
            except Exception as error:  # a damaged archive can raise almost anything
                if needed:
                    raise GltError(
                        f"{path}: {name} is damaged, or is no plain array of numbers. Text and "
                        f"Python objects are not read; save it as numbers. ({error})"
                    ) from error
    return arrays


def _is_mapped(member: zipfile.ZipInfo) -> bool:
    return member.filename == f"{MAPPED}.npy" and member.file_size >= LARGE


def _member(file: Any, name: str) -> np.ndarray:
    """Large features are unpacked into a mapped file, so they may exceed the memory."""
    if name != MAPPED or not _is_mapped(file.zip.getinfo(f"{name}.npy")):
        return file[name]
    with file.zip.open(f"{name}.npy") as stream:
        np.lib.format.read_magic(stream)
        shape, by_columns, dtype = np.lib.format.read_array_header_1_0(stream)
        if dtype.kind not in "biuf":
            raise ValueError(f"it holds {dtype}")
        array = empty_array(shape, dtype)
        rows = array.T if by_columns else array
        for block in np.array_split(rows, min(len(rows), 1 + array.size // BLOCK)):
            block[:] = np.frombuffer(stream.read(block.nbytes), dtype).reshape(block.shape)
    return array


def read_pt(path: Path) -> Data:
    """Read a saved `Data` or `HeteroData`, a dictionary of its tensors, or a list of `Data`."""
    content = load_tensors(path)
    if isinstance(content, list | tuple):
        return join_graphs([_without_cache(graph) for graph in content], str(path))
    if isinstance(content, dict) and "edge_index" in content:
        return Data.from_dict({str(key): value for key, value in content.items()})
    if isinstance(content, Data | HeteroData):
        return _without_cache(content)
    raise GltError(
        f"{path} holds a {type(content).__name__}, not a graph. "
        "Save a PyG Data with torch.save(data, path)."
    )


def _without_cache(graph: Any) -> Any:
    is_graph = isinstance(graph, Data | HeteroData)
    return type(graph).from_dict(graph.to_dict()) if is_graph else graph


def load_tensors(path: Path) -> Any:
    _check_unpacked_size(path)
    return load_safely(path)


def load_safely(path: Path, *more_classes: Any) -> Any:
    # Whatever was allowed before stays so, except that the real defaultdict must not win.
    allowed = torch.serialization.get_safe_globals()
    classes: list[Any] = [*(kind for kind in allowed if kind is not defaultdict), *DATA_CLASSES]
    classes += [*TYPED_CLASSES, *NUMPY_NUMBERS, *more_classes]
    try:
        torch.serialization.clear_safe_globals()
        torch.serialization.add_safe_globals(classes)
        with torch.sparse.check_sparse_tensor_invariants():
            return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        found = re.search(r"GLOBAL (\S+)", str(error))
        raise GltError(
            f"{path} holds {found[1] if found else 'an object'}, which cannot be loaded without "
            "running code from the file. Save a plain Data whose attributes are tensors."
        ) from error
    except Exception as error:
        raise GltError(f"{path} is damaged, or was not written by torch.save.") from error
    finally:
        torch.serialization.clear_safe_globals()
        torch.serialization.add_safe_globals(allowed)


def _check_unpacked_size(path: Path) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist() if not _is_mapped(member))
    except zipfile.BadZipFile as error:
        raise GltError(
            f"{path} is damaged, or was not written by numpy.savez or torch.save. Save it again."
        ) from error
    except OSError as error:
        raise GltError(f"Cannot read {path}: {error.strerror}.") from error
    check_limit(path, "bytes", size)
