"""The values that a user's model, pruner or training function holds, or reads from outside.

The fingerprints of code miss a rate in a dict or a dataclass, or an activation in an attribute.
Here each such value has a name and a digest, so that a run can say which one was edited.
"""

import dataclasses
import enum
import hashlib
import inspect
import sys
from argparse import Namespace
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import pairwise
from pathlib import PurePath
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch.nn import Module
from torch_geometric.data.data import BaseData

from glt.system.fingerprints import code_fingerprint, instructions, is_code, names_in, reached

DEEPEST, MOST_NAMED = 8, 100  # of nesting; of one container's entries
PLAIN = (type(None), int, float, complex, str, bytes, range, enum.Enum, PurePath, np.generic)
OF_EVERY_MODULE = {*vars(Module())}
Named = Iterator[tuple[str, Any]]


def held_values(things: Mapping[str, Any]) -> dict[str, str]:
    """For things by their role, a digest of each value, under a name such as `fit: cfg.lr`."""
    found: dict[str, Any] = {}
    for role, thing in things.items():
        for name, value in _Walk().of(thing):
            found.setdefault(f"{role}: {name}", hashlib.sha256()).update(_as_bytes(value))
    return {name: digest.hexdigest()[:12] for name, digest in found.items()}


def edited(stored: Mapping[str, str | None], now: Mapping[str, str | None]) -> list[str]:
    """A digest is None for a value that the training itself changes, such as a log."""
    return [
        name for name, digest in stored.items() if digest and now.get(name) not in (None, digest)
    ]


class _Walk:
    def __init__(self) -> None:
        self.seen: dict[int, Any] = {}

    def of(self, thing: Any) -> Named:
        if isinstance(thing, type | FunctionType):
            return self._named_by(thing, 0)
        return self._leaves(type(thing).__name__, thing, 0)

    def _leaves(self, name: str, value: Any, depth: int) -> Named:
        if isinstance(value, (*PLAIN, torch.dtype, torch.Tensor, np.ndarray)):
            yield name, value
        elif isinstance(value, type) or inspect.isroutine(value) and not inspect.ismethod(value):
            yield name, getattr(value, "__qualname__", None)
            if is_code(value):  # bytecode differs from one Python to the next
                yield f"{name} (code for {sys.implementation.cache_tag})", code_fingerprint(value)
                yield from self._named_by(value, depth)
        elif depth < DEEPEST and id(value) not in self.seen:
            self.seen[id(value)] = value
            parts = _parts_of(value)
            is_named = len(parts) <= MOST_NAMED and not isinstance(value, list | set | deque)
            is_container = isinstance(value, Mapping | tuple | partial)
            yield name, f"{type(value).__name__}{list(parts) if is_container else ''}"
            yield from self._named_by(type(value), depth)
            for key, part in parts.items():
                leaves = self._leaves(f"{name}.{key}", part, depth + 1)
                yield from leaves if is_named else ((name, leaf) for _, leaf in leaves)

    def _named_by(self, code: Any, depth: int) -> Named:
        for thing, _, _ in list(reached([code])):
            if id(thing) not in self.seen:
                self.seen[id(thing)] = thing
                is_class = isinstance(thing, type)
                for name, value in _of_class(thing) if is_class else _of_function(thing):
                    yield from self._leaves(name, value, depth + 1)


def _of_class(cls: type) -> Named:
    for name, value in vars(cls).items():
        if not name.startswith("_") and not hasattr(value, "__get__"):
            yield f"{cls.__name__}.{name}", value


def _of_function(function: FunctionType) -> Named:
    """What a function reads from outside. Of `cfg.lr` or `CFG["lr"]`, only that entry counts."""
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.default is not parameter.empty:
            yield f"{function.__name__}({name})", parameter.default
    steps, closed = (
        list(instructions(function.__code__)),
        inspect.getclosurevars(function).nonlocals,
    )
    scopes: dict[str, Mapping[str, Any]] = {
        "LOAD_GLOBAL": function.__globals__,
        "LOAD_DEREF": closed,
    }
    for (step, name), (_, key) in pairwise(steps):
        if step in scopes and name in scopes[step] and not name.startswith("__"):
            value = scopes[step][name]
            if not is_code(value):  # `reached` follows the user's own, and leaves a library's
                parts = _parts_of(value)
                is_entry = isinstance(key, str) and key in parts
                yield (f"{name}.{key}", parts[key]) if is_entry else (name, value)


def _parts_of(value: Any) -> dict[str, Any]:
    """A value's entries. A library's object, such as a logger, has none that count."""
    if isinstance(value, Module):
        return _of_module(value)
    if isinstance(value, partial):
        return {"func": value.func, "args": value.args, **value.keywords}
    if inspect.ismethod(value):
        return {"func": value.__func__, "self": value.__self__}
    if isinstance(value, Mapping | BaseData):
        entries = value.to_dict() if isinstance(value, BaseData) else value
        return {str(key): part for key, part in entries.items()}
    if isinstance(value, list | tuple | deque | set | frozenset):
        ordered: Iterable[Any] = (
            sorted(map(repr, value)) if isinstance(value, set | frozenset) else value
        )
        return {str(number): part for number, part in enumerate(ordered)}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    if isinstance(value, Namespace | SimpleNamespace) or _is_the_users(value):
        return dict(getattr(value, "__dict__", {}))
    return {}


def _of_module(module: Module) -> dict[str, Any]:
    """A module's children and attributes. Its fingerprint covers its weights."""
    used = names_in(type(module))
    return dict(module.named_children()) | {
        name: value
        for name, value in vars(module).items()
        if name not in OF_EVERY_MODULE and (name in used or not name.startswith("_"))
    }


def _is_the_users(value: Any) -> bool:
    home = sys.modules.get(type(value).__module__.partition(".")[0])
    file = str(getattr(home, "__file__", ""))
    is_installed = file.startswith((sys.prefix, sys.base_prefix))
    return (
        is_code(type(value))
        and type(value).__module__ not in sys.builtin_module_names
        and not is_installed
    )


def _as_bytes(value: Any) -> bytes:
    if isinstance(value, torch.Tensor) and value.layout == torch.strided:
        value = value.detach().cpu().contiguous().flatten().view(torch.uint8).numpy()
    if isinstance(value, np.ndarray) and value.dtype != object:
        return hashlib.sha256(np.ascontiguousarray(value).data).digest()
    return repr(value).encode()
