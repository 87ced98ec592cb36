"""One copy of a model with some of the shortcuts on. docs/speed.md says what each one does."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.graph import _engine_run_backward
from torch.nn import Module
from torch.overrides import TorchFunctionMode
from torch_geometric.nn import GCNConv, MessagePassing, SAGEConv

from glt.accel.by_layers import ByLayers
from glt.accel.deferred import made
from glt.accel.layers import Shared, stand_in
from glt.accel.optional import (
    BY_LAYERS,
    GRAPH_ONCE,
    PRODUCTS,
    QUICK_DROPOUT,
    SHORTCUTS,
    SPARSE_FEATURES,
    TRIMMED,
    available,
)
from glt.accel.pattern import Pattern
from glt.accel.sparse_rows import Parts, SparseRows, sparse_parts
from glt.graphs.attributes import map_tensors
from glt.graphs.features import NARROWEST, SPARSE_BELOW
from glt.graphs.operations import array, fits_kernels, quick_dropout
from glt.system.randomness import seeded

WIDE_ENOUGH = 48  # units in the first layer, from which finding a dense matrix's zeros pays


class Shortcuts:
    """Patches a model for training. `sparse_form` looks up a feature matrix's sparse form."""

    def __init__(
        self,
        model: Module,
        allowed: tuple[str, ...],
        sparse_form: Callable[[Tensor], Parts | None] | None = None,
    ) -> None:
        self.shared, self._sparse_form = Shared(allowed), sparse_form
        self._dropout = QuickDropout()
        self._given: list[SparseRows] = []
        if {GRAPH_ONCE, PRODUCTS} & {*allowed}:
            for layer in model.modules():
                stand_in(layer, self.shared)
        by_layers = BY_LAYERS in allowed
        self.layers = ByLayers(model, TRIMMED in allowed, self.shared.memo) if by_layers else None

    @property
    def used(self) -> set[str]:
        sparse = any(rows.used for rows in self._given)
        flags = {SPARSE_FEATURES: sparse, QUICK_DROPOUT: self._dropout.used}
        return self.shared.used | {name for name, used in flags.items() if used}

    def dropout(self, training: bool) -> AbstractContextManager[Any]:
        """The context for a forward pass, and for the backward pass too."""
        return self._dropout if training and QUICK_DROPOUT in self.shared.allowed else nullcontext()

    def begin_pass(self, arguments: Any, x: Tensor, are_edited: bool) -> Any:
        """The arguments to call the model with. `x` is among them, perhaps in sparse form."""
        self.shared.memo.next_pass()
        self._given = []
        return map_tensors(partial(self._prepared, x, are_edited), arguments)

    def _prepared(self, x: Tensor, are_edited: bool, tensor: Tensor) -> Tensor:
        if not are_edited:
            self.shared.memo.trust(tensor)
        if SPARSE_FEATURES not in self.shared.allowed:
            return tensor
        parts = self._sparse_form(tensor) if self._sparse_form else None
        if not parts and tensor is x and x.is_sparse_csr:
            parts = sparse_parts(x)
        if not parts:
            return tensor
        self._given.append(SparseRows(*parts))
        return self._given[-1]


class InferenceShortcuts:
    """Patches a compact model, whose inputs are the user's and may change between calls."""

    def __init__(self, model: Module, allowed: tuple[str, ...]) -> None:
        self.memo, self.sparse = Shortcuts(model, allowed).shared.memo, SPARSE_FEATURES in allowed
        self.widths = {p.size(-1): len(p) for p in model.parameters() if p.dim() == 2}

    def features(self, x: Tensor) -> Tensor:
        """The features in sparse form, where that is faster."""
        if x.layout != torch.strided:
            parts = sparse_parts(x) if self.sparse else None
            return SparseRows(*parts) if parts else x.to_dense()
        pays = x.size(1) >= NARROWEST and self.widths.get(x.size(1), 0) >= WIDE_ENOUGH
        if not (self.sparse and pays and fits_kernels(x) and available("fused.network")):
            return x
        from glt.accel.fused.features import nonzero_rows
        from glt.accel.fused.machine import torch_threads

        with torch_threads():
            starts, columns, values = nonzero_rows(array(x))
        if len(values) > SPARSE_BELOW * x.numel():
            return x
        places = [torch.from_numpy(part.astype("int64")) for part in (starts, columns)]
        pattern = Pattern.of_csr(places[0], places[1], x.size(1))
        return SparseRows(pattern, torch.from_numpy(values), x)

    made = staticmethod(made)


class _DropoutMode(TorchFunctionMode):
    """Replaces `F.dropout`, during `backward` too, where a checkpoint recomputes it."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is F.dropout:
            return self.dropout(*args, **kwargs)
        if func is Tensor.backward and _is_plain_backward(**kwargs):
            with self:
                how = {"allow_unreachable": True, "accumulate_grad": True}
                return _engine_run_backward(args, (kwargs["gradient"],), False, False, (), **how)
        return func(*args, **kwargs or {})

    def dropout(self, x: Tensor, p: float, training: bool, inplace: bool) -> Tensor:
        raise NotImplementedError


def _is_plain_backward(gradient: Tensor | None, **others: Any) -> bool:
    return gradient is not None and not any(map(bool, others.values()))


class QuickDropout(_DropoutMode):
    """While it is on, it stands in for `F.dropout`, which `torch.nn.Dropout` calls too."""

    used = False

    def dropout(self, x: Tensor, p: float, training: bool, inplace: bool) -> Tensor:
        if not (type(x) is Tensor and training and p > 0 and not inplace):
            return F.dropout(x, p, training, inplace)
        self.used = True
        return quick_dropout(x, p)


class NoDropout(_DropoutMode):
    """Turns dropout off, to compare two ways of running a model in training mode."""

    def dropout(self, x: Tensor, p: float, training: bool, inplace: bool) -> Tensor:
        return x


@torch.enable_grad()
def self_test() -> None:
    """Take two of PyG's layers through every shortcut, so that a changed API fails here."""
    MessagePassing._index_select  # noqa: B018, which the layers below have replaced
    x, arcs = torch.eye(NARROWEST), torch.tensor([[0, 1, 2], [1, 2, 0]])
    for kind in (GCNConv, SAGEConv):
        with seeded(0):
            layer = kind(NARROWEST, 2)
            expected, shortcuts = layer(x, arcs), Shortcuts(layer, SHORTCUTS, sparse_parts)
            with shortcuts.dropout(True):
                found = made(layer(*shortcuts.begin_pass((x, arcs), x, False)))
                F.dropout(found).backward(expected.detach())
        if not (found.allclose(expected, atol=1e-5) and PRODUCTS in shortcuts.used):
            raise RuntimeError(f"{kind.__name__} does not run as it did")
