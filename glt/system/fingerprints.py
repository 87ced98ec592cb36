"""Digests of users' code, so that a run notices an edited model, pruner or training function."""

import dis
import hashlib
import inspect
import platform
import re
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch.nn import Module

LIBRARIES = ("glt", "torch", "torch_geometric", "builtins", "abc", "typing")
CONSTANTS = int | float | str


def code_fingerprint(*things: Any) -> str | None:
    """A digest of these classes and functions, and of the user's code and constants that they name.

    It reads bytecode, so it works in a notebook and ignores comments. None if all are a library's.
    """
    parts = [part for _, content, constants in reached(things) for part in (content, *constants)]
    return hashlib.sha256(repr(parts).encode()).hexdigest() if parts else None


def source_fingerprint(*things: Any) -> str | None:
    """The same from the source text, which another Python reads alike. None if some has none."""
    try:
        parts = [
            (
                content if isinstance(thing, type) else inspect.getsource(thing),
                sorted({*map(repr, named)}),
            )
            for thing, content, named in reached(things)
        ]
    except OSError:
        return None
    return hashlib.sha256(repr(sorted(parts)).encode()).hexdigest()


def machine() -> str:
    """What bytecode and drawn weights depend on."""
    cpu = torch.backends.cpu.get_cpu_capability()
    return f"{sys.implementation.cache_tag} {platform.machine()} {cpu} torch {torch.__version__}"


def reached(things: Iterable[Any]) -> Iterator[tuple[Any, Any, list[Any]]]:
    """Each of the user's classes and functions, with what it is and the constants that it names."""
    seen: list[Any] = []
    waiting = list(things)
    while waiting:
        thing = waiting.pop()
        if is_code(thing) and thing not in seen:
            seen.append(thing)
            content, named = _of_class(thing) if isinstance(thing, type) else _of_function(thing)
            yield thing, content, [value for value in named if isinstance(value, CONSTANTS)]
            waiting += [v for v in named if is_code(v) and _belongs(v, thing.__module__)]
            waiting += getattr(thing, "__bases__", ())


def is_code(thing: Any) -> bool:
    is_defined = isinstance(thing, type | FunctionType)
    return is_defined and str(thing.__module__).partition(".")[0] not in LIBRARIES


def _belongs(thing: Any, home: str) -> bool:
    """Is it from the module `home`, or from a file that is not installed?"""
    module = inspect.getmodule(thing)
    file = getattr(module, "__file__", None)
    is_users_file = bool(file) and not str(file).startswith((sys.prefix, sys.base_prefix))
    generated = getattr(module, "__name__", "").endswith(("_propagate", "_edge_updater"))  # by PyG
    return getattr(thing, "__module__", None) == home or (is_users_file and not generated)


def _of_class(cls: type) -> tuple[Any, list[Any]]:
    """What it is, and what it names."""
    members = [getattr(m, "__func__", getattr(m, "fget", m)) for m in vars(cls).values()]
    constants = [value for name, value in vars(cls).items() if name.isupper()]
    methods = [inspect.unwrap(member) for member in members if isinstance(member, FunctionType)]
    return cls.__name__, [*constants, *methods]


def _of_function(function: FunctionType) -> tuple[Any, list[Any]]:
    steps = list(instructions(function.__code__))
    counters = {name for operation, name in steps if operation == "STORE_GLOBAL"}
    names = [name for _, name in steps if isinstance(name, str) and name not in counters]
    read = [name for operation, name in steps if operation == "LOAD_GLOBAL" and name in names]
    named = [function.__globals__.get(name) for name in read if not name.startswith("__")]
    for module in [m for m in named if isinstance(m, ModuleType) and _belongs(m, "")]:
        named += [vars(module).get(name) for name in names if not name.startswith("_")]
    closed_over = inspect.getclosurevars(function).nonlocals.values()
    return steps, [*named, *filter(is_code, closed_over)]


def instructions(code: CodeType) -> Iterator[tuple[str, Any]]:
    for step in dis.get_instructions(code):
        if isinstance(step.argval, CodeType):
            yield from instructions(step.argval)
        elif isinstance(step.argval, frozenset):
            yield step.opname, sorted(map(repr, step.argval))
        else:
            yield step.opname, step.argval


def without_addresses(value: Any) -> str:
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))


def module_fingerprint(module: Module) -> str:
    """Changes with the code, the architecture, the plain attributes or the weights."""
    return _module_digest(module, code_fingerprint(*map(type, module.modules())), weights=True)


def portable_module_fingerprint(module: Module, given: Any) -> str | None:
    """A digest that holds on any machine: source text in place of bytecode and drawn weights."""
    source = source_fingerprint(given, *map(type, module.modules()))
    return source and _module_digest(module, source, weights=isinstance(given, Module))


def _module_digest(module: Module, code: str | None, weights: bool) -> str:
    digest = hashlib.sha256(f"{code}{without_addresses(module)}".encode())
    for part in module.modules():
        plain = {
            k: v for k, v in vars(part).items() if isinstance(v, int | float | str) and k[0] != "_"
        }
        digest.update(repr(sorted((plain | {"training": None}).items())).encode())
    for tensor in module.state_dict().values() if weights else ():
        digest.update(tensor.flatten().contiguous().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def callable_fingerprint(
    thing: Any, of_code: Callable[..., str | None] = code_fingerprint
) -> str | None:
    """A digest of a function, a `partial` or an object: its code, and the numbers that it reads."""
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
    """A callable's code, and the values that it holds."""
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
    settings = {k: v for k, v in getattr(thing, "__dict__", {}).items() if k[0] != "_"}
    settings |= dict(thing.named_buffers(), training=None) if isinstance(thing, Module) else {}
    return tuple(sorted(settings.items()))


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
    """The attributes, globals, keywords and strings in its code and the user's that it calls."""

    def within(value: Any) -> Iterator[str]:
        if isinstance(value, CodeType):
            value = (*value.co_names, *value.co_consts)
        if isinstance(value, tuple):
            yield from (name for part in value for name in within(part))
        elif isinstance(value, str):
            yield value

    functions = (
        part for part, _, _ in reached(_parts_of(thing)[0]) if isinstance(part, FunctionType)
    )
    return {name for function in functions for name in within(function.__code__)}


def ignores_argument(function: Any, place: int) -> bool:
    if not isinstance(function, FunctionType) or function.__code__.co_argcount <= place:
        return False
    name, used = function.__code__.co_varnames[place], instructions(function.__code__)
    return not any(
        name in (operand if isinstance(operand, tuple) else [operand]) for _, operand in used
    )


def recordable(value: Any) -> Any:
    """A value for config.json. Arrays and functions become digests, and objects their repr."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not np.isfinite(value):
        return str(value)
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, Mapping):
        return {str(key): recordable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [recordable(item) for item in value]
    if isinstance(value, torch.Tensor | np.ndarray):
        array = value.numpy(force=True) if isinstance(value, torch.Tensor) else value
        return f"array {hashlib.sha256(array.tobytes()).hexdigest()[:16]}"
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    code = code_fingerprint(value)
    return f"code {code[:16]}" if code else without_addresses(value)
