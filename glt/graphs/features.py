"""A feature matrix in any of its forms: dense, mapped from a file, or sparse by rows (CSR).

A large one is read a block of rows at a time, and is never copied in memory.
"""

import copy
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import scipy.sparse
import torch
from torch import Tensor

from glt.system.memory import empty_array

BLOCK = 2**22  # values
SPARSE_FROM = 50_000_000  # values, with the zeros
SPARSE_BELOW = 0.15  # share of non-zeros up to which a sparse product beats a dense one
NARROWEST = 32  # columns, below which a sparse product gains nothing
MOST_DENSE = 2_000_000_000  # values that a user's code is handed in dense form


def csr(starts: Tensor, columns: Tensor, values: Tensor, width: int) -> Tensor:
    with warnings.catch_warnings(action="ignore"):  # "CSR support is in beta"
        return torch.sparse_csr_tensor(
            starts.long(), columns.long(), values, (len(starts) - 1, width), check_invariants=False
        )


def from_scipy(matrix: Any) -> Tensor:
    """Sparse if it is large, and otherwise dense."""
    rows = scipy.sparse.csr_array(matrix)
    is_sparse = stays_sparse(rows.shape[0] * rows.shape[1], rows.nnz)
    return as_csr(rows) if is_sparse else torch.from_numpy(rows.toarray())


def as_csr(rows: Any) -> Tensor:
    rows.sum_duplicates()
    rows.eliminate_zeros()
    starts, columns, values = map(torch.from_numpy, (rows.indptr, rows.indices, rows.data))
    return csr(starts, columns, values, rows.shape[1])


def to_scipy(x: Tensor) -> Any:
    parts = (x.values(), x.col_indices(), x.crow_indices())
    return scipy.sparse.csr_array(tuple(part.numpy() for part in parts), shape=x.shape)


def stays_sparse(values: int, non_zeros: int) -> bool:
    return values >= SPARSE_FROM and non_zeros < SPARSE_BELOW * values


def count_non_zeros(x: Tensor) -> int:
    return int((x.values() if x.is_sparse_csr else x).count_nonzero())


def blocks(x: Tensor, mask: Tensor | None = None) -> Iterator[Tensor]:
    """Dense rows, in order: all, or those of the `mask`."""
    step = max(1, BLOCK // max(1, x.shape[1:].numel()))
    for first in range(0, len(x), step):
        rows = rows_of(x, span := slice(first, first + step)).to_dense()
        if mask is None or mask[span].any():
            yield rows if mask is None else rows[mask[span]]


def map_rows(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """The float32 result of a function that takes each row on its own."""
    out, done = torch.from_numpy(empty_array(x.shape, "float32")), 0
    for block in blocks(x):
        out[done : done + len(block)] = function(block)
        done += len(block)
    return out


def as_float(x: Tensor) -> Tensor:
    is_ready = x.is_sparse_csr or (x.dtype == torch.float32 and x.is_contiguous())
    return x.float() if is_ready else map_rows(Tensor.float, x)


def rows_of(x: Tensor, index: Tensor | slice) -> Tensor:
    """`x[index]`, for a sparse `x` too."""
    if not x.is_sparse_csr:
        is_numbers = isinstance(index, Tensor) and index.dtype == torch.long
        return x.index_select(0, index.to(x.device)) if is_numbers else x[index]  # type: ignore[union-attr]
    starts, entries = entries_of_rows(x.crow_indices(), index)
    return csr(starts, x.col_indices()[entries], x.values()[entries], x.size(1))


def entries_of_rows(starts: Tensor, index: Tensor | slice) -> tuple[Tensor, Tensor]:
    """For some rows of a CSR matrix: where each starts among them, and all their entries."""
    first = starts[:-1][index]
    sizes = starts[1:][index] - first
    new_starts = torch.cat([sizes.new_zeros(1), sizes.cumsum(0)])
    shifts = (first - new_starts[:-1]).repeat_interleave(sizes)
    return new_starts, shifts + torch.arange(len(shifts), device=shifts.device)


def for_user_code(data: Any) -> Any:
    """A copy of its own, with the dense features that PyG code expects, if they can be had."""

    def copied(tensor: Tensor) -> Tensor:
        is_dense_enough = tensor.is_sparse_csr and tensor.numel() <= MOST_DENSE
        return tensor.to_dense() if is_dense_enough else tensor.clone()

    return copy.copy(data).apply(copied)


def is_sparse_enough(x: Tensor) -> bool:
    is_wide = x.dim() == 2 and x.size(1) >= NARROWEST
    return is_wide and bool(x.count_nonzero() < SPARSE_BELOW * x.numel())
