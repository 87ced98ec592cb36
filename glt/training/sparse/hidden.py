"""The wide part of logits = Â · dropout(relu(Â X W₁)) · W₂, a block of hidden units at a time.

Threads share out whole blocks, and each block writes results of its own, which are later added
in block order. So the number of threads cannot change a single bit.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import prange

from glt.training.sparse.adam import Learned, Step, update_weights
from glt.training.sparse.features import Rows
from glt.training.sparse.graph import Field
from glt.training.sparse.lanes import dot, fma, load, store, where_bit, where_positive, zeros
from glt.training.sparse.machine import (
    FLUSH_DENORMALS,
    Array,
    inline,
    inner,
    parallel_kernel,
    swap_float_mode,
)
from glt.training.sparse.packing import Layout

CHANCE_BITS = 24


class Work(NamedTuple):
    """Buffers, by block or by thread. Node rows outside the field are never touched."""

    tiles: Array  # [block, tile row, lane]: the weights in use
    projected: Array  # [block or thread, node, lane]: T = X W₁; by block if edges need it later
    dropped: Array  # [block, node, lane]: D = dropout(H), where H = relu(Â T)
    train_parts: Array  # [block, node, class]: D W₂
    eval_parts: Array  # [block, node, class]: H W₂
    class_gradient: Array  # [node, class]: G = ∂/∂(D W₂)
    projected_gradient: Array  # [thread, node, lane]
    tile_gradients: Array  # [thread or block, tile row, lane]; by block if they are the result
    arc_gradients: Array  # [block and one for the output layer, arc]; empty if not wanted
    buffers: Array  # [thread, 2, lane]


class Dropout(NamedTuple):
    keep: int  # the chance to keep a unit, in units of 2^-CHANCE_BITS
    key: int  # differs by seed and epoch


@inline
def row_times(matrix: Rows, row: int, dense: Array, total: Any) -> Any:
    """total + matrix[row] · dense"""
    for k in range(matrix.starts[row], matrix.starts[row + 1]):
        total = fma(matrix.values[k], load(dense, matrix.columns[k]), total)
    return total


@inline
def random_bits(counter: Any) -> Any:
    """SplitMix64."""
    z = np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@inline
def kept_lanes(dropout: Dropout, site: int) -> Any:
    """64 bits, each set with the chance to keep. A chance of ½ takes one draw.

    Going up the chance's binary digits, OR with fair bits turns p into (1 + p)/2, and AND into p/2.
    """
    bits = np.uint64(-(dropout.keep >> CHANCE_BITS))  # all set if the chance is 1, else none
    digit = dropout.keep & -dropout.keep
    counter = dropout.key + site * CHANCE_BITS
    while digit < 1 << CHANCE_BITS:
        fair = random_bits(counter)
        bits = bits | fair if dropout.keep & digit else bits & fair
        digit, counter = digit << 1, counter + 1
    return bits


@inner
def forward_block(
    block: int, x: Rows, adjacency: Rows, field: Field, work: Work, dropout: Dropout
) -> None:
    """One first layer serves both this epoch's validation and the next training step."""
    tile, dropped = work.tiles[block], work.dropped[block]
    projected = work.projected[block % len(work.projected)]
    train_part, eval_part = work.train_parts[block], work.eval_parts[block]
    classes = train_part.shape[1]
    w2 = tile[len(tile) - 1 - classes :]
    scale = (1 << CHANCE_BITS) / dropout.keep
    for rank in range(len(field.inputs)):
        store(projected, field.inputs[rank], row_times(x, rank, tile, zeros()))
    for node in field.hidden:
        hidden = row_times(adjacency, node, projected, zeros())
        hidden = where_positive(hidden, hidden)
        if field.feeds_score[node]:
            for c in range(classes):
                eval_part[node, c] = dot(hidden, load(w2, c))
        if field.feeds_loss[node]:
            hidden = where_bit(kept_lanes(dropout, block * len(dropped) + node), hidden * scale)
            store(dropped, node, hidden)
            for c in range(classes):
                train_part[node, c] = dot(hidden, load(w2, c))


@inner
def backward_block(
    block: int, xt: Rows, adjacency: Rows, field: Field, work: Work, dropout: Dropout
) -> None:
    """∂W₂ = Dᵀ G;  P = scale·(G W₂ᵀ) where D > 0;  ∂Â = P Tᵀ;  ∂T = Âᵀ P;  ∂W₁ = Xᵀ ∂T"""
    tile, dropped = work.tiles[block], work.dropped[block]
    projected = work.projected[block % len(work.projected)]
    d_projected = work.projected_gradient[block % len(work.projected_gradient)]
    d_tile = work.tile_gradients[block % len(work.tile_gradients)]
    classes = work.class_gradient.shape[1]
    features = len(tile) - 1 - classes
    scale = (1 << CHANCE_BITS) / dropout.keep
    for c in range(classes):
        store(d_tile, features + c, zeros())
    learns_w1 = len(xt.starts) > 1
    if learns_w1:
        for node in field.taught_inputs:
            store(d_projected, node, zeros())
    for node in field.taught_hidden:
        hidden, d_hidden = load(dropped, node), zeros()
        for c in range(classes):
            g = work.class_gradient[node, c]
            store(d_tile, features + c, fma(g, hidden, load(d_tile, features + c)))
        for c in range(classes):
            d_hidden = fma(work.class_gradient[node, c], load(tile, features + c), d_hidden)
        d_hidden = where_positive(hidden, d_hidden * scale)
        for a in range(adjacency.starts[node], adjacency.starts[node + 1]):
            source = adjacency.columns[a]
            if learns_w1:
                total = fma(adjacency.values[a], d_hidden, load(d_projected, source))
                store(d_projected, source, total)
            if len(work.arc_gradients):
                work.arc_gradients[block, a] = dot(d_hidden, load(projected, source))
    for first_row in range(0, len(xt.starts) - 1, max(features, 1)):
        for f in range(features):
            total = load(d_tile, f) if first_row else zeros()
            store(d_tile, f, row_times(xt, first_row + f, d_projected, total))


@parallel_kernel
def forward(x: Rows, adjacency: Rows, field: Field, work: Work, dropout: Dropout) -> None:
    threads = len(work.buffers)
    for thread in prange(threads):
        mode = swap_float_mode(FLUSH_DENORMALS)
        for block in range(np.int64(thread), len(work.tiles), threads):
            forward_block(block, x, adjacency, field, work, dropout)
        swap_float_mode(mode)


@parallel_kernel
def backward(
    xt: Rows,
    adjacency: Rows,
    field: Field,
    work: Work,
    dropout: Dropout,
    layout: Layout,
    weights: Learned,
    masks: Learned,
    step: Step,
    s2: float,
) -> None:
    """Each block's gradient and, while that is in the cache, its Adam step, unless of size 0."""
    threads = len(work.buffers)
    for thread in prange(threads):
        mode = swap_float_mode(FLUSH_DENORMALS)
        for block in range(np.int64(thread), len(work.tiles), threads):
            backward_block(block, xt, adjacency, field, work, dropout)
            if step.size:
                rows = layout.starts[block], layout.starts[block + 1]
                gradient, tile = work.tile_gradients[thread], work.tiles[block]
                buffer = work.buffers[thread]
                update_weights(rows, layout.place, weights, masks, step, s2, gradient, tile, buffer)
        swap_float_mode(mode)
