"""Digests of a user's loss, optimiser or training loop, with the numbers that they hold."""

import hashlib
import inspect
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch.nn import Module

from glt.plugins.fingerprints import (
    CONSTANTS,
    code_fingerprint,
    instructions,
    is_code,
    reached,
    source_fingerprint,
)


def callable_fingerprint(
    thing: Any, of_code: Callable[..., str | None] = code_fingerprint
) -> str | None:
    """Of a function, a `partial` or an object: its code, and the numbers that it holds or names."""
    code, held = _parts_of(thing)
    for function, _, _ in list(reached(code)):
        if isinstance(function, FunctionType):
            steps = list(instructions(function.__code__))
            changed = {name for step, name in steps if step in ("STORE_GLOBAL", "STORE_DEREF")}
            read = {name for step, name in steps if step == "LOAD_GLOBAL"} - changed
            closed = dict(inspect.getclosurevars(function).nonlocals)
            named = {n: function.__globals__.get(n) for n in sorted(read) if n[:2] != "__"}
            held += [value for name, value in (named | closed).items() if name not in changed]
            held += [function.__defaults__, *(function.__kwdefaults__ or {}).values()]
    if (digest := of_code(*code)) is None and of_code is source_fingerprint:
        return None
    names = [getattr(part, "__qualname__", "") for part in code if not is_code(part)]
    return hashlib.sha256(repr((digest, names, _numbers_in(tuple(held)))).encode()).hexdigest()


def _parts_of(thing: Any) -> tuple[list[Any], list[Any]]:
    """Its code, and what it holds."""
    if isinstance(thing, partial):
        code, held = _parts_of(thing.func)
        given = [
            (*v,) if isinstance(v, list) and v else v
            for v in (*thing.args, *thing.keywords.values())
        ]
        return code + list(filter(is_code, given)), [*held, *thing.keywords, *given]
    if inspect.ismethod(thing):
        return _parts_of(thing.__self__)[0] + [thing.__func__], _parts_of(thing.__self__)[1]
    if isinstance(thing, type) or inspect.isroutine(thing):
        return [thing], []
    return [type(thing)], [_settings_of(thing)]


def _settings_of(thing: Any) -> tuple[Any, ...]:
    own = {k: v for k, v in getattr(thing, "__dict__", {}).items() if k[0] != "_"}
    own |= dict(thing.named_buffers(), training=None) if isinstance(thing, Module) else {}
    return tuple(sorted(own.items()))


def _numbers_in(value: Any) -> Any:
    if isinstance(value, torch.Tensor) and value.layout == torch.strided:
        value = value.detach().cpu().double().numpy()
    if isinstance(value, np.ndarray) and value.dtype != object:
        return hashlib.sha256(value.tobytes()).hexdigest()
    if isinstance(value, tuple):
        return [found for part in value if (found := _numbers_in(part)) is not None]
    if isinstance(value, type) or inspect.isroutine(value):
        return None if is_code(value) else getattr(value, "__qualname__", None)
    if isinstance(value, partial):
        return _numbers_in(tuple(part for parts in _parts_of(value) for part in parts))
    is_loss = isinstance(value, Module) and not list(value.parameters())
    if is_loss or isinstance(value, Namespace | SimpleNamespace):
        return type(value).__name__, _numbers_in(_settings_of(value))
    return value if isinstance(value, CONSTANTS) else None


def names_in(thing: Any) -> set[str]:
    """The attributes and variables that its code, and the user's code that it calls, name."""
    code = (own for part, own, _ in reached(_parts_of(thing)[0]) if isinstance(part, FunctionType))
    return {name for steps in code for _, name in steps if isinstance(name, str)}


def ignores_argument(function: Any, place: int) -> bool:
    if not isinstance(function, FunctionType) or function.__code__.co_argcount <= place:
        return False
    name, used = function.__code__.co_varnames[place], instructions(function.__code__)
    return not any(name in (own if isinstance(own, tuple) else [own]) for _, own in used)
