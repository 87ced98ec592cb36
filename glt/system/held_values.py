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
from functools import cache, partial
from pathlib import PurePath
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch.nn import Module
from torch_geometric.data.data import BaseData
from torch_geometric.transforms import BaseTransform

from glt.system.fingerprints import code_fingerprint, instructions, is_code, names_in, reached

DEEPEST, MOST_NAMED = 8, 100  # of nesting; of one container's entries
PLAIN = (type(None), int, float, complex, str, bytes, range, enum.Enum, PurePath, np.generic)
OF_EVERY_MODULE = {*vars(Module())}
Named = Iterator[tuple[str, Any]]
Digests = Mapping[str, str | None]  # None for a log: a value that the training itself changes

_LOGS: set[str] = set()  # a later run in this process may happen to leave one unchanged


def held_values(things: Mapping[str, Any]) -> dict[str, str | None]:
    """For things by their role, a digest of each value, under a name such as `fit: cfg.lr`."""
    found: dict[str, Any] = {}
    for role, thing in things.items():
        for name, value in _Walk().of(thing):
            found.setdefault(f"{role}: {name}", hashlib.sha256()).update(_as_bytes(value))
    return {name: None if name in _LOGS else sha.hexdigest()[:12] for name, sha in found.items()}


def edited(stored: Digests, now: Digests) -> list[str]:
    return [
        name for name, digest in stored.items() if digest and now.get(name) not in (None, digest)
    ]


def logs_among(before: Digests, things: Mapping[str, Any]) -> list[str]:
    """The names of the values that a training has changed, which from now on count as logs."""
    _LOGS.update(logs := edited(before, held_values(things)))
    return logs


class _Walk:
    def __init__(self) -> None:
        self.seen: dict[int, Any] = {}
        self.names_in: Any = cache(names_in)

    def of(self, thing: Any) -> Named:
        if isinstance(thing, type | FunctionType):
            return self._read_by(thing, 0)
        return self._leaves(type(thing).__name__, thing, 0)

    def _leaves(self, name: str, value: Any, depth: int, used: Iterable[str] = ()) -> Named:
        if isinstance(value, (*PLAIN, torch.dtype, torch.Tensor, np.ndarray)):
            yield name, value
        elif isinstance(value, type) or (inspect.isroutine(value) and not inspect.ismethod(value)):
            yield name, getattr(code := inspect.unwrap(value), "__qualname__", None)
            if _is_the_users(code):  # bytecode differs from one Python to the next
                yield f"{name} (code for {sys.implementation.cache_tag})", code_fingerprint(code)
                yield from self._read_by(code, depth)
        elif depth < DEEPEST and id(value) not in self.seen:
            self.seen[id(value)] = value
            parts = _parts_of(value)
            if isinstance(value, Module):
                used = self.names_in(type(value))
                parts = {k: part for k, part in parts.items() if k in used or k[0] != "_"}
            else:  # a model may keep all of a script's arguments, and read only some
                parts, used = {k: part for k, part in parts.items() if k in used} or parts, ()
            has_keys = isinstance(value, Mapping | tuple | partial)
            yield name, f"{type(value).__name__}{list(parts) if has_keys else ''}"
            yield from self._read_by(type(value), depth)
            is_named = len(parts) <= MOST_NAMED and not isinstance(value, list | set | deque)
            for key, part in parts.items():
                leaves = self._leaves(f"{name}.{key}", part, depth + 1, used)
                yield from leaves if is_named else ((name, leaf) for _, leaf in leaves)

    def _read_by(self, code: Any, depth: int) -> Named:
        is_new = id(code) not in self.seen and _is_the_users(code)
        for thing, _, _ in list(reached([code])) if is_new else ():
            if id(thing) not in self.seen and _is_the_users(thing):
                self.seen[id(thing)] = thing
                for name, value in (_of_class if isinstance(thing, type) else _of_function)(thing):
                    yield from self._leaves(name, value, depth + 1)


def _of_class(cls: Any) -> Named:
    for name, value in vars(cls).items():
        if not name.startswith("_") and not hasattr(value, "__get__"):
            yield f"{cls.__name__}.{name}", value


def _of_function(function: Any) -> Named:
    """What a function reads from outside. Of `cfg.lr` or `CFG["lr"]`, only that entry counts."""
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.default is not parameter.empty:
            yield f"{function.__name__}({name})", parameter.default
    steps, closed = (
        list(instructions(function.__code__)),
        inspect.getclosurevars(function).nonlocals,
    )
    scopes: dict[str, Any] = {"LOAD_GLOBAL": function.__globals__, "LOAD_DEREF": closed}
    for place, (step, name) in enumerate(steps):
        if step in scopes and name in scopes[step] and not name.startswith("__"):
            value = scopes[step][name]
            for _, key in steps[place + 1 : place + DEEPEST]:
                parts = vars(value) if _is_users_module(value) else _parts_of(value)
                if not (isinstance(key, str) and key in parts):
                    break
                name, value = f"{name}.{key}", parts[key]
            if not is_code(value):  # `reached` follows those
                yield name, value


def _parts_of(value: Any) -> dict[str, Any]:
    """A value's entries. A library's object, such as a logger, has none that count."""
    if isinstance(value, Module):  # its fingerprint covers its weights
        attributes = {k: part for k, part in vars(value).items() if k not in OF_EVERY_MODULE}
        return dict(value.named_children()) | attributes
    if isinstance(value, partial):
        return {"func": value.func, "args": value.args, **value.keywords}
    if inspect.ismethod(value):
        return {"func": value.__func__, "self": value.__self__}
    if isinstance(value, Mapping | BaseData):
        entries = value.to_dict() if isinstance(value, BaseData) else value
        return {str(key): part for key, part in entries.items()}
    if isinstance(value, list | tuple | deque | set | frozenset):
        ordered = sorted(map(repr, value)) if isinstance(value, set | frozenset) else value
        return {str(number): part for number, part in enumerate(ordered)}
    if scipy.sparse.issparse(value):
        return {"entries": scipy.sparse.find(value)}
    if type(value).__module__.startswith("pandas") and hasattr(value, "to_numpy"):
        return {"entries": value.to_numpy()}
    is_settings = isinstance(value, Namespace | SimpleNamespace | BaseTransform)
    if is_settings or dataclasses.is_dataclass(type(value)) or _is_the_users(type(value)):
        names = [*getattr(value, "__dict__", ()), *getattr(value, "__slots__", ())]
        return {name: getattr(value, name, None) for name in names}
    return {}


def _is_the_users(code: Any) -> bool:
    """A class or function that is not installed."""
    home = sys.modules.get(str(getattr(code, "__module__", "")))
    return is_code(code) and (home is None or _is_users_module(home))


def _is_users_module(value: Any) -> bool:
    if not isinstance(value, ModuleType) or value.__name__ in sys.builtin_module_names:
        return False
    file = str(getattr(value, "__file__", ""))
    is_installed = file.startswith((sys.prefix, sys.base_prefix)) or "-packages" in file
    return value.__name__ == "__main__" or not is_installed


def _as_bytes(value: Any) -> bytes:
    if isinstance(value, torch.Tensor) and value.layout == torch.strided:
        value = value.detach().cpu().contiguous().flatten().view(torch.uint8).numpy()
    if isinstance(value, np.ndarray) and value.dtype != object:
        return hashlib.sha256(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data).digest()
    return repr(value.tolist() if isinstance(value, np.ndarray) else value).encode()
