"""Scaling of badly scaled features, and stand-ins for a graph that has none."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch import Tensor
from torch_geometric.utils import degree, one_hot

from glt.data.dataset import Dataset
from glt.graphs.features import as_float, blocks, csr, from_scipy, map_rows, rows_of, to_scipy
from glt.graphs.typed import scaling_key, schema_of, type_key

LARGEST = 10.0
SMALLEST = 0.01
LARGEST_DEGREE = 63
WIDEST, NARROWEST = 4096, 128
MOST_VALUES = 100_000_000  # a model may make them dense, so a larger graph gets shorter codes
ONES = 2


def filled(x: Tensor, rows: Tensor | None = None) -> tuple[Tensor, int]:
    """`x` with each NaN replaced by its column's mean over these `rows`, and how many were."""
    values = x.values() if x.is_sparse_csr else x
    if not (count := int(values.isnan().sum())):
        return x, 0
    rows = torch.ones(len(x), dtype=torch.bool) if rows is None else rows
    if not x.is_sparse_csr:
        return x.where(~x.isnan(), x[rows].nanmean(dim=0).nan_to_num()), count
    gaps = x.col_indices()[values.isnan()]
    columns, place = gaps.unique(return_inverse=True)
    known = torch.from_numpy(to_scipy(x)[:, columns.numpy()].toarray())[rows]
    values = values.masked_scatter(values.isnan(), known.nanmean(dim=0).nan_to_num()[place])
    return csr(x.crow_indices(), x.col_indices(), values, x.size(1)), count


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
    sums = [block[:, chosen].double().sum(dim=0) for block in blocks(x, rows)]
    mean = torch.stack(sums).sum(dim=0) / count
    squares = [(block[:, chosen].double() - mean).square_().sum(dim=0) for block in blocks(x, rows)]
    spread = (torch.stack(squares).sum(dim=0) / count).sqrt()

    narrow = (spread < SMALLEST).any() or (spread < mean.abs() / 20).any()
    if not (narrow or peak.max() > LARGEST or 0 < peak.max() < SMALLEST):
        return None
    scaling = torch.stack([torch.zeros(len(peak)), peak.float()])
    scaling[:, dense] = torch.stack([mean, spread]).float()
    scaling[1, scaling[1] == 0] = 1
    return scaling


def _of_columns(parts: Iterable[Tensor]) -> tuple[Tensor, ...]:
    """Each column's minimum and maximum, its number of non-zeros, and its number of ones."""
    each = []
    for rows in parts:
        rows = rows if rows.is_floating_point() else rows.double()
        each.append((*rows.aminmax(dim=0), rows.count_nonzero(dim=0), (rows == 1).sum(dim=0)))
    low, high, non_zero, ones = map(torch.stack, zip(*each, strict=True))
    return low.amin(0), high.amax(0), non_zero.sum(0), ones.sum(0)


def _of_sparse_columns(x: Tensor) -> tuple[Tensor, ...]:
    matrix, columns = to_scipy(x), x.col_indices()
    extremes = (torch.from_numpy(m(axis=0).toarray().ravel()) for m in (matrix.min, matrix.max))
    counts = (found.bincount(minlength=x.size(1)) for found in (columns, columns[x.values() == 1]))
    return *extremes, *counts


def scaled(x: Tensor, scaling: Tensor) -> Tensor:
    """`x`, scaled in its own precision, since a timestamp loses its seconds in float32."""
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


def as_scaled(dataset: Dataset, config: Mapping[str, Any], seed: int) -> Dataset:
    """The dataset with the feature scaling that this seed of a run trains on."""
    if not config.get("scaled_without_held_out"):
        return dataset
    split, data = dataset.split(seed), copy.copy(dataset.data)
    present = ~(split.val_mask | split.test_mask)
    if schema := schema_of(data):
        number = list(schema.counts).index(str(schema.target))
        x = data[type_key(number, "x")]
        data[scaling_key(number)] = find_scaling(x.reshape(len(x), -1), present)
        return replace(dataset, data=data)
    raw_x = data.x if dataset.raw_x is None else dataset.raw_x
    scaling = find_scaling(raw_x, present[data.batch] if dataset.level == "graph" else present)
    data.x = as_float(raw_x) if scaling is None else scaled_in_its_form(raw_x, scaling)
    return replace(dataset, data=data, raw_x=None if scaling is None else raw_x, scaling=scaling)


def degree_features(arcs: Tensor, num_nodes: int) -> Tensor:
    """One-hot degrees, for many graphs, where a node's identity would not carry over."""
    return one_hot(degree(arcs[0], num_nodes, dtype=torch.long).clamp(max=LARGEST_DEGREE))


def identity_features(num_nodes: int) -> Tensor:
    """One-hot, or for a large graph a random code of a few ones.

    They hold nothing of the edges, so a pruned or held-out edge cannot live on in them.
    """
    if num_nodes <= WIDEST:
        return torch.eye(num_nodes)
    width = min(WIDEST, max(NARROWEST, MOST_VALUES // num_nodes))
    columns = np.random.RandomState(0).randint(width, size=(num_nodes, ONES))  # a frozen stream
    parts = (np.ones(columns.size, bool), columns.ravel(), ONES * np.arange(num_nodes + 1))
    return from_scipy(scipy.sparse.csr_array(parts, shape=(num_nodes, width))).float()
