"""Adjacency matrices: Matrix Market, MATLAB's files, SciPy's .npz, and a table of numbers."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse
import torch
from torch_geometric.data import Data

from glt.data.files.cells import Numbers
from glt.data.files.formats import reading_as
from glt.data.files.graph import Tables
from glt.data.files.request import Request, listed_names
from glt.data.files.table import Table
from glt.data.splits import hints_at_a_split
from glt.data.tensor_files import npz_arrays
from glt.data.tensors import check_limit
from glt.errors import GltError
from glt.graphs.features import from_scipy

CSR_PARTS = ("data", "indices", "indptr", "shape")
VARIABLES = {
    "adjacency matrix": r"net(work)?|a|w|adj\w*|graph|homo",
    "features": r"x|attr\w*|feat?\w*",
    "labels": r"y|labels?|class(es)?|gnd|group",
}


def tables_of(matrix: Any, origin: object, first_id: int, ids: Any = None) -> Tables:
    """An entry that is not zero is an edge. A matrix that is not square has two sides."""
    rows, columns = matrix.shape
    check_limit(origin, "nodes", max(rows, columns))
    entries = scipy.sparse.coo_array(matrix)
    entries.eliminate_zeros()
    if rows != columns:
        sides = (("row", rows), ("column", columns))
        ids = [f"{side}:{first_id + node}" for side, count in sides for node in range(count)]
    ids = np.arange(rows) + first_id if ids is None else np.array(ids, object)
    ends = {"source": ids[entries.row], "target": ids[entries.col + len(ids) - columns]}
    edges = pd.DataFrame(ends | ({} if (entries.data == 1).all() else {"weight": entries.data}))
    edges.index = pd.RangeIndex(1, len(edges) + 1, name="entry")
    nodes = Table.of(pd.DataFrame({"id": ids}), origin)
    return Tables(Table.of(edges, origin, "edges:"), nodes, two_sided=rows != columns)


def laid_out(table: Table, request: Request) -> Tables:
    """A table whose rows are not the edges, as --edge-layout says."""
    columns = [column for column in table.columns if column.heading or not table.has_header]
    if request.reading.edge_layout == "rows":
        if len(table) != 2:
            raise GltError(f"{table.origin} has not two rows. Leave out --edge-layout.")
        frame = pd.DataFrame([(c.at(0), c.at(1)) for c in columns], columns=["source", "target"])
        return Tables(Table.of(frame, table.origin))
    columns, numbers = columns[len(columns) == len(table) + 1 :], Numbers(request.reading.decimal)
    matrix = np.nan_to_num([numbers.read(column, "".__eq__) for column in columns]).T
    names = [column.heading for column in columns] if table.has_header else None
    rows = [table.columns[0].at(row) for row in range(len(table))]
    if names and table.columns[0] not in columns and sorted(rows) == sorted(names):
        matrix = matrix[pd.Index(rows).get_indexer(names)]
    numbers.check_marks()
    return tables_of(matrix, table.origin, 0, names)


def read_matrix_market(path: Path) -> Tables:
    with reading_as("Matrix Market", path):  # by name, since SciPy aborts on a closed stream
        rows, columns, entries, _, _, symmetry = scipy.io.mminfo(path)
        check_limit(path, "nodes", max(rows, columns))
        check_limit(path, "arcs", entries)
        return tables_of(scipy.io.mmread(path), path, 1)._replace(both_ways=symmetry != "general")


def holds_a_matrix(names: list[str]) -> bool:
    return "edges" not in names and bool({"adj_indptr", "adj_matrix.indptr", "format"} & {*names})


def read_sparse_npz(path: Path, names: list[str]) -> tuple[Tables, Data]:
    """A file of `scipy.sparse.save_npz`, or of Shchur et al. (2018) with features and labels."""
    wanted = [name for name in names if name.startswith(("adj_", "attr_", "labels"))]
    wanted = [name for name in wanted if name.endswith((*CSR_PARTS, "matrix", "labels"))]
    arrays = {k.replace("_matrix.", "_"): v for k, v in npz_arrays(path, wanted).items()}

    def matrix(prefix: str) -> Any:
        if f"{prefix}_indptr" not in arrays:
            return arrays.get(prefix, arrays.get(f"{prefix}_matrix"))
        *parts, shape = (arrays[f"{prefix}_{part}"].numpy() for part in CSR_PARTS)
        return scipy.sparse.csr_array(tuple(parts), shape=tuple(shape))

    with reading_as("a sparse matrix", path):
        adjacency = _checked(scipy.sparse.load_npz(path) if "format" in names else matrix("adj"))
        splits = {k: v for k, v in arrays.items() if not k.startswith(("adj", "attr", "labels"))}
        x, y = _tensor(matrix("attr"), path), _tensor(matrix("labels"), path)
        return tables_of(adjacency, path, 0), Data(x=x, y=y, **splits)


def read_mat(path: Path, request: Request) -> tuple[Tables, Data]:
    with reading_as("a MATLAB file up to version 7", path):
        for _, shape, kind in scipy.io.whosmat(path):
            check_limit(path, "feature values", 0 if kind == "sparse" else int(np.prod(shape)))
        found = scipy.io.loadmat(path, simplify_cells=True)
    found |= next((v for v in found.values() if isinstance(v, dict)), {})  # SuiteSparse's Problem
    found = {name: value for name, value in found.items() if hasattr(value, "shape")}
    request.found |= (ignored := {*listed_names(request.reading.ignore_columns)} & {*found})
    found = {name: value for name, value in found.items() if name not in ignored}
    wanted = VARIABLES | {
        "labels": re.escape(request.reading.label_column or "") or VARIABLES["labels"]
    }
    chosen: list[Any] = []
    for role, pattern in wanted.items():
        names = [name for name in found if re.fullmatch(pattern, name, re.I)]
        if not (names or chosen):
            names = [name for name, v in found.items() if v.ndim == 2 and len({*v.shape}) == 1]
        is_needed = not chosen or role == "labels" and request.reading.label_column
        if len(names) > 1 or is_needed and not names:
            cure = f"Leave out the others, as in --ignore-columns {','.join(names[1:])}."
            held = cure if names else f"It holds: {', '.join(found)}."
            raise GltError(f"{path} has {' and '.join(names) or 'nothing'} for the {role}. {held}")
        chosen.append(found.pop(names[0]) if names else None)
    splits = {name: found.pop(name) for name in list(found) if hints_at_a_split(name)}
    request.left_out += [f"the variable {name}" for name in found]
    with reading_as("a graph", path):
        adjacency, x, y = _checked(chosen[0]), *(_tensor(part, path) for part in chosen[1:])
        indices = [rows for rows in splits.values() if rows.max() > 1]
        start = int(all(rows.min() > 0 for rows in indices))  # MATLAB's, unless SciPy saved them
        splits = {k: v.astype(int) - start * (v.max() > 1) for k, v in splits.items()}
        return tables_of(adjacency, path, 1), Data(x=x, y=y, **splits)


def _checked(matrix: Any) -> Any:
    getattr(matrix, "check_format", lambda: None)()
    return matrix


def _tensor(array: Any, path: Path) -> torch.Tensor | None:
    if scipy.sparse.issparse(array):
        check_limit(path, "nodes", int(max(array.shape)))
        return from_scipy(scipy.sparse.csr_array(_checked(array)))
    return torch.from_numpy(array.astype(float, "C")) if isinstance(array, np.ndarray) else array
