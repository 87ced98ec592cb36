"""The narrow part: from the blocks' shares of H W₂ to the logits, the loss and its gradient."""

import numpy as np
from numba import prange

from glt.accel.fused.features import Rows
from glt.accel.fused.graph import Transposed
from glt.accel.fused.machine import (
    FLUSH_DENORMALS,
    PIECES,
    Array,
    inline,
    inner,
    kernel,
    parallel_kernel,
    piece_of,
    swap_float_mode,
)


@inline
def _add_to(total: Array, weight: float | np.float32, row: Array) -> None:
    for c in range(len(total)):
        total[c] += weight * row[c]


@inner
def _add_parts_of(parts: Array, nodes: Array) -> None:
    for block in range(1, len(parts)):
        for node in nodes:
            _add_to(parts[0, node], np.float32(1), parts[block, node])


@parallel_kernel
def add_parts(parts: Array, nodes: Array) -> None:
    """Z = Σ parts, left in parts[0]"""
    for piece in prange(PIECES):
        mode = swap_float_mode(FLUSH_DENORMALS)
        _add_parts_of(parts, nodes[piece_of(len(nodes), piece)])
        swap_float_mode(mode)


@inner
def _add_logits_of(z: Array, adjacency: Rows, nodes: Array, logits: Array) -> None:
    for row, node in enumerate(nodes):
        for a in range(adjacency.starts[node], adjacency.starts[node + 1]):
            _add_to(logits[row], adjacency.values[a], z[adjacency.columns[a]])


@parallel_kernel
def add_logits(z: Array, adjacency: Rows, nodes: Array, logits: Array) -> None:
    """logits += Â[nodes] Z"""
    for piece in prange(PIECES):
        mode, rows = swap_float_mode(FLUSH_DENORMALS), piece_of(len(nodes), piece)
        _add_logits_of(z, adjacency, nodes[rows], logits[rows])
        swap_float_mode(mode)


@kernel
def cross_entropy(logits: Array, targets: Array) -> tuple[float, Array]:
    """loss = −Σ t·log softmax(logits), and its gradient E = (Σ_c t)·softmax − t"""
    loss, error, classes = 0.0, np.empty_like(logits), logits.shape[1]
    for row in range(len(logits)):
        top, total, weight = logits[row, 0], np.float32(0), np.float32(0)
        for c in range(classes):
            top = max(top, logits[row, c])
        for c in range(classes):
            error[row, c] = np.exp(logits[row, c] - top)
            total += error[row, c]
            weight += targets[row, c]
            loss -= targets[row, c] * (logits[row, c] - top)
        loss += weight * np.log(total)
        for c in range(classes):
            error[row, c] = weight * error[row, c] / total - targets[row, c]
    return loss, error


@inner
def _backward_rows(
    ranks: slice, error: Array, back: Transposed, nodes: Array, z: Array, gradient: Array
) -> None:
    classes = error.shape[1]
    for rank in range(ranks.start, ranks.stop):
        for c in range(classes):
            gradient[rank, c] = 0
        for k in range(back.starts[rank], back.starts[rank + 1]):
            _add_to(gradient[rank], back.values[k], error[back.columns[k]])
        if len(back.gradients):
            for k in range(back.starts[rank], back.starts[rank + 1]):
                d_arc = np.float32(0)
                for c in range(classes):
                    d_arc += error[back.columns[k], c] * z[nodes[rank], c]
                back.gradients[0, k] = d_arc


@parallel_kernel
def backward(error: Array, back: Transposed, nodes: Array, z: Array, gradient: Array) -> None:
    """G = Âᵀ E;  ∂Â = E Zᵀ"""
    for piece in prange(PIECES):
        mode = swap_float_mode(FLUSH_DENORMALS)
        _backward_rows(piece_of(len(nodes), piece), error, back, nodes, z, gradient)
        swap_float_mode(mode)
