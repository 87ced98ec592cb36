"""A path's reader, by what the path is and how its name ends."""

import os
from pathlib import Path
from unicodedata import normalize

import torch
from torch_geometric.data import Data

from glt.data.build import Unchecked
from glt.data.files.edge_table import read_edge_table
from glt.data.files.edges import Edges, arcs_of
from glt.data.files.matrices import holds_a_matrix, read_matrix_market, read_sparse_npz
from glt.data.files.node_table import NodeTable, read_node_table
from glt.data.files.request import Request
from glt.data.files.split_columns import stem_and_suffix
from glt.data.given_links import from_listed_edges
from glt.data.named import table_in
from glt.data.tensor_files import npz_names, read_npz, read_pt
from glt.errors import GltError

COLUMN_OPTIONS = ("id_column", "label_column")
TABLE_OPTIONS = ("nodes", *COLUMN_OPTIONS, "ignore_columns")


def read_path(path: Path, request: Request) -> Unchecked:
    if path.is_dir():
        raw = _read_folder(path, request)
    elif path.suffix.lower() in (".npz", ".pt", ".pth"):
        raw = _read_arrays(path, request)
    else:
        nodes = None if request.reading.nodes is None else _existing_file(request.reading.nodes)
        raw = _read_graph(stem_and_suffix(path)[0], path, nodes, request)
    request.check_all_were_found(raw.origin)
    return raw


def _existing_file(text: str) -> Path:
    path = Path(os.path.expanduser(text))
    if not os.path.isfile(path):
        raise GltError(f"There is no file {path}. Check the path after --nodes.")
    return path


def _read_folder(folder: Path, request: Request) -> Unchecked:
    request.refuse(f"the folder {folder}", "nodes")
    nodes, edges = table_in(folder, "nodes"), table_in(folder, "edges")
    if nodes is None or edges is None:
        raise GltError(
            f"{folder} has no {'edges' if nodes else 'nodes'}.csv. A graph's folder holds "
            "nodes.csv and edges.csv. For files with other names, give the edges' file, and the "
            "nodes' with --nodes."
        )
    return _read_graph(folder.resolve().name, edges, nodes, request)


def _read_graph(name: str, path: Path, nodes_path: Path | None, request: Request) -> Unchecked:
    suffix = stem_and_suffix(path)[1]
    nodes = read_node_table(nodes_path, request.reading) if nodes_path else None
    ignored = request.ignored(nodes.table) if nodes else set()
    if suffix in (".graphml", ".gml"):
        from glt.data.files.markup import read_markup  # networkx is slow to import

        own_nodes, edges = read_markup(path, suffix == ".gml", request)
        if nodes is None:
            nodes, ignored = own_nodes, request.ignored(own_nodes.table)
        elif any(own_nodes.table.names):
            request.refuse(f"{path}, whose nodes have attributes of their own", "nodes")
    elif suffix == ".mtx":
        edges = read_matrix_market(path, request)
    else:
        edges = read_edge_table(path, request, nodes.node_of if nodes else None)

    if nodes is None or (request.for_training and not nodes_path and not any(nodes.table.names)):
        raw = _without_node_table(name, path, edges, request)
    else:
        raw, edges = nodes.graph(name, request, ignored, path), _renumbered(edges, nodes, path)
    arcs = arcs_of(edges, len(edges.ids), request.reading.directed)
    raw.data.edge_index, raw.data.edge_weight = arcs
    if request.of_links and edges.two_sided:
        raw.data.node_type = torch.isin(torch.arange(len(edges.ids)), edges.pairs[1]).long()
    if edges.split is not None:
        raw = raw._replace(data=from_listed_edges(raw.data, edges.pairs, edges.split))
    return raw


def _without_node_table(name: str, path: Path, edges: Edges, request: Request) -> Unchecked:
    if request.needs_labels:
        raise GltError(
            f"Cannot train on {path}: it lists edges, but no labels. Give a table of nodes with "
            "--nodes (nodes=), or predict the edges themselves with --task links."
        )
    request.refuse(f"{path} without --nodes", *COLUMN_OPTIONS)
    return Unchecked(name, str(path), Data(num_nodes=len(edges.ids)), node_ids=edges.ids)


def _renumbered(edges: Edges, nodes: NodeTable, path: Path) -> Edges:
    """With the nodes in the order of their table."""
    places = [nodes.node_of.get(normalize("NFC", text), -1) for text in edges.ids]
    if -1 in places:
        raise GltError(
            f"{path} has a node '{edges.ids[places.index(-1)]}', but {nodes.table.path} has no "
            "such id. List every node there. The rows of a matrix count from 1."
        )
    return edges._replace(ids=nodes.ids, pairs=torch.tensor(places, dtype=torch.long)[edges.pairs])


def _read_arrays(path: Path, request: Request) -> Unchecked:
    names = npz_names(path) if path.suffix.lower() == ".npz" else None
    if names is not None and holds_a_matrix(names):
        request.refuse(str(path), "nodes", *COLUMN_OPTIONS)
        data, ids = read_sparse_npz(path, names, request)
        if request.needs_labels and "y" not in data:
            raise GltError(f"Cannot train on {path}: it has no array named labels. Add one.")
        return Unchecked(path.stem, str(path), data, node_ids=ids)
    request.refuse(str(path), *TABLE_OPTIONS)
    if names is not None:
        needed = ("node_labels", "edges") if request.needs_labels else ("edges",)
        data = read_npz(path, request.reading.directed, needed, request.for_training)
        return Unchecked(path.stem, str(path), data)
    data = read_pt(path)
    ids = getattr(data, "node_ids", None)  # as `glt rewire` saves them
    ids = list(map(str, ids)) if isinstance(ids, list) and len(ids) == data.num_nodes else None
    return Unchecked(path.stem, str(path), data, node_ids=ids)
