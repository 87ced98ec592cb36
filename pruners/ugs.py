"""Chen et al., "A Unified Lottery Ticket Hypothesis for Graph Neural Networks", ICML 2021."""

from torch import Tensor

import glt


class UGSEdges(glt.ScorePruner):
    """The edges whose learned mask is smallest."""

    stateless = trains = learns_masks = True
    needs_labels = True
    needs_edge_gradients = True

    def score(self, state: glt.State) -> Tensor:
        return state.learned_masks().edges.abs()


class UGSWeights(glt.WeightPruner):
    """The weights whose learned mask is smallest."""

    stateless = trains = learns_masks = True

    def score(self, state: glt.State) -> dict[str, Tensor]:
        return {name: mask.abs() for name, mask in state.learned_masks().weights.items()}
