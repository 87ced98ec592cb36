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
from glt.accel.memo import Memo
from glt.accel.optional import (
    ACTIVATIONS,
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
        self._mode = QuickSteps(allowed)
        self._given: list[SparseRows] = []
        if {GRAPH_ONCE, PRODUCTS} & {*allowed}:
            for layer in model.modules():
                stand_in(layer, self.shared)
        by_layers = BY_LAYERS in allowed
        self.layers = ByLayers(model, TRIMMED in allowed, self.shared.memo) if by_layers else None

    @property
    def used(self) -> set[str]:
        sparse = any(rows.used for rows in self._given)
        return self.shared.used | self._mode.used | ({SPARSE_FEATURES} if sparse else set())

    def mode(self, training: bool) -> AbstractContextManager[Any]:
        """The context for a forward pass, and for the backward pass too."""
        return self._mode if self._mode.fuses or training and self._mode.drops else nullcontext()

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
        pays = self.sparse and self.widths.get(x.size(1), 0) >= WIDE_ENOUGH
        return sparse_form(x) if pays else x

    made = staticmethod(made)


def sparse_form(x: Tensor, memo: Memo | None = None) -> Tensor:
    """A dense matrix as `SparseRows`, if it is mostly zeros. A `memo` keeps the pattern."""
    if not (x.size(1) >= NARROWEST and fits_kernels(x) and available("fused.network")):
        return x
    from glt.accel.fused.features import nonzero_rows
    from glt.accel.fused.machine import torch_threads

    with torch_threads():
        starts, columns, values = nonzero_rows(array(x))
    if len(values) > SPARSE_BELOW * x.numel():
        return x
    parts: Any = [
        *(torch.from_numpy(part.astype("int64")) for part in (starts, columns)),
        x.size(1),
    ]
    pattern = memo(Pattern.of_csr, *parts) if memo else Pattern.of_csr(*parts)
    return SparseRows(pattern, torch.from_numpy(values), x)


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


class QuickSteps(_DropoutMode):
    """Stands in for dropout, batch norm and ReLU, whether functions or modules call them."""

    def __init__(self, allowed: tuple[str, ...]) -> None:
        super().__init__()
        self.drops = QUICK_DROPOUT in allowed
        self.fuses: dict[Any, Any] = {}
        if ACTIVATIONS in allowed and available("fused.network"):
            from glt.accel.activations import STARTS

            self.fuses = STARTS
        self.used: set[str] = set()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in self.fuses and args and not torch.is_autocast_enabled("cpu"):
            if (lazy := self.fuses[func](*args, **kwargs or {})) is not None:
                self.used.add(ACTIVATIONS)
                return lazy
        elif func is F.dropout or func is Tensor.backward:
            return super().__torch_function__(func, types, args, kwargs)
        return func(*args, **kwargs or {})

    def dropout(self, x: Tensor, p: float, training: bool, inplace: bool) -> Tensor:
        if not (self.drops and training and p > 0 and not inplace):
            return F.dropout(x, p, training, inplace)
        self.used |= set() if isinstance(x, SparseRows) else {QUICK_DROPOUT}
        return quick_dropout(x, p) if type(x) is Tensor else F.dropout(x, p)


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
            layer = kind(NARROWEST, 8)
            expected, shortcuts = layer(x, arcs), Shortcuts(layer, SHORTCUTS, sparse_parts)
            with shortcuts.mode(True):
                found = made(layer(*shortcuts.begin_pass((x, arcs), x, False)))
                F.dropout(found).backward(expected.detach())
        if not (found.allclose(expected, atol=1e-5) and PRODUCTS in shortcuts.used):
            raise RuntimeError(f"{kind.__name__} does not run as it did")
