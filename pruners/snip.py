"""Lee, Ajanthan and Torr, "SNIP: Single-shot Network Pruning based on Connection Sensitivity",
ICLR 2019. The scores are taken once, on the unpruned graph and without dropout.
"""

from typing import cast

from torch import Tensor

import glt


def weights_times_gradients(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name: w.detach() * cast(Tensor, w.grad) for name, w in weights.items()}


def sensitivities(dense: glt.State) -> dict[str, Tensor]:
    network = dense.network()
    network.loss().backward()
    return {
        name: product.abs() for name, product in weights_times_gradients(network.weights).items()
    }


class Snip(glt.WeightPruner):
    """The least |weight × gradient| at the initial weights."""

    stateless = trains = True

    def score(self, state: glt.State) -> dict[str, Tensor]:
        return state.dense.once("snip", sensitivities)
