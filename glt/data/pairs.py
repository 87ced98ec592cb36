"""Arcs from a file that lists pairs of nodes."""

from torch import Tensor
from torch_geometric.utils import coalesce, to_undirected


def arcs_of_pairs(pairs: Tensor, num_nodes: int, directed: bool) -> Tensor:
    """Sorted arcs without repeats from `[2, pairs]`, in both directions unless `directed`."""
    return (coalesce if directed else to_undirected)(pairs, num_nodes=num_nodes)
