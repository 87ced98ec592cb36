"""A module for inference: the same class and calls, on the shortcuts that are safe for it."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from glt.engines.fused.features import nonzero_rows
from glt.engines.fused.machine import torch_threads
from glt.errors import GltError
from glt.graphs.features import SPARSE_BELOW
from glt.shortcuts.deferred import made
from glt.shortcuts.pattern import Pattern, array, fits_kernels
from glt.shortcuts.quickened import SPARSE_FEATURES, Quickened, map_tensors
from glt.shortcuts.sparse_rows import NARROWEST, SparseRows, sparse_parts

WIDE_ENOUGH = 48  # units in the first layer, from which finding a dense matrix's zeros pays


def compacted(
    module: Module, shortcuts: tuple[str, ...], own_graph: tuple[Any, ...] = ()
) -> Module:
    """`own_graph` follows `x` in a call that gives nothing else."""
    module = getattr(module, "_orig_mod", module)  # torch.compile would trace past the shortcuts
    inputs = _Inputs(module, shortcuts, own_graph)
    module.register_forward_pre_hook(inputs, with_kwargs=True)
    module.register_forward_hook(_real_outputs)
    if callable(getattr(type(module), "encode", None)) and type(module).forward is Module.forward:
        vars(module)["encode"] = partial(_encode, inputs, module, module.encode)
    return module.eval().requires_grad_(False)


def _encode(inputs: "_Inputs", module: Module, encode: Any, *args: Any, **keywords: Any) -> Any:
    args, keywords = inputs(module, args, keywords)
    return made(encode(*args, **keywords))


def _real_outputs(module: Module, _: Any, outputs: Any) -> Any:
    return made(outputs)


class _Inputs:
    def __init__(
        self, module: Module, shortcuts: tuple[str, ...], own_graph: tuple[Any, ...]
    ) -> None:
        self.quickened = Quickened(module, shortcuts, None)
        self.sparse, self.own_graph = SPARSE_FEATURES in shortcuts, own_graph
        self.widths = {p.size(-1): len(p) for p in module.parameters() if p.dim() == 2}
        # Scaling needs all the digits of a timestamp, and gives float32 itself.
        is_single = all(weight.dtype != torch.double for weight in module.parameters())
        self.other_type = (
            torch.double if is_single and not hasattr(module, "feature_scaling") else None
        )

    def __call__(self, module: Module, args: Any, keywords: Any) -> Any:
        if self.own_graph and len(args) + len(keywords) == 1:
            x = torch.as_tensor(args[0] if args else keywords["x"])
            nodes, *graph = self.own_graph
            if x.shape[:1] != (nodes,):
                raise GltError(f"x is {list(x.shape)}, but the ticket's graph has {nodes:,} nodes.")
            args, keywords = (x, *(part.to(x.device) for part in graph)), {}
        if torch.compiler.is_compiling():
            return args, keywords
        self.quickened.shared.memo.next_pass()
        first = args[0] if args else keywords.get("x")
        return map_tensors(lambda tensor: self._prepared(tensor, tensor is first), (args, keywords))

    def _prepared(self, tensor: Tensor, is_first: bool) -> Tensor:
        if tensor.requires_grad or type(tensor) is not Tensor:
            return tensor
        is_features = tensor.dim() == 2 and tensor.is_floating_point()
        if tensor.layout != torch.strided:
            if not is_features or (tensor.size(0) == tensor.size(1) and not is_first):  # adj_t
                return tensor
            parts = sparse_parts(tensor.float()) if self.sparse else None
            return SparseRows(*parts) if parts else tensor.to_dense().float()
        if is_features:
            return self._by_its_non_zeros(
                tensor.float() if tensor.dtype == self.other_type else tensor
            )
        return self.quickened.shared.memo.private(tensor)  # compared once, and not by each layer

    def _by_its_non_zeros(self, x: Tensor) -> Tensor:
        pays = x.size(1) >= NARROWEST and self.widths.get(x.size(1), 0) >= WIDE_ENOUGH
        if not (self.sparse and pays and fits_kernels(x)):
            return x
        with torch_threads():
            starts, columns, values = nonzero_rows(array(x))
        if len(values) > SPARSE_BELOW * x.numel():
            return x
        places = [torch.from_numpy(part.astype("int64")) for part in (starts, columns)]
        pattern = Pattern.of_csr(places[0], places[1], x.size(1))
        return SparseRows(pattern, torch.from_numpy(values), x)
