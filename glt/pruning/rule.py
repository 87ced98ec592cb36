"""An edge pruner that needs only the graph, as a rule for graphs that it has never seen."""

import copy
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary
from torch_geometric.data import Data, HeteroData

from glt.errors import GltError
from glt.graphs.edges import pairing_of
from glt.graphs.features import for_user_code
from glt.graphs.typed import OF_ITEMS, as_pyg
from glt.pruning.apply import prune_edges
from glt.pruning.base import EdgePruner
from glt.system.randomness import derive_seed, generator_for, seeded
from glt.training.trial import ArcRule as ArcRule
from glt.training.trial import EdgeRule


class NeedsTraining(GltError):
    """The pruner asked for more than a graph and its features."""


class BareState:
    """The part of a `State` that a new graph has, with no labels and no model."""

    round = 1

    def __init__(self, data: Data, seed: int, share: float) -> None:
        self._data, self.num_nodes = data, data.num_nodes
        self.edges, self.generator = pairing_of(data).edges, generator_for(seed, "edge rule")
        self.dense, self.num_edges = self, self.edges.size(1)
        self.edge_mask = torch.ones(self.num_edges, dtype=torch.bool)
        self.edges_left = round(self.num_edges * (1 - share))

    @cached_property
    def data(self) -> "Unlabelled":
        hidden = (*OF_ITEMS, "edge_label_index")
        bare = {key: value for key, value in self._data.to_dict().items() if key not in hidden}
        return Unlabelled(for_user_code(as_pyg(Data.from_dict(bare))))

    def once(self, key: Any, compute: Any) -> Any:
        return compute(self)

    def __getattr__(self, name: str) -> Any:
        raise NeedsTraining(f"it needs state.{name}")


class Unlabelled:
    def __init__(self, data: Data | HeteroData) -> None:
        self._data = data

    def __getattr__(self, name: str) -> Any:
        if name in OF_ITEMS:
            raise NeedsTraining(f"it needs state.data.{name}")
        return getattr(self._data, name)

    def __getitem__(self, key: Any) -> Any:
        return getattr(self, key) if key in OF_ITEMS else self._data[key]


def rule_of(pruner: EdgePruner, seed: int, example: Data) -> EdgeRule | None:
    """The pruner as a rule, or None if on the `example` it asks for labels or a model."""

    last = WeakIdKeyDictionary()  # by `edge_index`, since a round asks more than once

    def rule(data: Data, share: float) -> Tensor:
        if (arcs := data.edge_index) not in last or last[arcs][0] != share:
            state: Any = BareState(data, seed, share)
            with seeded(derive_seed(seed, "edge rule")):
                mask = prune_edges(copy.deepcopy(pruner), state, state.edge_mask, state.edges_left)
            last[arcs] = share, mask
        return last[arcs][1]

    if pruner.needs_labels or pruner.needs_edge_gradients:
        return None
    try:
        rule(example, 0.5)
    except NeedsTraining:
        return None
    return rule


def at_random(seed: int) -> EdgeRule:
    def rule(data: Data, share: float) -> Tensor:
        count = pairing_of(data).num_edges
        order = torch.randperm(count, generator=generator_for(seed, "edge rule"))
        return order < round(count * (1 - share))

    return rule


def at_share(rule: EdgeRule, share: float) -> ArcRule:
    return lambda data: pairing_of(data).arcs_of(rule(data, share))


def no_arcs(data: Data) -> Tensor:
    """As under any rule, the self-loops stay."""
    return data.edge_index[0] == data.edge_index[1]
