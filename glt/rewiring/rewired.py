"""A dataset with each of its graphs rewired. A run keeps the flips, so they are found once."""

from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch_geometric.data import Data

from glt.data.build import order_arcs_by_graph
from glt.data.dataset import Dataset
from glt.graphs.attributes import arc_keys, keep_arcs
from glt.graphs.edges import pair_arcs, pair_keys
from glt.rewiring.rewire import Report, rewire_with_report
from glt.runs.store import Record, Store
from glt.spectral.mean_gap import mean_gap
from glt.spectral.options import options_for

NONE = "none"
RANDOMISED = ("random-delete", "random-add", "fosr", "sdrf")  # each seed draws its own graph


class Variant(NamedTuple):
    method: str
    edges: int


def cached_flips(
    store: Store, dataset: Dataset, variant: Variant, seed: int, own_graph: bool
) -> Report:
    """Seeds share the flips, unless they are drawn or the seed has its `own_graph`."""
    seed = seed if own_graph or variant.method in RANDOMISED else 0
    name = f"{variant.method}-{variant.edges}-seed-{seed}"
    key = f"rewired/{name}"
    with store.locked(name):
        if key not in store:
            options = options_for(variant.method, store.config)
            info = find_flips(dataset.data, variant, seed, **options)._asdict()
            tensors = {part: info.pop(part) for part in ("deleted", "added")}
            store.put(key, Record(info, tensors))
    info, tensors = store.get(key)
    return Report(tensors["deleted"], tensors["added"], **info)


def find_flips(data: Data, variant: Variant, seed: int, **options: Any) -> Report:
    if variant.method == NONE:
        edges = pair_arcs(data.edge_index, data.num_nodes).edges
        gap = mean_gap(edges, data).value
        return Report(edges[:, :0], edges[:, :0], gap, gap, None)
    bare = Data(edge_index=data.edge_index, batch=data.get("batch"), num_nodes=data.num_nodes)
    return rewire_with_report(bare, *variant, seed=seed, **options)[1]


def rewired_dataset(dataset: Dataset, flips: Report) -> Dataset:
    """Each graph as `glt.rewire` would leave it."""
    arcs, nodes = dataset.data.edge_index, dataset.data.num_nodes
    kept = ~torch.isin(pair_keys(arcs, nodes), pair_keys(flips.deleted, nodes))
    data, new = keep_arcs(dataset.data, kept), torch.cat([flips.added, flips.added.flip(0)], dim=1)
    data.edge_index = torch.cat([data.edge_index, new], dim=1)
    for key in arc_keys(data):
        blank = data[key].new_full((new.size(1), *data[key].shape[1:]), int(key == "edge_weight"))
        data[key] = torch.cat([data[key], blank])
    if "batch" in data:
        order_arcs_by_graph(data, data.batch, dataset.name)
    return replace(dataset, data=data)
