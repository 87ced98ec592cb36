"""The gate to this package, which holds every use of a private API of torch, PyG or numba.

Those APIs may change in any release. So nothing outside imports another module of this package
before `available` has said that it works, and every caller has a way without it.
"""

import warnings
from functools import cache
from importlib import import_module
from typing import Any, Literal

from torch.nn import Module

# The shortcuts, as config.json lists them.
SPARSE_FEATURES, GRAPH_ONCE = "sparse features", "graph prepared once"
PRODUCTS, QUICK_DROPOUT = "sparse products", "quick dropout"
ACTIVATIONS, INSIDE_FIT = "fused activations", "inside fit"
SHORTCUTS = (SPARSE_FEATURES, GRAPH_ONCE, PRODUCTS, QUICK_DROPOUT, ACTIVATIONS)
BY_LAYERS, TRIMMED = "a layer at a time", "only the nodes that matter"

WITHOUT = {
    "shortcuts": "models run on plain torch, without the shortcuts, which is slower",
    "fused.network": "the sparse engine is off, and the slower torch engine takes its place",
    "tracing": "hidden units cannot be removed, so every model keeps its width",
    "export": "a model that pools graphs cannot be exported as a .pt2",
    "compile_time": "the recorded times include the compiling of kernels",
}


@cache
def available(
    part: Literal["shortcuts", "fused.network", "tracing", "export", "compile_time"],
) -> bool:
    """Import a module of this package, and run any `self_test` of it. If that fails, warn once."""
    try:
        getattr(import_module(f"glt.accel.{part}"), "self_test", lambda: None)()
    except Exception as error:  # a changed API can fail in any way
        warnings.warn(
            f"The installed torch, PyG or numba lacks something that glt uses "
            f"({type(error).__name__}: {error}), so {WITHOUT[part]}. To get it back, install "
            "versions within the ranges that glt declares, or upgrade glt.",
            stacklevel=2,
        )
        return False
    return True


def materialised(value: Any) -> Any:
    """A plain tensor in place of one that a shortcut has not computed yet."""
    return value.made() if hasattr(value, "made") else value


def uncompiled(module: Module) -> Module:
    """The module inside a `torch.compile` wrapper."""
    return getattr(module, "_orig_mod", module)


def is_compiled(module: Module) -> bool:
    return uncompiled(module) is not module or bool(getattr(module, "_compiled_call_impl", None))


def graph_caches(layer: Module) -> list[Any]:
    """What a PyG layer with `cached=True` has kept of a graph."""
    return [value for name, value in vars(layer).items() if name.startswith("_cached_")]
