"""What a training step changes: the surviving weights, or real-valued masks with them."""

from collections.abc import Callable
from inspect import signature
from typing import Any, cast

import torch
from torch import Tensor
from torch.optim import Adam, Optimizer
from torch.optim.lr_scheduler import ReduceLROnPlateau

from glt.errors import GltError
from glt.graphs.masks import Masks, Tensors
from glt.training.bound_model import BoundModel
from glt.training.engine import Recipe, TrainingStep


class Weights:
    """Optimiser steps in which a pruned weight gets no gradient and stays zero."""

    is_done = False

    def __init__(self, net: BoundModel, masks: Tensors, recipe: Recipe) -> None:
        self.net, user = net, recipe.user
        named = dict(net.module.named_parameters())
        self.masked = [(named[k], m.to(named[k])) for k, m in masks.items() if not m.all()]
        learned = [weight for weight in named.values() if weight.requires_grad]
        self.is_users = user.optimizer is not None
        self.optimizer = _made("optimizer", user.optimizer, learned) or _adam(learned, recipe)
        self.scheduler = _made("scheduler", user.scheduler, self.optimizer)

    def watched(self) -> Tensors:
        return self.net.module.state_dict()

    def step(self, loss: Callable[[], Tensor]) -> Tensor:
        def with_gradients() -> Tensor:
            self.net.module.zero_grad()
            self._keep_zeros()
            self.net.backward(value := loss())
            for weight, mask in self.masked:
                if weight.grad is not None:
                    weight.grad = weight.grad.to_dense().mul_(mask)
            return value.detach()

        if self.is_users and _needs_closure(self.optimizer):
            value = cast(Any, self.optimizer).step(with_gradients)
        else:
            value = with_gradients()
            self.optimizer.step()
        self._keep_zeros()
        return value

    def _keep_zeros(self) -> None:
        for weight, mask in self.masked if self.is_users else ():  # Adam leaves them at zero
            weight.data.mul_(mask)

    def end_steps(self) -> None:
        """Each step was complete."""

    def end_epoch(self, val_loss: Callable[[], Tensor], val_gain: Tensor) -> None:
        if isinstance(self.scheduler, ReduceLROnPlateau):
            self.scheduler.step(float(val_loss() if self.scheduler.mode == "min" else val_gain))
        elif self.scheduler:
            self.scheduler.step()


class SoftMasks:
    """UGS's joint training. The model holds weight × mask, so a recomputed layer sees it too."""

    is_done = False

    def __init__(
        self, net: BoundModel, start: Masks, recipe: Recipe, edge_l1: float | None, weight_l1: float
    ) -> None:
        self.net, self.edge_l1, self.weight_l1 = net, edge_l1, weight_l1
        named, device = dict(net.module.named_parameters()), net.sampler.data.x.device
        self.masks = {name: mask.to(named[name]) for name, mask in start.weights.items()}
        self.products = {name: named[name] for name in self.masks}
        self.weights = {name: named[name].detach().clone() for name in self.masks}
        self.edges, self.steps = start.edges.to(device), 0
        learned = [self.weights.get(name, p) for name, p in named.items() if p.requires_grad]
        learned += self.masks.values()
        for product in self.products.values():
            product.requires_grad_()
        if edge_l1 is not None:
            net.soften(self.edges.requires_grad_())
            self.of_edges = _adam([self.edges], recipe)
        self.optimizer = _adam(learned, recipe)
        self._multiply()

    def watched(self) -> Tensors:
        return self.masks | {"": self.edges}

    def step(self, loss: Callable[[], Tensor]) -> Tensor:
        """A pruned weight and its mask are both zero, so neither gets a gradient."""
        self.net.module.zero_grad()
        self.net.backward(value := loss())
        for name, mask in self.masks.items():
            gradient, weight = self.products[name].grad, self.weights[name]
            mask.grad, weight.grad = self.weight_l1 * mask.sign(), None
            if gradient is not None:
                gradient = gradient.to_dense()
                mask.grad, weight.grad = mask.grad.add_(gradient * weight), gradient * mask
        self.optimizer.step()
        self._multiply()
        self.steps += 1
        return value.detach()

    def end_steps(self) -> None:
        """The edges take one step an epoch, by the mean gradient, since a batch has few of them."""
        if self.edge_l1 is not None:
            penalty = self.edge_l1 * self.edges.detach().sign()
            self.net.edge_gradient().div_(self.steps).add_(penalty)
            self.of_edges.step()
        self.edges.grad, self.steps = None, 0

    @torch.no_grad()
    def _multiply(self) -> None:
        for name, product in self.products.items():
            torch.mul(self.weights[name], self.masks[name], out=product)

    def end_epoch(self, val_loss: Callable[[], Tensor], val_gain: Tensor) -> None:
        """Mask learning has no scheduler."""


def _adam(learned: list[Any], recipe: Recipe) -> Optimizer:
    return Adam(learned, recipe.lr, weight_decay=recipe.weight_decay, fused=True)


def _made(role: str, make: Callable[[Any], Any] | None, argument: Any) -> Any:
    if make is None:
        return None
    takes = "parameters" if role == "optimizer" else "optimizer"
    try:
        made = make(argument)
    except Exception as error:
        raise GltError(f"{role}({takes}) failed: {type(error).__name__}: {error}") from error
    if not hasattr(made, "step"):
        raise GltError(f"{role}({takes}) returned {type(made).__name__}, and not a torch {role}.")
    return made


def _needs_closure(optimizer: Optimizer) -> bool:
    closure = signature(type(optimizer).step).parameters.get("closure")
    return closure is not None and closure.default is closure.empty


class Hooked(Weights):
    """The hook gets CPU tensors: on a CPU the model's own, and otherwise copies."""

    def __init__(
        self, net: BoundModel, masks: Masks, recipe: Recipe, val_score: Callable[[], float]
    ) -> None:
        super().__init__(net, masks.weights, recipe)
        assert recipe.on_step
        self.hook, self.val_score, self.epoch = recipe.on_step, val_score, 1
        self.named = {name: net.module.get_parameter(name) for name in masks.weights}
        self.alive, self.edges = masks.edges.nonzero().flatten(), None
        if recipe.soft_edges:
            self.edges = torch.ones(len(self.alive))
            self.all_edges = masks.edges.to(net.sampler.data.x.device, torch.float)
            net.soften(self.all_edges.requires_grad_())

    def step(self, loss: Callable[[], Tensor]) -> Tensor:
        value = super().step(loss)
        if not value.isfinite():  # which the engine reports
            self.is_done = True
            return value
        weights = {name: weight.detach().cpu() for name, weight in self.named.items()}
        gradients = {
            name: torch.zeros(weight.shape) if weight.grad is None else weight.grad.to_dense().cpu()
            for name, weight in self.named.items()
        }
        of_edges = None if self.edges is None else self.net.edge_gradient().cpu()[self.alive]

        def val_score() -> float:
            self._take(step)
            return self.val_score()

        step = TrainingStep(self.epoch, weights, gradients, self.edges, of_edges, val_score)
        self.is_done = bool(self.hook(step))
        self._take(step)
        self.net.module.train()  # the hook may have validated
        return value

    @torch.no_grad()
    def _take(self, step: TrainingStep) -> None:
        for name, parameter in self.named.items():
            parameter.copy_(step.weights[name])
        for weight, mask in self.masked:
            weight.mul_(mask)
        if self.edges is not None and step.edges is not None:
            self.all_edges[self.alive] = self.edges.copy_(step.edges).to(self.all_edges)
            self.all_edges.grad = None

    def end_steps(self) -> None:
        self.epoch += 1
