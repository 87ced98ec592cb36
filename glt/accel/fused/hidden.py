"""The wide part of logits = Â · dropout(relu(Â X W₁)) · W₂, a block of hidden units at a time.

Â X W₁ comes from `project_first` or `aggregate_first`; this is what follows it in both.
Threads share out whole blocks, and each block writes results of its own, which are later added
in block order. So the number of threads cannot change a single bit.
"""

from typing import Any, NamedTuple

from glt.accel.fused.adam import AdamStep, Learned, update_weights
from glt.accel.fused.dropout import CHANCE_BITS, Dropout, kept_lanes
from glt.accel.fused.graph import Field
from glt.accel.fused.lanes import dot, fma, load, store, where_bit, where_positive, zeros
from glt.accel.fused.machine import Array, inline, inner
from glt.accel.fused.packing import WeightLayout

Update = tuple[
    WeightLayout, Learned, Learned, AdamStep, float
]  # the last arguments of `step_block`


class Work(NamedTuple):
    """Buffers, by block or by thread. Node rows outside the field are never touched."""

    tiles: Array  # [block, tile row, lane]: the weights in use
    dropped: Array  # [block, node, lane]: D = dropout(H), H = relu(Â X W₁); P after a backward pass
    train_parts: Array  # [block, node, class]: D W₂
    eval_parts: Array  # [block, node, class]: H W₂
    class_gradient: Array  # [rank in train_hidden, class]: G = ∂/∂(D W₂)
    tile_gradients: Array  # [thread or block, tile row, lane]; by block if they are the result
    buffers: Array  # [thread, 2, lane]


@inline
def second_layer(
    block: int, node: int, hidden: Any, field: Field, work: Work, dropout: Dropout
) -> None:
    """H W₂ and D W₂ from one row of Â X W₁: this epoch's validation, and the next training step."""
    tile, dropped = work.tiles[block], work.dropped[block]
    classes = work.train_parts.shape[2]
    w2 = tile[len(tile) - 1 - classes :]
    hidden = where_positive(hidden, hidden)
    if field.feeds_score[node]:
        for c in range(classes):
            work.eval_parts[block, node, c] = dot(hidden, load(w2, c))
    if field.feeds_loss[node]:
        scale = (1 << CHANCE_BITS) / dropout.keep
        hidden = where_bit(kept_lanes(dropout, block * len(dropped) + node), hidden * scale)
        store(dropped, node, hidden)
        for c in range(classes):
            work.train_parts[block, node, c] = dot(hidden, load(w2, c))


@inner
def second_layer_backward(block: int, field: Field, work: Work, dropout: Dropout) -> None:
    """∂W₂ = Dᵀ G;  P = ∂/∂(Â X W₁) = scale·(G W₂ᵀ) where D > 0"""
    tile, dropped = work.tiles[block], work.dropped[block]
    d_tile = work.tile_gradients[block % len(work.tile_gradients)]
    classes = work.class_gradient.shape[1]
    features = len(tile) - 1 - classes
    scale = (1 << CHANCE_BITS) / dropout.keep
    for c in range(classes):
        store(d_tile, features + c, zeros())
    for rank, node in enumerate(field.train_hidden):
        hidden, d_hidden = load(dropped, node), zeros()
        for c in range(classes):
            g = work.class_gradient[rank, c]
            store(d_tile, features + c, fma(g, hidden, load(d_tile, features + c)))
        for c in range(classes):
            d_hidden = fma(work.class_gradient[rank, c], load(tile, features + c), d_hidden)
        store(dropped, node, where_positive(hidden, d_hidden * scale))


@inner
def step_block(
    block: int,
    work: Work,
    layout: WeightLayout,
    weights: Learned,
    masks: Learned,
    step: AdamStep,
    weight_l1: float,
) -> None:
    """A block's Adam step, unless of size 0. Taken at once, while its gradient is in the cache."""
    if step.size:
        rows = layout.starts[block], layout.starts[block + 1]
        gradient = work.tile_gradients[block % len(work.tile_gradients)]
        tile, buffer = work.tiles[block], work.buffers[block % len(work.buffers)]
        update_weights(rows, layout.place, weights, masks, step, weight_l1, gradient, tile, buffer)
