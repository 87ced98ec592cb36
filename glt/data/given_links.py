"""The user's own split of links, as PyG's transforms and a table's split column give it."""

import re
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from glt.data.dataset import SPLITS
from glt.data.link_split import Part, non_edges, with_parts
from glt.data.splits import given_splits, split_fields
from glt.data.tensors import check_node_numbers, count_nodes, refuse_any, tensor_of
from glt.errors import GltError
from glt.graphs.attributes import keep_arcs
from glt.graphs.edges import pair_arcs, pair_keys

WORDS = ("train", "val", "test")
LABELLED = ("edge_label", "edge_label_index", "pos_edge_label_index")
SPLITS_LINKS = re.compile(
    r"(?=.*(edge|link)).*((?<![a-z])|(?<=edge)|(?<=link))"
    r"(train(ing)?|val(id(ation)?)?|test(ing)?|splits?)(?=edge|link|pos|neg|mask|idx|[^a-z]|$)"
)
NO_CLASSES = "glt predicts whether a link exists, not its class or rating."
GIVE_THREE = "Give the three graphs that RandomLinkSplit returns, as (train, val, test)."


def is_link_split(graphs: object) -> bool:
    """Are these the three that `RandomLinkSplit` returns?"""
    three = isinstance(graphs, Sequence) and len(graphs) == 3
    return three and all(isinstance(g, Data) and {*LABELLED[1:]} & {*g.keys()} for g in graphs)  # type: ignore[attr-defined]


def as_one_graph(graphs: Sequence[Data], origin: str) -> Data:
    """The first graph, with each part's pairs under the names of `train_test_split_edges`.

    The other two graphs' edges are not read: the last has the validation links among them.
    """
    if len({count_nodes(graph, origin) for graph in graphs}) > 1:
        raise GltError(f"{origin}: the three graphs differ in their nodes. {GIVE_THREE}")
    first = graphs[0].to_dict().items()
    data = Data.from_dict({key: value for key, value in first if "edge_label" not in key})
    for word, graph in zip(WORDS, graphs, strict=True):
        if "pos_edge_label_index" in graph:
            links, others = graph.pos_edge_label_index, graph.get("neg_edge_label_index")
        else:
            pairs, is_link = _labelled_pairs(graph, f"{origin}, {word}")
            links, others = pairs[:, is_link], pairs[:, ~is_link]
        if word != "test":  # the last graph's edges are the training and validation links
            _check_are_no_edges(others, graphs[2].get("edge_index"), graphs[2].num_nodes, origin)
        data.update({f"{word}_pos_edge_index": links, f"{word}_neg_edge_index": others})
    return data


def link_marks(data: Data) -> list[str]:
    """The attributes which say that the data is about links."""
    return [key for key in sorted(data.keys()) if key in LABELLED or SPLITS_LINKS.match(key)]


def holds_split_links(data: Data) -> bool:
    by_name = all(f"{word}_pos_edge_index" in data for word in WORDS)
    sizes = {len(data[key]) for key in (*SPLITS, "edge_label") if key in data}
    return by_name or (all(key in data for key in (*SPLITS, *LABELLED[:2])) and len(sizes) == 1)


def with_given_links(
    graph: Data, given: Data, split_seed: int, origin: str, recur: bool
) -> tuple[Data, int] | None:
    """The checked `graph` with any split in `given`, and its number of training non-edges."""
    nodes = graph.num_nodes
    if not holds_split_links(given):
        per_arc = [
            k for k, v in split_fields(given).items() if _length(v) == graph.num_edges != nodes
        ]
        if key := next(iter([*link_marks(given), *per_arc]), None):
            raise GltError(
                f"{origin} has {key}, but no whole split of its links. {GIVE_THREE} Or remove "
                f"{key}, and glt draws a split."
            )
        return None
    train, val, test = parts = _parts(given, nodes, origin)
    _check_are_no_edges(train.non_edges, graph.edge_index, nodes, origin)
    held_out = [pair_keys(part.links, nodes) for part in (val, test)]
    used = pair_keys(torch.cat([graph.edge_index, train.links], dim=1), nodes)
    leaked = int(torch.isin(torch.cat(held_out), used).sum() + torch.isin(*held_out).sum())
    if leaked and not recur:
        raise GltError(
            f"{origin}: {leaked:,} held-out links are also in another part, in one direction or "
            "the other, which gives them away. Split an undirected graph with "
            'RandomLinkSplit(is_undirected=True), or give the whole graph with task="links".'
        )
    random, known = np.random.RandomState(split_seed), graph.edge_index
    # A part's own non-edges are drawn with no knowledge of the parts after it.
    for number, part in enumerate(parts):
        known = pair_arcs(torch.cat([known, part.links], dim=1), nodes).edges
        if number and (part.non_edges is None or not part.non_edges.numel()):
            parts[number] = Part(part.links, non_edges(graph, part.links, known, random, origin))
    # The given non-edges for training were chosen knowing the test links, so they are not used.
    count = 0 if train.non_edges is None else train.non_edges.size(1)
    return with_parts(graph, Part(train.links), *parts[1:]), count


def _check_are_no_edges(pairs: Tensor | None, arcs: Tensor | None, nodes: int, origin: str) -> None:
    """A few may be, where they were drawn at random."""
    if pairs is not None and arcs is not None and pairs.numel():
        are_arcs = torch.isin(pairs[0] * nodes + pairs[1], arcs[0] * nodes + arcs[1])
        if are_arcs.float().mean() > 0.9:
            raise GltError(
                f"{origin}: the pairs with an edge_label of 0 are edges of the graph. {NO_CLASSES} "
                "Remove edge_label before the split."
            )


def held_out_keys(given: Data, nodes: int, origin: str) -> Tensor:
    return torch.cat([pair_keys(part.links, nodes) for part in _parts(given, nodes, origin)[1:]])


def from_listed_edges(graph: Data, pairs: Tensor, masks: Tensor) -> Data:
    """A file's graph without its held-out edges, from bool `[3, pairs]` for the file's rows."""
    nodes = graph.num_nodes
    is_train = torch.isin(pair_keys(graph.edge_index, nodes), pair_keys(pairs[:, masks[0]], nodes))
    parts = zip(WORDS, masks, strict=True)
    return keep_arcs(graph, is_train).update({f"{w}_pos_edge_index": pairs[:, m] for w, m in parts})


def _parts(given: Data, nodes: int, origin: str) -> list[Part]:
    if "train_pos_edge_index" in given:
        names = [(f"{word}_pos_edge_index", f"{word}_neg_edge_index") for word in WORDS]
        found = [
            (
                _pairs(given, links, origin),
                _pairs(given, others, origin) if others in given else None,
            )
            for links, others in names
        ]
    else:
        pairs, is_link = _labelled_pairs(given, origin)
        masks = given_splits(split_fields(given), len(is_link), origin)[:, :, 0]
        found = [(pairs[:, mask & is_link], pairs[:, mask & ~is_link]) for mask in masks]
    parts = []
    for word, (links, others) in zip(WORDS, found, strict=True):
        for ends in (links, links[:, :0] if others is None else others):
            check_node_numbers(ends, nodes, origin, f"the {word} pairs")
        parts.append(Part(links[:, links[0] != links[1]], others))
        if not parts[-1].links.numel():
            raise GltError(f"{origin}: the {word} part has no link. Hold out a larger share.")
    return parts


def _labelled_pairs(graph: Data, origin: str) -> tuple[Tensor, Tensor]:
    pairs = _pairs(graph, "edge_label_index", origin)
    labels = tensor_of(graph, "edge_label", origin).flatten()
    if len(labels) != pairs.size(1):
        raise GltError(f"{origin}: edge_label needs an entry for each pair of edge_label_index.")
    problem = f"is neither 0 nor 1. {NO_CLASSES}"
    refuse_any((labels != 0) & (labels != 1), labels, origin, "edge_label", problem)
    return pairs, labels == 1


def _pairs(graph: Data, key: str, origin: str) -> Tensor:
    pairs = tensor_of(graph, key, origin)
    if pairs.dim() != 2 or len(pairs) != 2:
        raise GltError(f"{origin}: {key} must have shape [2, pairs], got {list(pairs.shape)}.")
    return pairs.long()


def _length(value: object) -> int:
    return len(value) if isinstance(value, Tensor | list | np.ndarray) else 0
