"""Following each weight's rows and columns through the operations of one forward pass.

It works on torch's basic operations, so it needs to know no layer. It may tie too little, which a
trial then shows (see `pruning.units`). An operation that it does not know fixes all it touches.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakTensorKeyDictionary

from glt.graphs.ties import FIXED, Label, Ties

Labels = list[Label]
SAME_PLACES = {
    *(
        "detach",
        "alias",
        "clone",
        "_to_copy",
        "copy",
        "fill",
        "zero",
        "masked_fill",
        "floor_divide",
    ),
    *("_softmax", "_log_softmax", "_prelu_kernel", "native_dropout", "hardswish", "lift_fresh"),
    *(
        "zeros_like",
        "ones_like",
        "empty_like",
        "full_like",
        "elu",
        "gelu",
        "leaky_relu",
        "hardtanh",
    ),
}
RESHAPES = {"view", "_unsafe_view", "unsqueeze", "squeeze"}
VIEWS = {*RESHAPES, "t", "transpose", "permute", "expand", "select", "detach"}
FACTORIES = {"new_zeros", "new_ones", "new_empty", "new_full", "zeros", "ones", "empty", "full"}
REDUCTIONS = {"sum", "mean", "amax", "amin", "max", "min", "var", "std"}
ALONG_A_DIMENSION = {
    "index_select",
    "gather",
    "index_add",
    "scatter",
    "scatter_add",
    "scatter_reduce",
}


class Tracer(TorchDispatchMode):
    def __init__(self, weights: dict[str, Tensor]) -> None:
        super().__init__()
        self.ties, self._labels = Ties(), WeakTensorKeyDictionary()
        self.read: list[Label] = []  # the weights' dimensions that a product sums over
        for tensor in weights.values():
            if tensor not in self._labels:
                self._labels[tensor] = [
                    self.ties.fresh(n) if n > 1 else FIXED for n in tensor.shape
                ]
        self.of_weights = {name: self._labels[tensor] for name, tensor in weights.items()}
        self.met: set[int] = set()
        self._is_weight = WeakTensorKeyDictionary(dict.fromkeys(weights.values(), True))

    def of(self, tensor: Tensor) -> Labels:
        return list(self._labels.get(tensor) or [FIXED] * tensor.dim())

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        inputs = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        outputs = [leaf for leaf in tree_leaves(result) if isinstance(leaf, Tensor)]
        self.met.update(map(id, inputs))
        name = func.overloadpacket.__name__.rstrip("_")
        if outputs:
            is_pointwise = torch.Tag.pointwise in func.tags or name in SAME_PLACES
            labels = (
                self._together(inputs, outputs[0])
                if is_pointwise
                else self._follow(name, args, inputs, outputs[0])
            )
            if labels is None:
                self.ties.fix(*(label for tensor in inputs for label in self.of(tensor)))
            if name in VIEWS and inputs[0] in self._is_weight:
                self._is_weight[outputs[0]] = True
            for output in outputs if labels is not None else ():
                if output.shape == outputs[0].shape:
                    self._labels[output] = labels
        return result

    def _together(self, inputs: list[Tensor], out: Tensor, but: int | None = None) -> Labels:
        """Ties the dimensions that broadcasting lines up."""
        labels: Labels = []
        for back in range(-out.dim(), 0):
            met = [self.of(t)[back] for t in inputs if t.dim() >= -back and t.size(back) > 1]
            if back % out.dim() == but:
                met = [*met, FIXED]
            labels.append(self.ties.tie(*met))
        return labels

    def _follow(self, name: str, args: Any, inputs: list[Tensor], out: Tensor) -> Labels | None:
        ties, first = self.ties, self.of(inputs[0]) if inputs else []
        if name in FACTORIES:
            return [None] * out.dim()
        if name in RESHAPES:
            return ties.reshaped(first, list(inputs[0].shape), list(out.shape))
        if name in ALONG_A_DIMENSION:
            alike = [t for t in inputs if t.dim() == out.dim()]
            return self._together(alike, out, but=args[1] % max(out.dim(), 1))
        if name in REDUCTIONS or name == "linalg_vector_norm":
            return self._reduced(name, args, out)
        match name:
            case "t":
                return first[::-1]
            case "transpose":
                first[args[1]], first[args[2]] = first[args[2]], first[args[1]]
                return first
            case "permute":
                return [first[dim] for dim in args[1]]
            case "expand":
                return self._together(inputs, out)
            case "slice" | "select":
                if out.shape != args[0].shape:
                    first[args[1]] = ties.tie(first[args[1]], FIXED)
                    first = first if name == "slice" else _without(first, args[1])
                return first
            case "index" if len(args[1]) == 1 and args[1][0].dtype == torch.long:
                return [ties.tie(first[0], FIXED)] * args[1][0].dim() + first[1:]
            case "index" if len(args[1]) == 1 and args[1][0].dim() == 1:
                return [ties.tie(first[0], FIXED), *first[1:]]
            case "embedding" | "_embedding_bag" | "_embedding_bag_forward_only":
                return [ties.tie(first[0], FIXED)] * (out.dim() - 1) + first[1:]
            case "cat" | "stack":
                return self._joined(name, inputs, args[1] if len(args) > 1 else 0, out)
            case "mm" | "addmm" | "bmm":
                *added, a, b = inputs
                sides = ((a, self.of(a)[-1]), (b, self.of(b)[-2]))
                self.read += [label for side, label in sides if side in self._is_weight]
                ties.tie(*(label for _, label in sides))
                batch = [ties.tie(self.of(a)[0], self.of(b)[0])] if name == "bmm" else []
                labels = [*batch, self.of(a)[-2], self.of(b)[-1]]
                return list(map(ties.tie, labels, self._together(added, out)))
            case "native_batch_norm" | "_native_batch_norm_legit_no_training" | "native_layer_norm":
                dim = -1 if "layer" in name else 1
                first[dim] = ties.tie(first[dim], *(self.of(t)[-1] for t in inputs[1:] if t.dim()))
                return first
        return None

    def _reduced(self, name: str, args: Any, out: Tensor) -> Labels:
        place, labels = 2 if name == "linalg_vector_norm" else 1, self.of(args[0])
        given = args[place] if len(args) > place and not isinstance(args[place], bool) else None
        dims = {d % len(labels) for d in np.atleast_1d(given or range(len(labels))).tolist()}
        dims = {0} if given == 0 else dims
        if name == "mean" and len(labels) == 3 and dims == {1}:
            self.ties.fix(labels[1])  # heads that are averaged
        kept = [None if dim in dims else label for dim, label in enumerate(labels)]
        return kept if out.dim() == len(kept) else [k for d, k in enumerate(kept) if d not in dims]

    def _joined(self, name: str, parts: list[Tensor], dim: int, out: Tensor) -> Labels:
        dim, stacked = dim % out.dim(), name == "stack"
        parts = [part for part in parts if part.dim() == out.dim() - stacked]
        each = [self.of(part) for part in parts]
        others = (labels if stacked else _without(labels, dim) for labels in each)
        labels = [self.ties.tie(*met) for met in zip(*others, strict=True)]
        along = [] if stacked else [FIXED if (label := on[dim]) is None else label for on in each]
        if all(label is FIXED for label in along):
            return [*labels[:dim], FIXED, *labels[dim:]]
        ids = [np.broadcast_to(label, p.size(dim)) for label, p in zip(along, parts, strict=True)]
        return [*labels[:dim], np.concatenate(ids), *labels[dim:]]


def _without(labels: Labels, dim: int) -> Labels:
    return [label for number, label in enumerate(labels) if number != dim % len(labels)]
