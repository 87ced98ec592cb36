"""The shortcuts for a model that the user's `fit` calls, with any inputs and in any way."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch_geometric.data import Data

from glt.accel.deferred import made
from glt.accel.optional import ACTIVATIONS, SHORTCUTS, SPARSE_FEATURES
from glt.accel.shortcuts import Shortcuts, sparse_form


def quicken(model: Module, allowed: tuple[str, ...]) -> None:
    """Without fused activations, since `fit` may put a hook on one that the model has kept."""
    shortcuts = Shortcuts(model, tuple({*allowed} & {*SHORTCUTS} - {ACTIVATIONS}))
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
        keywords = {name: self._prepared(value) for name, value in keywords.items()}
        graphs = (value for value in (*args, *keywords.values()) if isinstance(value, Data))
        # In place, and only for the call, since the model may add to what it is given.
        lent = [(graph, graph.x, self._prepared(graph.x)) for graph in graphs]
        try:
            for graph, _, sparse in lent:
                graph.x = sparse
            with self.shortcuts.mode(self.model.training):
                method = self.patched or self.__wrapped__
                return made(method(*map(self._prepared, args), **keywords))
        finally:
            for graph, x, sparse in lent:
                graph.x = x if graph.x is sparse else made(graph.x)

    def _prepared(self, tensor: Any) -> Any:
        """Features are read anew on each call, since `fit` may have changed them unseen."""
        is_plain = type(tensor) is Tensor and tensor.layout == torch.strided
        if not (is_plain and tensor.dim() == 2) or tensor.requires_grad:
            return tensor
        is_sparse = SPARSE_FEATURES in self.shortcuts.shared.allowed
        return sparse_form(tensor, self.shortcuts.shared.memo) if is_sparse else tensor
