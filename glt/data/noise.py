"""False edges, to see whether a pruner finds them."""

from dataclasses import replace

import numpy as np
import torch

from glt.data.dataset import Dataset
from glt.data.link_split import non_edges
from glt.errors import GltError
from glt.graphs.attributes import keep_arcs
from glt.graphs.edges import pair_arcs
from glt.graphs.typed import schema_of
from glt.system.randomness import derive_seed


def with_noise(dataset: Dataset, share: float) -> Dataset:
    """With `share` times as many edges again, between random nodes. Every seed gets the same."""
    data, nodes = dataset.data, dataset.data.num_nodes
    if dataset.level != "node" or dataset.many_graphs or schema_of(data):
        raise GltError("noise is for the nodes of one graph with one type of node. Leave it out.")
    real, arcs = pair_arcs(data.edge_index, nodes).edges, data.edge_index
    count, free = round(share * real.size(1)), nodes * (nodes - 1) // 2 - real.size(1)
    if not 0 < count <= free // 2:
        raise GltError(
            f"noise={share:g} asks for {count:,} false edges, and {dataset.name} can take 1 to "
            f"{free // 2:,}. Give another share."
        )
    random = np.random.RandomState(derive_seed("noise"))
    false = non_edges(data, arcs.new_zeros(2, count), real, random, dataset.name)
    # A false edge has the weight and the attributes of a real one, and no place of its own.
    like = torch.from_numpy(random.randint(arcs.size(1), size=count))
    added, directions = false, 1
    if pair_arcs(arcs, nodes, directed=True).num_edges > 1.5 * real.size(1):  # mostly two-way
        added, directions = torch.cat([false, false.flip(0)], dim=1), 2
    noisy = keep_arcs(data, torch.cat([torch.arange(arcs.size(1)), like.repeat(directions)]))
    noisy.edge_index = arcs = torch.cat([arcs, added], dim=1)
    noisy = keep_arcs(noisy, (arcs[0] * nodes + arcs[1]).argsort(stable=True))
    return replace(dataset, data=noisy, false_edges=false)
