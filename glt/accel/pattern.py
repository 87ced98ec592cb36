"""Sparse matrix products, differentiable in the values too."""

from collections.abc import Callable
from functools import cached_property, wraps
from typing import Any, TypeVar, cast

import torch
from torch import Tensor
from torch._C import DisableTorchFunction

from glt.accel.memo import is_private, made_private, mark_of
from glt.graphs import kernels
from glt.graphs.operations import array, check_bounds, fits_kernels

F = TypeVar("F", bound=Callable[..., Any])
NARROW = 4


def unobserved(function: F) -> F:
    """Spares each small step inside its way through a torch mode. Nothing deferred is made."""

    @wraps(function)
    def directly(*args: Any, **keywords: Any) -> Any:
        with DisableTorchFunction():
            return function(*args, **keywords)

    return cast(F, directly)


def first_order(backward: F) -> F:
    """torch's `once_differentiable` lets `autograd.grad` miss a second derivative in silence."""

    @wraps(backward)
    def checked(*args: Any) -> Any:
        if torch.is_grad_enabled():
            raise RuntimeError("The shortcuts have no second derivative.")
        return backward(*args)

    return cast(F, checked)


class Pattern:
    """The places of a sparse matrix's entries, in any order. Each product supplies the values."""

    _last_sorted: tuple[Any, ...] = (None,)

    def __init__(self, rows: Tensor, columns: Tensor, shape: tuple[int, int]) -> None:
        self.rows, self.columns, self.shape = rows.long(), columns.long(), shape
        if rows.shape != columns.shape:
            raise RuntimeError("A layer made more or fewer messages than it has arcs.")
        for index, count in zip((rows, columns), shape, strict=True):
            check_bounds(index, count)

    @classmethod
    def of_csr(cls, starts: Tensor, columns: Tensor, width: int) -> "Pattern":
        """From CSR row pointers and columns, which need no sorting."""
        pattern = cls.__new__(cls)
        pattern.shape = (starts.size(0) - 1, width)
        check_bounds(columns, width)
        check_bounds(starts, len(columns) + 1)
        pattern.columns = columns.long()
        vars(pattern)["_by_row"] = None, pattern.columns, starts.long()
        return pattern

    @cached_property
    def rows(self) -> Tensor:
        return torch.repeat_interleave(self._by_row[2].diff())

    @cached_property
    def transposed(self) -> "Pattern":
        return Pattern(self.columns, self.rows, (self.shape[1], self.shape[0]))

    @cached_property
    def _by_row(self) -> tuple[Tensor | None, Tensor, Tensor]:
        """The order of the entries, unless they are in it; their columns; where each row starts."""
        if self.rows.is_cpu:
            order, starts = map(
                torch.from_numpy, kernels.counting_sort(array(self.rows), self.shape[0])
            )
        else:
            rows, order = self.rows.sort(stable=True)
            starts = torch.searchsorted(rows, torch.arange(self.shape[0] + 1, device=rows.device))
        if self.rows.is_cpu and (self.rows.diff() >= 0).all():
            return None, self.columns.contiguous(), starts
        return order, self.columns.index_select(0, order), starts

    @property
    def csr(self) -> tuple[Tensor, Tensor] | None:
        """Where each row starts, and the columns, if the entries are in the order of their rows."""
        order, columns, starts = self._by_row
        return (starts, columns) if order is None else None

    @cached_property
    def row_sizes(self) -> Tensor:
        """The number of entries in each row, but at least 1."""
        return self._by_row[2].diff().clamp(min=1)

    @cached_property
    def _shares(self) -> Tensor:
        return made_private(self.row_sizes.reciprocal().index_select(0, self.rows))

    def mean(self, dense: Tensor) -> Tensor:
        """Each row's mean over its entries' rows of `dense`."""
        return self.times(self._shares, dense)

    @unobserved
    def largest(self, dense: Tensor) -> Tensor:
        """Each row's maximum over its entries' rows of `dense`, which must fit the kernels."""
        return _Largest.apply(self._by_row[2], self._by_row[1], dense)

    @unobserved
    def times(self, values: Tensor | None, dense: Tensor) -> Tensor:
        """With `values` of [entries, heads], `dense` is [columns, heads, units]. None means 1s."""
        entries = self.columns.size(0) if values is None else values.size(0)
        if (entries, dense.size(0)) != (self.columns.size(0), self.shape[1]):
            raise RuntimeError(
                "A sparse product needs a value for each entry and a row for each column."
            )
        learned = dense.requires_grad or (values is not None and values.requires_grad)
        if learned and torch.is_grad_enabled():
            return _Product.apply(self, values, dense)
        return self._product(values, dense)

    def _product(self, values: Tensor | None, dense: Tensor) -> Tensor:
        shape = (self.shape[0], *dense.shape[1:])
        if not dense.numel():
            return dense.new_zeros(shape)
        if values is not None and values.dim() == 2:
            if not fits_kernels(dense):
                messages = values[:, :, None] * dense.index_select(0, self.columns)
                return dense.new_zeros(shape).index_add_(0, self.rows, messages)
            out = dense.new_zeros(shape)
            kernels.add_by_heads(*map(array, (self.rows, self.columns, values, dense, out)))
            return out
        (_, columns, starts), values = (
            self._by_row,
            None if values is None else self._sorted(values),
        )
        if dense.dim() == 2 and shape[1] <= NARROW and values is not None and fits_kernels(dense):
            out = dense.new_empty(shape)
            kernels.narrow_product(*map(array, (starts, columns, values, dense, out)))
            return out
        # This kernel takes about half as long as torch's own sparse product.
        table = dense.detach().contiguous().view(len(dense), -1)
        bags = torch.embedding_bag(table, columns, starts, False, 0, False, values, True)[0]
        return bags if dense.dim() == 2 else bags.view(shape).clone()

    def _sorted(self, values: Tensor) -> Tensor:
        if (order := self._by_row[0]) is None:
            return values.detach()
        if values.requires_grad or not is_private(values):
            return values.detach().index_select(0, order)
        if (mark := mark_of(values)) != (last := self._last_sorted)[0]:
            last = self._last_sorted = mark, values, values.index_select(0, order)
        return last[2]

    @unobserved
    def _transposed_product(self, values: Tensor | None, gradient: Tensor) -> Tensor:
        """The backward product, which skips the rows of the gradient that are all zero."""
        one_head = gradient.dim() == 2 and fits_kernels(gradient) and gradient.numel()
        rows = kernels.rows_in_use(array(gradient), len(gradient) // 3) if one_head else None
        if rows is None or len(rows) > len(gradient) / 3:
            return self.transposed._product(values, gradient)
        (_, columns, starts), out = (
            self._by_row,
            gradient.new_zeros(self.shape[1], gradient.size(1)),
        )
        weights = gradient.new_ones(len(columns)) if values is None else self._sorted(values)
        kernels.spread_rows(rows, *map(array, (starts, columns, weights, gradient, out)))
        return out

    @unobserved
    def _dots(self, a: Tensor, b: Tensor, heads: int) -> Tensor:
        a, b = (side.reshape(len(side), heads, side.shape[1:].numel() // heads) for side in (a, b))
        if not fits_kernels(a):
            return (a.index_select(0, self.rows) * b.index_select(0, self.columns)).sum(dim=2)
        out = a.new_empty(len(self.rows), heads)
        kernels.dot_by_heads(*map(array, (self.rows, self.columns, a, b, out)))
        return out


class _Largest(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, starts: Tensor, columns: Tensor, dense: Tensor) -> Tensor:
        out = dense.new_empty(len(starts) - 1, dense.size(1))
        kernels.largest_of_rows(*map(array, (starts, columns, dense, out)))
        ctx.save_for_backward(starts, columns, dense, out)
        return out

    @staticmethod
    @first_order
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, None, Tensor]:
        saved = ctx.saved_tensors
        out = gradient.new_zeros(saved[2].shape)
        kernels.largest_gradient(*map(array, (*saved, gradient, out)))
        return None, None, out


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pattern: Pattern, values: Tensor | None, dense: Tensor) -> Tensor:
        ctx.pattern = pattern
        ctx.save_for_backward(values, dense if ctx.needs_input_grad[1] else None)
        return pattern._product(values, dense)

    @staticmethod
    @first_order
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor | None, Tensor | None]:
        values, dense = ctx.saved_tensors  # this may make a checkpoint recompute, so modes stay on
        pattern, gradient, d_values, d_dense = ctx.pattern, gradient.contiguous(), None, None
        if ctx.needs_input_grad[1]:
            d_values = pattern._dots(gradient, dense, values.shape[1:].numel()).view_as(values)
        if ctx.needs_input_grad[2]:
            d_dense = pattern._transposed_product(values, gradient)
        return None, d_values, d_dense
