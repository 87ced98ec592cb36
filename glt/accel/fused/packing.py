"""The surviving weights, laid out for the kernels.

Hidden units are independent until the output, so they are split into blocks of WIDTH. A block's
*tile* has a lane per unit, and a row per live feature (W₁) and per class (W₂), and a spare row.
Adam keeps only the survivors, *packed* in rows of WIDTH, and copies them into the tiles.
Units that lost all their inputs or all their outputs get no lane. Their other weights still decay,
so they stay packed, and point at the spare row, whose gradient is zero.
"""

from typing import NamedTuple

import numpy as np
import torch

from glt.accel.fused.lanes import WIDTH
from glt.accel.fused.machine import Array, aligned_zeros, kernel
from glt.graphs.masks import Tensors

FIRST, SECOND = "convs.0.lin.weight", "convs.1.lin.weight"


class WeightLayout(NamedTuple):
    starts: Array  # each block's first packed row
    place: Array  # [rows, WIDTH]: a packed weight's index in its block's tile
    origin: Array  # [rows, WIDTH]: its index in W₁ and W₂ laid end to end; padding comes after


def live_features(weight_masks: Tensors) -> Array:
    return np.asarray(weight_masks[FIRST].numpy().any(axis=0))


def lay_out(weight_masks: Tensors, features: Array) -> WeightLayout:
    """`features` lists the live ones, in the order of the tiles' rows."""
    first, second = weight_masks[FIRST].numpy(), weight_masks[SECOND].numpy()
    alive = first.any(axis=1) & second.any(axis=0)
    survivors = np.count_nonzero(first) + np.count_nonzero(second)
    live, dead = np.flatnonzero(alive), np.flatnonzero(~alive)
    return _lay_out(first, second, features, live, dead, survivors)


@kernel
def _lay_out(
    first: Array, second: Array, features: Array, live: Array, dead: Array, survivors: int
) -> WeightLayout:
    blocks = max(1, (len(live) + WIDTH - 1) // WIDTH)
    spare, padding = (len(features) + len(second)) * WIDTH, first.size + second.size
    room = (survivors // WIDTH + blocks + 1) * WIDTH
    place, origin = np.empty(room, np.uint32), np.empty(room, np.uint32)
    on = np.concatenate((first.ravel(), second.ravel()))
    starts, n = np.zeros(blocks + 1, np.int64), 0
    for block in range(blocks):
        for units, has_lanes in (
            (live[block * WIDTH : (block + 1) * WIDTH], True),
            (dead[block::blocks].copy(), False),
        ):
            for row in range(len(features) + len(second)):
                if row < len(features):
                    offset, stride = features[row], first.shape[1]
                else:
                    offset, stride = first.size + (row - len(features)) * len(first), 1
                for lane in range(len(units)):
                    place[n] = row * WIDTH + lane if has_lanes else spare
                    origin[n] = offset + units[lane] * stride
                    n += on[origin[n]]  # a pruned weight's entry is overwritten by the next
        while n % WIDTH:
            place[n], origin[n] = spare, padding
            n += 1
        starts[block + 1] = n // WIDTH
    return WeightLayout(starts, place[:n].reshape(-1, WIDTH), origin[:n].reshape(-1, WIDTH))


def pack(layout: WeightLayout, tensors: Tensors) -> Array:
    flat = torch.cat([tensors[FIRST].flatten(), tensors[SECOND].flatten(), torch.zeros(1)])
    return flat.numpy().take(layout.origin, out=aligned_zeros(*layout.origin.shape), mode="clip")


def unpack(layout: WeightLayout, packed: Array, like: Tensors) -> Tensors:
    sizes = [like[FIRST].numel(), like[SECOND].numel(), 1]
    flat = np.zeros(sum(sizes), np.float32)
    flat[layout.origin] = packed
    first, second, _ = torch.from_numpy(flat).split(sizes)
    return {FIRST: first.view_as(like[FIRST]), SECOND: second.view_as(like[SECOND])}


@kernel
def fill_tiles(layout: WeightLayout, packed: Array, tiles: Array) -> None:
    for block in range(len(tiles)):
        tile = tiles[block].ravel()
        for row in range(layout.starts[block], layout.starts[block + 1]):
            for lane in range(WIDTH):
                tile[layout.place[row, lane]] = packed[row, lane]
