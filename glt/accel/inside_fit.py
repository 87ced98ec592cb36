"""The shortcuts for a model that the user's `fit` calls, with any inputs and in any way."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from glt.accel.deferred import made
from glt.accel.optional import SHORTCUTS, SPARSE_FEATURES
from glt.accel.shortcuts import Shortcuts, sparse_form
from glt.graphs.attributes import map_tensors


def quicken(model: Module, allowed: tuple[str, ...]) -> None:
    shortcuts = Shortcuts(model, tuple(name for name in allowed if name in SHORTCUTS))
    for method in ("forward", "encode"):
        if getattr(type(model), method, Module.forward) is not Module.forward:
            vars(model)[method] = _Quick(model, method, shortcuts)


class _Quick:
    """An object, and not a closure, so that `fit` can copy and pickle the model."""

    def __init__(self, model: Module, method: str, shortcuts: Shortcuts) -> None:
        self.model, self.method, self.shortcuts = model, method, shortcuts
        self.patched = vars(model).get(method)

    @property
    def __wrapped__(self) -> Any:
        return getattr(type(self.model), self.method).__get__(self.model)

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        if torch.compiler.is_compiling():
            return self.__wrapped__(*args, **keywords)
        self.shortcuts.shared.memo.next_pass()
        args, keywords = map_tensors(self._prepared, (args, keywords))
        with self.shortcuts.mode(self.model.training):
            return made((self.patched or self.__wrapped__)(*args, **keywords))

    def _prepared(self, tensor: Tensor) -> Tensor:
        """Features are read anew on each call, since `fit` may have changed them unseen."""
        is_plain = type(tensor) is Tensor and tensor.layout == torch.strided
        if not (is_plain and tensor.dim() == 2) or tensor.requires_grad:
            return tensor
        is_sparse = SPARSE_FEATURES in self.shortcuts.shared.allowed
        return sparse_form(tensor, self.shortcuts.shared.memo) if is_sparse else tensor
