"""Wang, Zhang and Grosse, "Picking Winning Tickets Before Training by Preserving Gradient Flow",
ICLR 2020. The scores are taken once, on one batch, and without the authors' temperature.
"""

import torch
from glt.pruners.snip import weights_times_gradients
from torch import Tensor

import glt


@torch.enable_grad()
def flows(dense: glt.State) -> dict[str, Tensor]:
    """θ ⊙ Hg, where Hg is the gradient of ½‖g‖²."""
    network = dense.network()
    weights = list(network.weights.values())
    gradients = torch.autograd.grad(network.loss(), weights, create_graph=True, allow_unused=True)
    squares = [gradient.to_dense().square().sum() for gradient in gradients if gradient is not None]
    (torch.stack(squares).sum() / 2).backward()
    return weights_times_gradients(network.weights)


class Grasp(glt.WeightPruner):
    """The weights whose removal least slows the gradient's flow at the initial weights."""

    stateless = trains = True

    def score(self, state: glt.State) -> dict[str, Tensor]:
        return state.dense.once("grasp", flows)
