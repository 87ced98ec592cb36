"""One ticket, set up for the kernels."""

import numpy as np
from torch import Tensor

from glt.training.base import Masks, Tensors
from glt.training.sparse import features, graph, hidden, output, packing
from glt.training.sparse.adam import NO_STEP, Step, learned, update_edge_mask
from glt.training.sparse.lanes import WIDTH
from glt.training.sparse.machine import Array, aligned_zeros, thread_count


class Network:
    """The GCN on the surviving edges and weights, computed only where an output is read.

    `taught` marks the nodes that the loss reads, and `scored` those read without dropout.
    The `soft` arguments give real-valued masks, and turn their gradients on.
    """

    def __init__(
        self,
        x: features.Rows,
        arcs: graph.Arcs,
        state: Tensors,
        masks: Masks,
        taught: Array,
        scored: Array,
        soft_edges: Tensor | None = None,
        soft_weights: Tensors | None = None,
        keep_gradients: bool = False,
    ) -> None:
        nodes, classes = len(taught), len(state[packing.SECOND])
        live = packing.live_features(masks.weights)
        self.arcs = graph.surviving_arcs(arcs, masks.edges.numpy())
        self.field = graph.field_of(self.arcs, taught, scored)

        # Features go from rare to common, so that the rows of Xᵀ have predictable lengths.
        taught_inputs = self.field.taught_inputs
        by_count = features.counts_per_feature(x, taught_inputs, len(live)).argsort(kind="stable")
        used = by_count[live[by_count]]
        self.tile_row = np.full(len(live), -1)
        self.tile_row[used] = np.arange(len(used))
        self.read(x)
        taught_x = features.select(x, taught_inputs, self.tile_row)
        self.xt = features.sliced_transpose(taught_x, taught_inputs, len(used))

        self.num_edges, self.learns_edges = len(masks.edges), soft_edges is not None
        self.edge_mask = learned(aligned_zeros(self.num_edges // WIDTH + 1, WIDTH))
        self.edge_values = self.edge_mask.values.ravel()
        self.edge_values[self.num_edges] = 1
        self.adjacency, self.roots = graph.adjacency_of(self.arcs, nodes), aligned_zeros(nodes)
        self.set_edges(masks.edges if soft_edges is None else soft_edges)

        self.layout = packing.lay_out(masks.weights, used)
        in_use = packing.pack(self.layout, state)
        self.weights, self.weight_masks = learned(in_use), learned(aligned_zeros(0, WIDTH))
        if soft_weights is not None:
            self.weight_masks = learned(packing.pack(self.layout, soft_weights))
            in_use = in_use * self.weight_masks.values

        blocks, tile_rows = len(self.layout.starts) - 1, len(used) + classes + 1
        threads = min(thread_count(), blocks)
        self.work = hidden.Work(
            tiles=aligned_zeros(blocks, tile_rows, WIDTH),
            projected=aligned_zeros(blocks if self.learns_edges else threads, nodes, WIDTH),
            dropped=aligned_zeros(blocks, nodes, WIDTH),
            train_parts=aligned_zeros(blocks, nodes, classes),
            eval_parts=aligned_zeros(blocks, nodes, classes),
            class_gradient=aligned_zeros(nodes, classes),
            projected_gradient=aligned_zeros(threads, nodes, WIDTH),
            tile_gradients=aligned_zeros(blocks if keep_gradients else threads, tile_rows, WIDTH),
            arc_gradients=aligned_zeros(self.learns_edges * (blocks + 1), len(self.arcs.edge)),
            buffers=aligned_zeros(threads, 2, WIDTH),
        )
        packing.fill_tiles(self.layout, in_use, self.work.tiles)

    def read(self, x: features.Rows) -> None:
        self.x = features.select(x, self.field.inputs, self.tile_row)

    def set_edges(self, mask: Tensor) -> None:
        self.edge_values[: self.num_edges] = mask.numpy()
        graph.normalise(self.arcs, self.edge_values, self.adjacency, self.roots)

    def freeze_first_layer(self) -> None:
        """Compute X W₁ once, and from now on neither it nor its gradient. Needs `soft_edges`."""
        self.forward()
        self.field = self.field._replace(inputs=self.field.inputs[:0])
        self.xt = self.xt._replace(starts=self.xt.starts[:1])

    def forward(self, dropout: float = 0.0, key: int = 0) -> None:
        keep = max(1, round((1 - dropout) * 2**hidden.CHANCE_BITS))
        self.dropout = hidden.Dropout(keep, key)
        hidden.forward(self.x, self.adjacency, self.field, self.work, self.dropout)

    def scored_logits(self) -> Array:
        """A row for each of `field.scored`. It, and the next, may be called once a `forward`."""
        field, parts = self.field, self.work.eval_parts
        return output.logits_of(parts, field.scored_hidden, self.adjacency, field.scored)

    def taught_logits(self) -> Array:
        field, parts = self.field, self.work.train_parts
        return output.logits_of(parts, field.taught_hidden, self.adjacency, field.taught)

    def backward(self, error: Array, step: Step = NO_STEP, s2: float = 0.0) -> None:
        """From ∂loss/∂`taught_logits`, find the gradients and step the weights and their masks."""
        output.backward(error, self.adjacency, self.field, self.work)
        hidden.backward(
            *(self.xt, self.adjacency, self.field, self.work, self.dropout),
            *(self.layout, self.weights, self.weight_masks, step, s2),
        )

    def edge_gradient(self) -> Array:
        gradient = np.empty_like(self.edge_values)
        graph.normalise_backward(
            *(self.arcs, self.edge_values, self.adjacency, self.roots),
            *(self.field, self.work.arc_gradients, gradient),
        )
        return gradient

    def step_edges(self, step: Step, s1: float) -> None:
        gradient = self.edge_gradient().reshape(-1, WIDTH)
        update_edge_mask(self.edge_mask, gradient, step, s1, self.num_edges)
        graph.normalise(self.arcs, self.edge_values, self.adjacency, self.roots)

    def weight_gradient(self) -> Array:
        """Packed like the weights. Needs `keep_gradients`."""
        block_of_row = np.repeat(np.arange(len(self.work.tiles)), np.diff(self.layout.starts))
        by_block = self.work.tile_gradients.reshape(len(self.work.tiles), -1)
        return by_block[block_of_row[:, None], self.layout.place]
