"""Readers of the named datasets' raw files. They write nothing beside them, and run no code."""

import contextlib
import io
from itertools import accumulate, product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import scipy.sparse
import scipy.sparse as sp
import torch
from torch import Tensor
from torch_geometric import datasets
from torch_geometric import io as pyg_io
from torch_geometric.data import Data, HeteroData
from torch_geometric.io.planetoid import edge_index_from_dict
from torch_geometric.utils import index_to_mask, remove_self_loops

from glt.data.dataset import SPLITS
from glt.data.features import degree_features
from glt.data.given_links import WORDS
from glt.data.many import join_fields
from glt.data.named import Published
from glt.data.pickles import PickledCsr, load_pickle
from glt.data.tensor_files import load_safely, load_tensors, read_npz
from glt.data.tensors import arcs_of_pairs
from glt.errors import GltError
from glt.graphs.features import from_scipy

TYPES = ("movie", "director", "actor")
_REBUILD = np.empty(0).__reduce__()[0]
# The splits of links are NumPy arrays, saved under the name that NumPy 1 had for that function.
ARRAYS: tuple[Any, ...] = (np.ndarray, _REBUILD, (_REBUILD, "numpy.core.multiarray._reconstruct"))
VALIDATION_NODES = 500


def read_published(dataset: Published, folder: Path, directed: bool) -> Data:
    try:
        return _read(dataset, folder, directed)
    except Exception as error:  # each format has its own ways to fail
        raise GltError(
            f"Cannot read {dataset.name} from {folder} ({type(error).__name__}: {error}). "
            "If a file there is damaged, move the folder away to download it again."
        ) from error


def _read(dataset: Published, folder: Path, directed: bool) -> Data:
    raw, first_file = folder / "raw", folder / dataset.files[0]
    match dataset.family:
        case "Planetoid":
            return read_planetoid(raw, dataset.name)
        case "Amazon" | "Coauthor":
            return _read_shchur(first_file, directed)
        case "HeterophilousGraphDataset":
            return read_npz(first_file, directed)
        case "IMDB":
            return read_imdb(raw)
        case "TUDataset":
            return read_tu(raw / dataset.name)
        case "LRGBDataset":
            return _read_lrgb([folder / file for file in dataset.files], dataset.name)
        case "OGB":
            data = read_ogb_nodes([folder / file for file in dataset.files])
        case "OGB links":
            data = read_ogb_links([folder / file for file in dataset.files])
        case _:
            data = _read_geom_gcn(raw, dataset)
    data.edge_index = arcs_of_pairs(data.edge_index, data.num_nodes, directed)
    return data


def _read_geom_gcn(raw: Path, dataset: Published) -> Data:
    """PyG parses WebKB and Actor only while it writes its cache, which goes to a scratch folder."""
    with TemporaryDirectory() as scratch, contextlib.redirect_stderr(io.StringIO()):
        folders = {"raw_dir": str(raw), "processed_dir": scratch}
        reader = type(dataset.family, (getattr(datasets, dataset.family),), folders)
        return (reader(scratch) if dataset.family == "Actor" else reader(scratch, dataset.name))[0]


def _read_shchur(file: Path, directed: bool) -> Data:
    """What PyG's reader gives, which would make the features dense."""
    with np.load(file) as arrays:
        x, adjacency = (
            scipy.sparse.csr_array(
                tuple(arrays[f"{name}_{part}"] for part in ("data", "indices", "indptr")),
                shape=tuple(arrays[f"{name}_shape"]),
            )
            for name in ("attr", "adj")
        )
        y = torch.from_numpy(arrays["labels"]).long()
    arcs = remove_self_loops(torch.from_numpy(np.stack(adjacency.tocoo().coords)).long())[0]
    arcs = arcs if directed else arcs_of_pairs(arcs, len(y), directed)
    return Data(x=from_scipy((x > 0).astype(np.float32)), edge_index=arcs, y=y)


def read_tu(prefix: Path, with_attributes: bool = False) -> Data:
    data, slices, sizes = pyg_io.read_tu_data(str(prefix.parent), prefix.name)
    batch = torch.from_numpy(np.loadtxt(f"{prefix}_graph_indicator.txt", dtype=np.int64)) - 1
    # PyG has numbered each graph's nodes from 0.
    graph_of_arc = torch.repeat_interleave(slices["edge_index"].diff())
    edge_index = data.edge_index + torch.searchsorted(batch, graph_of_arc)

    x = data.x
    if not with_attributes:  # the benchmarks take the node labels alone, as TUDataset does
        first = sizes["num_node_attributes"]
        x = degree_features(edge_index, len(batch)) if x is None else x[:, first:]
    joined = Data(x=x, edge_index=edge_index, y=data.y, batch=batch)
    if sizes["num_edge_labels"]:
        joined.edge_attr = data.edge_attr[:, sizes["num_edge_attributes"] :]
    return joined


def _read_lrgb(files: list[Path], name: str) -> Data:
    """Each file lists one split's graphs as `(x, edge_attr, edge_index, y)`."""
    pickled = files[0].suffix == ".pickle"
    parts = [load_pickle(file) if pickled else load_tensors(file) for file in files]
    keys = ("x", "edge_attr", "edge_index", "y")
    graphs = [dict(zip(keys, graph, strict=True)) for part in parts for graph in part]
    data = join_fields(graphs, [len(graph["x"]) for graph in graphs], name)

    part_of = torch.repeat_interleave(torch.tensor([len(part) for part in parts]))
    if pickled:  # superpixels, labelled one by one
        part_of = part_of[data.batch]
        data.x, data.edge_attr = data.x.float(), data.edge_attr.float()
    else:  # atoms and bonds, as categories
        data.x, data.edge_attr = data.x.long(), data.edge_attr.long()
    data.update({key: part_of == number for number, key in enumerate(SPLITS)})
    return data


def read_imdb(raw: Path) -> HeteroData:
    data = HeteroData()
    for number, name in enumerate(TYPES):
        features = sp.load_npz(raw / f"features_{number}.npz").astype(np.float32)
        data[name].x = torch.from_numpy(features.toarray())
    films = data["movie"]
    films.y = torch.from_numpy(np.load(raw / "labels.npy")).long()
    with np.load(raw / "train_val_test_idx.npz") as split:
        for part in ("train", "val", "test"):
            rows = torch.from_numpy(split[f"{part}_idx"]).long()
            films[f"{part}_mask"] = index_to_mask(rows, len(films.y))
    ends = list(accumulate([0, *(len(data[name].x) for name in TYPES)]))
    spans = dict(zip(TYPES, map(slice, ends, ends[1:]), strict=True))
    adjacency = sp.load_npz(raw / "adjM.npz").tocsr()
    for source, target in product(TYPES, TYPES):
        block = adjacency[spans[source], spans[target]].tocoo()
        if block.nnz:
            data[source, "to", target].edge_index = torch.from_numpy(np.stack(block.coords)).long()
    return data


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


def read_planetoid(raw: Path, name: str) -> Data:
    prefix = f"ind.{name.lower()}"
    test = torch.from_numpy(np.loadtxt(raw / f"{prefix}.test.index", dtype=np.int64, ndmin=1))
    num_nodes = int(test.max()) + 1

    def of_all_nodes(part: str) -> torch.Tensor:
        others = _matrix(raw / f"{prefix}.all{part}")
        rows = torch.zeros(num_nodes, others.size(1))  # CiteSeer has nodes in neither file
        rows[: len(others)] = others
        rows[test] = _matrix(raw / f"{prefix}.t{part}")
        return rows

    num_train = len(_matrix(raw / f"{prefix}.y"))
    return Data(
        x=of_all_nodes("x"),
        edge_index=edge_index_from_dict(load_pickle(raw / f"{prefix}.graph"), num_nodes),
        y=of_all_nodes("y").argmax(dim=1),
        train_mask=index_to_mask(torch.arange(num_train), num_nodes),
        val_mask=index_to_mask(num_train + torch.arange(VALIDATION_NODES), num_nodes),
        test_mask=index_to_mask(test, num_nodes),
    )


def _matrix(path: Path) -> torch.Tensor:
    content = load_pickle(path)
    return torch.from_numpy(content.dense() if isinstance(content, PickledCsr) else content).float()
