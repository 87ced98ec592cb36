"""Labels on the dimensions of tensors, and which of them must be removed together."""

import math
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

Ids = NDArray[np.int64]
# A number for each place along a dimension. FIXED is a dimension that must keep its size, and None
# one that takes whatever size it meets, as that of `new_zeros` or `expand` does.
Label = Ids | None
FIXED: Ids = np.zeros(1, np.int64)


class Ties:
    def __init__(self) -> None:
        self.count = 1  # 0 stands for all that is fixed
        self._pairs: list[Ids] = [np.zeros((2, 1), np.int64)]
        self.grids: list[tuple[Ids, Ids, Ids]] = []  # a flat dimension, as heads × channels

    def fresh(self, size: int) -> Ids:
        self.count += size
        return np.arange(self.count - size, self.count)

    def tie(self, *labels: Label) -> Label:
        """Place by place."""
        if not (met := [label for label in labels if label is not None]):
            return None
        first, *others = met
        self._pairs += [np.stack(np.broadcast_arrays(first, other)) for other in others]
        return FIXED if any(label is FIXED for label in labels) else first

    def fix(self, *labels: Label) -> None:
        self.tie(FIXED, *labels)

    def reshaped(self, labels: list[Label], old: list[int], new: list[int]) -> list[Label]:
        result: list[Label] = [None] * len(new)
        for olds, news in _same_spans(old, new):
            given = [labels[dim] for dim in olds]
            free = all(label is not None and label is not FIXED for label in given)
            if len(olds) == len(news) == 1 or all(label is None for label in given):
                found = given[:1] * len(news)
            elif free and len(olds) + len(news) == 3:
                found = [self.fresh(new[dim]) for dim in news]
                self.grids.append((*given, *found) if len(olds) == 1 else (*found, *given))  # type: ignore[arg-type]
            else:
                self.fix(*given)
                found = [FIXED] * len(news)
            for dim, label in zip(news, found, strict=True):
                result[dim] = label
        return result

    def classes(self) -> Ids:
        """A number for each id, the same for tied ones; 0 for fixed ones.

        A unit of a grid is a whole head. Where heads are fixed, it is one channel of them all.
        """
        before = self._components()
        for flat, heads, channels in self.grids:
            if before[heads].all():
                self.tie(flat, heads.repeat(len(channels)))
                self.fix(channels)
            else:
                self.tie(flat, np.tile(channels, len(heads)))
        return self._components()

    def _components(self) -> Ids:
        pairs = np.concatenate(self._pairs, axis=1)
        ties = coo_array((np.ones(pairs.shape[1]), pairs), shape=(self.count, self.count))
        return connected_components(ties, directed=False)[1]


def _same_spans(old: list[int], new: list[int]) -> list[tuple[list[int], list[int]]]:
    """The runs of old and of new dimensions that hold the same entries, without those of size 1."""
    if 0 in old:
        return [(list(range(len(old))), list(range(len(new))))]
    ends = [list(accumulate(shape, lambda a, b: a * b)) for shape in (old, new)]
    cuts = sorted({1, math.prod(old), *set(ends[0]) & set(ends[1])})
    return [
        tuple(  # type: ignore[misc]
            [dim for dim, end in enumerate(limits) if low < end <= high and shape[dim] > 1]
            for shape, limits in zip((old, new), ends, strict=True)
        )
        for low, high in zip(cuts, cuts[1:], strict=False)
    ]
