"""`graph.normalise` and its backward pass for `ugs-gcn`: signed masks, and degrees at senders."""

import numpy as np

from glt.accel.fused.features import Rows
from glt.accel.fused.graph import Arcs, Field
from glt.accel.fused.machine import Array, kernel


@kernel
def normalise(arcs: Arcs, edge_mask: Array, adjacency: Rows, roots: Array) -> None:
    roots[:] = 0
    for a, source in enumerate(arcs.source):
        adjacency.values[a] = arcs.weight[a] * edge_mask[arcs.edge[a]]
        roots[source] += adjacency.values[a]
    for node, degree in enumerate(roots):
        roots[node] = np.float32(1) / np.sqrt(degree) if degree > 0 else 0
    for a, source in enumerate(arcs.source):
        adjacency.values[a] *= roots[source] * roots[arcs.target[a]]


@kernel
def normalise_backward(
    arcs: Arcs,
    edge_mask: Array,
    adjacency: Rows,
    roots: Array,
    field: Field,
    arc_gradients: Array,
    mask_gradient: Array,
) -> None:
    """∂/∂w[a] = g[a]·r[source]·r[target] − ½·r[source]² · Σ g[b]·Â[b] over arc ends at source"""
    mask_gradient[:] = 0
    pull = np.zeros_like(roots)
    for a, g in enumerate(arc_gradients):
        pull[arcs.source[a]] += g * adjacency.values[a]
        pull[arcs.target[a]] += g * adjacency.values[a]
    for a, g in enumerate(arc_gradients):
        root, through_degree = roots[arcs.source[a]], np.float32(-0.5) * pull[arcs.source[a]]
        direct = root * (g * roots[arcs.target[a]] + root * through_degree)
        mask_gradient[arcs.edge[a]] += direct * arcs.weight[a]
