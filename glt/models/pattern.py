"""Sparse matrix products in plain torch, differentiable in the values too."""

import warnings
from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor


class Pattern:
    """Where a sparse matrix has entries. It is sorted once, both ways, and the values may vary."""

    def __init__(self, rows: Tensor, columns: Tensor, shape: tuple[int, int]) -> None:
        keys, self.entry = (rows * shape[1] + columns).unique(return_inverse=True)
        self.rows, self.columns, self.shape = keys // shape[1], keys % shape[1], shape
        self.starts = torch.searchsorted(self.rows, torch.arange(shape[0] + 1, device=rows.device))

    def merged(self, values: Tensor) -> Tensor:
        """`values` in this pattern's order, with those of repeated entries added."""
        return values.new_zeros(len(self.rows)).index_add(0, self.entry, values)

    def csr(self, merged: Tensor) -> Tensor:
        with warnings.catch_warnings(action="ignore"):  # "CSR support is in beta"
            return torch.sparse_csr_tensor(
                self.starts, self.columns, merged, self.shape, check_invariants=False
            )

    @cached_property
    def transposed(self) -> "Pattern":
        return Pattern(self.columns, self.rows, (self.shape[1], self.shape[0]))

    def product(self, merged: Tensor, dense: Tensor) -> Tensor:
        """`csr(merged) @ dense`, by a kernel that takes about half as long on a CPU."""
        return F.embedding_bag(
            self.columns,
            dense.contiguous(),
            self.starts[:-1],
            mode="sum",
            per_sample_weights=merged,
        )

    def times(self, merged: Tensor, dense: Tensor) -> Tensor:
        return _Product.apply(self, merged, dense)


class _Product(torch.autograd.Function):
    """torch's own backward pass sorts the matrix anew at every step."""

    @staticmethod
    def forward(ctx: Any, pattern: Pattern, merged: Tensor, dense: Tensor) -> Tensor:
        ctx.pattern = pattern
        ctx.save_for_backward(merged, dense)
        return pattern.product(merged, dense)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor | None, Tensor]:
        pattern, (merged, dense) = ctx.pattern, ctx.saved_tensors
        gradient, d_values = gradient.contiguous(), None
        if ctx.needs_input_grad[1]:
            empty = pattern.csr(torch.zeros_like(merged))
            d_values = torch.sparse.sampled_addmm(empty, gradient, dense.T).values()
        transposed = pattern.transposed
        return None, d_values, transposed.product(transposed.merged(merged), gradient)
