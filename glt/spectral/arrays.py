"""The array types of this package."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
# [m, 2], a row an edge. Unsigned, so that compiled loops need no test for negative indices.
Pairs = NDArray[np.uint32]


def as_pairs(edges: Ints) -> Pairs:
    """[2, m] edges in the kernels' layout."""
    return np.array(edges.T, dtype=np.uint32, order="C")


def degrees(edges: Pairs, num_nodes: int) -> Floats:
    return np.bincount(edges.ravel(), minlength=num_nodes).astype(np.float64)


def without_rows(edges: Pairs, rows: Ints) -> Pairs:
    """Moving each row as one 64-bit number is several times quicker than `axis=0`."""
    return np.delete(edges.view(np.uint64), rows).view(np.uint32).reshape(-1, 2)
