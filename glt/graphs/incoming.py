"""Each node's incoming arcs, and neighbourhoods drawn from them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary
from torch_geometric.data import Data

from glt.graphs import drawing
from glt.graphs.attributes import BY_ARCS
from glt.graphs.edges import Pairing
from glt.graphs.typed import RELATION, schema_of
from glt.system.memory import make_room

ALL = -1  # as a fan-out
_LAST = WeakIdKeyDictionary()  # by `edge_index`, since a round reads one pruned graph many times


class Incoming(NamedTuple):
    """Arcs in the order of their targets."""

    starts: Tensor  # where each node's begin, and where the last one's end
    sources: Tensor
    arcs: Tensor  # their columns of `edge_index`

    def of(self, first: int, end: int) -> "Incoming":
        """The arcs into a range of nodes, in 64 bits."""
        starts = self.starts[first : end + 1]
        span = slice(int(starts[0]), int(starts[-1]))
        return Incoming(starts - span.start, self.sources[span].long(), self.arcs[span])

    @property
    def targets(self) -> Tensor:
        return torch.repeat_interleave(self.starts.diff(), output_size=len(self.sources))


class Drawn(NamedTuple):
    nodes: Tensor  # the seeds, and then each hop's new ones
    reach: tuple[int, ...]  # how many of them are within 0, 1, ... hops
    incoming: Incoming  # with sources as places in `nodes`


class Numbering:
    """Numbers a few nodes of a large graph from 0, in the order in which they are met."""

    def __init__(self, num_nodes: int) -> None:
        self._number = np.full(num_nodes, -1, np.int32)

    def extend(self, known: Tensor, met: Tensor) -> tuple[Tensor, Tensor]:
        """The `known` nodes and the new ones among those `met`, and the number of each one met."""
        nodes, numbers = drawing.renumber(known.numpy(), met.long().numpy(), self._number)
        return torch.from_numpy(nodes), torch.from_numpy(numbers)


class PrunedGraph:
    """A graph under an edge mask, sorted by target, to sample neighbours from."""

    def __init__(self, data: Data, pairing: Pairing, edge_mask: Tensor) -> None:
        self.data, self.numbering = data, Numbering(data.num_nodes)
        self.incoming = _incoming(data, pairing, edge_mask)
        make_room(data.edge_index.size(1))

    def draw(self, seeds: Tensor, fanouts: tuple[int, ...]) -> Drawn:
        """Sample neighbours as PyG's NeighborLoader does: once a node, for each relation.

        It takes its seed from torch's generator, and uses one thread.
        """
        whole, nodes, reach, hops = self.incoming, seeds, [0, len(seeds)], []
        starts, arcs = whole.starts.numpy(), whole.arcs.numpy()
        for fanout in fanouts:
            frontier, key = nodes[reach[-2] :].numpy(), int(torch.randint(2**62, ()))
            counts, places = drawing.choose(
                starts, arcs, self._relation_ends, frontier, fanout, key
            )
            met, chosen = (torch.from_numpy(part.numpy()[places]) for part in whole[1:])
            nodes, sources = self.numbering.extend(nodes, met)
            reach.append(len(nodes))
            hops.append((torch.from_numpy(counts), sources, chosen.long()))
        sizes, sources, chosen = map(torch.cat, zip(*hops, strict=True))
        sizes = torch.nn.functional.pad(sizes, (1, len(nodes) - len(sizes)))
        return Drawn(nodes, tuple(reach[1:]), Incoming(sizes.cumsum(0), sources, chosen))

    @cached_property
    def _relation_ends(self) -> np.ndarray:
        """A typed graph's arcs are in the order of their relations."""
        if not schema_of(self.data):
            return np.array([self.data.num_edges])
        return self.data[RELATION].bincount(minlength=1).cumsum(0).numpy()

    @cached_property
    def degrees(self) -> Tensor:
        return self.incoming.starts.diff()

    @cached_property
    def loops_and_roots(self) -> tuple[Tensor, Tensor]:
        """As GCN normalises: each node's self-loop, and 1 / √(its total weight)."""
        return self._normalised(np.empty(0, np.float32))

    @cached_property
    def weighted_loops_and_roots(self) -> tuple[Tensor, Tensor]:
        return self._normalised(self.data.edge_weight.numpy())

    def _normalised(self, weights: np.ndarray) -> tuple[Tensor, Tensor]:
        found = drawing.weigh(*(part.numpy() for part in self.incoming), weights)
        loops, totals = map(torch.from_numpy, found)
        return loops, totals.rsqrt().nan_to_num(nan=torch.nan, posinf=0)


@dataclass(frozen=True)
class Blocks:
    """A batch's arcs by their targets, so that a layer can be run for some of its nodes."""

    whole: PrunedGraph
    incoming: Incoming  # as the batch numbers its nodes and arcs
    nodes: Tensor | None = None  # their numbers in the whole graph, unless the batch is that
    reach: tuple[int, ...] = ()


def _incoming(data: Data, pairing: Pairing, edge_mask: Tensor) -> Incoming:
    edge_index, mark = data.edge_index, (data.num_nodes, BY_ARCS in data)
    known = _LAST.pop(edge_index, None)
    if not (known and known[0] == mark and known[1].equal(edge_mask)):
        known = None
        make_room(edge_index.size(1))
        kept = pairing.arcs_of(edge_mask).numpy()
        starts, entries = drawing.by_target(*edge_index.contiguous().numpy(), kept, data.num_nodes)
        known = mark, edge_mask.clone(), Incoming(*map(torch.from_numpy, (starts, *entries.T)))
    _LAST[edge_index] = known
    return known[2]
