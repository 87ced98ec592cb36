"""The spectral gap: the least non-zero eigenvalue of I - D^-½ A D^-½."""

from typing import NamedTuple

from glt.spectral.arrays import Ints, as_pairs
from glt.spectral.components import largest_component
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
