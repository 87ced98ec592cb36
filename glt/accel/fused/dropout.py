"""Dropout for 64 units at a time, from a counter, so that any thread draws the same bits."""

from typing import Any, NamedTuple

import numpy as np

from glt.accel.fused.machine import inline

CHANCE_BITS = 24


class Dropout(NamedTuple):
    keep: int  # the chance to keep a unit, in units of 2^-CHANCE_BITS
    key: int  # differs by seed and epoch


NO_DROPOUT = Dropout(1 << CHANCE_BITS, 0)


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
