"""The features X as sparse rows, cut down to the nodes and features that a ticket still uses."""

from typing import NamedTuple

import numpy as np
from numba import prange
from numba.cpython.unsafe.numbers import trailing_zeros
from torch import Tensor

from glt.accel.fused.lanes import WIDTH, load, nonzero_bits
from glt.accel.fused.machine import Array, inner, kernel, parallel_kernel

# Nodes per slice of Xᵀ: few enough that their gradients stay in the L2 cache.
SLICE = 1024


class Rows(NamedTuple):
    """A CSR matrix. Unsigned indices spare numba its checks for negative ones."""

    starts: Array
    columns: Array
    values: Array


def as_rows(x: Tensor) -> Rows:
    if not x.is_sparse_csr:
        return nonzero_rows(x.contiguous().numpy())
    starts, columns = x.crow_indices().numpy(), x.col_indices().numpy()
    return Rows(starts.astype(np.uint64), columns.astype(np.uint32), x.values().numpy())


@parallel_kernel
def nonzero_rows(x: Array) -> Rows:
    starts = np.zeros(len(x) + 1, np.uint64)
    for node in prange(len(x)):
        starts[node + 1] = _count_nonzero(x[node])
    starts = np.cumsum(starts)
    columns, values = np.empty(starts[-1], np.uint32), np.empty(starts[-1], np.float32)
    for node in prange(len(x)):
        _copy_nonzero(x[node], columns[starts[node] :], values[starts[node] :])
    return Rows(starts, columns, values)


@inner
def _count_nonzero(row: Array) -> int:
    count = np.int32(0)
    for f in range(len(row)):
        count = np.int32(count + (row[f] != 0))
    return count  # type: ignore[return-value]


@inner
def _copy_nonzero(row: Array, columns: Array, values: Array) -> None:
    k, whole = 0, len(row) // WIDTH
    for part in range(whole):
        bits = nonzero_bits(load(row, part))
        while bits:
            f = part * WIDTH + int(np.int64(trailing_zeros(bits)))
            columns[k], values[k] = f, row[f]
            k, bits = k + 1, bits & (bits - np.uint64(1))
    for f in range(whole * WIDTH, len(row)):
        if row[f] != 0:
            columns[k], values[k] = f, row[f]
            k += 1


@kernel
def counts_per_feature(x: Rows, nodes: Array, num_features: int) -> Array:
    counts = np.zeros(num_features, np.int64)
    for node in nodes:
        for k in range(x.starts[node], x.starts[node + 1]):
            counts[x.columns[k]] += 1
    return counts


@kernel
def select(x: Rows, nodes: Array, tile_row: Array) -> Rows:
    """X[nodes], each feature renumbered as its `tile_row`, or left out where that is -1."""
    room = 1
    for node in nodes:
        room += int(np.int64(x.starts[node + 1] - x.starts[node]))
    starts, n = np.zeros(len(nodes) + 1, np.uint64), 0
    columns, values = np.empty(room, np.uint32), np.empty(room, np.float32)
    for rank, node in enumerate(nodes):
        for k in range(x.starts[node], x.starts[node + 1]):
            columns[n], values[n] = tile_row[x.columns[k]], x.values[k]
            n += tile_row[x.columns[k]] >= 0
        starts[rank + 1] = n
    return Rows(starts, columns[:n], values[:n])


@kernel
def sliced_transpose(x: Rows, num_features: int) -> Rows:
    """Xᵀ, SLICE nodes at a time: row s·num_features + f is feature f in slice s."""
    nodes = len(x.starts) - 1
    slices = (nodes + SLICE - 1) // SLICE
    starts = np.zeros(slices * num_features + 2, np.uint64)
    for node in range(nodes):
        for k in range(x.starts[node], x.starts[node + 1]):
            starts[node // SLICE * num_features + x.columns[k] + 2] += np.uint64(1)
    starts = np.cumsum(starts)
    columns, values = np.empty(starts[-1], np.uint32), np.empty(starts[-1], np.float32)
    for node in range(nodes):
        for k in range(x.starts[node], x.starts[node + 1]):
            cursor = node // SLICE * num_features + x.columns[k] + 1
            columns[starts[cursor]], values[starts[cursor]] = node % SLICE, x.values[k]
            starts[cursor] += np.uint64(1)
    return Rows(starts[:-1], columns, values)
