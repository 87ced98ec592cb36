"""The shortcuts of `messages.py` in torch's own operations, which `torch.export` can record."""

import copy
from collections.abc import Callable
from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Module

from glt.accel.layers import Shared, stand_in
from glt.accel.messages import scatter_pattern
from glt.accel.optional import GRAPH_ONCE, PRODUCTS
from glt.accel.pattern import Pattern


def with_sparse_products(module: Module) -> Module:
    """A copy for `torch.export`: it prepares a graph once, and never makes a row for each arc."""
    module, shared = copy.deepcopy(module), Shared((GRAPH_ONCE, PRODUCTS), _TracedMemo())
    for layer in module.modules():
        stand_in(layer, shared)
    return module


class _TracedPattern:
    """Stands for `Pattern`. A bag of embeddings is the quickest sparse product that torch has."""

    def __init__(self, rows: Tensor, columns: Tensor | None, shape: tuple[int, int]) -> None:
        self.rows, self.shape = rows, shape
        self.order = rows.int().sort().indices  # twice as fast as in 64 bits
        self.columns = self.order if columns is None else columns.index_select(0, self.order)
        self.sizes = rows.new_zeros(shape[0]).scatter_add(0, rows, torch.ones_like(rows))
        self.starts = self.sizes.cumsum(0) - self.sizes

    @cached_property
    def row_sizes(self) -> Tensor:
        return self.sizes.clamp(min=1)

    def mean(self, dense: Tensor) -> Tensor:
        return self.times(None, dense) / self.row_sizes[:, None]

    def largest(self, dense: Tensor) -> Tensor:
        return F.embedding_bag(self.columns, dense, self.starts, mode="max")

    def times(self, values: Tensor | None, dense: Tensor) -> Tensor:
        values = None if values is None else values.index_select(0, self.order)
        if values is None or values.dim() == 1:
            return self._sum(values, dense.flatten(1)).view(-1, *dense.shape[1:])
        return torch.stack(list(map(self._sum, values.unbind(1), dense.unbind(1))), dim=1)

    def _sum(self, values: Tensor | None, dense: Tensor) -> Tensor:
        values, dense = None if values is None else values.contiguous(), dense.contiguous()
        return F.embedding_bag(
            self.columns, dense, self.starts, mode="sum", per_sample_weights=values
        )


def _scatter_pattern(index: Tensor, count: int) -> _TracedPattern:
    return _TracedPattern(index, None, (count, index.size(0)))


class _TracedMemo:
    """Stands for `Memo`. A traced tensor has no values, so it is known by what it is a view of."""

    EQUALS: dict[Any, Any] = {Pattern: _TracedPattern, scatter_pattern: _scatter_pattern}

    def __init__(self) -> None:
        self._entries: dict[str, Any] = {}

    def enter(self, layer: object) -> None:
        """There is only one pass."""

    def __call__(self, function: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
        key = repr((function, *keywords, *map(_mark_of, (*args, *keywords.values()))))
        result, marks, _ = self._entries.get(key, (None, None, None))
        if marks != _marks_of(result):  # it is new, or was changed in place
            result = self.EQUALS.get(function, function)(*args, **keywords)
            self._entries[key] = result, _marks_of(result), (args, keywords)
        return result


def _mark_of(value: Any) -> Any:
    if not isinstance(value, Tensor):
        return value
    base = value if value._base is None else value._base
    return id(base), value._version, value.shape, value.stride(), value.storage_offset()


def _marks_of(result: Any) -> str:
    return repr(list(map(_mark_of, result if isinstance(result, tuple) else [result])))
