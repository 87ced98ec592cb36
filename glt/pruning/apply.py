"""Asking a pruner, checking its answer, and shrinking the masks by it."""

import copy
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from glt.errors import GltError
from glt.graphs.masks import Masks, Tensors
from glt.pruning.base import EdgePruner, Pruner, WeightPruner, as_tensor, broke_rule, lowest
from glt.pruning.state import Goal, RoundStart, State
from glt.system.memory import make_room
from glt.system.randomness import derive_seed, seeded


def prune_edges(pruner: EdgePruner, state: State, mask: Tensor, left: int) -> Tensor:
    if state.num_edges == left:
        return mask
    mask = torch.ones_like(mask) if pruner.regrows else mask
    columns = int(mask.count_nonzero())
    count, edges = columns - left, "state.dense.edges" if pruner.regrows else "state.edges"
    chosen = as_tensor(pruner, f"select(count={count})", pruner.select(state, count), (count,))
    if chosen.is_floating_point() or chosen.dtype == torch.bool:
        raise broke_rule(pruner, f"select() gave {chosen.dtype}, but must give column numbers")
    chosen = chosen.long()
    outside = chosen[(chosen < 0) | (chosen >= columns)]
    if len(outside):
        valid = f"{edges} has columns 0 to {columns - 1}"
        raise broke_rule(pruner, f"select() gave index {outside[0]}, out of range: {valid}")
    stays = torch.ones(columns, dtype=torch.bool).index_fill_(0, chosen, False)
    if stays.count_nonzero() > left:
        repeated = int((chosen.bincount() > 1).nonzero()[0])
        raise broke_rule(pruner, f"select() repeated index {repeated}; each must differ")
    return mask.masked_scatter(mask, stays)


def prune_weights(pruner: WeightPruner, state: State, masks: Tensors, left: int) -> Tensors:
    if sum(int(mask.count_nonzero()) for mask in masks.values()) == left:
        return masks
    if pruner.regrows:
        masks = {name: torch.ones_like(mask) for name, mask in masks.items()}
    alive = {name: np.flatnonzero(mask.numpy()) for name, mask in masks.items()}
    sizes = [len(survivors) for survivors in alive.values()]
    count = sum(sizes) - left
    scores = pruner.score(state)
    if not isinstance(scores, Mapping) or not masks.keys() <= scores.keys():
        raise broke_rule(pruner, f"score() must return a dict with the keys {list(masks)}")
    layers = []
    for name, mask in masks.items():
        layer = as_tensor(pruner, f"score()['{name}']", scores[name], mask.shape)
        layers.append(layer.flatten().numpy()[alive[name]])
        if np.isnan(layers[-1]).any():
            raise broke_rule(pruner, f"score()['{name}'] holds NaN. Give every weight a number")

    # An empty layer would cut the network in two, so each one's best weight goes last.
    ranking = torch.from_numpy(np.concatenate(layers, dtype=np.result_type(np.float32, *layers)))
    ranking.clamp_(max=torch.finfo(ranking.dtype).max)
    for layer in ranking.split(sizes):
        if len(layer):
            layer[lowest(-layer, 1, state.generator)] = torch.inf
    stays = torch.ones(len(ranking), dtype=torch.bool)
    stays[lowest(ranking, count, state.generator)] = False

    pruned = {name: torch.zeros(mask.shape, dtype=torch.bool) for name, mask in masks.items()}
    for name, layer_stays in zip(masks, stays.split(sizes), strict=True):
        pruned[name].view(-1).numpy()[alive[name]] = layer_stays.numpy()
    return pruned


class PrunerPair:
    def __init__(self, edges: EdgePruner, weights: WeightPruner) -> None:
        self.edges, self.weights = copy.deepcopy((edges, weights))

    @property
    def regrows(self) -> bool:
        return self.edges.regrows or self.weights.regrows

    def prune(self, start: RoundStart, edges_left: int, weights_left: int) -> Masks:
        edges = self._edges(start, Goal(edges_left, weights_left))
        make_room(len(edges) if start.trial.settings.fanout else 0)
        return Masks(edges, self._weights(start, Goal(edges_left, weights_left, edges)))

    def replay(self, start: RoundStart, stored: Masks) -> None:
        """Let pruners that may remember things see a finished round again."""
        goal = Goal(stored.num_edges, stored.num_weights)
        if _may_remember(self.edges):
            _check_same(self.edges, start, torch.equal(self._edges(start, goal), stored.edges))
        if _may_remember(self.weights):
            masks = self._weights(start, goal._replace(edge_mask=stored.edges))
            same = all(torch.equal(masks[name], mask) for name, mask in stored.weights.items())
            _check_same(self.weights, start, same)

    def _edges(self, start: RoundStart, goal: Goal) -> Tensor:
        with seeded(derive_seed(start.trial.seed, start.round, "edge pruner")):
            return prune_edges(
                self.edges, State(start, "edges", goal), start.masks.edges, goal.edges
            )

    def _weights(self, start: RoundStart, goal: Goal) -> Tensors:
        with seeded(derive_seed(start.trial.seed, start.round, "weight pruner")):
            state = State(start, "weights", goal)
            return prune_weights(self.weights, state, start.masks.weights, goal.weights)


def _may_remember(pruner: Pruner) -> bool:
    return not vars(type(pruner)).get("stateless")  # not inherited, since a subclass may add state


def _check_same(pruner: Pruner, start: RoundStart, same: bool) -> None:
    if not same:
        raise GltError(
            f"Cannot resume: {type(pruner).__name__} now prunes round {start.round} of seed "
            f"{start.trial.seed} differently. It must depend only on its options and the states "
            "that it has seen. If it keeps nothing between rounds, set stateless = True in its "
            "class. The finished rounds are intact."
        )
