"""A dataset with each of its graphs rewired. A run keeps the flips, so they are found once."""

import copy
from contextlib import nullcontext
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import Data

from glt.data.dataset import Dataset
from glt.edges import pair_arcs
from glt.rewiring import Report, rewire_with_report
from glt.runs.folder import Folder
from glt.runs.store import Record, Store
from glt.spectral.mean_gap import mean_gap

NONE = "none"
RANDOMISED = ("random-delete", "random-add", "fosr", "sdrf")  # each seed draws its own graph


class Variant(NamedTuple):
    method: str
    edges: int


def cached_flips(store: Store, dataset: Dataset, variant: Variant, seed: int) -> Report:
    seed = seed if variant.method in RANDOMISED else 0
    name = f"{variant.method}-{variant.edges}-seed-{seed}"
    key = f"rewired/{name}"
    with store.locked(name) if isinstance(store, Folder) else nullcontext():
        if key not in store:
            info = find_flips(dataset.data, variant, seed)._asdict()
            tensors = {part: info.pop(part) for part in ("deleted", "added")}
            store.put(key, Record(info, tensors))
    record = store.get(key)
    return Report(**record.tensors, **record.info)


def find_flips(data: Data, variant: Variant, seed: int) -> Report:
    if variant.method == NONE:
        edges = pair_arcs(data.edge_index, data.num_nodes).edges
        gap = mean_gap(edges, data)
        return Report(edges[:, :0], edges[:, :0], gap, gap, None)
    bare = Data(edge_index=data.edge_index, batch=data.get("batch"), num_nodes=data.num_nodes)
    return rewire_with_report(bare, variant.method, variant.edges, seed=seed)[1]


def rewired_dataset(dataset: Dataset, flips: Report) -> Dataset:
    """As `glt.rewire` would leave each graph: a new arc has weight 1 and attributes of 0."""
    data, nodes = copy.copy(dataset.data), dataset.data.num_nodes
    low, high = data.edge_index.aminmax(dim=0)
    kept = ~torch.isin(low * nodes + high, flips.deleted[0] * nodes + flips.deleted[1])
    new = torch.cat([flips.added, flips.added.flip(0)], dim=1)
    arcs = torch.cat([data.edge_index[:, kept], new], dim=1)
    by_graph: Tensor | slice = slice(None)
    if dataset.many_graphs:
        by_graph = data.batch[arcs[0]].argsort(stable=True)
    data.edge_index = arcs[:, by_graph]
    for key, fill in (("edge_weight", 1), ("edge_attr", 0)):
        if key in data:
            blank = data[key].new_full((new.size(1), *data[key].shape[1:]), fill)
            data[key] = torch.cat([data[key][kept], blank])[by_graph]
    return replace(dataset, data=data)
