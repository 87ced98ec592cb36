"""Wang et al., "Adversarial Erasing with Pruned Elements: Towards Better Graph Lottery Ticket",
ECAI 2023.

Ours swaps edges too, as the paper does, while the authors' GCN code swaps only weights. It takes
the best and the worst as they are, with no resampling when two swaps are alike. The default
`share` of the kept entries that is swapped was chosen on validation; the authors' is about 0.002.
"""

import math

import torch
from glt.pruners.joint import Joint, JointEdges, JointWeights, Scores, prunes_edges
from glt.pruners.masks import joined, split, top
from glt.pruners.options import amount, whole
from torch import Tensor

import glt

Pair = tuple[Tensor, Tensor]  # for all edges, and for all weights laid end to end


class Ace(Joint):
    learns_masks = True

    def __init__(self, swaps: int = 6, swap_epochs: int = 20, share: float = 0.05) -> None:
        self.swaps, self.swap_epochs = whole("swaps", swaps), whole("swap_epochs", swap_epochs)
        self.share = amount("share", share, most=1)

    def find(self, state: glt.State) -> Scores:
        state = state.with_masks(state.next_edge_mask)
        (edges, weights), _ = _learned(state, None)
        kept = top(edges, state.edges_left), top(weights, state.weights_left)
        candidates = []
        for turn in range(self.swaps):
            worth, score = _learned(_with(state, kept), self.swap_epochs)
            candidates.append((score, worth))
            if turn < self.swaps - 1:
                rest = _others(kept[0]) if prunes_edges(state) else kept[0], _others(kept[1])
                promise, _ = _learned(_with(state, rest), self.swap_epochs)
                kept = (
                    self._swapped(kept[0], worth[0], promise[0]),
                    self._swapped(kept[1], worth[1], promise[1]),
                )
        _, (edges, weights) = max(candidates, key=lambda candidate: state.sign * candidate[0])
        return Scores(edges, split(weights, state.weight_masks))

    def _swapped(self, kept: Tensor, worth: Tensor, promise: Tensor) -> Tensor:
        size = int(kept.sum())
        count = min(math.ceil(self.share * size), int((~kept & (promise >= 0)).sum()))
        return top(worth, size - count) | top(promise.masked_fill(kept, -1), count)


def _others(kept: Tensor) -> Tensor:
    """Where nothing is pruned, the complement trains on everything."""
    return kept if kept.all() else ~kept


def _with(state: glt.State, masks: Pair) -> glt.State:
    return state.with_masks(masks[0], split(masks[1], state.weight_masks))


def _learned(state: glt.State, epochs: int | None) -> tuple[Pair, float]:
    """The sizes of UGS's masks, with -1 for what is pruned, and their validation score."""
    learned, edges = state.learned_masks(epochs), torch.where(state.edge_mask, 0.0, -1.0)
    if prunes_edges(state):
        edges[state.edge_mask] = learned.edges.abs()
    weights = joined({name: learned.weights[name] for name in state.weight_masks})
    return (edges, weights.abs().where(joined(state.weight_masks), -1)), learned.val_score


class AceEdges(Ace, JointEdges):
    """UGS's cut, and then the best of the pruned edges replace the worst of the kept."""

    stateless = True
    default_weight_pruner = "ace"


class AceWeights(Ace, JointWeights):
    """UGS's cut, and then the best of the pruned weights replace the worst of the kept."""

    stateless = True
