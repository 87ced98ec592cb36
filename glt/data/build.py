"""From a graph as it was read to a checked `Dataset`."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import Data

from glt.data import tensors
from glt.data.dataset import SPLITS, Dataset
from glt.data.features import (
    degree_features,
    filled,
    find_scaling,
    identity_features,
    scaled_in_its_form,
)
from glt.data.further import further_attributes, with_edge_index
from glt.data.given_links import holds_split_links, link_marks, with_given_links
from glt.data.labels import UNLABELLED, Labels, Spelling, read_labels
from glt.data.splits import (
    HELD_OUT_GRAPHS,
    HELD_OUT_NODES,
    check_usable,
    given_splits,
    split_fields,
    stratified_split,
)
from glt.data.tensors import check_limit
from glt.errors import GltError
from glt.graphs.attributes import (
    ARC_VALUES,
    GIVEN_ADJ_T,
    GIVEN_X,
    GIVEN_Y,
    NODE,
    WHOLE,
    arc_keys,
    keys_under,
)
from glt.graphs.features import as_float
from glt.settings import Reading


class Unchecked(NamedTuple):
    name: str
    origin: str  # what an error blames
    data: Data
    scalable: bool = True  # whether badly scaled features may be scaled
    node_ids: list[str] | None = None
    spelling: Spelling | None = None
    feature_names: list[str] | None = None
    links_recur: bool = False  # they are split by date, so a held-out one may repeat an older one
    has_gaps: bool = False  # NaN in x is an empty cell
    split_by: str | None = None  # the column of times that split the links
    left_out: Sequence[str] = ()


def build_dataset(raw: Unchecked, reading: Reading) -> Dataset:
    """Check `raw.data`, and take from it what training needs. Tensors may be shared."""
    x, count = filled(raw.data.x) if raw.has_gaps and "x" in raw.data else (None, 0)
    dataset = _build(_with_x(raw, x) if count else raw, reading)
    if count and dataset.level != "link":  # again, now that the training rows are known
        train = dataset.data.train_mask
        train = train.all(dim=1) if train.all(dim=1).any() else train[:, 0]
        rows = train[dataset.data.batch] if dataset.level == "graph" else train
        dataset = _build(_with_x(raw, filled(raw.data.x, rows)[0]), reading)
    means = "their columns' means" if dataset.level == "link" else "the training rows' means"
    notes = [f"{count:,} empty cell{'s' * (count > 1)} filled with {means}."] * bool(count)
    notes += [f"Left out: {'; '.join(raw.left_out)}."] * bool(raw.left_out)
    return replace(dataset, notes=tuple(notes), split_by=raw.split_by)


def _with_x(raw: Unchecked, x: Tensor | None) -> Unchecked:
    return raw._replace(data=copy.copy(raw.data).update({"x": x}))


def _build(raw: Unchecked, reading: Reading) -> Dataset:
    origin, of_links = raw.origin, is_about_links(raw, reading)
    if reading.target is not None:
        raise GltError(f"target names a type of a HeteroData, and {raw.name} has no types.")
    raw = raw._replace(data=with_edge_index(raw.data))
    if of_links and "edge_index" not in raw.data and "train_pos_edge_index" in raw.data:
        messages = {"edge_index": raw.data.train_pos_edge_index}
        raw = raw._replace(data=copy.copy(raw.data).update(messages))
    num_nodes = tensors.count_nodes(raw.data, origin)
    data = Data(edge_index=tensors.checked_arcs(raw.data, num_nodes, origin))
    for key in ARC_VALUES:
        if key in raw.data:
            data[key] = tensors.checked_arc_values(raw.data, key, data.num_edges, origin)

    batch = _graph_of_node(raw.data, num_nodes, origin)
    graphs = 1 if batch is None else int(batch[-1]) + 1
    data.update(further_attributes(raw.data, num_nodes, data.num_edges, graphs))
    data[GIVEN_ADJ_T] = raw.data.get(GIVEN_ADJ_T)
    if batch is not None:
        order_arcs_by_graph(data, batch, origin)
        data.batch = batch

    data.x, raw_x, scaling = _features(raw, data, num_nodes, reading)
    graph = Dataset(
        raw.name,
        data,
        node_ids=raw.node_ids,
        feature_names=raw.feature_names,
        raw_x=raw_x,
        scaling=scaling,
        featureless="x" not in raw.data,
        scalable=raw.scalable
        and reading.features == "auto"
        and "x" in raw.data
        and data.x.is_floating_point(),
    )
    dataset = (with_links if of_links else with_labels)(graph, raw, reading)
    dataset.data.apply(tensors.in_order)
    return dataset


def is_about_links(raw: Unchecked, reading: Reading) -> bool:
    if reading.task is not None or holds_split_links(raw.data):
        return reading.task in (None, "links")
    if marks := link_marks(raw.data):
        raise GltError(
            f"{raw.origin} has {marks[0]}, so it may be meant for link prediction. For that, "
            "give the three graphs of RandomLinkSplit as (train, val, test). To predict y "
            'instead, set the task: task="classes", "multi-label" or "regression".'
        )
    return False


def with_links(graph: Dataset, raw: Unchecked, reading: Reading) -> Dataset:
    data = graph.data
    if graph.many_graphs:
        raise GltError(f"{raw.origin}: link prediction needs one graph, and these are many.")
    square = [k for k in keys_under(data, NODE) if data[k].shape[1:2] == (data.num_nodes,)]
    for key in {*keys_under(data, WHOLE), *square} - {GIVEN_X}:  # which may hold all the edges
        del data[key]
    if "node_type" in raw.data:
        types = tensors.tensor_of(raw.data, "node_type", raw.origin)
        if types.shape != (data.num_nodes,):
            raise GltError(f"{raw.origin}: node_type needs one number for each node.")
        data.node_type = types.unique(return_inverse=True)[1]
    given = with_given_links(data, raw.data, reading.split_seed, raw.origin, raw.links_recur)
    data, count = given or (data.update({"split_seed": torch.tensor([reading.split_seed])}), 0)
    graph = replace(graph, data=data, level="link", target="multilabel")
    return replace(graph, own_split=bool(given), fit_non_edges=count)


def with_labels(graph: Dataset, raw: Unchecked, reading: Reading) -> Dataset:
    origin, data, batch = raw.origin, graph.data, graph.data.get("batch")
    if "y" not in raw.data:
        raise GltError(
            f"{origin}: y must be a tensor of labels, but it is missing. Add it, or predict the "
            'edges themselves with --task links (task="links").'
        )
    y = tensors.tensor_of(raw.data, "y", origin)
    level = _level(y, data.num_nodes, batch, origin)
    fields = split_fields(raw.data)
    masks = given_splits(fields, len(y), origin) if fields else None
    seen = torch.ones(len(y), dtype=torch.bool) if masks is None else masks[:2].any(dim=(0, 2))
    labels = read_labels(y, raw.spelling, level, seen, reading, origin)
    if masks is None:
        masks = _new_split(labels, level, batch, reading.split_seed)
    masks &= labels.known[:, None]
    check_usable(masks, labels, origin)
    if not raw.spelling:
        data[GIVEN_Y] = raw.data.get(GIVEN_Y, y[:0].clone())
    return replace(
        graph,
        data=data.update({"y": labels.y, **dict(zip(SPLITS, masks, strict=True))}),
        level=level,
        target=labels.target,
        class_names=labels.class_names,
        own_split=bool(fields),
        unlabelled=int((~labels.known).sum()),
    )


def _features(
    raw: Unchecked, graph: Data, num_nodes: int, reading: Reading
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """What models get and, if that is scaled, the user's own features and the scaling."""
    origin, many_graphs = raw.origin, "batch" in graph
    if "x" not in raw.data:
        if many_graphs:
            return degree_features(graph.edge_index, num_nodes), None, None
        return identity_features(num_nodes), None, None
    x = tensors.checked_features(raw.data, origin, may_be_sparse=not many_graphs)
    whole_numbers = x.dtype in (torch.int64, torch.int32)
    if raw.data.x.dim() == 1 or (whole_numbers and not many_graphs):
        graph[GIVEN_X] = (x if whole_numbers else x.float()).reshape(raw.data.x.shape)
    if many_graphs and whole_numbers:
        tensors.refuse_any(x < 0, x, origin, "x", "is no category. Store numbers as floats.")
        check_limit(f"{origin}, x", "categories", int(x.max()) + 1)
        return x.long(), None, None
    scaling = find_scaling(x) if raw.scalable and reading.features == "auto" else None
    if scaling is None:
        return as_float(x), None, None
    raw_x = x if x.dtype == torch.float32 else x.double()
    return scaled_in_its_form(raw_x, scaling), tensors.in_order(raw_x), scaling


def _graph_of_node(data: Data, num_nodes: int, origin: str) -> Tensor | None:
    if "batch" not in data:
        return None
    batch = tensors.tensor_of(data, "batch", origin).long()
    if batch.shape != (num_nodes,) or batch[0] != 0 or (batch.diff() // 2).any():
        raise GltError(f"{origin}: batch must give each node's graph, counting up from 0.")
    return batch if batch[-1] > 0 else None


def order_arcs_by_graph(data: Data, batch: Tensor, origin: str) -> None:
    graph, other = batch[data.edge_index]
    if (graph != other).any():
        arc = int((graph != other).nonzero()[0])
        raise GltError(f"{origin}, edge_index, column {arc}: the arc joins two different graphs.")
    if (graph.diff() < 0).any():
        order = graph.argsort(stable=True)
        data.edge_index = data.edge_index[:, order]
        data.update({key: data[key][order] for key in arc_keys(data)})


def _level(
    y: Tensor, num_nodes: int, batch: Tensor | None, origin: str
) -> Literal["node", "graph"]:
    rows = len(y) if y.dim() and y.numel() else 0
    if batch is not None and rows == batch[-1] + 1:
        return "graph"
    if rows == num_nodes:
        return "node"
    raise GltError(
        f"{origin}: y needs a row for each of the {num_nodes:,} nodes (or, with many graphs, for "
        f"each graph), but has shape {list(y.shape)}. Mark an unlabelled node with -1."
    )


def _new_split(labels: Labels, level: str, batch: Tensor | None, seed: int) -> Tensor:
    if batch is not None and level == "node":  # a graph's nodes stay together
        graphs = torch.zeros(int(batch[-1]) + 1, dtype=torch.long)
        return stratified_split(graphs, HELD_OUT_GRAPHS, seed)[:, batch]
    strata = labels.y if labels.target == "class" else torch.where(labels.known, 0, UNLABELLED)
    held_out = HELD_OUT_NODES if batch is None else HELD_OUT_GRAPHS
    return stratified_split(strata, held_out, seed)
