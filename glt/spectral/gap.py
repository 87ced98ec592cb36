"""The spectral gap: the least non-zero eigenvalue of I - D^-½ A D^-½."""

from typing import NamedTuple

import numpy as np
from torch import Tensor
from torch_geometric.data import Data

from glt.spectral.arrays import Ints, as_pairs
from glt.spectral.components import component_labels, largest_component
from glt.spectral.solver import solve


class Gap(NamedTuple):
    value: float
    nodes: float  # of the component that it belongs to; over many graphs, their mean


def largest_component_gap(edges: Ints, num_nodes: int) -> Gap:
    """The gap of the largest component of [2, m] edges, each given once; 0 with no edge."""
    if edges.shape[1] == 0:
        return Gap(0.0, 1)
    nodes, _, inside = largest_component(as_pairs(edges), num_nodes)
    return Gap(solve(inside, len(nodes)).gap, len(nodes))


def gap_nodes(data: Data) -> float:
    """`Gap.nodes` alone, of a graph with any arcs."""
    labels = component_labels(as_pairs(data.edge_index.numpy()), data.num_nodes)
    sizes = np.bincount(labels, minlength=data.num_nodes)
    if "batch" not in data:
        return int(sizes.max())
    firsts = np.unique(data.batch.numpy(), return_index=True)[1]
    return float(np.maximum.reduceat(sizes, firsts).mean())


def mean_gap(edges: Tensor, data: Data) -> Gap:
    """The mean over `data`'s graphs of the largest component's gap, which is 0 with no edge.

    `edges` is [2, m], sorted. An arc counts as an edge.
    """
    pairs = edges.numpy()
    if (pairs[0] > pairs[1]).any():
        pairs = np.unique(np.sort(pairs, axis=0), axis=1)
    pairs = pairs[:, np.diff(pairs, prepend=-1).any(axis=0)]  # two relations may join one pair
    if "batch" not in data:
        return largest_component_gap(pairs, data.num_nodes)
    sizes = np.bincount(data.batch.numpy())
    starts = np.cumsum(sizes) - sizes
    cuts = np.searchsorted(data.batch.numpy()[pairs[0]], np.arange(1, len(sizes)))
    graphs = zip(np.split(pairs, cuts, axis=1), starts, sizes.tolist(), strict=True)
    gaps = [largest_component_gap(part - start, size) for part, start, size in graphs]
    return Gap(*np.mean(gaps, axis=0).tolist())
