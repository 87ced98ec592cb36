"""Seo, Yun and Yang, "TEDDY: Trimming Edges with Degree-based Discrimination Strategy", ICLR 2024.

The authors report the score of the distilled training itself. Ours takes only its mask, and
retrains the ticket like every other, so a search with `--distil` comes nearest to their figures.
The pruner itself distils only where the outputs are one graph's classes, and leaves biases
unpruned. The defaults were chosen on validation; the authors' are 200 epochs and a `distil` of 0.1.
"""

from glt.pruners.degree import Degree
from glt.pruners.masks import largest
from glt.pruners.options import amount, whole
from torch import Tensor
from torch.nn.functional import one_hot

import glt


class TeddyEdges(glt.ScorePruner):
    """Edges at and around hubs first, by the degrees of the unpruned graph."""

    stateless = True
    default_weight_pruner = "teddy"

    def score(self, state: glt.State) -> Tensor:
        return state.dense.once("teddy", Degree().score)[state.edge_mask]


class TeddyWeights(glt.WeightPruner):
    """One training, distilled from the dense model, zeroes the smallest after every step."""

    stateless = trains = True
    regrows = True

    def __init__(self, search_epochs: int = 60, distil: float = 1.0) -> None:
        self.search_epochs = whole("search_epochs", search_epochs)
        self.distil = amount("distil", distil)

    def score(self, state: glt.State) -> dict[str, Tensor]:
        def project(step: glt.TrainingStep) -> None:
            masks = largest({k: w.abs() for k, w in step.weights.items()}, state.weights_left)
            for name, weight in step.weights.items():
                weight *= masks[name]

        trained = state.with_masks(state.next_edge_mask, state.dense.weight_masks).train(
            self._targets(state) if state.classifies_nodes else None,
            epochs=self.search_epochs,
            on_step=project,
        )
        return {name: trained[name].abs() for name in state.weight_masks}

    def _targets(self, state: glt.State) -> Tensor:
        """Their cross-entropy is the labels' plus `distil` times the KL term, up to a constant."""
        beliefs = state.dense.once("dense outputs", glt.State.predict).softmax(dim=1)
        targets, is_train = self.distil * beliefs / len(beliefs), state.labels.train_mask
        targets[is_train] += one_hot(state.labels.y[is_train], beliefs.size(1)) / is_train.sum()
        return targets
