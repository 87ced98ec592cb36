"""A path's reader, by what the path is and how its name ends."""

import os
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from torch_geometric.data import Data

from glt.data.build import Unchecked
from glt.data.files import matrices
from glt.data.files.edge_columns import names_the_ends
from glt.data.files.formats import read_table, reading_as, unpacked
from glt.data.files.graph import Tables, graph_of
from glt.data.files.request import EDGE_OPTIONS, FILE_OPTIONS, Request, listed_names
from glt.data.files.text import stem_and_suffix
from glt.data.labels import Spelling
from glt.data.named import table_in, tu_prefix
from glt.data.published import read_tu
from glt.data.tensor_files import npz_names, read_npz, read_pt
from glt.errors import GltError


def read_tables(source: Path | pd.DataFrame, request: Request) -> Unchecked:
    with ExitStack() as stack:

        def opened(given: Any) -> Any:
            if isinstance(given, pd.DataFrame | pd.Series):
                return pd.DataFrame(given)
            path = Path(os.path.expanduser(given))
            path = stack.enter_context(unpacked(path, request.reading.encoding))
            if not os.path.exists(path):
                raise GltError(f"There is no file {path}. Check the path.")
            return path

        edges, nodes = opened(source), list(map(opened, request.reading.nodes or ()))
        if isinstance(edges, Path) and edges.is_dir():
            raw = _read_folder(edges, nodes, request, opened)
        else:
            raw = _read_file(edges, nodes, request)
        if (
            request.needs_labels
            and isinstance(raw.data, Data)
            and raw.node_ids
            and "y" not in raw.data
        ):
            raise GltError(
                f"Cannot train on {raw.origin}: it has edges, but no labels. Give a table of nodes "
                "with --nodes (nodes=), or predict the edges themselves with --task links."
            )
        request.check_all_were_found(raw.origin)
    name = "data"
    if isinstance(source, Path):
        name = source.resolve().name if source.is_dir() else stem_and_suffix(source)[0]
    return raw._replace(name=raw.name or name, left_out=request.left_out)


def _read_folder(folder: Path, more: list[Any], request: Request, opened: Any) -> Unchecked:
    if prefix := tu_prefix(folder):
        request.refuse(f"the folder {folder}", *FILE_OPTIONS)
        with reading_as("a TUDataset", folder):
            return Unchecked(prefix.name, str(folder), read_tu(prefix, with_attributes=True))
    if not (edges := table_in(folder, "edges")):
        held = sorted(path for path in folder.glob("[!.]*") if path.is_file())[:6]
        raise GltError(
            f"{folder} has no edges.csv. Give the path of the edges, and that of the nodes after "
            f"--nodes. It holds: {', '.join(map(str, held)) or 'no file'}."
        )
    own = [path for stem in ("nodes", "graphs") if (path := table_in(folder, stem))]
    more = [n for n in more if not (isinstance(n, Path) and any(map(n.samefile, own)))]
    return _read_file(opened(edges), [*map(opened, own), *more], request)


def _read_file(source: Any, nodes: list[Any], request: Request) -> Unchecked:
    reading, arrays = request.reading, None
    suffix = stem_and_suffix(source)[1] if isinstance(source, Path) else ""
    names = npz_names(source) if suffix == ".npz" else []
    if suffix in (".pt", ".pth") or suffix == ".npz" and not matrices.holds_a_matrix(names):
        request.refuse(str(source), *FILE_OPTIONS)
        return _read_tensors(source, request)
    if suffix in (".graphml", ".gml", ".gexf"):
        from glt.data.files.markup import read_markup  # networkx is slow to import

        file = read_markup(source, suffix, request)
    elif suffix == ".mtx" or _starts_as_matrix_market(source):
        file = matrices.read_matrix_market(source)
    elif suffix == ".mat":
        file, arrays = matrices.read_mat(source, request)
    elif suffix == ".npz":
        file, arrays = matrices.read_sparse_npz(source, names)
    else:
        recognise = partial(_names_edges, _words(reading.edge_columns, reading.time_column))
        file = Tables(read_table(source, request, recognise, "edges:" * bool(nodes), True))
    if file.nodes is not None:
        request.refuse(str(source), *EDGE_OPTIONS)
    elif reading.edge_layout in ("rows", "matrix"):
        file = matrices.laid_out(file.edges, request)
    if arrays is not None and arrays.keys():
        request.refuse(f"{source}, which has features or labels of its own", "nodes")
    elif not nodes and (file.nodes is None or not file.nodes.columns[1:]):
        request.refuse(f"{file.edges.origin} without --nodes", "label_column")

    wanted = _words(reading.id_column or "id", reading.label_column or "label")
    tables = [
        read_table(n, request, partial(_names_nodes, wanted), f"nodes{place + 1}:" * bool(place))
        for place, n in enumerate(nodes)
    ]
    files = [path for path in (*nodes, source) if isinstance(path, Path)]
    raw = graph_of(file, tables, request, files)
    return raw if arrays is None or nodes else _with_arrays(raw, arrays, suffix, file.two_sided)


def _with_arrays(raw: Unchecked, arrays: Data, suffix: str, two_sided: bool) -> Unchecked:
    if "x" in arrays and len(arrays.x) != (count := raw.data.num_nodes):
        raise GltError(f"{raw.origin} has {count:,} nodes, but features for {len(arrays.x):,}.")
    raw.data.update(arrays).num_nodes = None if "x" in arrays else raw.data.num_nodes
    if suffix == ".npz":
        return raw._replace(node_ids=raw.node_ids if two_sided else None)
    if "y" in arrays and arrays.y.dim() == 1:  # MATLAB's classes count from 1, and are floats
        return raw._replace(spelling=Spelling({v: f"{v:g}" for v in arrays.y.tolist()}, True))
    return raw


def _words(*options: str | None) -> set[str]:
    names = {name.lower() for text in options for name in (text or "", *listed_names(text))}
    return {name for name in names if name and not name.isdecimal()}


def _names_edges(wanted: set[str], cells: list[str]) -> int:
    return names_the_ends(cells) + 2 * len(wanted & {cell.lower() for cell in cells})


def _names_nodes(wanted: set[str], cells: list[str]) -> int:
    names = {cell.lower() for cell in cells}
    return len(wanted & names) + bool(names & {"graph_id", "node_id", "nodeid"})


def _starts_as_matrix_market(source: Any) -> bool:
    if not (isinstance(source, Path) and os.access(source, os.R_OK)):
        return False
    with source.open("rb") as file:
        return file.read(14).lower() == b"%%matrixmarket"


def _read_tensors(path: Path, request: Request) -> Unchecked:
    if path.suffix.lower() == ".npz":
        needed = ("node_labels", "edges") if request.needs_labels else ("edges",)
        data = read_npz(path, request.reading.directed, needed, request.for_training)
        return Unchecked("", str(path), data)
    data = read_pt(path)
    ids = getattr(data, "node_ids", None)  # as `glt rewire` saves them
    ids = list(map(str, ids)) if isinstance(ids, list) and len(ids) == data.num_nodes else None
    return Unchecked("", str(path), data, node_ids=ids)
