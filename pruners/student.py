"""The weights of `guided` where labels are many: a student loses them one by one as it learns."""

from collections.abc import Callable

import numpy as np
import torch
from glt.pruners.masks import Tensors, largest
from torch import Tensor

import glt

MEMORY = 0.9


def survivors(state: glt.State, loss: Callable[..., Tensor], epochs: int) -> Tensors:
    """Masks of the `state.weights_left` that remain. The others make up for each that goes.

    A norm undoes the scale of the layer before it, so sizes alone cannot be compared across layers.
    A weight's worth is its size times the root of its gradient's usual size.
    """
    alive = dict(state.weight_masks)
    spare = sum(int(mask.sum()) for mask in alive.values()) - state.weights_left
    squares = {name: torch.zeros(mask.shape) for name, mask in alive.items()}

    def prune(step: glt.TrainingStep) -> None:
        for name, square in squares.items():
            square.mul_(MEMORY).add_(step.gradients[name].square())
        worth = {
            name: _discounted(step.weights[name].abs() * root * alive[name]).where(alive[name], -1)
            for name, root in _roots(squares).items()
        }
        to_go = (1 - step.epoch / epochs) ** 3  # as Zhu and Gupta's
        alive.update(largest(worth, state.weights_left + round(spare * to_go)))
        for name, mask in alive.items():
            step.weights[name] *= mask

    state.train(loss=loss, start=state.weights, epochs=epochs, validate=False, on_step=prune)
    return alive


def _discounted(worth: Tensor) -> Tensor:
    """worth·√(its square's share among the layer's larger ones), after LAMP.

    A student can lean on its last layers. A ticket, which starts afresh, needs the first ones too.
    """
    values, scores = worth.flatten().float().numpy(), np.zeros(worth.numel(), np.float32)
    places = np.flatnonzero(values)
    order = places[np.argsort(-values[places])]  # several times as fast as torch's
    squares = values[order].astype(float) ** 2
    scores[order] = squares / np.sqrt(squares.cumsum())
    return torch.from_numpy(scores).view_as(worth)


def _roots(squares: Tensors) -> Tensors:
    """A layer with no gradient counts as an average one.

    The loss never reaches a link decoder, and reaches no layer while the student still agrees.
    """
    roots = {name: square.sqrt().sqrt() for name, square in squares.items()}
    known = [root[root > 0].mean() for root in roots.values() if root.any()]
    usual = torch.stack(known).mean() if known else torch.ones(())
    return {name: root if root.any() else usual for name, root in roots.items()}
