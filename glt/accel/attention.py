"""Attention scores straight from the rows of an arc's two ends, with no copy for each arc.

A transformer's is `(q_i * k_j).sum(-1)`, and GATv2's `(leaky_relu(x_i + x_j) * att).sum(-1)`.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from glt.accel.deferred import Deferred, is_pending, made, rule
from glt.accel.messages import Gathered
from glt.accel.pattern import first_order
from glt.graphs import kernels
from glt.graphs.operations import array, check_bounds, fits_kernels

MULTIPLY = (torch.mul, Tensor.mul, Tensor.__mul__)


class OfEnds(Deferred):
    """Two `Gathered` by heads, multiplied; or added, and then perhaps bent and weighted."""

    is_linear = False

    @staticmethod
    def outline(first: Tensor, *_: Any) -> tuple[Any, Tensor]:
        return first.shape, first

    def compute(self, first: Tensor, second: Tensor, adds: bool, slope: Any, att: Any) -> Tensor:
        out = made(first) + made(second) if adds else made(first) * made(second)
        out = out if slope is None else F.leaky_relu(out, slope)
        return out if att is None else out * att


def _joined(adds: bool, *args: Any, **others: Any) -> Tensor | None:
    if others or len(args) != 2 or not all(is_pending(side, Gathered) for side in args):
        return None
    is_plain = all(side.parts[2] is None and fits_kernels(side) for side in args)
    fits = is_plain and args[0].dim() == 3 and args[0].shape == args[1].shape
    return OfEnds(*args, adds, None, None) if fits else None


rule(*MULTIPLY)(lambda *args, **others: _joined(False, *args, **others))
rule(torch.add, Tensor.add, Tensor.__add__)(lambda *args, **others: _joined(True, *args, **others))


@rule(F.leaky_relu)
def _bent(x: Any, negative_slope: float = 0.01, inplace: bool = False) -> Tensor | None:
    if is_pending(x, OfEnds) and x.parts[2] and x.parts[3] is None and not inplace:
        return OfEnds(*x.checked_parts()[:3], negative_slope, None)
    return None


@rule(*MULTIPLY)
def _weighted(x: Any, att: Any = None, **others: Any) -> Tensor | None:
    if others or not is_pending(x, OfEnds) or x.parts[3] is None or x.parts[4] is not None:
        return None
    is_plain = isinstance(att, Tensor) and not isinstance(att, Deferred) and fits_kernels(att)
    fits = is_plain and att.shape == (1, *x.shape[1:])
    return OfEnds(*x.checked_parts()[:4], att) if fits else None


@rule(torch.sum, Tensor.sum)
def _summed(x: Any, dim: Any = None, *more: Any, **others: Any) -> Tensor | None:
    if more or others or dim not in (-1, 2) or not is_pending(x, OfEnds):
        return None
    first, second, adds, slope, att = x.checked_parts()
    if adds and att is None or not (first.pending and second.pending):
        return None
    (a, of_a, *_), (b, of_b, *_) = first.checked_parts(), second.checked_parts()
    check_bounds(of_a, len(a))
    check_bounds(of_b, len(b))
    return _Scores.apply(made(a), made(b), att, torch.stack([of_a, of_b]).long(), slope)


class _Scores(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, att: Any, ends: Tensor, slope: Any) -> Tensor:
        ctx.slope, out = slope, a.new_empty(ends.size(1), a.size(1))
        ctx.save_for_backward(a, b, att, ends)
        if att is None:
            kernels.dot_by_heads(*map(array, (*ends, a, b, out)))
        else:
            flat = map(array, (ends, a.flatten(1), b.flatten(1), att.flatten()))
            kernels.attention_scores(*flat, float(slope), array(out))
        return out

    @staticmethod
    @first_order
    def backward(ctx: Any, gradient: Tensor) -> tuple[Any, ...]:
        a, b, att, ends = ctx.saved_tensors
        of_a, of_b = a.new_zeros(a.shape), b.new_zeros(b.shape)
        if att is None:
            kernels.add_by_heads(*map(array, (ends[0], ends[1], gradient, b, of_a)))
            kernels.add_by_heads(*map(array, (ends[1], ends[0], gradient, a, of_b)))
            return of_a, of_b, None, None, None
        flat = map(array, (ends, a.flatten(1), b.flatten(1), att.flatten()))
        sums = map(array, (gradient, of_a.flatten(1), of_b.flatten(1)))
        of_att = kernels.attention_gradient(*flat, float(ctx.slope), *sums)
        return of_a, of_b, torch.from_numpy(of_att).to(att).view_as(att), None, None
