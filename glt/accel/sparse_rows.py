"""Features that are mostly zeros, which stay sparse through dropout and linear layers."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from glt.accel.deferred import Deferred, is_pending, made, rule
from glt.accel.memo import version
from glt.accel.pattern import Pattern
from glt.graphs.features import entries_of_rows, is_sparse_enough
from glt.graphs.operations import quick_dropout

Parts = tuple[Pattern, Tensor, Tensor | None]  # with the dense matrix, if it is at hand


class SparseRows(Deferred):
    used = False

    @staticmethod
    def outline(pattern: Pattern, values: Tensor, _: Tensor | None) -> tuple[Any, Tensor]:
        return pattern.shape, values

    def compute(self, pattern: Pattern, values: Tensor, dense: Tensor | None) -> Tensor:
        if dense is not None:
            return dense
        places = (pattern.rows, pattern.columns)
        return values.new_zeros(pattern.shape).index_put_(places, values, accumulate=True)

    @property
    def pending(self) -> bool:
        dense = self.parts[2]
        return super().pending or (dense is not None and version(dense) == self._versions[2])

    def project(self, weight: Tensor) -> Tensor:
        self.used = True
        return self.parts[0].times(self.parts[1], weight)


def sparse_parts(x: Tensor) -> Parts | None:
    """The pattern and values of a sparse matrix, or of a dense one that is mostly zeros."""
    if x.dim() != 2 or not x.is_floating_point() or x.requires_grad:
        return None
    if x.layout == torch.sparse_csr:
        return Pattern.of_csr(x.crow_indices(), x.col_indices(), x.size(1)), x.values(), None
    if x.layout != torch.strided:
        entries = x.to_sparse_coo().coalesce()
        return Pattern(*entries.indices(), (len(x), x.size(1))), entries.values(), None  # type: ignore[call-arg]
    if not is_sparse_enough(x):
        return None
    rows, columns = x.nonzero().T.contiguous()
    return Pattern(rows, columns, (len(x), x.size(1))), x[rows, columns], x


def take_rows(x: Any, index: Tensor | slice) -> Tensor:
    """`x[index]`, which stays sparse if `x` is."""
    if not is_pending(x, SparseRows) or x.parts[0].csr is None:
        return made(x)[index] if isinstance(index, slice) else made(x).index_select(0, index)
    (starts, columns), values = x.parts[0].csr, x.parts[1]
    starts, entries = entries_of_rows(starts, index)
    x.used = True
    return SparseRows(Pattern.of_csr(starts, columns[entries], x.size(1)), values[entries], None)


@rule(F.dropout)
def _dropout(x: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Any:
    if not training or p == 0:
        return x
    if inplace or not x.is_linear:
        return None
    if not is_pending(x, SparseRows):
        return quick_dropout(x.made(), p)
    x.used = True
    return SparseRows(x.parts[0], quick_dropout(x.parts[1], p), None)


@rule(F.normalize)
def _normalize(x: Any, p: float = 2.0, dim: int = 1, eps: float = 1e-12, out: Any = None) -> Any:
    if not is_pending(x, SparseRows) or p not in (1, 2) or dim not in (1, -1) or out is not None:
        return None
    pattern, values, _ = x.parts
    norms = values.new_zeros(len(x)).index_add_(0, pattern.rows, values.abs() ** p) ** (1 / p)
    x.used = True
    return SparseRows(pattern, values / norms.clamp(min=eps).index_select(0, pattern.rows), None)


@rule(Tensor.float, Tensor.contiguous)
def _as_it_is(x: Any, **options: Any) -> Any:
    return x if not options and is_pending(x, SparseRows) and x.dtype == torch.float32 else None
