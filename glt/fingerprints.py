"""Digests of users' code, so that a run notices when a model or a pruner was edited."""

import hashlib
import inspect
import re
from types import CodeType, FunctionType
from typing import Any

import torch
from torch.nn import Module

LIBRARIES = ("glt", "torch", "torch_geometric", "builtins", "abc", "typing")


def code_fingerprint(*things: Any) -> str | None:
    """Of these classes and functions, and of those in their modules that they name.

    It reads bytecode, so it works in a notebook and ignores comments. None if all are a library's.
    """
    seen: list[Any] = []
    parts: list[Any] = []

    def visit(thing: Any) -> None:
        if not isinstance(thing, type | FunctionType) or thing in seen:
            return
        seen.append(thing)
        if str(thing.__module__).partition(".")[0] in LIBRARIES:
            return
        if isinstance(thing, type):
            parts.append(thing.__name__)
            members = [getattr(m, "__func__", getattr(m, "fget", m)) for m in vars(thing).values()]
            related = [inspect.unwrap(m) for m in members if isinstance(m, FunctionType)]
        else:
            closed_over = inspect.getclosurevars(thing).nonlocals.values()
            related = [*closed_over, *map(thing.__globals__.get, read(thing.__code__))]
        for other in related:
            if isinstance(other, type | FunctionType) and other.__module__ == thing.__module__:
                visit(other)
        for base in getattr(thing, "__bases__", ()):
            visit(base)

    def read(code: CodeType) -> list[str]:
        parts.append((code.co_code, code.co_names))
        names = list(code.co_names)
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                names += read(constant)
            else:
                parts.append(
                    sorted(map(repr, constant)) if type(constant) is frozenset else constant
                )
        return names

    for thing in things:
        visit(thing)
    return hashlib.sha256(repr(parts).encode()).hexdigest() if parts else None


def without_addresses(value: Any) -> str:
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))


def module_fingerprint(module: Module) -> str:
    """Changes with the code, the architecture, the plain attributes or the weights."""
    code = code_fingerprint(*map(type, module.modules()))
    digest = hashlib.sha256(f"{code}{without_addresses(module)}".encode())
    for part in module.modules():
        plain = {
            k: v for k, v in vars(part).items() if isinstance(v, int | float | str) and k[0] != "_"
        }
        digest.update(repr(sorted((plain | {"training": None}).items())).encode())
    for tensor in module.state_dict().values():
        digest.update(tensor.flatten().contiguous().view(torch.uint8).numpy().data)
    return digest.hexdigest()
