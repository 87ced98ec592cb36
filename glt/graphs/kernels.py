"""The loops that torch has no quick operation for. None checks its bounds; their callers do."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from glt.system.compiling import compiled

Array = NDArray[Any]
kernel = compiled(nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})


@kernel
def all_below(index: Array, count: int) -> bool:
    """Is every index between 0 and `count` - 1?"""
    outside = 0
    for place in range(len(index)):
        outside += int(np.uint64(index[place]) >= np.uint64(count))
    return outside == 0


@kernel
def counting_sort(index: Array, count: int) -> tuple[Array, Array]:
    """The stable order of `index`, and where each of the `count` values starts in it."""
    starts = np.zeros(count + 2, np.int64)
    for value in index:
        starts[value + 2] += 1
    for value in range(count):
        starts[value + 2] += starts[value + 1]
    order = np.empty(len(index), np.int64)
    for place, value in enumerate(index):
        order[starts[value + 1]] = place
        starts[value + 1] += 1
    return order, starts[:-1]


@compiled(nogil=True, error_model="numpy", fastmath={"contract"})
def narrow_product(starts: Array, columns: Array, weights: Array, x: Array, out: Array) -> None:
    """A CSR matrix times a matrix of a few columns, whose sums stay in registers."""
    last = x.shape[1] - 1
    for first in range(0, last + 1, 4):
        a, b = np.uint64(first), np.uint64(min(first + 1, last))
        c, d = np.uint64(min(first + 2, last)), np.uint64(min(first + 3, last))
        for row in range(len(out)):
            sum_a = sum_b = sum_c = sum_d = np.float32(0)
            for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                column, weight = np.uint64(columns[entry]), weights[entry]
                sum_a += weight * x[column, a]
                sum_b += weight * x[column, b]
                sum_c += weight * x[column, c]
                sum_d += weight * x[column, d]
            out[row, a], out[row, b], out[row, c], out[row, d] = sum_a, sum_b, sum_c, sum_d


@kernel
def rows_in_use(x: Array, most: int) -> Array:
    """The numbers of the rows that are not all zero. It stops once there are more than `most`."""
    used, found = np.zeros(len(x), np.bool_), 0
    for row in range(len(x)):
        count = 0
        for unit in range(x.shape[1]):
            count += x[row, unit] != 0
        used[row] = count > 0
        if (found := found + used[row]) > most:
            break
    return np.flatnonzero(used)


@kernel
def spread_rows(
    rows: Array, starts: Array, columns: Array, weights: Array, x: Array, out: Array
) -> None:
    """out[column] += weight · x[row], for the entries of these rows."""
    for row in rows:
        source = x[row]
        for entry in range(starts[row], starts[row + 1]):
            target, weight = out[columns[entry]], weights[entry]
            for unit in range(len(source)):
                target[unit] += weight * source[unit]


@kernel
def add_by_heads(rows: Array, columns: Array, weights: Array, x: Array, out: Array) -> None:
    """out[row, h] += weight[h] · x[column, h], for each entry."""
    for entry in range(len(rows)):
        row, column = np.uint64(rows[entry]), np.uint64(columns[entry])
        for head in range(x.shape[1]):
            weight = weights[entry, head]
            for unit in range(x.shape[2]):
                out[row, head, unit] += weight * x[column, head, unit]


@kernel
def dot_by_heads(rows: Array, columns: Array, a: Array, b: Array, out: Array) -> None:
    """out[h] = a[row, h] · b[column, h], for each entry."""
    for entry in range(len(rows)):
        row, column = np.uint64(rows[entry]), np.uint64(columns[entry])
        for head in range(a.shape[1]):
            total = np.float32(0)
            for unit in range(a.shape[2]):
                total += a[row, head, unit] * b[column, head, unit]
            out[entry, head] = total


@compiled(inline="always")
def _heads(values: Array) -> Any:
    """A vector is one head. numba knows that when it compiles, and drops the inner loops."""
    return np.uint64(1 if values.ndim == 1 else values.shape[-1])


@kernel
def less_the_largest(index: Array, values: Array, largest: Array, out: Array) -> None:
    heads, given, less = _heads(values), values.reshape(-1), out.reshape(-1)
    for entry, group in enumerate(index):
        for head in range(heads):
            place = np.uint64(group) * heads + head
            largest[place] = max(largest[place], given[np.uint64(entry) * heads + head])
    for entry, group in enumerate(index):
        for head in range(heads):
            place = np.uint64(entry) * heads + head
            less[place] = given[place] - largest[np.uint64(group) * heads + head]


@kernel
def divide_by_totals(index: Array, values: Array, totals: Array) -> None:
    heads, flat = _heads(values), values.reshape(-1)
    for entry, group in enumerate(index):
        for head in range(heads):
            totals[np.uint64(group) * heads + head] += flat[np.uint64(entry) * heads + head]
    for entry, group in enumerate(index):
        for head in range(heads):
            flat[np.uint64(entry) * heads + head] /= totals[np.uint64(group) * heads + head]


@kernel
def softmax_gradient(index: Array, y: Array, gradient: Array, totals: Array, out: Array) -> None:
    heads, shares, given, found = _heads(y), y.reshape(-1), gradient.reshape(-1), out.reshape(-1)
    for entry, group in enumerate(index):
        for head in range(heads):
            place = np.uint64(entry) * heads + head
            totals[np.uint64(group) * heads + head] += shares[place] * given[place]
    for entry, group in enumerate(index):
        for head in range(heads):
            place = np.uint64(entry) * heads + head
            found[place] = shares[place] * (given[place] - totals[np.uint64(group) * heads + head])


@compiled(inline="always")
def kept(place: int, first: int, second: int, share: float) -> Any:
    """Dropout's factor. A hash of the place and two keys decides, so no mask need be stored."""
    u32 = np.uint32
    bits = u32(u32(u32(place) ^ u32(first)) * u32(0x9E3779B1))
    bits = u32(u32(u32(bits ^ (bits >> u32(16))) + u32(second)) * u32(0x7FEB352D))
    bits = u32(u32(bits ^ (bits >> u32(15))) * u32(0x846CA68B))
    return np.float32(1 / (1 - share)) if bits >= u32(share * 2.0**32) else np.float32(0)


@kernel
def drop(x: Array, first: int, second: int, share: float, out: Array) -> None:
    for place in range(len(x)):
        out[place] = x[place] * kept(place, first, second, share)


@kernel
def largest_of_rows(starts: Array, columns: Array, x: Array, out: Array) -> None:
    """Each row's maximum over its entries' rows of `x`, or 0 if it has none."""
    for row in range(len(out)):
        best = out[row]
        best[:] = -np.inf if starts[row] < starts[row + 1] else 0
        for entry in range(starts[row], starts[row + 1]):
            values = x[columns[entry]]
            for unit in range(len(best)):
                best[unit] = np.maximum(best[unit], values[unit])


@kernel
def largest_gradient(
    starts: Array, columns: Array, x: Array, largest: Array, gradient: Array, out: Array
) -> None:
    """Ties share it. As in torch, a maximum of 0 ties with the 0 that the result began as."""
    share, zero = np.empty(x.shape[1], np.float32), np.float32(0)
    for row in range(len(largest)):
        best, given = largest[row], gradient[row]
        for unit in range(len(best)):
            share[unit] = best[unit] == 0
        for entry in range(starts[row], starts[row + 1]):
            values = x[columns[entry]]
            for unit in range(len(best)):
                share[unit] += values[unit] == best[unit]
        for unit in range(len(best)):
            share[unit] = given[unit] / share[unit]
        for entry in range(starts[row], starts[row + 1]):
            values, target = x[columns[entry]], out[columns[entry]]
            for unit in range(len(best)):
                target[unit] += share[unit] if values[unit] == best[unit] else zero


@kernel
def attention_scores(ends: Array, a: Array, b: Array, att: Array, slope: float, out: Array) -> None:
    """GATv2's: out[h] = att[h] · leaky_relu(a[first end, h] + b[second end, h])."""
    heads, slope32 = out.shape[1], np.float32(slope)
    terms = np.empty(len(att), np.float32)
    by_head = terms.reshape(heads, -1)
    for entry in range(ends.shape[1]):
        left, right = a[ends[0, entry]], b[ends[1, entry]]
        for unit in range(len(att)):
            value = left[unit] + right[unit]
            terms[unit] = att[unit] * (value if value > 0 else slope32 * value)
        for head in range(heads):
            total = np.float32(0)
            for unit in range(by_head.shape[1]):
                total += by_head[head, unit]
            out[entry, head] = total


@kernel
def attention_gradient(
    ends: Array,
    a: Array,
    b: Array,
    att: Array,
    slope: float,
    gradient: Array,
    of_a: Array,
    of_b: Array,
) -> Array:
    """Adds to `of_a` and `of_b`, and returns the gradient of `att`."""
    of_att, given, one = np.zeros(len(att)), np.empty(len(att), np.float32), np.float32(1)
    by_head, slope32 = given.reshape(gradient.shape[1], -1), np.float32(slope)
    for entry in range(ends.shape[1]):
        for head in range(len(by_head)):
            for unit in range(by_head.shape[1]):
                by_head[head, unit] = gradient[entry, head]
        left, right = a[ends[0, entry]], b[ends[1, entry]]
        for unit in range(len(att)):
            value = left[unit] + right[unit]
            passed = given[unit] * (one if value > 0 else slope32)
            of_att[unit] += passed * value
            given[unit] = passed * att[unit]
        for target in (of_a[ends[0, entry]], of_b[ends[1, entry]]):
            for unit in range(len(att)):
                target[unit] += given[unit]
    return of_att
