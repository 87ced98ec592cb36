"""GraphML, GML and GEXF, through networkx. Attributes become the columns of two tables."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import networkx as nx
import pandas as pd

from glt.data.files.edge_columns import WEIGHT
from glt.data.files.formats import reading_as
from glt.data.files.graph import Tables
from glt.data.files.request import Request, listed_names
from glt.data.files.table import Table
from glt.data.files.text import OPENERS, read_text
from glt.data.splits import hints_at_a_split
from glt.data.tensors import check_limit
from glt.errors import GltError


def read_markup(path: Path, suffix: str, request: Request) -> Tables:
    graph, reading = _parse(path, suffix, request), request.reading
    request.found |= {*listed_names(reading.ignore_columns)} & {*graph.graph}
    for key in {*graph.graph} - request.found if request.for_training else ():
        if hints_at_a_split(key):
            raise GltError(
                f"{path}: the graph's attribute {key} looks like a split, which is read only from "
                f"the nodes' attributes. For a drawn split, add --ignore-columns {key}."
            )
    keys, default = pd.Index(map(str, graph), name="node"), graph.graph.get("node_default", {})
    nodes = pd.DataFrame([_flat(default | own) for own in graph.nodes.values()], keys, dtype=object)
    ids = keys.to_series()
    names_the_nodes = suffix == ".gml" and (reading.label_column or "").lower() != "label"
    if names_the_nodes and "label" in nodes and nodes["label"].nunique() == len(nodes):
        ids = nodes.pop("label")
    if chosen := [name for name in nodes if name.lower() == (reading.id_column or "").lower()]:
        ids = nodes.pop(chosen[0])
        request.found.add(reading.id_column or "")
    nodes = nodes.drop(columns="id", errors="ignore")  # igraph's copy of the key
    nodes.insert(0, "id", ids)

    id_of, listed = dict(zip(graph, ids, strict=True)), list(graph.edges(data=True))
    ends = pd.DataFrame([(id_of[u], id_of[v]) for u, v, _ in listed], columns=["source", "target"])
    own = pd.DataFrame([_flat(graph.graph.get("edge_default", {}) | more) for *_, more in listed])
    # An edge without a weight has 1, as in networkx and Gephi.
    own = own.fillna({name: 1 for name in own if WEIGHT.fullmatch(name.lower().replace("_", ""))})
    edges = pd.concat([ends, own.drop(columns="id", errors="ignore")], axis=1)
    edges.index = pd.Index([f"{id_of[u]} - {id_of[v]}" for u, v, _ in listed], name="edge")
    return Tables(Table.of(edges, path, "edges:"), Table.of(nodes, path), not graph.is_directed())


def _parse(path: Path, suffix: str, request: Request) -> Any:
    check_limit(path, "bytes", path.stat().st_size)
    with reading_as(suffix[1:].upper(), path):
        if suffix == ".gml":  # as a multigraph, since networkx refuses a repeated pair otherwise
            text = re.sub(r"\bmultigraph\s+[01]", "", read_text(path, request.reading.encoding))
            return nx.parse_gml(re.sub(r"graph\s*\[", "graph [ multigraph 1 ", text, count=1), None)
        with OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
            return (nx.read_gexf if suffix == ".gexf" else nx.read_graphml)(file)


def _flat(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """A dictionary says how the node or edge is drawn."""
    return {key: value for key, value in attributes.items() if not isinstance(value, Mapping)}
