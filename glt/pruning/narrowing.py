"""A model cut down to some of its units, and the full-width model that gives the same outputs."""

import copy
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module, Parameter
from torch_geometric import nn

from glt.graphs.masks import Tensors

# They normalise across the units, so a unit that is zero is not one that is gone.
ACROSS_UNITS = (torch.nn.LayerNorm, torch.nn.RMSNorm, nn.LayerNorm)


@dataclass(frozen=True)
class Narrowing:
    """Plain lists, so that a run can store it."""

    kept: dict[str, list[list[int] | None]] = field(default_factory=dict)  # by tensor and dimension
    sizes: dict[str, dict[str, Any]] = field(default_factory=dict)  # by layer and attribute
    norms: dict[str, list[int]] = field(default_factory=dict)  # the units that each one sees

    def cut(self, name: str, tensor: Tensor) -> Tensor:
        for dim, places in enumerate(self.kept.get(name, [])):
            tensor = tensor if places is None else tensor.index_select(dim, torch.tensor(places))
        return tensor

    def mask(self, name: str, shape: torch.Size) -> Tensor:
        places = self.cut(name, torch.arange(shape.numel()).view(shape)).flatten()
        return torch.zeros(shape.numel(), dtype=torch.bool).index_fill(0, places, True).view(shape)

    def narrow(self, module: Module) -> Module:
        narrow = copy.deepcopy(module)
        for name, tensor in tensors_of(narrow).items():
            tensor.data = self.cut(name, tensor.data)
        for name, sizes in self.sizes.items():
            for attribute, size in sizes.items():
                value = tuple(size) if isinstance(size, list) else size
                setattr(narrow.get_submodule(name), attribute, value)
        return narrow

    def widened(self, narrow: Module, wide: Module) -> Tensors:
        """A `state_dict` for `wide`, with zeros for the parameters of the units that are gone."""
        state, ours = copy.deepcopy(wide), tensors_of(narrow)
        for name, tensor in tensors_of(state).items():
            if isinstance(tensor, Parameter):
                tensor.data.zero_()
            values = ours[name].detach().cpu()
            tensor.data = tensor.data.contiguous().masked_scatter(
                self.mask(name, tensor.shape), values
            )
        return dict(state.state_dict())

    def masked(self, module: Module) -> Module:
        """Lets the norms of a module with `widened` weights see only the units that are left."""
        narrow = self.narrow(module) if self.norms else module
        for name, places in self.norms.items():
            vars(module.get_submodule(name))["forward"] = _OnSome(
                narrow.get_submodule(name), places
            )
        return module


class _OnSome:
    def __init__(self, norm: Module, places: list[int]) -> None:
        self.norm, self.places = norm, torch.tensor(places)

    def __call__(self, x: Tensor, *args: Any, **keywords: Any) -> Tensor:
        places = self.places.to(x.device)
        normed = self.norm.to(x.device)(x.index_select(-1, places), *args, **keywords)
        return torch.zeros_like(x).index_copy(-1, places, normed)


def tensors_of(module: Module) -> Tensors:
    return dict([*module.named_parameters(), *module.named_buffers()])
