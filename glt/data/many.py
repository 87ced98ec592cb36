"""Many graphs joined into one disconnected graph."""

import copy
import re
from collections.abc import Iterable
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from glt.data.further import GLTS_OWN, numbers_of, with_edge_index
from glt.data.given_links import GIVE_THREE, as_one_graph, is_link_split, link_marks
from glt.data.splits import hints_at_a_split, holds_parts, names_a_split, split_fields
from glt.data.tensors import check_limit, check_node_numbers, count_nodes, plain
from glt.errors import GltError
from glt.graphs.attributes import GIVEN_ADJ_T, GIVEN_Y

JOINED = ("x", "edge_index", "edge_weight", "edge_attr", "y")


def join_dataset(graphs: Any, origin: str) -> Data:
    """Join a list or a PyG dataset, with a split that the dataset itself holds, as OGB's do."""
    if hasattr(graphs, "get_edge_split"):
        raise GltError(f"{origin}: get_edge_split() is not read. {GIVE_THREE}")
    data = copy.copy(join_graphs(iter(graphs), origin))
    if split_fields(data):
        return data
    attributes = getattr(graphs, "__dict__", {}).items()
    split = {key: v for key, v in attributes if names_a_split(key) and not _is_label(v)}
    if hasattr(graphs, "get_idx_split"):
        split = {"split_idx": graphs.get_idx_split()}
    if split and getattr(graphs, "_indices", None) is not None:
        raise GltError(
            f"{origin}: the dataset's split numbers all of its graphs, and this is a slice or a "
            "shuffle of it. Give the whole, or list(dataset) to get a new split."
        )
    return data.update(split)


def _is_label(value: object) -> bool:
    """Is it a name such as `Planetoid.split`'s "public", which holds no split itself?"""
    return value is None or isinstance(value, str | int | float)


def join_graphs(graphs: Iterable[object], origin: str) -> Data:
    """Join `Data` objects. `batch` in the result gives each node's graph."""
    fields, sizes, listed = [], [], list(graphs)
    for three in (listed, *listed[:1]):  # a dataset whose transform is RandomLinkSplit holds one
        if is_link_split(three) and len(listed) in (1, 3):
            return as_one_graph(cast(list[Data], three), origin)
    for number, graph in enumerate(listed):
        if not isinstance(graph, Data):
            raise GltError(f"{origin}, item {number}: expected a Data, got {type(graph).__name__}.")
        fields.append(with_edge_index(graph).to_dict())
        sizes.append(count_nodes(graph, f"{origin}, graph {number}"))
    if not fields:
        raise GltError(f"{origin}: there are no graphs in it.")
    if len(fields) == 1:
        return graph
    # Only their names go along, so that the task is asked for.
    marks = dict.fromkeys(link_marks(graph), torch.empty(0))
    further = _further(fields, sizes) | {GIVEN_ADJ_T: fields[0].get(GIVEN_ADJ_T)}
    if isinstance(y := fields[0].get("y"), Tensor) and y.shape in ((), (1,)):
        further[GIVEN_Y] = y.new_empty(0)  # PyG's batches have a vector of them
    return join_fields(fields, sizes, origin).update(further | marks)


def _further(graphs: list[dict[str, Any]], sizes: list[int]) -> dict[str, Tensor]:
    """The other numbers that every graph has: for each node, for each arc, or once."""
    joined, arcs = {}, [np.shape(graph.get("edge_index", [[]]))[-1] for graph in graphs]
    for key in graphs[0].keys() - GLTS_OWN:
        if re.search("index|face|:", key) or hints_at_a_split(key):  # node numbers would not shift
            continue
        values = (graph.get(key) for graph in graphs)
        parts: Any = [numbers_of([v] if isinstance(v, int | float) else v) for v in values]
        if any(part is None for part in parts):
            continue
        parts = list(torch.atleast_1d(parts))
        if [len(part) for part in parts] not in (sizes, arcs, [1] * len(parts)):
            parts = [part[None] for part in parts]
        if len({part.shape[1:] for part in parts}) == 1:
            joined[key] = torch.cat(parts)
    return joined


def join_fields(graphs: list[dict[str, Any]], sizes: list[int], origin: str) -> Data:
    """Join graphs given as their tensors by name, with `sizes` nodes each."""
    check_limit(origin, "nodes", sum(sizes))
    keys = [key for key in JOINED if key == "edge_index" or any(key in graph for graph in graphs)]
    words = {key: [graph.get(key, "") for graph in graphs] for key in _word_keys(graphs)}
    masks = {key for graph in graphs for key in graph if key not in words}
    masks = set(filter(hints_at_a_split, masks))
    columns = {key: _column(graphs, key, origin) for key in (*keys, *sorted(masks))}
    for key in {"y", *masks}.intersection(columns):
        columns[key] = _per_node_or_graph(columns[key], sizes)
    data = Data(**{key: _concatenate(parts, key, origin) for key, parts in columns.items()})

    nodes = torch.tensor(sizes)
    arcs = [part.size(-1) for part in columns["edge_index"]]
    for key in {"edge_weight", "edge_attr"}.intersection(columns):
        for number, (part, count) in enumerate(zip(columns[key], arcs, strict=True)):
            if len(part) != count:
                raise GltError(f"{origin}, graph {number}: {key} needs a row for each arc.")
    graph_of_arc = torch.repeat_interleave(torch.tensor(arcs))
    outside = ((data.edge_index < 0) | (data.edge_index >= nodes[graph_of_arc])).any(dim=0)
    if outside.any():
        number = int(graph_of_arc[outside][0])
        where = f"{origin}, graph {number}"
        check_node_numbers(columns["edge_index"][number], sizes[number], where, "edge_index")
    data.edge_index += (nodes.cumsum(0) - nodes)[graph_of_arc]
    data.batch = torch.repeat_interleave(nodes)
    if "x" not in data:
        data.num_nodes = len(data.batch)
    labels_nodes = "y" in data and len(data.y) == len(data.batch)
    for key, parts in words.items():
        data[key] = [parts[graph] for graph in data.batch.tolist()] if labels_nodes else parts
    return data


def _word_keys(graphs: list[dict[str, Any]]) -> list[str]:
    """The attributes that name a graph's part of the split, as in `split="train"`."""
    texts: dict[str, set[str]] = {}
    for graph in graphs:
        for key, value in graph.items():
            if isinstance(value, str):
                texts.setdefault(key, set()).add(value)
    return [key for key, words in texts.items() if names_a_split(key) or holds_parts(words)]


def _column(graphs: list[dict[str, Any]], key: str, origin: str) -> list[Tensor]:
    parts = []
    for number, graph in enumerate(graphs):
        try:
            part = plain(torch.as_tensor(graph[key]))
        except (KeyError, TypeError, ValueError, RuntimeError):
            raise GltError(f"{origin}, graph {number}: {key} is missing or no tensor.") from None
        if key == "edge_index":
            part = (part if part.numel() else part.reshape(2, 0)).long()
            if part.dim() != 2 or len(part) != 2:
                raise GltError(f"{origin}, graph {number}: edge_index must have shape [2, arcs].")
        parts.append(part if part.dim() else part[None])
    return parts


def _per_node_or_graph(parts: list[Tensor], sizes: list[int]) -> list[Tensor]:
    if all(len(part) == size for part, size in zip(parts, sizes, strict=True)):
        return parts
    return [part.reshape(1, -1) for part in parts]


def _concatenate(parts: list[Tensor], key: str, origin: str) -> Tensor:
    if key == "edge_index":
        return torch.cat(parts, dim=1)
    first = next((part for part in parts if len(part)), parts[0])
    for number, part in enumerate(parts):
        if len(part) and part.shape[1:] != first.shape[1:]:
            raise GltError(
                f"{origin}, graph {number}: {key} has shape {list(part.shape)}, which does not "
                f"fit the {list(first.shape)} of an earlier graph."
            )
    return torch.cat([part for part in parts if len(part)] or [first])
