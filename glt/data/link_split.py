"""Links held out for validation and test, each with as many non-edges.

A run stores the whole graph and draws a seed's split again when it is opened. So what is drawn
here must never change, and comes from NumPy's frozen `RandomState`.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from glt.data.dataset import SPLITS, Dataset
from glt.errors import GltError
from glt.graphs.attributes import keep_arcs
from glt.graphs.edges import RandomPairs, pair_arcs, pair_keys
from glt.graphs.typed import arcs_by_relation, schema_of
from glt.system.randomness import derive_seed

VALIDATION, TEST = 0.05, 0.10
FEWEST_EDGES = 20


class Part(NamedTuple):
    links: Tensor  # [2, n]
    non_edges: Tensor | None = None


def split_for_seed(dataset: Dataset, seed: int) -> Dataset:
    """The dataset itself, if its links are already split."""
    data = dataset.data
    if "edge_label_index" in data:
        return dataset
    random = np.random.RandomState(derive_seed(int(data.split_seed), seed, "links"))
    arcs, nodes = data.edge_index, data.num_nodes
    if schema := schema_of(data):
        arcs = arcs[:, arcs_by_relation(data)[schema.relations[schema.target_number]]]
    pairing = pair_arcs(arcs, nodes)
    count = pairing.num_edges
    if count < FEWEST_EDGES:
        raise GltError(
            f"{dataset.name} has {count} edges, too few to hold out {VALIDATION:.0%} for "
            f"validation and {TEST:.0%} for test. Link prediction needs at least {FEWEST_EDGES}."
        )
    # Each edge goes by one of its arcs, so that a one-way link keeps its direction.
    shuffled = random.permutation(np.flatnonzero(pairing.edge_of_arc >= 0))
    first = np.unique(pairing.edge_of_arc.numpy()[shuffled], return_index=True)[1]
    links = arcs[:, torch.from_numpy(shuffled[first])]
    sizes = [round(VALIDATION * count), round(TEST * count)]
    val, test, train = torch.from_numpy(random.permutation(count)).split(
        [*sizes, count - sum(sizes)]
    )
    # A held-out pair is joined by no arc at all, of whatever relation or direction.
    hidden = pair_keys(links[:, torch.cat([val, test])], nodes)
    messages = keep_arcs(data, ~torch.isin(pair_keys(data.edge_index, nodes), hidden))
    del messages.split_seed
    drawn = non_edges(data, links[:, torch.cat([val, test])], links, random, dataset.name)
    val_non_edges, test_non_edges = drawn.split(sizes, dim=1)
    held_out = Part(links[:, val], val_non_edges), Part(links[:, test], test_non_edges)
    return replace(dataset, data=with_parts(messages, Part(links[:, train]), *held_out))


def with_parts(graph: Data, train: Part, val: Part, test: Part) -> Data:
    """Every pair is an item: a column of `edge_label_index`, with its y and its split."""
    pairs, labels, numbers = [], [], []
    for number, part in enumerate((train, val, test)):
        for label, ends in ((1.0, part.links), (0.0, part.non_edges)):
            if ends is not None:
                pairs.append(ends)
                labels.append(torch.full((ends.size(1), 1), label))
                numbers.append(torch.full((ends.size(1), 1), number))
    masks = {key: torch.cat(numbers) == number for number, key in enumerate(SPLITS)}
    return graph.update({"edge_label_index": torch.cat(pairs, 1), "y": torch.cat(labels), **masks})


def non_edges(
    graph: Data, like: Tensor, taken: Tensor, random: np.random.RandomState, origin: str
) -> Tensor:
    """As many distinct pairs as `like` has, none of them among `taken` (each edge once)."""
    nodes, count = graph.num_nodes, like.size(1)
    draw = RandomPairs(nodes, graph.get("node_type"))
    if (free := draw.count_free(like, taken)) < count:
        raise GltError(
            f"{origin} has {free:,} pairs of nodes with no edge, and its held-out links need "
            f"{count:,} to be told from. Link prediction needs a sparser graph."
        )
    found, known = like[:, :0], pair_keys(taken, nodes)
    while found.size(1) < count:
        models = like[:, torch.from_numpy(random.randint(count, size=2 * count + 100))]
        pairs = draw.like(models, torch.from_numpy(random.rand(*models.shape)))
        pairs = pairs[:, (pairs[0] != pairs[1]) & ~torch.isin(pair_keys(pairs, nodes), known)]
        found = torch.cat([found, pairs], dim=1)
        first = np.unique(pair_keys(found, nodes).numpy(), return_index=True)[1]
        found = found[:, torch.from_numpy(np.sort(first))]
    return found[:, :count]
