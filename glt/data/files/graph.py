"""The one way from tables to a graph, wherever the tables came from."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch_geometric.data import Data

from glt.data.build import Unchecked
from glt.data.dataset import SPLITS
from glt.data.files.cells import Numbers
from glt.data.files.edges import Edges
from glt.data.files.feature_columns import read_features
from glt.data.files.label_columns import label_columns, read_labels
from glt.data.files.node_ids import Nodes, join_nodes
from glt.data.files.request import Request
from glt.data.files.split_columns import is_a_split, read_split, split_files, splits_beside
from glt.data.files.table import Table
from glt.data.given_links import from_listed_edges
from glt.data.splits import given_splits
from glt.errors import GltError


class Tables(NamedTuple):
    """What one file holds."""

    edges: Table
    nodes: Table | None = None  # where a library has read the graph: the ids, then the attributes
    both_ways: bool = False  # the file itself says that it is undirected
    two_sided: bool = False  # and its ids already differ by side


def graph_of(file: Tables, tables: list[Table], request: Request, paths: list[Path]) -> Unchecked:
    """A split may lie beside the first of the `paths`."""
    is_exact = file.nodes is not None
    edges = Edges(file.edges, request, is_exact, listed=is_exact or bool(tables))
    nodes = join_nodes(tables, file.nodes, edges, request)
    if tables or nodes.table.columns:
        raw = _read_nodes(nodes, request, paths, may_be_drawn=is_exact)
    else:
        raw = Unchecked("", file.edges.origin, Data(), node_ids=nodes.ids)
        request.left_out += [f"the split in {path.name}" for path in split_files(paths)]
    data, count = raw.data, len(nodes.ids)
    data.num_nodes = None if "x" in data else count
    pairs = torch.from_numpy(nodes.of_edges[edges.pairs]).T
    split, time = edges.split()
    directed = request.reading.directed and not file.both_ways
    data.edge_index, data.edge_weight = edges.arcs(pairs, count, directed)
    data.batch = None if nodes.batch is None else torch.from_numpy(nodes.batch)
    if request.of_links and (edges.sides or file.two_sided):
        data.node_type = torch.isin(torch.arange(count), pairs[1]).long()
    if split is not None:
        raw = raw._replace(data=from_listed_edges(data, pairs, split))
    return raw._replace(split_by=time.name if time else None)


def _read_nodes(nodes: Nodes, request: Request, paths: list[Path], may_be_drawn: bool) -> Unchecked:
    table, numbers, data = nodes.table, Numbers(request.reading.decimal), Data()
    labels = label_columns(table, request)
    y = spelling = names = None
    with request.needed_to_train("the labels"):
        if labels and not request.of_links:
            y, spelling = read_labels(labels, table, nodes.ids, numbers, request)
    # Columns called id and label are no features, even where others were chosen.
    rest = [c for c in table.columns if c not in labels and c.name.lower() not in ("id", "label")]
    splits = [column for column in rest if is_a_split(column)]
    with request.needed_to_train("the features, the labels and the split"):
        features = [column for column in rest if column not in splits]
        x, names = read_features(features, y, numbers, request, may_be_drawn)
        numbers.check_marks()
        data.x = x
        # Labels without their split would be trained on under another.
        with request.needed_to_train("the split, and so the labels"):
            fields = {column.name: read_split(column) for column in splits}
            fields = _one_split(
                fields, splits_beside(paths, request, nodes.ids), len(nodes.ids), table.origin
            )
            rows = _labelled_rows(y, nodes.batch)
            if fields and (isinstance(rows, np.ndarray) or not request.for_training):
                masks = given_splits(fields, len(nodes.ids), table.origin)[:, rows].squeeze(2)
                fields = dict(zip(SPLITS, masks, strict=True))  # which any PyG code can use
            data.update({f"{key} " if hasattr(Data, key) else key: v for key, v in fields.items()})
            data.y = None if y is None else torch.from_numpy(y[rows])
    ids = None if all(text == str(node) for node, text in enumerate(nodes.ids)) else nodes.ids
    return Unchecked("", table.origin, data, True, ids, spelling, names, has_gaps=True)


def _one_split(fields: Any, beside: Any, nodes: int, origin: str) -> dict[str, Any]:
    if (
        fields
        and beside
        and not torch.equal(*(given_splits(f, nodes, origin) for f in (fields, beside)))
    ):
        raise GltError(
            f"{origin} and the files beside it give different splits. To use the files', add "
            f"--ignore-columns {','.join(fields)}."
        )
    return fields or beside


def _labelled_rows(y: Any, batch: Any) -> Any:
    """A label that is the same throughout each graph is the graph's."""
    if y is None or batch is None:
        return slice(None)
    firsts = np.unique(batch, return_index=True)[1]
    return firsts if np.array_equal(y[firsts][batch], y, equal_nan=True) else slice(None)
