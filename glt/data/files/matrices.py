"""Adjacency matrices: Matrix Market, and SciPy's sparse matrices in .npz files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse
import torch
from torch_geometric.data import Data

from glt.data.files.edges import Edges, arcs_of
from glt.data.files.request import Request
from glt.data.files.text import READ_ERRORS
from glt.data.tensor_files import npz_arrays
from glt.data.tensors import check_limit
from glt.errors import GltError
from glt.graphs.features import from_scipy

CSR_PARTS = ("data", "indices", "indptr", "shape")


def read_matrix_market(path: Path, request: Request) -> Edges:
    try:  # by name, since SciPy aborts the process if a stream that it was given is closed
        rows, columns, entries, _, _, symmetry = scipy.io.mminfo(path)
        check_limit(path, "nodes", max(rows, columns))
        check_limit(path, "arcs", entries)
        matrix = scipy.io.mmread(path)
    except GltError:
        raise
    except (ValueError, OverflowError, *READ_ERRORS) as error:
        raise GltError(f"{path} is no valid Matrix Market file: {error}") from error
    edges = _edges_of(matrix, path, request, first_id=1)
    return edges._replace(both_ways=symmetry != "general")


def holds_a_matrix(names: list[str]) -> bool:
    return "edges" not in names and bool({"adj_indptr", "adj_matrix.indptr", "format"} & {*names})


def read_sparse_npz(
    path: Path, names: list[str], request: Request
) -> tuple[Data, list[str] | None]:
    """A file of `scipy.sparse.save_npz`, or of Shchur et al. (2018) with features and labels."""
    wanted = [name for name in names if name.startswith(("adj_", "attr_", "labels"))]
    wanted = [name for name in wanted if name.endswith((*CSR_PARTS, "matrix", "labels"))]
    arrays = {
        key.replace("_matrix.", "_"): value for key, value in npz_arrays(path, wanted).items()
    }
    try:
        matrix = scipy.sparse.load_npz(path) if "format" in names else _csr(arrays, "adj")
        if hasattr(matrix, "check_format"):
            matrix.check_format()
        x, y = _tensor(arrays, "attr", path), _tensor(arrays, "labels", path)
    except GltError:
        raise
    except Exception as error:  # a damaged archive can raise almost anything
        raise GltError(f"{path} holds no whole sparse matrix ({error}). Save it again.") from error

    edges = _edges_of(matrix, path, request, first_id=0)
    splits = {key: value for key, value in arrays.items() if not key.startswith(("adj", "attr"))}
    data = Data(x=x, y=y, **{k: v for k, v in splits.items() if not k.startswith("labels")})
    if x is None:
        data.num_nodes = len(edges.ids)
    elif len(x) != len(edges.ids):
        raise GltError(f"{path} has {len(edges.ids):,} nodes, but features for {len(x):,}.")
    data.edge_index, data.edge_weight = arcs_of(edges, len(edges.ids), request.reading.directed)
    return data, None if matrix.shape[0] == matrix.shape[1] else edges.ids


def _csr(arrays: Mapping[str, Any], prefix: str) -> Any:
    values, indices, starts, shape = (arrays[f"{prefix}_{part}"].numpy() for part in CSR_PARTS)
    matrix = scipy.sparse.csr_array((values, indices, starts), shape=tuple(shape))
    matrix.check_format()
    return matrix


def _tensor(arrays: Mapping[str, Any], prefix: str, path: Path) -> torch.Tensor | None:
    if f"{prefix}_indptr" not in arrays:
        return arrays.get(prefix, arrays.get(f"{prefix}_matrix"))
    matrix = _csr(arrays, prefix)
    check_limit(path, "nodes", int(max(matrix.shape)))
    return from_scipy(matrix)


def _edges_of(matrix: Any, path: Path, request: Request, first_id: int) -> Edges:
    """An entry that is not zero is an edge. A matrix that is not square has two sides."""
    rows, columns = matrix.shape
    check_limit(path, "nodes", max(rows, columns))
    entries = scipy.sparse.coo_array(matrix)
    entries.eliminate_zeros()
    pairs = np.stack(entries.coords).astype(np.int64)
    if rows == columns:
        ids = [str(first_id + node) for node in range(rows)]
    else:
        sides = (("row", rows), ("column", columns))
        ids = [f"{side}:{first_id + node}" for side, count in sides for node in range(count)]
        pairs[1] += rows

    def error(edge: int, problem: str) -> GltError:
        place = ", ".join(str(first_id + axis[edge]) for axis in entries.coords)
        return GltError(f"{path}, entry ({place}): {problem}")

    edges = Edges(ids, torch.from_numpy(pairs), None, error, two_sided=rows != columns)
    if request.ignores_weights() or (entries.data == 1).all():
        return edges
    if np.iscomplexobj(entries.data):
        raise error(0, "a weight cannot be complex. Leave them out with --ignore-columns weight.")
    return edges._replace(weights=torch.from_numpy(entries.data.astype(float)))
