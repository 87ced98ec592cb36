"""A trained module that takes the user's own features, and answers in the user's units.

Wrappers and unsaved buffers do it, so the module keeps its class and its `state_dict`.
"""

import copy
import inspect
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch_geometric.data import Data

from glt.accel.optional import materialised
from glt.data.features import scaled
from glt.errors import GltError
from glt.models.calling import output_key

IS_SCALED = ContextVar("is_scaled", default=False)


def in_user_units(
    module: Module, features: Tensor | None, targets: Tensor | None, target_type: Any
) -> Module:
    """Each of `features` and `targets` is None, or the `[shift, scale]` that training used."""
    if features is not None:
        module.register_buffer("feature_scaling", features.clone(), persistent=False)
        for method in ("forward", "encode"):
            if callable(getattr(type(module), method, None)):
                vars(module)[method] = _Scaling(module, method)
    if targets is not None:
        module.register_buffer("target_scaling", targets.clone(), persistent=False)
        module.register_forward_hook(partial(_on_outputs, _unscaled, target_type))
    return module


def with_outputs_mapped(
    module: Module, function: Callable[[Tensor], Tensor] | None, target_type: Any
) -> Module:
    if function:
        module.register_forward_hook(partial(_on_outputs, partial(_mapped, function), target_type))
    return module


class _Scaling:
    """Stands in for a method that takes `x`. If one calls the other, only the first scales."""

    def __init__(self, module: Module, method: str) -> None:
        self.module, self.method = module, method

    @property
    def __wrapped__(self) -> Any:
        return getattr(type(self.module), self.method).__get__(self.module)

    @property
    def __code__(self) -> Any:  # torch.export asks for it
        return self.__wrapped__.__code__

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        method = self.__wrapped__
        if IS_SCALED.get():
            return method(*args, **keywords)
        names = [*inspect.signature(method).parameters, "x"]
        place = names.index("x") if "x" in names[:-1] else 0
        if len(args) > place:
            args = (*args[:place], self._scaled(args[place]), *args[place + 1 :])
        else:
            name = names[place] if names[place] in keywords else "x"
            keywords[name] = self._scaled(keywords[name])
        inside = IS_SCALED.set(True)
        try:
            return method(*args, **keywords)
        finally:
            IS_SCALED.reset(inside)

    def _scaled(self, x: Any) -> Any:
        if isinstance(x, Data):
            return copy.copy(x).update({"x": self._scaled(x.x)})
        x, scaling = (
            materialised(x) if isinstance(x, Tensor) else torch.as_tensor(x),
            self.module.get_buffer("feature_scaling"),
        )
        if x.shape[-1:] != scaling.shape[1:]:
            raise GltError(
                f"x is {list(x.shape)}, but this ticket needs {scaling.size(1)} columns."
            )
        return scaled(x, scaling).to(scaling.dtype)


def _on_outputs(function: Any, target_type: Any, module: Module, _: Any, outputs: Any) -> Any:
    if isinstance(outputs, tuple):
        return (_on_outputs(function, target_type, module, _, outputs[0]), *outputs[1:])
    if isinstance(outputs, Mapping):
        key = target_type or output_key(outputs)
        return {**outputs, key: _on_outputs(function, None, module, _, outputs[key])}
    return function(module, outputs)


def _unscaled(module: Any, outputs: Tensor) -> Tensor:
    return outputs * module.target_scaling[1] + module.target_scaling[0]


def _mapped(function: Callable[[Tensor], Tensor], _: Module, outputs: Tensor) -> Tensor:
    return function(materialised(outputs))
