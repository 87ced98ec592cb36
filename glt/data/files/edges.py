"""Edges as a file lists them, and the arcs that they stand for."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric.utils import coalesce

from glt.data.tensors import arcs_of_pairs, check_limit
from glt.errors import GltError


class Edges(NamedTuple):
    ids: list[str]
    pairs: Tensor  # [2, edges] of places in `ids`
    weights: Tensor | None
    weight_error: Callable[[int, str], GltError]  # for an edge's number and a problem
    weight_name: str = "weight"
    both_ways: bool = False  # the file itself says that it is undirected
    two_sided: bool = False  # sources and targets are different kinds of node
    split: Tensor | None = None  # bool [3, edges]


def arcs_of(edges: Edges, num_nodes: int, directed: bool) -> tuple[Tensor, Tensor | None]:
    """Sorted arcs without repeats, and their weights."""
    pairs, directed = edges.pairs, directed and not edges.both_ways
    check_limit("The edges", "arcs", pairs.size(1))
    if edges.weights is None:
        return arcs_of_pairs(pairs, num_nodes, directed), None

    leave_out = f"leave the weights out with --ignore-columns {edges.weight_name}."
    values, rows = edges.weights.float(), torch.arange(pairs.size(1))
    if (bad := (values < 0) | ~values.isfinite()).any():
        problem = f"a weight cannot be negative, infinite or NaN. Change it, or {leave_out}"
        raise edges.weight_error(int(rows[bad][0]), problem)
    if not directed:
        pairs, values, rows = torch.cat([pairs, pairs.flip(0)], 1), values.repeat(2), rows.repeat(2)
    arcs, (high, last_row) = coalesce(pairs, [values, rows], num_nodes, reduce="max")
    _, low = coalesce(pairs, values, num_nodes, reduce="min")
    if (low != high).any():
        problem = (
            "this edge is listed earlier with another weight. Keep one of them, pass --directed "
            f"if the two directions differ, or {leave_out}"
        )
        raise edges.weight_error(int(last_row[low != high].min()), problem)
    return arcs, high
