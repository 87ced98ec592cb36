"""A task's objective, with the user's own loss or metric in place of its own."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from glt.errors import GltError
from glt.system.devices import beside
from glt.tasks.objectives import Objective

Measure = Callable[[Tensor, Tensor], Any]


class UserObjective(Objective):
    def __init__(
        self,
        usual: Objective,
        loss: Measure | None,
        metric: Measure | None,
        as_given: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]],
    ) -> None:
        vars(self).update(vars(usual))
        self.usual, self.user_loss, self.user_metric, self.as_given = usual, loss, metric, as_given

    def loss(self, outputs: Tensor, y: Tensor, in_loss: Tensor) -> Tensor:
        if self.user_loss is None:
            return self.usual.loss(outputs, y, in_loss)
        outputs, y = self.as_given(self.in_units(outputs[in_loss]), y[in_loss])
        with beside(outputs):  # some pruners take the loss on the CPU
            loss = _called("loss", self.user_loss, outputs, y)
        if not isinstance(loss, Tensor) or loss.numel() != 1:
            raise GltError("loss(outputs, y) must return one number, as a tensor. Take its mean.")
        return loss.reshape(())

    def score(self, predictions: Tensor, y: Tensor, quick: bool = False) -> Tensor:
        if self.user_metric is None:
            return self.usual.score(predictions, y, quick)
        score = _called("metric", self.user_metric, *self.as_given(predictions.cpu(), y.cpu()))
        try:
            return torch.tensor(float(score), dtype=torch.float64, device=predictions.device)
        except (TypeError, ValueError, RuntimeError):
            raise GltError("metric(outputs, y) must return one number; higher is better.") from None

    @property
    def sign(self) -> int:
        return self.usual.sign if self.user_metric is None else 1

    def comparable(self, outputs: Tensor) -> Tensor:
        return self.usual.comparable(outputs)

    def soft_loss(self, outputs: Tensor, teacher: Tensor) -> Tensor:
        return self.usual.soft_loss(outputs, teacher)

    def plausible_labels(self, predictions: Tensor, y: Tensor, count: int) -> Tensor | None:
        return self.usual.plausible_labels(predictions, y, count)

    def perfect(self, y: Tensor) -> Tensor:
        return self.usual.perfect(y)

    def constant_guess(self) -> Tensor:
        return self.usual.constant_guess()


class _InOneShape(TorchFunctionMode):
    """Stops torch from broadcasting a column of outputs against a vector of targets."""

    def __init__(self, outputs: Tensor, y: Tensor) -> None:
        super().__init__()
        self.outputs, self.y = outputs, y

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        outputs, y = self.outputs, self.y
        meet = {id(outputs), id(y)} <= set(map(id, args))
        if meet and outputs.numel() == y.numel() and y.is_floating_point():
            args = [y.reshape(outputs.shape) if arg is y else arg for arg in args]
        return func(*args, **kwargs or {})


def _called(role: str, function: Measure, outputs: Tensor, y: Tensor) -> Any:
    try:
        with _InOneShape(outputs, y) if outputs.shape != y.shape else nullcontext():
            return function(outputs, y)
    except Exception as error:
        raise GltError(
            f"{role}(outputs, y) failed on outputs of {list(outputs.shape)} and y of "
            f"{list(y.shape)}, {y.dtype}: {type(error).__name__}: {error}"
        ) from error
