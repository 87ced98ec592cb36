"""Results that depend only on the values of some tensors, such as a graph's normalisation."""

from collections import deque
from collections.abc import Callable, Hashable
from typing import Any, TypeVar
from weakref import WeakSet

import torch
from torch import Tensor
from torch._C import DisableTorchFunction

T = TypeVar("T")
PASSES = 3  # a training graph and a validation graph may take turns

# Memory that only glt holds, so that a tensor's version tells of every change to it. Any other can
# change unseen: through NumPy or `.data`, or in inference mode.
_PRIVATE: WeakSet[Any] = WeakSet()


class Memo:
    """What goes unused for a few passes of the model is dropped."""

    def __init__(self) -> None:
        self._passes: deque[dict[Hashable, Any]] = deque([{}], maxlen=PASSES)
        self._trusted: WeakSet[Any] = WeakSet()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Memo, ()  # a copy starts empty

    def next_pass(self) -> None:
        self._passes.appendleft({})

    def enter(self, layer: object) -> None:
        """A layer's second call begins a pass, for a model that is used through any method."""
        if id(layer) in self._passes[0]:
            self.next_pass()
        self._passes[0][id(layer)] = None

    def __call__(self, function: Callable[..., T], *args: Any, **keywords: Any) -> T:
        with DisableTorchFunction():  # which would slow every question to a tensor
            args = tuple(map(self.private, args))
            keywords = {name: self.private(value) for name, value in keywords.items()}
            key = (function, *keywords, *map(mark_of, (*args, *keywords.values())))
        for entries in tuple(self._passes):
            if (entry := entries.get(key)) and entry[1] == _versions(entry[0]):
                break
        else:
            with torch.inference_mode(False), torch.no_grad():
                result = function(*args, **keywords)
            for tensor in _tensors_of(result):
                made_private(tensor)
            entry = (result, _versions(result), args, keywords)  # so that no memory is reused
        self._passes[0][key] = entry
        return entry[0]

    def trust(self, tensor: Tensor) -> Tensor:
        """Spare it the copy, since nothing will change it while this memo is in use."""
        if tensor.layout == torch.strided:
            self._trusted.add(tensor.untyped_storage())
        return tensor

    def private(self, value: Any) -> Any:
        """A tensor of equal values that is private: a copy, made once for those values."""
        if not isinstance(value, Tensor) or is_private(value):
            return value
        if value.untyped_storage() in self._trusted:
            return value
        key = value.shape, value.dtype, value.device
        copies = (tensor for entries in tuple(self._passes) for tensor in entries.get(key, ()))
        if (known := next((tensor for tensor in copies if tensor.equal(value)), None)) is None:
            with torch.inference_mode(False):
                known = made_private(value.detach().clone())
        if not any(tensor is known for tensor in self._passes[0].setdefault(key, [])):
            self._passes[0][key].append(known)
        return known


def made_private(tensor: Tensor) -> Tensor:
    _PRIVATE.add(tensor.untyped_storage())
    return tensor


def is_private(tensor: Tensor) -> bool:
    return tensor.untyped_storage() in _PRIVATE


def version(tensor: Tensor) -> int:
    return 0 if tensor.is_inference() else tensor._version


def mark_of(value: Any) -> Hashable:
    if isinstance(value, Tensor):
        return value.data_ptr(), value.shape, value.stride(), value.dtype, version(value)
    return value


def _tensors_of(result: Any) -> list[Tensor]:
    parts = result if isinstance(result, tuple) else [result]
    return [part for part in parts if isinstance(part, Tensor)]


def _versions(result: Any) -> list[int]:
    """The versions of a result's tensors, which show whether it was changed in place."""
    return list(map(version, _tensors_of(result)))
