"""Edges and arcs. An edge is a pair of distinct nodes; an arc is a column of `edge_index`."""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary
from torch_geometric.data import Data

from glt.graphs.attributes import BY_ARCS
from glt.graphs.typed import RELATION, schema_of
from glt.system.compiling import compiled

F = TypeVar("F")
# By `edge_index`, which glt never changes in place. A large graph takes seconds to pair.
_KNOWN = WeakIdKeyDictionary()


@dataclass(frozen=True, eq=False)
class Pairing:
    """The undirected edges of an `edge_index`, and the edge of each arc, in 32 bits."""

    ends: Tensor  # [2, m]: each edge once, sorted; the smaller node first, unless BY_ARCS
    edge_of_arc: Tensor  # a column of `ends` for each arc; -1 for a self-loop

    @property
    def num_edges(self) -> int:
        return self.ends.size(1)

    @property
    def edges(self) -> Tensor:
        return self.ends.long()

    def edges_of(self, edge_mask: Tensor) -> Tensor:
        edges = torch.empty(2, int(edge_mask.count_nonzero()), dtype=torch.long)
        for side, ends in zip(edges.numpy(), self.ends.numpy(), strict=True):
            side[:] = ends[edge_mask.numpy()]
        return edges

    def edges_with(self, arcs: Tensor | None) -> Tensor:
        """A mask of the edges that have one of these arcs (a mask), or of all."""
        kept = torch.full((self.num_edges + 1,), arcs is None)
        if arcs is not None:
            kept.numpy()[self.edge_of_arc.numpy()[arcs.numpy()]] = True
        return kept[:-1]

    def arcs_of(self, edge_mask: Tensor) -> Tensor:
        """Which arcs remain when `edge_mask` says which edges do. Self-loops always remain."""
        return torch.from_numpy(np.append(edge_mask.numpy(), True)[self.edge_of_arc.numpy()])


def pairing_of(data: Data) -> Pairing:
    """A graph's edges. In a heterogeneous one, a relation and its reverse share theirs."""
    arcs, directed = data.edge_index, BY_ARCS in data
    if schema := schema_of(data):
        return pair_arcs(arcs, data.num_nodes, schema.groups_of(data[RELATION]), directed)
    if arcs not in _KNOWN or _KNOWN[arcs][0] != directed:
        _KNOWN[arcs] = directed, pair_arcs(arcs, data.num_nodes, directed=directed)
    return _KNOWN[arcs][1]


def pair_arcs(
    edge_index: Tensor, num_nodes: int, kind: Tensor | None = None, directed: bool = False
) -> Pairing:
    source, target = edge_index.long().contiguous().numpy()
    kinds = 1 if kind is None or not len(kind) else int(kind.max()) + 1
    keys = source.copy() if directed else np.minimum(source, target)
    keys *= num_nodes
    keys += target if directed else np.maximum(source, target)
    keys *= kinds
    keys += 0 if kind is None else kind.numpy()
    keys[source == target] = -1
    distinct, per_node = sorted_without_repeats(keys.copy()), num_nodes * kinds
    distinct = distinct[np.searchsorted(distinct, 0) :]
    starts = np.searchsorted(distinct, np.arange(num_nodes + 1) * per_node)
    edge_of_arc = _places(keys, distinct, starts, per_node)
    del keys
    ends = np.empty((2, len(distinct)), np.int32)
    np.divmod(distinct // kinds, num_nodes, out=(ends[0], ends[1]), casting="unsafe")
    return Pairing(torch.from_numpy(ends), torch.from_numpy(edge_of_arc))


def pair_keys(pairs: Tensor, num_nodes: int) -> Tensor:
    """One number for each pair, the same in both directions."""
    low, high = pairs.aminmax(dim=0)
    return low * num_nodes + high


def among(keys: Tensor, ordered: Tensor) -> Tensor:
    return ordered[torch.searchsorted(ordered, keys).clamp(max=len(ordered) - 1)] == keys


def sorted_without_repeats(keys: np.ndarray) -> np.ndarray:
    """`np.unique` without a copy: it sorts `keys` in place."""
    keys.sort()
    return keys[np.append(True, keys[1:] != keys[:-1])[: len(keys)]]


@compiled(nogil=True)
def _places(keys: np.ndarray, known: np.ndarray, starts: np.ndarray, per_node: int) -> np.ndarray:
    """A search within one node's edges stays in the cache, and one through all does not."""
    places = np.full(len(keys), -1, np.int32)
    for arc, key in enumerate(keys):
        if key >= 0:
            low, high = starts[key // per_node], starts[key // per_node + 1]
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (middle, high) if known[middle] <= key else (low, middle)
            places[arc] = low
    return places


class RandomPairs:
    """Ends of the same types as a real link's, since a pair of two films is too easy to reject."""

    def __init__(self, num_nodes: int, node_type: Tensor | None) -> None:
        self.type = (
            torch.zeros(num_nodes, dtype=torch.long) if node_type is None else node_type.cpu()
        )
        self.by_type, self.counts = self.type.argsort(stable=True), self.type.bincount()

    def like(self, links: Tensor, uniform: Tensor) -> Tensor:
        """A pair for each of the `links`, from as many numbers in [0, 1)."""
        types, starts = self.type[links], self.counts.cumsum(0) - self.counts
        return self.by_type[starts[types] + (uniform * self.counts[types]).long()]

    def count_free(self, links: Tensor, taken: Tensor) -> int:
        """How many pairs of distinct nodes are like the `links`, and not among `taken` (unique)."""
        kinds = pair_keys(self.type[links], len(self.counts)).unique()
        low, high = kinds // len(self.counts), kinds % len(self.counts)
        a, b = self.counts[low], self.counts[high]
        possible = torch.where(low == high, a * (a - 1) // 2, a * b).sum()
        return int(
            possible - torch.isin(pair_keys(self.type[taken], len(self.counts)), kinds).sum()
        )


def of_the_graph(function: F) -> F:
    """Marks a model's function whose result depends on the graph alone, and so can be reused."""
    vars(function)["of_the_graph"] = True
    return function
