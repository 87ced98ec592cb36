"""What the spectral pruners share."""

from abc import abstractmethod

import torch
from glt.pruners.pairs import distinct_pairs
from torch import Tensor

import glt
from glt.spectral.arrays import Floats
from glt.spectral.deep import EdgeSpectra, prune
from glt.spectral.options import check_count


class SpectralPruner(glt.EdgePruner):
    """Ranks each edge by the eigenpair of its component, and deletes bridges last.

    The eigenpairs are refreshed every `refresh` deletions, but at most `max_refreshes` times a
    round. Features and labels play no part.
    """

    stateless = True

    def __init__(self, refresh: int = 50, max_refreshes: int = 8) -> None:
        self.refresh = check_count("refresh", refresh, least=1)
        self.max_refreshes = check_count("max_refreshes", max_refreshes, least=1)

    @abstractmethod
    def rank(self, edge: EdgeSpectra) -> Floats:
        """One value per edge; the lowest go first."""

    def select(self, state: glt.State, count: int) -> Tensor:
        seed = int(torch.randint(2**62, (), generator=state.generator))
        batch = max(self.refresh, -(-count // self.max_refreshes))
        pairs, pair = distinct_pairs(state)
        size = pairs.size(1)
        chosen = prune(pairs.numpy(), state.num_nodes, min(count, size), self.rank, batch, seed)
        turn = torch.full((size,), size)
        turn[chosen] = torch.arange(len(chosen))
        return turn[pair].argsort(stable=True)[:count]
