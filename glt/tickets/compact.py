"""A module for inference: the same class and calls, on the shortcuts that are safe for it."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from glt.accel.optional import uncompiled
from glt.errors import GltError
from glt.graphs.attributes import map_tensors


def compacted(
    module: Module, shortcuts: tuple[str, ...], default_graph: tuple[Any, ...] = ()
) -> Module:
    """`default_graph` follows `x` in a call that gives nothing else."""
    module = uncompiled(module)  # torch.compile would trace past the shortcuts
    inputs = _Inputs(module, shortcuts, default_graph)
    module.register_forward_pre_hook(inputs, with_kwargs=True)
    module.register_forward_hook(inputs.after_forward)
    if callable(getattr(type(module), "encode", None)) and type(module).forward is Module.forward:
        vars(module)["encode"] = partial(_encode, inputs, module, module.encode)
    return module.eval().requires_grad_(False)


def _encode(inputs: "_Inputs", module: Module, encode: Any, *args: Any, **keywords: Any) -> Any:
    args, keywords = inputs(module, args, keywords)
    return inputs.plain(encode(*args, **keywords))


class _Inputs:
    def __init__(
        self, module: Module, shortcuts: tuple[str, ...], default_graph: tuple[Any, ...]
    ) -> None:
        self.fast, self.default_graph = None, default_graph
        if shortcuts:
            from glt.accel.shortcuts import InferenceShortcuts

            self.fast = InferenceShortcuts(module, shortcuts)
        # Scaling needs all the digits of a timestamp, and gives float32 itself.
        is_single = all(weight.dtype != torch.double for weight in module.parameters())
        self.other_type = (
            torch.double if is_single and not hasattr(module, "feature_scaling") else None
        )

    def __call__(self, module: Module, args: Any, keywords: Any) -> Any:
        if self.default_graph and len(args) + len(keywords) == 1:
            x = torch.as_tensor(args[0] if args else keywords["x"])
            nodes, *graph = self.default_graph
            if x.shape[:1] != (nodes,):
                raise GltError(f"x is {list(x.shape)}, but the ticket's graph has {nodes:,} nodes.")
            args, keywords = (x, *(part.to(x.device) for part in graph)), {}
        if torch.compiler.is_compiling():
            return args, keywords
        if self.fast:
            self.fast.memo.next_pass()
        first = args[0] if args else keywords.get("x")
        return map_tensors(lambda tensor: self._prepared(tensor, tensor is first), (args, keywords))

    def _prepared(self, tensor: Tensor, is_first: bool) -> Tensor:
        if tensor.requires_grad or type(tensor) is not Tensor:
            return tensor
        is_features = tensor.dim() == 2 and tensor.is_floating_point()
        is_sparse = tensor.layout != torch.strided
        if is_sparse and not (is_features and (is_first or tensor.size(0) != tensor.size(1))):
            return tensor  # an adj_t
        if not is_features:  # compared with the last call's once, and not by each layer
            return self.fast.memo.private(tensor) if self.fast else tensor
        x = tensor.float() if is_sparse or tensor.dtype == self.other_type else tensor
        return self.fast.features(x) if self.fast else x.to_dense()

    def plain(self, outputs: Any) -> Any:
        return self.fast.made(outputs) if self.fast else outputs

    def after_forward(self, module: Module, args: Any, outputs: Any) -> Any:
        return self.plain(outputs)
