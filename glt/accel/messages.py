"""Messages that are weighted copies of rows, summed by one sparse product and never made."""

from typing import Any

import torch
from torch import Tensor

from glt.accel.deferred import Deferred, is_pending, made, projected, rule
from glt.accel.memo import Memo
from glt.accel.pattern import Pattern, unobserved
from glt.graphs.operations import fits_kernels

WIDE = 128  # from this width on, a sum waits to see whether a linear layer narrows it


class Gathered(Deferred):
    """`weight * rows[index]`. The weight is None, one for each message, or one for each head."""

    @staticmethod
    def outline(rows: Tensor, index: Tensor, *_: Any) -> tuple[Any, Tensor]:
        return (index.size(0), *rows.shape[1:]), rows

    def compute(self, rows: Tensor, index: Tensor, weight: Tensor | None, memo: Memo) -> Tensor:
        copies = _Gather.apply(made(rows), index, memo)
        if weight is None:
            return copies
        return copies * weight.view(*weight.shape, *[1] * (copies.dim() - weight.dim()))


class _Gather(torch.autograd.Function):
    """torch's own backward pass adds row by row."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, index: Tensor, memo: Memo) -> Tensor:
        ctx.scatter = lambda: memo(scatter_pattern, index, len(rows))
        return rows.index_select(0, index)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return ctx.scatter().times(None, gradient), None, None


def scatter_pattern(index: Tensor, count: int) -> Pattern:
    return Pattern(index, torch.arange(len(index), device=index.device), (count, len(index)))


class Summed(Deferred):
    """Each node's sum or mean of its messages."""

    @staticmethod
    def outline(rows: Tensor, pattern: Pattern, *_: Any) -> tuple[Any, Tensor]:
        return (pattern.shape[0], *rows.shape[1:]), rows

    def compute(self, rows: Tensor, pattern: Pattern, weight: Tensor | None, mean: bool) -> Tensor:
        return _summed(made(rows), pattern, weight, mean)

    def project(self, weight: Tensor) -> Tensor:
        rows, *how = self.checked_parts()
        if weight.size(1) >= len(weight) and not is_pending(rows):
            return super().project(weight)
        return _summed(projected(rows, weight), *how)


class Combined(Deferred):
    """`a * first`, or `first + second`, as in GIN's sum of a node and its neighbours."""

    @staticmethod
    def outline(_: Any, first: Tensor, *__: Any) -> tuple[Any, Tensor]:
        return first.shape, first

    def compute(self, a: Any, first: Tensor, second: Tensor | None) -> Tensor:
        return a * made(first) if second is None else made(first) + made(second)

    def project(self, weight: Tensor) -> Tensor:
        a, first, second = self.checked_parts()
        if second is None:
            return a * projected(first, weight)
        return projected(first, weight) + projected(second, weight)


def summed(messages: Any, index: Tensor, count: int, mean: bool, memo: Memo) -> Tensor:
    if not is_pending(messages, Gathered):
        return _summed(made(messages), memo(scatter_pattern, index, count), None, mean)
    rows, columns, weight, _ = messages.checked_parts()
    return sum_over(rows, memo(Pattern, index, columns, (count, rows.size(0))), weight, mean)


def largest(messages: Any, index: Tensor, count: int, memo: Memo) -> Tensor | None:
    if not is_pending(messages, Gathered):
        return None
    rows, columns, weight, _ = messages.checked_parts()
    fits = fits_kernels(rows) or torch.compiler.is_compiling()
    if weight is not None or rows.dim() != 2 or not fits:
        return None
    return memo(Pattern, index, columns, (count, rows.size(0))).largest(made(rows))


def sum_over(rows: Tensor, pattern: Pattern, weight: Tensor | None, mean: bool) -> Tensor:
    waits_for_free = is_pending(rows) or torch.compiler.is_compiling()
    if rows.dim() == 2 and (waits_for_free or rows.size(1) >= WIDE):
        return Summed(rows, pattern, weight, mean)
    return _summed(made(rows), pattern, weight, mean)


def _summed(rows: Tensor, pattern: Pattern, weight: Tensor | None, mean: bool) -> Tensor:
    if mean and weight is None and rows.dim() == 2 and rows.dtype == torch.float32:
        return pattern.mean(rows)
    total = pattern.times(weight, rows)
    return total / pattern.row_sizes.view(-1, *[1] * (rows.dim() - 1)) if mean else total


@rule(torch.mul, Tensor.mul, Tensor.__mul__, Tensor.__rmul__)
@unobserved
def _mul(*args: Any, **others: Any) -> Tensor | None:
    if others or all(isinstance(side, Deferred) for side in args):
        return None
    ours, factor = args if isinstance(args[0], Deferred) else args[::-1]
    is_tensor = isinstance(factor, Tensor)
    if not ours.pending or (
        is_tensor and (factor.dtype != ours.dtype or factor.dim() > ours.dim())
    ):
        return None
    if not isinstance(ours, Gathered):
        is_number = factor.numel() == 1 if is_tensor else isinstance(factor, int | float)
        return Combined(factor, ours, None) if is_number else None
    for kept in range(1, ours.dim()) if is_tensor else ():
        if factor.shape == (*ours.shape[:kept], *[1] * (ours.dim() - kept)):
            rows, index, weight, memo = ours.checked_parts()
            factor = factor.reshape(ours.shape[:kept])
            if weight is not None and weight.dim() != factor.dim():
                weight, factor = (w if w.dim() == 2 else w[:, None] for w in (weight, factor))
            return Gathered(rows, index, factor if weight is None else weight * factor, memo)
    return None


@rule(torch.add, Tensor.add, Tensor.__add__, Tensor.__radd__)
def _add(*args: Any, **others: Any) -> Tensor | None:
    if others or len(args) != 2 or not any(is_pending(side, Summed) for side in args):
        return None
    first, second = args
    alike = all(isinstance(side, Tensor) for side in args) and first.shape == second.shape
    return Combined(1, first, second) if alike and first.dtype == second.dtype else None
