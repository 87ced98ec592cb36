"""One ticket, set up for the kernels."""

from types import ModuleType

import numpy as np
from numba.core.cpu import CPUTargetOptions
from torch import Tensor

from glt.accel.fused import graph, output, packing
from glt.accel.fused.adam import NO_STEP, AdamStep, learned, update_edge_mask
from glt.accel.fused.aggregate_first import AggregateFirst
from glt.accel.fused.dropout import CHANCE_BITS, Dropout
from glt.accel.fused.features import Rows
from glt.accel.fused.hidden import Work
from glt.accel.fused.lanes import WIDTH
from glt.accel.fused.machine import Array, aligned_zeros, thread_count
from glt.accel.fused.project_first import ProjectFirst, rarest_first
from glt.graphs.masks import Masks, Tensors


class FusedGCN:
    """The GCN on the surviving edges and weights, computed only where an output is read.

    `in_loss` marks the nodes that the loss reads, and `scored` those read without dropout.
    The `soft` arguments give real-valued masks, and turn their gradients on.
    `norm` has the kernels `normalise` and `normalise_backward`. Sparse `x` is projected first, and
    dense `x` aggregated first.
    """

    def __init__(
        self,
        x: Rows | Array,
        arcs: graph.Arcs,
        norm: ModuleType,
        state: Tensors,
        masks: Masks,
        in_loss: Array,
        scored: Array,
        soft_edges: Tensor | None = None,
        soft_weights: Tensors | None = None,
        keep_gradients: bool = False,
    ) -> None:
        nodes, classes = len(in_loss), len(state[packing.SECOND])
        self.norm = norm
        live = packing.live_features(masks.weights)
        self.arcs = graph.surviving_arcs(arcs, masks.edges.numpy())
        self.field = graph.field_of(self.arcs, in_loss, scored)
        used = rarest_first(x, self.field, live) if isinstance(x, Rows) else np.flatnonzero(live)

        self.num_edges, self.learns_edges = len(masks.edges), soft_edges is not None
        self.edge_mask = learned(aligned_zeros(self.num_edges // WIDTH + 1, WIDTH))
        self.edge_values = self.edge_mask.values.ravel()
        self.edge_values[self.num_edges] = 1
        self.adjacency, self.roots = graph.adjacency_of(self.arcs, nodes), aligned_zeros(nodes)

        self.layout = packing.lay_out(masks.weights, used)
        in_use = packing.pack(self.layout, state)
        self.weights, self.weight_masks = learned(in_use), learned(aligned_zeros(0, WIDTH))
        if soft_weights is not None:
            self.weight_masks = learned(packing.pack(self.layout, soft_weights))
            in_use = in_use * self.weight_masks.values

        blocks, tile_rows = len(self.layout.starts) - 1, len(used) + classes + 1
        threads = min(thread_count(), blocks)
        self.work = Work(
            tiles=aligned_zeros(blocks, tile_rows, WIDTH),
            dropped=aligned_zeros(blocks, nodes, WIDTH),
            train_parts=aligned_zeros(blocks, nodes, classes),
            eval_parts=aligned_zeros(blocks, nodes, classes),
            class_gradient=aligned_zeros(len(self.field.train_hidden), classes),
            tile_gradients=aligned_zeros(blocks if keep_gradients else threads, tile_rows, WIDTH),
            buffers=aligned_zeros(threads, 2, WIDTH),
        )
        packing.fill_tiles(self.layout, in_use, self.work.tiles)

        shared = self.adjacency, self.field, self.work, self.learns_edges
        self.first_layer: ProjectFirst | AggregateFirst
        if isinstance(x, Rows):
            tile_row = np.full(len(live), -1)
            tile_row[used] = np.arange(len(used))
            self.first_layer = ProjectFirst(x, tile_row, *shared)
        else:
            self.first_layer = AggregateFirst(x, used, *shared)
        senders, outputs = self.field.train_hidden, self.field.in_loss
        error_rows, parts = np.arange(len(outputs), dtype=np.uint32), int(self.learns_edges)
        self.output_back = graph.transposed(self.adjacency, senders, outputs, error_rows, parts)
        self.set_edges(masks.edges if soft_edges is None else soft_edges)

    def set_edges(self, mask: Tensor) -> None:
        self.edge_values[: self.num_edges] = mask.numpy()
        self._normalise()

    def _normalise(self) -> None:
        self.norm.normalise(self.arcs, self.edge_values, self.adjacency, self.roots)
        graph.copy_values(self.adjacency, self.output_back)
        self.first_layer.edges_changed()

    def forward(self, dropout: float = 0.0, key: int = 0) -> None:
        self.dropout = Dropout(max(1, round((1 - dropout) * 2**CHANCE_BITS)), key)
        self.first_layer.forward(self.dropout)

    def scored_logits(self) -> Array:
        """A row for each of `field.scored`. It, and the next, may be called once a `forward`."""
        return self._logits(self.work.eval_parts, self.field.scored_hidden, self.field.scored)

    def train_logits(self) -> Array:
        return self._logits(self.work.train_parts, self.field.train_hidden, self.field.in_loss)

    def _logits(self, parts: Array, senders: Array, nodes: Array) -> Array:
        logits = np.zeros((len(nodes), parts.shape[2]), np.float32)
        output.add_parts(parts, senders)
        output.add_logits(parts[0], self.adjacency, nodes, logits)
        return logits

    def backward(self, error: Array, step: AdamStep = NO_STEP, weight_l1: float = 0.0) -> None:
        """From ∂loss/∂`train_logits`, find the gradients and step the weights and their masks."""
        z, gradient = self.work.train_parts[0], self.work.class_gradient
        output.backward(error, self.output_back, self.field.train_hidden, z, gradient)
        update = self.layout, self.weights, self.weight_masks, step, weight_l1
        self.first_layer.backward(self.dropout, update)

    def edge_gradient(self) -> Array:
        gradient, by_arc = np.empty_like(self.edge_values), np.zeros_like(self.adjacency.values)
        self.first_layer.add_arc_gradients(by_arc)
        graph.add_gradients(self.output_back, by_arc)
        self.norm.normalise_backward(
            *(self.arcs, self.edge_values, self.adjacency, self.roots),
            *(self.field, by_arc, gradient),
        )
        return gradient

    def step_edges(self, step: AdamStep, edge_l1: float) -> None:
        gradient = self.edge_gradient().reshape(-1, WIDTH)
        update_edge_mask(self.edge_mask, gradient, step, edge_l1, self.num_edges)
        self._normalise()

    def weight_gradient(self) -> Array:
        """Packed like the weights. Needs `keep_gradients`."""
        block_of_row = np.repeat(np.arange(len(self.work.tiles)), np.diff(self.layout.starts))
        by_block = self.work.tile_gradients.reshape(len(self.work.tiles), -1)
        return by_block[block_of_row[:, None], self.layout.place]


def self_test() -> None:
    """These options of the kernels would otherwise fail only when the first one compiles."""
    for name in ("_nrt", "no_cpython_wrapper", "no_cfunc_wrapper", "forceinline"):
        getattr(CPUTargetOptions, name)
