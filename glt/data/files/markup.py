"""GraphML and GML, through networkx. Attributes become tables, and are read as columns are."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import torch

from glt.data.files.cells import Numbers
from glt.data.files.edge_columns import WEIGHT
from glt.data.files.edges import Edges
from glt.data.files.node_table import NodeTable
from glt.data.files.request import Request
from glt.data.files.split_columns import CURE
from glt.data.files.table import Table
from glt.data.files.text import OPENERS
from glt.data.splits import hints_at_a_split
from glt.data.tensors import check_limit
from glt.errors import GltError


def read_markup(path: Path, gml: bool, request: Request) -> tuple[NodeTable, Edges]:
    graph = _parse(path, gml)
    for key in graph.graph if request.for_training else ():
        if hints_at_a_split(key):
            raise GltError(f"{path}: the graph's attribute {key} looks like a split. {CURE}.")

    keys, default = [str(node) for node in graph], graph.graph.get("node_default", {})
    rows = [_flat(default | attributes) for attributes in graph.nodes.values()]
    labels = {row.get("label", "") for row in rows}
    chosen = (request.reading.label_column or "").lower() == "label"
    if gml and len(labels - {""}) == len(rows) and not chosen:  # GML's labels name the nodes
        keys = [row.pop("label") for row in rows]
    table = _table(path, "node", keys, rows)
    id_place = table.find(request.reading.id_column or "1")
    if id_place is None:
        raise GltError(f"{path}: the nodes have no attribute '{request.reading.id_column}'.")
    if (own_id := table.find("id")) not in (None, id_place):  # igraph's copy of the key
        table.names[own_id], table.cells[:, own_id] = "", ""
    nodes = NodeTable(table, id_place)
    return nodes, _edges(path, graph, nodes.ids, request)


def _parse(path: Path, gml: bool) -> Any:
    check_limit(path, "bytes", path.stat().st_size)
    try:
        with OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
            if gml:
                return nx.parse_gml(file.read().decode("utf-8-sig"), label=None)
            return nx.read_graphml(file)
    except Exception as error:  # networkx and its parsers share no base class
        kind = "GML" if gml else "GraphML"
        raise GltError(f"Cannot read {path} as {kind}: {error}. Correct the file.") from error


def _flat(attributes: Mapping[str, Any]) -> dict[str, str]:
    """A list gives a column for each entry. A dictionary says how the node is drawn."""
    cells: dict[str, str] = {}
    for key, value in attributes.items():
        if isinstance(value, list | tuple):
            cells |= {f"{key}_{place}": str(entry) for place, entry in enumerate(value)}
        elif not isinstance(value, Mapping):
            cells[key] = str(value).strip()
    return cells


def _table(path: Path, unit: str, keys: list[str], rows: list[dict[str, str]]) -> Table:
    """The keys, in an unnamed first column, and then the attributes."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    check_limit(path, "feature values", len(rows) * len(names))
    cells = [[key, *(row.get(n, "") for n in names)] for key, row in zip(keys, rows, strict=True)]
    grid = np.array(cells, object).reshape(len(rows), len(names) + 1)
    return Table(path, ["", *names], grid, grid[:, 0], unit)


def _edges(path: Path, graph: Any, ids: list[str], request: Request) -> Edges:
    node_of = {key: node for node, key in enumerate(graph)}
    listed: Iterable[tuple[Any, Any, dict[str, Any]]] = graph.edges(data=True)
    ends = [(node_of[source], node_of[target]) for source, target, _ in listed]
    rows = [_flat(graph.graph.get("edge_default", {}) | attributes) for _, _, attributes in listed]
    table = _table(path, "edge", [f"{ids[u]} - {ids[v]}" for u, v in ends], rows)
    used = {*range(1, len(table.names))} - request.ignored(table) - {table.find("id")}
    named = (i for i in sorted(used) if WEIGHT.fullmatch(table.names[i].lower().replace("_", "")))
    place, weights = next(named, None), None
    request.leave_out(*(f"the edges' attribute {table.called(i)}" for i in sorted(used - {place})))
    if place is not None:  # an edge without a weight has 1, as in networkx and Gephi
        numbers = Numbers(table)
        weights = torch.from_numpy(numbers.read(table.column(place), [""])).nan_to_num(1)
        numbers.check_marks()
    return Edges(
        ids,
        torch.tensor(ends, dtype=torch.long).reshape(-1, 2).t(),
        weights,
        lambda edge, problem: table.error(edge, place, problem),
        table.names[place or 0],
        both_ways=not graph.is_directed(),
    )
