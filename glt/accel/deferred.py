"""A tensor that is computed only if something needs its entries.

The model runs as written. An operation with a rule here gets a cheaper equal; any other gets the
real tensor. So a rule can save time, and no operation can tell the difference.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch._C import DisableTorchFunction, DisableTorchFunctionSubclass
from torch.utils._pytree import tree_map_only

from glt.accel.memo import version

RULES: dict[Any, list[Callable[..., Any]]] = {}
GETTERS = ("shape", "ndim", "dtype", "device", "layout", "is_sparse", "is_cuda", "is_cpu")
ABOUT_THE_SHAPE = {
    *(Tensor.size, Tensor.dim, Tensor.numel, Tensor.__len__, Tensor.is_floating_point),
    *(getattr(Tensor, name).__get__ for name in GETTERS),
}


class Deferred(Tensor):
    """A lazy tensor."""

    is_linear = True  # in some rows, so `project` can apply a weight to those first
    _made: Tensor | None = None

    def __new__(cls, *parts: Any) -> "Deferred":
        with DisableTorchFunction():
            shape, like = cls.outline(*parts)
            return Tensor._make_wrapper_subclass(cls, shape, dtype=like.dtype, device=like.device)

    def __init__(self, *parts: Any) -> None:
        self.parts, self._tracks = parts, torch.is_grad_enabled()
        self._versions = _versions(parts)

    @staticmethod
    def outline(*parts: Any) -> tuple[Any, Tensor]:
        """Its shape, and a tensor of its type and device."""
        raise NotImplementedError

    def compute(self, *parts: Any) -> Tensor:
        raise NotImplementedError

    def project(self, weight: Tensor) -> Tensor:
        """self @ weight."""
        return self.made() @ weight

    @property
    def pending(self) -> bool:
        """Is it still uncomputed? Once computed, it may be changed in place."""
        return self._made is None

    def checked_parts(self) -> tuple[Any, ...]:
        if _versions(self.parts) != self._versions:
            raise RuntimeError("A tensor was changed in place between a gather and its use.")
        if self._tracks and not torch.is_grad_enabled() and _has_gradient(self.parts):
            raise RuntimeError("A custom autograd function would lose this tensor's gradient.")
        return self.parts

    def made(self) -> Tensor:
        if self._made is None:
            parts = self.checked_parts()
            with torch.set_grad_enabled(self._tracks):
                self._made = self.compute(*parts)
        return self._made

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in ABOUT_THE_SHAPE and args[0].pending:
            with DisableTorchFunctionSubclass():
                return func(*args, **kwargs)
        for apply in RULES.get(func, ()):
            if (result := apply(*args, **kwargs)) is not None:
                return result
        return func(*made(args), **made(kwargs))

    @classmethod
    def __torch_dispatch__(cls, func: Any, *_: Any, **__: Any) -> Any:  # type: ignore[override]
        raise RuntimeError(f"{func} cannot take a deferred tensor.")


def made(value: Any) -> Any:
    if isinstance(value, Deferred):
        return value.made()
    if isinstance(value, Tensor | int | float | None):
        return value
    if type(value) is tuple:
        return tuple(map(made, value))
    return tree_map_only(Deferred, Deferred.made, value) if value != {} else value


def is_pending(value: Any, kind: type = Deferred) -> bool:
    """Of that kind, or by default of any linear one."""
    is_wanted = isinstance(value, kind) and (kind is not Deferred or value.is_linear)  # type: ignore[attr-defined]
    return is_wanted and value.pending


def projected(rows: Tensor, weight: Tensor) -> Tensor:
    return rows.project(weight) if is_pending(rows) else rows @ weight  # type: ignore[attr-defined]


def rule(*functions: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """A rule returns None where it does not apply."""

    def register(apply: Callable[..., Any]) -> Callable[..., Any]:
        for function in functions:
            RULES.setdefault(function, []).append(apply)
        return apply

    return register


@rule(F.linear)
def _linear(input: Any, weight: Tensor, bias: Tensor | None = None) -> Tensor | None:
    product = _matmul(input, weight.T) if weight.dim() == 2 else None
    return product if product is None or bias is None else product + bias


@rule(torch.matmul, torch.mm, Tensor.matmul, Tensor.mm, Tensor.__matmul__)
def _matmul(*args: Any, **others: Any) -> Tensor | None:
    if others or not is_pending(args[0]) or isinstance(args[1], Deferred):
        return None
    rows, weight = args
    fits = rows.dim() == weight.dim() == 2 and rows.size(1) == len(weight)
    plain = weight.layout == torch.strided and weight.dtype == rows.dtype
    is_cast = torch.is_autocast_enabled(weight.device.type)
    return rows.project(weight) if fits and plain and not is_cast else None


def _versions(parts: tuple[Any, ...]) -> list[int]:
    with DisableTorchFunction():
        real = (part._made if isinstance(part, Deferred) else part for part in parts)
        return [version(part) if isinstance(part, Tensor) else 0 for part in real]


def _has_gradient(parts: tuple[Any, ...]) -> bool:
    return any(
        _has_gradient(part.parts) if isinstance(part, Deferred) else part.requires_grad
        for part in parts
        if isinstance(part, Tensor)
    )
