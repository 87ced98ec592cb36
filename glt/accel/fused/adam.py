"""torch's Adam with weight decay, on rows of lanes."""

from typing import Any, NamedTuple

import numpy as np

from glt.accel.fused.lanes import WIDTH, fma, load, sqrt, store, where_positive
from glt.accel.fused.machine import (
    FLUSH_DENORMALS,
    Array,
    aligned_zeros,
    inline,
    inner,
    kernel,
    swap_float_mode,
)

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8


class Learned(NamedTuple):
    """[rows, WIDTH] values, with Adam's two moments."""

    values: Array
    mean: Array
    square: Array


class AdamStep(NamedTuple):
    size: float  # lr / (1 − β₁ᵗ)
    root_correction: float  # 1 / √(1 − β₂ᵗ)
    weight_decay: float


NO_STEP = AdamStep(0.0, 0.0, 0.0)


def learned(values: Array) -> Learned:
    return Learned(values, aligned_zeros(*values.shape), aligned_zeros(*values.shape))


def step_number(t: int, lr: float, weight_decay: float) -> AdamStep:
    return AdamStep(lr / (1 - BETA1**t), (1 - BETA2**t) ** -0.5, float(weight_decay))


@inline
def adam(state: Learned, row: int, gradient: Any, step: AdamStep) -> Any:
    """g += decay·p;  m += (1 − β₁)(g − m);  v = β₂v + (1 − β₂)g²;  p −= size·m / (√v̂ + ε)"""
    value, mean = load(state.values, row), load(state.mean, row)
    gradient = fma(step.weight_decay, value, gradient)
    mean = fma(1 - BETA1, gradient - mean, mean)
    store(state.mean, row, mean)
    square = fma((1 - BETA2) * gradient, gradient, BETA2 * load(state.square, row))
    store(state.square, row, square)
    value = value - step.size * mean / fma(sqrt(square), step.root_correction, EPSILON)
    store(state.values, row, value)
    return value


@inline
def l1_gradient(value: Any, penalty: float) -> Any:
    """penalty · sign(value)"""
    return where_positive(value, penalty) - where_positive(0.0 - value, penalty)


@inner
def update_weights(
    rows: tuple[int, int],
    place: Array,
    weights: Learned,
    masks: Learned,
    step: AdamStep,
    weight_l1: float,
    tile_gradient: Array,
    tile: Array,
    buffer: Array,
) -> None:
    """Step one block's survivors, and their masks if it has any, and put w·m in its tile.

    With g = ∂/∂(w·m):  ∂/∂w = g·m,  ∂/∂m = g·w + weight_l1·sign(m)
    """
    for row in range(*rows):
        for lane in range(WIDTH):
            buffer[0, lane] = tile_gradient.flat[place[row, lane]]
        gradient = load(buffer, 0)
        if len(masks.values):
            weight, mask = load(weights.values, row), load(masks.values, row)
            new_mask = adam(masks, row, fma(gradient, weight, l1_gradient(mask, weight_l1)), step)
            store(buffer, 1, new_mask * adam(weights, row, gradient * mask, step))
        else:
            store(buffer, 1, adam(weights, row, gradient, step))
        for lane in range(WIDTH):
            tile.flat[place[row, lane]] = buffer[1, lane]


@kernel
def update_edge_mask(
    mask: Learned, gradient: Array, step: AdamStep, edge_l1: float, edges: int
) -> None:
    mode = swap_float_mode(FLUSH_DENORMALS)
    for row in range(len(gradient)):
        adam(mask, row, load(gradient, row) + l1_gradient(load(mask.values, row), edge_l1), step)
    mask.values.flat[edges] = np.float32(1)  # the self-loops' entry is not learned
    swap_float_mode(mode)
