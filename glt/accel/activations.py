"""Batch norm, ReLU, dropout and a residual sum, in one pass over memory rather than four."""

from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from glt.accel.deferred import Deferred, is_pending, made, rule
from glt.accel.fused import activation as kernels
from glt.accel.fused.machine import torch_threads
from glt.accel.pattern import first_order, unobserved
from glt.graphs.kernels import Array
from glt.graphs.operations import Draw, array, dropout_draw, fits_kernels, quick_dropout

KEEP_ALL, NONE = (0, 0, 0.0), np.empty(0, np.float32)


class Steps(NamedTuple):
    moments: Array | None = None  # [2, units]: the norm's mean, and 1 / its deviation
    of_batch: bool = False  # they are the batch's own, and so have a gradient
    relu: bool = False
    draw: Draw = KEEP_ALL


class Activated(Deferred):
    """`x` with the norm's weight and bias, and the steps that are still to be applied."""

    is_linear = False

    @staticmethod
    def outline(x: Tensor, *_: Any) -> tuple[Any, Tensor]:
        return x.shape, x

    def compute(self, x: Tensor, weight: Any, bias: Any, steps: Steps) -> Tensor:
        if steps.moments is None and steps.draw == KEEP_ALL:
            with torch._C.DisableTorchFunction():
                return x.relu()
        return _Fused.apply(x, weight, bias, None, steps)


@unobserved
def _fits(x: Any) -> bool:
    is_matrix = type(x) is Tensor and x.dim() == 2 and x.layout == torch.strided
    return is_matrix and fits_kernels(x) and len(x) > 1 and 0 < x.numel() < 2**32


def relu(x: Any, inplace: bool = False) -> Tensor | None:
    if inplace:
        return None
    if is_pending(x, Activated) and not x.parts[3].relu:
        *parts, steps = x.checked_parts()
        return Activated(*parts, steps._replace(relu=True))
    return Activated(x, None, None, Steps(relu=True)) if _fits(x := made(x)) else None


def batch_norm(x: Any, mean: Any, variance: Any, **how: Any) -> Tensor | None:
    """The running statistics move now, as they would without this."""
    weight, bias, of_batch = how["weight"], how["bias"], how["training"]
    if not (_fits(x := made(x)) and weight is not None and bias is not None):
        return None
    with torch._C.DisableTorchFunction():
        if not (fits_kernels(weight) and weight.shape == x.shape[1:]):
            return None
        mean, variance = (NONE, NONE) if mean is None else (array(mean), array(variance))
        momentum, eps = float(how["momentum"]), float(how["eps"])
        with torch_threads():
            scaling = kernels.moments(array(x), mean, variance, of_batch, momentum, eps)
    return Activated(x, weight, bias, Steps(scaling, of_batch))


STARTS = {F.batch_norm: batch_norm, F.relu: relu, torch.relu: relu, Tensor.relu: relu}


@rule(F.dropout)
def _dropout(x: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Any:
    if not (isinstance(x, Activated) and training and 0 < p < 1 and not inplace):
        return None
    if not (x.pending and x.parts[3].relu and x.parts[3].draw == KEEP_ALL):
        return quick_dropout(x.made(), p)
    *parts, steps = x.checked_parts()
    return Activated(*parts, steps._replace(draw=dropout_draw(p)))


@rule(torch.add, Tensor.add, Tensor.__add__, Tensor.__radd__)
def _add(*args: Any, **others: Any) -> Tensor | None:
    if others or len(args) != 2 or args[0] is args[1]:
        return None
    ours, other = args if is_pending(args[0], Activated) else args[::-1]
    if not (is_pending(ours, Activated) and _fits(other := made(other))):
        return None
    x, weight, bias, steps = ours.checked_parts()
    is_usual = other.shape == x.shape and ours._tracks == torch.is_grad_enabled()
    return _Fused.apply(x, weight, bias, other, steps) if is_usual else None


class _Fused(torch.autograd.Function):
    @staticmethod
    @unobserved
    def forward(ctx: Any, x: Tensor, weight: Any, bias: Any, added: Any, steps: Steps) -> Tensor:
        norm = np.zeros((4, x.size(1)), np.float32)
        norm[1:3] = 1
        if steps.moments is not None:
            norm[:2], norm[2], norm[3] = steps.moments, array(weight), array(bias)
        ctx.steps, ctx.norm, out = steps, norm, x.new_empty(x.shape)
        ctx.save_for_backward(x)
        more = NONE if added is None else _flat(added)
        with torch_threads():
            kernels.forward(_flat(x), norm, steps.relu, steps.draw, more, _flat(out))
        return out

    @staticmethod
    @first_order
    def backward(ctx: Any, gradient: Tensor) -> tuple[Any, ...]:
        (x,), steps = ctx.saved_tensors, ctx.steps
        with torch._C.DisableTorchFunction(), torch_threads():
            out, how = x.new_empty(x.shape), (ctx.norm, steps.relu, steps.draw, steps.of_batch)
            of_norm = kernels.backward(_flat(x), *how, _flat(gradient), _flat(out))
            of_norm = [None] * 2 if steps.moments is None else torch.from_numpy(of_norm).float()
            return out, *of_norm, gradient if ctx.needs_input_grad[3] else None, None


def _flat(tensor: Tensor) -> Array:
    return array(tensor).reshape(-1)
