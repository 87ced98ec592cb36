"""Scaling of feature columns that default training settings could not learn from."""

from collections.abc import Iterable

import scipy.sparse
import torch
from torch import Tensor

from glt.graphs.features import blocks, csr, from_scipy, map_rows, rows_of, to_scipy

LARGEST = 10.0
SMALLEST = 0.01


def find_scaling(x: Tensor, rows: Tensor | None = None) -> Tensor | None:
    """Each column's `[shift, scale]`, or None if all is well scaled in these `rows`.

    Mostly non-zero columns are standardised. The others are only divided by their largest
    magnitude, so zeros stay zeros. Columns of 0 and 1 never change.
    """
    if rows is not None and x.is_sparse_csr:
        x, rows = rows_of(x, rows.nonzero().flatten()), None
    count = len(x) if rows is None else int(rows.sum())
    low, high, non_zero, ones = (
        _of_sparse_columns(x) if x.is_sparse_csr else _of_columns(blocks(x, rows))
    )
    peak = torch.maximum(-low, high)
    dense = (non_zero > count / 2) & (ones < non_zero) & (low < high)
    chosen: Tensor | slice = dense
    if x.is_sparse_csr:
        x, chosen = torch.from_numpy(to_scipy(x)[:, dense.numpy()].toarray()), slice(None)
    sums = [own[:, chosen].double().sum(dim=0) for own in blocks(x, rows)]
    mean = torch.stack(sums).sum(dim=0) / count
    squares = [(own[:, chosen].double() - mean).square_().sum(dim=0) for own in blocks(x, rows)]
    spread = (torch.stack(squares).sum(dim=0) / count).sqrt()

    narrow = (spread < SMALLEST).any() or (spread < mean.abs() / 20).any()
    if not (narrow or peak.max() > LARGEST or 0 < peak.max() < SMALLEST):
        return None
    scaling = torch.stack([torch.zeros(len(peak)), peak.float()])
    scaling[:, dense] = torch.stack([mean, spread]).float()
    scaling[1, scaling[1] == 0] = 1
    return scaling


def _of_columns(parts: Iterable[Tensor]) -> tuple[Tensor, ...]:
    """Of each, the least and greatest value, and how many are not 0, and how many are 1."""
    each = []
    for rows in parts:
        rows = rows if rows.is_floating_point() else rows.double()
        each.append((*rows.aminmax(dim=0), rows.count_nonzero(dim=0), (rows == 1).sum(dim=0)))
    low, high, non_zero, ones = map(torch.stack, zip(*each, strict=True))
    return low.amin(0), high.amax(0), non_zero.sum(0), ones.sum(0)


def _of_sparse_columns(x: Tensor) -> tuple[Tensor, ...]:
    matrix, columns = to_scipy(x), x.col_indices()
    extremes = (torch.from_numpy(m(axis=0).toarray().ravel()) for m in (matrix.min, matrix.max))
    counts = (own.bincount(minlength=x.size(1)) for own in (columns, columns[x.values() == 1]))
    return *extremes, *counts


def scaled(x: Tensor, scaling: Tensor) -> Tensor:
    """In the precision that `x` has, since a timestamp loses its seconds in float32."""
    x = x.to_dense() if x.is_floating_point() else x.to_dense().double()
    return (x - scaling[0]).div_(scaling[1]).float()


def scaled_in_its_form(x: Tensor, scaling: Tensor) -> Tensor:
    if not x.is_sparse_csr:
        return map_rows(lambda rows: scaled(rows, scaling), x)
    every_row = scipy.sparse.csr_array(torch.ones(len(x), 1).numpy())
    x = from_scipy(to_scipy(x) - every_row @ scipy.sparse.csr_array(scaling[:1].numpy()))
    if not x.is_sparse_csr:
        return (x / scaling[1]).float()
    values = x.values() / scaling[1, x.col_indices()]
    return csr(x.crow_indices(), x.col_indices(), values.float(), x.size(1))
