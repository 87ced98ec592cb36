"""The kernels of `accel.activations`. `norm` has each unit's mean, 1 / deviation, weight and bias.

They read a matrix as one long row, and repeat each unit's numbers to a length of about `TILE`. So
the inner loop is long enough for vector registers, however narrow the layer.
"""

from typing import Any

import numpy as np
from numba import prange

from glt.accel.fused.machine import Array, parallel_kernel
from glt.graphs.kernels import kept, kernel

TILE, PIECES = 256, 16  # a fixed number of pieces, so that sums do not depend on the threads
Draw = tuple[int, int, float]


@kernel
def _tiled(by_unit: Array) -> Array:
    units = by_unit.shape[1]
    out = np.empty((len(by_unit), units * max(1, TILE // units)), np.float32)
    for row in range(len(out)):
        for place in range(out.shape[1]):
            out[row, place] = by_unit[row, place % units]
    return out


@kernel
def _folded(sums: Array, units: int) -> Array:
    """From [pieces, 2, tile] to [2, units]."""
    out = np.zeros((2, units))
    for piece in sums:
        for start in range(0, piece.shape[1], units):
            for unit in range(units):
                out[0, unit] += piece[0, start + unit]
                out[1, unit] += piece[1, start + unit]
    return out


@kernel
def _span(size: int, tile: int, piece: Any) -> tuple[Any, Any]:
    tiles, number = (size + tile - 1) // tile, np.int64(piece)
    return tiles * number // PIECES * tile, tiles * (number + 1) // PIECES * tile


@kernel
def _add_up(x: Array, centre: Array, piece: Any, plain: Array, squares: Array) -> None:
    first, last = _span(len(x), len(centre), piece)
    for start in range(first, last, len(centre)):
        part = x[start : start + len(centre)]
        for place in range(len(part)):
            value = np.float64(part[place] - centre[place])
            plain[place] += value
            squares[place] += value * value


@parallel_kernel
def _all_pieces_add_up(x: Array, centre: Array, sums: Array) -> None:
    for piece in prange(PIECES):
        _add_up(x, centre, piece, sums[piece, 0], sums[piece, 1])


def moments(
    x: Array, mean: Array, variance: Array, of_batch: bool, momentum: float, eps: float
) -> Array:
    """[2, units]. Sums are taken from the first row, which is near the mean, to keep digits."""
    sums = np.zeros((PIECES * of_batch, 2, (centre := _tiled(x[:1])[0]).size))
    if of_batch:
        _all_pieces_add_up(x.reshape(-1), centre, sums)
    return _moments(sums, x, mean, variance, momentum, eps)


@kernel
def _moments(sums: Array, x: Array, mean: Array, variance: Array, step: float, eps: float) -> Array:
    rows, units = x.shape
    out, totals = np.empty((2, units), np.float32), _folded(sums, units)
    for unit in range(units):
        if len(sums):
            shift = totals[0, unit] / rows
            centre, spread = x[0, unit] + shift, max(totals[1, unit] / rows - shift * shift, 0)
            if len(mean):
                mean[unit] += step * (centre - mean[unit])
                variance[unit] += step * (spread * rows / (rows - 1) - variance[unit])
        else:
            centre, spread = mean[unit], variance[unit]
        out[0, unit], out[1, unit] = centre, 1 / np.sqrt(spread + eps)
    return out


@kernel
def _forward(
    x: Array, norm: Array, relu: bool, draw: Draw, added: Array, out: Array, piece: Any
) -> None:
    mean, spread, weight, bias, zero = norm[0], norm[1], norm[2], norm[3], np.float32(0)
    first, last = _span(len(x), len(mean), piece)
    for start in range(first, last, len(mean)):
        end = start + len(mean)
        part, more, result = x[start:end], added[start:end], out[start:end]
        for place in range(len(part)):
            value = (part[place] - mean[place]) * spread[place] * weight[place] + bias[place]
            result[place] = zero if relu and value < 0 else value
        for place in range(len(part) if draw[2] else 0):
            result[place] *= kept(start + place, draw[0], draw[1], draw[2])
        for place in range(len(more)):
            result[place] += more[place]


@parallel_kernel
def forward(x: Array, norm: Array, relu: bool, draw: Draw, added: Array, out: Array) -> None:
    tiled, (first, second, share) = _tiled(norm), draw
    for piece in prange(PIECES):
        _forward(x, tiled, relu, (first, second, share), added, out, piece)


@kernel
def _backward(
    x: Array, norm: Array, relu: bool, draw: Draw, given: Array, out: Array, piece: Any, sums: Array
) -> None:
    mean, spread, weight, bias, zero = norm[0], norm[1], norm[2], norm[3], np.float32(0)
    (first, last), of_weight, of_bias = _span(len(x), len(mean), piece), sums[0], sums[1]
    for start in range(first, last, len(mean)):
        end = start + len(mean)
        part, gradient, result = x[start:end], given[start:end], out[start:end]
        for place in range(len(part)):
            value = (part[place] - mean[place]) * spread[place] * weight[place] + bias[place]
            passed = gradient[place]
            result[place] = zero if relu and value <= 0 else passed
        for place in range(len(part) if draw[2] else 0):
            result[place] *= kept(start + place, draw[0], draw[1], draw[2])
        for place in range(len(part)):
            of_weight[place] += result[place] * (part[place] - mean[place]) * spread[place]
        for place in range(len(part)):
            of_bias[place] += result[place]
            result[place] *= spread[place] * weight[place]


@kernel
def _of_the_moments(x: Array, norm: Array, sums: Array, share: Any, out: Array, piece: Any) -> None:
    mean, spread, weight, of_weight, of_bias = norm[0], norm[1], norm[2], sums[0], sums[1]
    first, last = _span(len(x), len(mean), piece)
    for start in range(first, last, len(mean)):
        part, result = x[start : start + len(mean)], out[start : start + len(mean)]
        for place in range(len(part)):
            line = (part[place] - mean[place]) * spread[place] * of_weight[place] + of_bias[place]
            result[place] -= line * spread[place] * weight[place] * share


@parallel_kernel
def backward(
    x: Array, norm: Array, relu: bool, draw: Draw, of_batch: bool, given: Array, out: Array
) -> Array:
    """Fills `out` with the gradient of `x`, and returns those of the norm's weight and bias."""
    tiled, units, (first, second, share) = _tiled(norm), norm.shape[1], draw
    sums = _zeros(tiled)
    for piece in prange(PIECES):
        _backward(x, tiled, relu, (first, second, share), given, out, piece, sums[piece])
    totals = _folded(sums, units)
    if of_batch:
        by_place, each = _tiled(totals), np.float32(units / len(x))
        for piece in prange(PIECES):
            _of_the_moments(x, tiled, by_place, each, out, piece)
    return totals


@kernel
def _zeros(tiled: Array) -> Array:
    return np.zeros((PIECES, 2, tiled.shape[1]), np.float32)
