"""Running a user's code on one device, though it was written for another.

glt tries, traces and exports models on the CPU, wherever they train. A script's model may hold a
plain tensor on its GPU, or call `.to(device)` in `forward`, and its loss may hold class weights.
"""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode


class OnDevice(TorchFunctionMode):
    """Brings the tensors of each operation to `device`, and notes whether any was elsewhere."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self.device, self.has_moved = device, False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name in ("__get__", "numpy", "cpu"):  # so `.cpu().numpy()` works
            return func(*args, **kwargs)
        if name == "cuda":
            self.has_moved |= self.device.type != "cuda"
            return self._here(args[0])
        if name == "to":
            args = [self._in_place_of(value) for value in args]
        if "device" in kwargs:
            kwargs = kwargs | {"device": self._in_place_of(kwargs["device"])}
        return func(*self._here(args), **{key: self._here(value) for key, value in kwargs.items()})

    def _in_place_of(self, value: Any) -> Any:
        if not isinstance(value, str | int | torch.device) or isinstance(value, bool):
            return value
        self.has_moved |= torch.device(value).type != self.device.type
        return self.device

    def _here(self, value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(self._here, value))
        if isinstance(value, Tensor) and value.is_cpu != (self.device.type == "cpu"):
            self.has_moved = True
            return value.to(self.device)
        return value


def beside(tensor: Tensor) -> AbstractContextManager[Any]:
    """For code that is given this tensor. Without a GPU there is nothing to move."""
    return OnDevice(tensor.device) if torch.cuda.device_count() else nullcontext()
