"""The first layer as Â (X W₁), which keeps sparse features sparse."""

from typing import Any

import numpy as np
from numba import prange

from glt.accel.fused import graph
from glt.accel.fused.adam import AdamStep, Learned
from glt.accel.fused.dropout import NO_DROPOUT, Dropout
from glt.accel.fused.features import SLICE, Rows, counts_per_feature, select, sliced_transpose
from glt.accel.fused.graph import Field, Transposed
from glt.accel.fused.hidden import Update, Work, second_layer, second_layer_backward, step_block
from glt.accel.fused.lanes import WIDTH, dot, fma, load, store, zeros
from glt.accel.fused.machine import (
    FLUSH_DENORMALS,
    Array,
    aligned_zeros,
    inline,
    inner,
    parallel_kernel,
    swap_float_mode,
)
from glt.accel.fused.packing import WeightLayout


def rarest_first(x: Rows, field: Field, live: Array) -> Array:
    """The live features, in an order that gives the rows of Xᵀ predictable lengths."""
    by_count = counts_per_feature(x, field.train_inputs, len(live)).argsort(kind="stable")
    return by_count[live[by_count]]


class ProjectFirst:
    def __init__(
        self, x: Rows, tile_row: Array, adjacency: Rows, field: Field, work: Work, soft_edges: bool
    ) -> None:
        self.tile_row, self.adjacency, self.field, self.work = tile_row, adjacency, field, work
        (blocks, nodes, _), threads = work.dropped.shape, len(work.buffers)
        self.read(x)
        self.features = int(tile_row.max()) + 1  # the rows of ∂W₁ to compute
        self.xt = sliced_transpose(select(x, field.train_inputs, tile_row), self.features)
        receivers, parts = field.train_hidden, soft_edges * blocks
        self.back = graph.transposed(adjacency, field.train_inputs, receivers, receivers, parts)
        # T = X W₁ is kept for each block only if ∂Â will need it.
        self.projected = aligned_zeros(blocks if soft_edges else threads, nodes, WIDTH)
        self.d_projected = aligned_zeros(threads, SLICE, WIDTH)

    def read(self, x: Rows) -> None:
        self.x = select(x, self.field.inputs, self.tile_row)

    def edges_changed(self) -> None:
        graph.copy_values(self.adjacency, self.back)

    def freeze(self) -> None:
        """Compute X W₁ once, and from now on neither it nor ∂W₁. Needs `soft_edges`."""
        self.forward(NO_DROPOUT)
        self.field = self.field._replace(inputs=self.field.inputs[:0])
        self.features = 0

    def forward(self, dropout: Dropout) -> None:
        _forward(self.x, self.projected, self.adjacency, self.field, self.work, dropout)

    def backward(self, dropout: Dropout, update: Update) -> None:
        parts = self.xt, self.features, self.back, self.projected, self.d_projected
        _backward(*parts, self.field, self.work, dropout, *update)

    def add_arc_gradients(self, by_arc: Array) -> None:
        graph.add_gradients(self.back, by_arc)


@inline
def _row_times(matrix: Rows | Transposed, row: int, dense: Array, total: Any) -> Any:
    """total + matrix[row] · dense"""
    for k in range(matrix.starts[row], matrix.starts[row + 1]):
        total = fma(matrix.values[k], load(dense, matrix.columns[k]), total)
    return total


@inner
def _forward_block(
    block: int, x: Rows, t: Array, adjacency: Rows, field: Field, work: Work, dropout: Dropout
) -> None:
    """T = X W₁, then the second layer on Â T."""
    tile = work.tiles[block]
    for rank in range(len(field.inputs)):
        store(t, field.inputs[rank], _row_times(x, rank, tile, zeros()))
    for node in field.hidden:
        second_layer(block, node, _row_times(adjacency, node, t, zeros()), field, work, dropout)


@inner
def _backward_block(
    block: int,
    xt: Rows,
    features: int,
    back: Transposed,
    t: Array,
    d_t: Array,
    field: Field,
    work: Work,
) -> None:
    """∂T = Âᵀ P;  ∂Â = P Tᵀ;  ∂W₁ = Xᵀ ∂T;  a slice of nodes at a time"""
    p, d_tile = work.dropped[block], work.tile_gradients[block % len(work.tile_gradients)]
    nodes = field.train_inputs
    for first in range(0, len(nodes), SLICE):
        for rank in range(first, min(first + SLICE, len(nodes))):
            if features:
                store(d_t, rank - first, _row_times(back, rank, p, zeros()))
            if len(back.gradients):
                row = load(t, nodes[rank])
                for k in range(back.starts[rank], back.starts[rank + 1]):
                    back.gradients[block, k] = dot(load(p, back.columns[k]), row)
        for f in range(features):
            total = load(d_tile, f) if first else zeros()
            store(d_tile, f, _row_times(xt, first // SLICE * features + f, d_t, total))


@parallel_kernel
def _forward(
    x: Rows, projected: Array, adjacency: Rows, field: Field, work: Work, dropout: Dropout
) -> None:
    threads = len(work.buffers)
    for thread in prange(threads):
        mode = swap_float_mode(FLUSH_DENORMALS)
        for block in range(np.int64(thread), len(work.tiles), threads):
            t = projected[block % len(projected)]
            _forward_block(block, x, t, adjacency, field, work, dropout)
        swap_float_mode(mode)


@parallel_kernel
def _backward(
    xt: Rows,
    features: int,
    back: Transposed,
    projected: Array,
    d_projected: Array,
    field: Field,
    work: Work,
    dropout: Dropout,
    layout: WeightLayout,
    weights: Learned,
    masks: Learned,
    step: AdamStep,
    weight_l1: float,
) -> None:
    threads = len(work.buffers)
    for thread in prange(threads):
        mode = swap_float_mode(FLUSH_DENORMALS)
        for block in range(np.int64(thread), len(work.tiles), threads):
            second_layer_backward(block, field, work, dropout)
            t = projected[block % len(projected)]
            _backward_block(block, xt, features, back, t, d_projected[thread], field, work)
            step_block(block, work, layout, weights, masks, step, weight_l1)
        swap_float_mode(mode)
