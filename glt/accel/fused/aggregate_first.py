"""The first layer as (Â X) W₁, for dense features.

Reading neighbours waits for memory once a graph outgrows the cache. Here they are read once for
all blocks, and only when the edges change or their gradient is wanted.
"""

import numpy as np
from numba import prange
from numba.cpython.unsafe.numbers import trailing_zeros

from glt.accel.fused.adam import AdamStep, Learned
from glt.accel.fused.dropout import Dropout
from glt.accel.fused.features import Rows
from glt.accel.fused.graph import Field
from glt.accel.fused.hidden import Update, Work, second_layer, second_layer_backward, step_block
from glt.accel.fused.lanes import WIDTH, dot, fma, load, nonzero_bits, store, zeros
from glt.accel.fused.machine import (
    FLUSH_DENORMALS,
    PIECES,
    Array,
    aligned_zeros,
    inner,
    parallel_kernel,
    piece_of,
    swap_float_mode,
)
from glt.accel.fused.packing import WeightLayout

BATCH = 32  # nodes whose rows of S and P stay in the L1 cache


class AggregateFirst:
    def __init__(
        self, x: Array, used: Array, adjacency: Rows, field: Field, work: Work, soft_edges: bool
    ) -> None:
        self.adjacency, self.field, self.work = adjacency, field, work
        self.features, self.soft_edges, self.frozen = len(used), soft_edges, False
        width = -(-len(used) // WIDTH) * WIDTH  # padded to whole rows of lanes
        self.x, self.sums = aligned_zeros(len(x), width), aligned_zeros(len(x), width)
        self.x[:, : len(used)] = x.take(used, axis=1)
        self.w1_by_unit = aligned_zeros(len(work.tiles), WIDTH, width)

    def edges_changed(self) -> None:
        _aggregate(self.x, self.adjacency, self.field.hidden, self.sums)

    def freeze(self) -> None:
        """From now on, skip ∂W₁."""
        self.frozen = True

    def forward(self, dropout: Dropout) -> None:
        _forward(self.sums, self.features, self.field, self.work, dropout)

    def backward(self, dropout: Dropout, update: Update) -> None:
        if self.soft_edges:  # ∂Â needs W₁ as it was before the step
            w1 = self.work.tiles[:, : self.features]
            self.w1_by_unit[:, :, : self.features] = w1.transpose(0, 2, 1)
        features = 0 if self.frozen else self.features
        _backward(self.sums, features, self.field, self.work, dropout, *update)

    def add_arc_gradients(self, by_arc: Array) -> None:
        nodes, p = self.field.train_hidden, self.work.dropped
        _add_arc_gradients(self.x, self.w1_by_unit, p, self.adjacency, nodes, by_arc)


@inner
def _aggregate_nodes(x: Array, adjacency: Rows, nodes: Array, sums: Array) -> None:
    """S = Â X"""
    for node in nodes:
        for part in range(x.shape[1] // WIDTH):
            total = zeros()
            for a in range(adjacency.starts[node], adjacency.starts[node + 1]):
                total = fma(adjacency.values[a], load(x[adjacency.columns[a]], part), total)
            store(sums[node], part, total)


@inner
def _forward_block(
    block: int, sums: Array, features: int, field: Field, work: Work, dropout: Dropout
) -> None:
    """The second layer on S W₁."""
    tile = work.tiles[block]
    for node in field.hidden:
        hidden = zeros()
        for f in range(features):
            hidden = fma(sums[node, f], load(tile, f), hidden)
        second_layer(block, node, hidden, field, work, dropout)


@inner
def _backward_block(block: int, sums: Array, features: int, field: Field, work: Work) -> None:
    """∂W₁ = Sᵀ P, a batch of nodes at a time"""
    p, d_tile = work.dropped[block], work.tile_gradients[block % len(work.tile_gradients)]
    for f in range(features):
        store(d_tile, f, zeros())
    for first in range(0, len(field.train_hidden), BATCH):
        nodes = field.train_hidden[first : first + BATCH]
        for f in range(features):
            total = zeros()
            for node in nodes:
                total = fma(sums[node, f], load(p, node), total)
            store(d_tile, f, total + load(d_tile, f))


@inner
def _add_arc_gradients_of(
    x: Array, w1_by_unit: Array, p: Array, adjacency: Rows, nodes: Array, by_arc: Array
) -> None:
    """∂S = P W₁ᵀ, skipping the zeros that relu and dropout leave in P;  ∂Â = ∂S Xᵀ"""
    for node in nodes:
        for part in range(x.shape[1] // WIDTH):
            d_sum = zeros()
            for block in range(len(p)):
                units = nonzero_bits(load(p[block], node))
                while units:
                    unit = trailing_zeros(units)
                    d_sum = fma(p[block, node, unit], load(w1_by_unit[block, unit], part), d_sum)
                    units &= units - np.uint64(1)
            for a in range(adjacency.starts[node], adjacency.starts[node + 1]):
                by_arc[a] += dot(d_sum, load(x[adjacency.columns[a]], part))


@parallel_kernel
def _aggregate(x: Array, adjacency: Rows, nodes: Array, sums: Array) -> None:
    for piece in prange(PIECES):
        mode = swap_float_mode(FLUSH_DENORMALS)
        _aggregate_nodes(x, adjacency, nodes[piece_of(len(nodes), piece)], sums)
        swap_float_mode(mode)


@parallel_kernel
def _forward(sums: Array, features: int, field: Field, work: Work, dropout: Dropout) -> None:
    threads = len(work.buffers)
    for thread in prange(threads):
        mode = swap_float_mode(FLUSH_DENORMALS)
        for block in range(np.int64(thread), len(work.tiles), threads):
            _forward_block(block, sums, features, field, work, dropout)
        swap_float_mode(mode)


@parallel_kernel
def _backward(
    sums: Array,
    features: int,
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
            _backward_block(block, sums, features, field, work)
            step_block(block, work, layout, weights, masks, step, weight_l1)
        swap_float_mode(mode)


@parallel_kernel
def _add_arc_gradients(
    x: Array, w1_by_unit: Array, p: Array, adjacency: Rows, nodes: Array, by_arc: Array
) -> None:
    for piece in prange(PIECES):
        mode = swap_float_mode(FLUSH_DENORMALS)
        share = nodes[piece_of(len(nodes), piece)]
        _add_arc_gradients_of(x, w1_by_unit, p, adjacency, share, by_arc)
        swap_float_mode(mode)
