"""A stand-in for a GPU: CPU tensors say that they are on cuda:0, and mixing the two is an error.

It finds a tensor that is in the wrong place. It runs no CUDA kernel, and says nothing of speed.
"""

from contextlib import contextmanager
from types import SimpleNamespace
from weakref import WeakKeyDictionary

import pytest
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves

from glt.accel.deferred import Deferred, made

GPU, CPU = torch.device("cuda", 0), torch.device("cpu")
FACTORIES = ("arange", "empty", "eye", "full", "ones", "rand", "randint", "randn", "randperm")
FACTORIES += ("tensor", "zeros")
HOMES = WeakKeyDictionary()  # by storage. None is for what torch made itself, which fits anywhere.
REAL = torch._C.TensorBase


def storage_of(tensor):
    with torch._C.DisableTorchFunction(), _disable_current_modes():
        if tensor.layout != torch.strided:
            tensor = tensor._values() if tensor.is_sparse else tensor.detach().values()
        return tensor.untyped_storage()


def home_of(tensor):
    if isinstance(tensor, Deferred):
        return home_of(tensor.outline(*tensor.parts)[1])
    return HOMES.get(storage_of(tensor), CPU)


def placed(tensor, device):
    HOMES[storage_of(tensor)] = device and (GPU if torch.device(device).type == "cuda" else CPU)
    return tensor


class Checked(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        name, result = func.overloadpacket.__name__, func(*args, **kwargs or {})
        given = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        if name in ("index", "index_put", "index_put_") and home_of(args[0]) == GPU:
            given = [t for t in given if not any(t is index for index in args[1])]
        homes = {home_of(t) for t in given if t.dim() or home_of(t) == GPU} - {None}
        if len(homes) > 1 and name not in ("copy_", "_has_compatible_shallow_copy_type", "set_"):
            raise RuntimeError(f"Expected all tensors to be on the same device, in {name}")
        for new in (leaf for leaf in tree_leaves(result) if isinstance(leaf, Tensor)):
            if not any(storage_of(new) is storage_of(t) for t in given) or not home_of(new):
                placed(new, next(iter(homes), None))
        return result


class Transfer(torch.autograd.Function):
    @staticmethod
    def forward(ctx, tensor, device):
        ctx.device = tensor.device
        return placed(tensor.clone(), device)

    @staticmethod
    def backward(ctx, gradient):
        return Transfer.apply(gradient, ctx.device), None


def to(tensor, *args, copy=False, **keywords):
    if torch.overrides.has_torch_function_unary(tensor):
        return torch.overrides.handle_torch_function(to, (tensor,), tensor, *args, **keywords)
    if args and isinstance(args[0], Tensor):
        args = (args[0].device, args[0].dtype)
    device, dtype, *_ = torch._C._nn._parse_to(*args, **keywords)
    tensor = made(tensor)
    if device and device.type != getattr(home_of(tensor), "type", None):
        tensor = Transfer.apply(tensor, device)
    return REAL.to(tensor, dtype or tensor.dtype, copy=copy)


def numpy(tensor, force=False):
    if tensor.is_cuda and not force:
        raise TypeError("can't convert cuda:0 device type tensor to numpy")
    with _disable_current_modes():
        return REAL.numpy(tensor, force=force)


@contextmanager
def stand_in_gpu():
    def factory(make):
        return lambda *args, device=None, **more: placed(make(*args, **more), device or CPU)

    def deep_copy(tensor, memo, usual=Tensor.__deepcopy__):
        is_plain = not tensor.is_cuda
        return usual(tensor, memo) if is_plain else memo.setdefault(id(tensor), tensor.clone())

    def wrapper(cls, shape, dtype, device, usual=Tensor._make_wrapper_subclass):
        return usual(cls, shape, dtype=dtype, device=CPU)

    of_tensors = {
        "device": property(lambda tensor: home_of(tensor) or CPU),
        "is_cuda": property(lambda tensor: home_of(tensor) == GPU),
        "is_cpu": property(lambda tensor: home_of(tensor) != GPU),
        "cpu": lambda tensor: to(tensor, CPU),
        "cuda": lambda tensor, device=None: to(tensor, GPU),
        "new_tensor": lambda like, *args, **more: placed(
            REAL.new_tensor(like, *args, **more), like.device
        ),
        "to": to,
        "numpy": numpy,
        "__deepcopy__": deep_copy,
        "_make_wrapper_subclass": staticmethod(wrapper),
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in of_tensors.items():
            patch.setattr(Tensor, name, value)
        for name in FACTORIES:
            patch.setattr(torch, name, factory(getattr(torch, name)))
        patch.setattr(torch.cuda, "device_count", lambda: 1)
        patch.setattr(torch.cuda, "init", lambda: None)
        patch.setattr(
            torch.cuda, "get_device_properties", lambda _: SimpleNamespace(total_memory=1e10)
        )
        with Checked():
            yield
