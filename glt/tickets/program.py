"""A module as a `torch.export` program, which runs on any graph with torch alone."""

import copy
import io
import logging
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.export import Dim, ExportedProgram
from torch.nn import Module
from torch_geometric.data import Data, HeteroData

from glt.accel.optional import available, uncompiled
from glt.errors import GltError
from glt.graphs.attributes import tensors_in
from glt.graphs.batch import Batch
from glt.graphs.typed import schema_of
from glt.models.calling import DATA
from glt.system.randomness import seeded
from glt.training.model_spec import ModelSpec

PACKAGE = str(Path(__file__).parent.parent)
Arguments = tuple[list[Any], dict[str, Any]]


class _TakesTensors(Module):
    """Wraps a model that takes a `Data` or a `HeteroData`, which torch alone does not know."""

    def __init__(self, model: Module, names: list[str], constants: dict[str, Any]) -> None:
        super().__init__()
        self.model, self.names, self.constants = model, names, constants

    def forward(self, *values: Any) -> Any:
        given = dict(zip(self.names, values, strict=True)) | self.constants
        if isinstance(given["x"], Tensor):
            return self.model(Data(**given))
        data = HeteroData()
        for name, by_type in given.items():
            data.set_value_dict(name, by_type)
        return self.model(data)


class _JoinsNames(Module):
    """A saved program's dicts have text for keys, so a relation is source__name__target."""

    def __init__(self, model: Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, *args: Any) -> Any:
        return self.model(*(_with_keys(a, _split_name) for a in args))


def _split_name(key: str) -> Any:
    return tuple(key.split("__")) if key.count("__") == 2 else key


def _joined_name(key: Any) -> str:
    return key if isinstance(key, str) else "__".join(key)


def _with_keys(value: Any, rename: Callable[[Any], Any]) -> Any:
    return {rename(k): v for k, v in value.items()} if isinstance(value, dict) else value


class _Encodes(Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, *args: Any) -> Any:
        return self.model.encode(*args)


@torch.no_grad()
def as_program(spec: ModelSpec) -> bytes:
    """With the shortcuts, or else as written; tried on a graph of another size in either case."""
    name = type(spec.module).__name__
    try:
        module, arguments_of = on_tensors(spec)
        examples = list(map(arguments_of, spec.probe.two_sizes()))
        if available("shortcuts"):
            from glt.accel.traced import with_sparse_products

            with suppress(Exception):  # the model may do what a shortcut cannot follow
                return _saved(_exported(with_sparse_products(module), module, *examples))
        return _saved(_exported(module, module, *examples))
    except Exception as error:  # torch.export has many kinds
        if "DataDependent" in type(error).__name__:
            raise GltError(
                f"torch.export cannot write {name} for graphs of any size, since a size or a step "
                f"depends on a tensor's values{_where(error)}. Where PyG would count the nodes, as "
                "add_self_loops and degree do, pass num_nodes=x.size(0). Or use ticket.compact()."
            ) from error
        raise GltError(
            f"torch.export cannot write {name} for graphs of any size ({first_line(error)}). Use "
            "ticket.compact() in Python, or export to a .pt file."
        ) from error


def rule_as_program(rule: Module, features: int) -> bytes:
    with seeded(0):
        examples: Any = [
            ([torch.rand(n, features), torch.randint(n, (2, 3 * n))], {}) for n in (20, 30)
        ]
    return _saved(_exported(rule, rule, *examples))


def loaded(content: bytes) -> ExportedProgram:
    with quietly():
        return torch.export.load(io.BytesIO(content))


def first_line(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".strip().splitlines()[0][:200]


def on_tensors(spec: ModelSpec) -> tuple[Module, Callable[[Batch], Arguments]]:
    """The module as one that takes only tensors and dicts of them, and its inputs for a batch."""
    module, call = uncompiled(spec.module).eval(), replace(spec.call, copies=True)
    module, names = _Encodes(module) if call.method == "encode" else module, []
    if DATA in call.inputs:
        module = _taking_tensors(module, call.arguments(spec.probe.batch)[0][0])
        names = module.names

    def arguments_of(batch: Batch) -> Arguments:
        args, keywords = call.arguments(batch)
        args, keywords = ([_value(args[0], n) for n in names], {}) if names else (args, keywords)
        return [_with_keys(value, _joined_name) for value in args], keywords

    return _JoinsNames(module) if schema_of(spec.probe.batch.graph) else module, arguments_of


def _exported(module: Module, stock: Module, example: Arguments, other: Arguments) -> Any:
    export: Any = torch.export.export
    if available("export"):
        from glt.accel import export as patched

        export = patched.export
    sizes: Any = torch.export.ShapesCollection()
    for ours, theirs in zip(tensors_in(example), tensors_in(other), strict=True):
        varying = zip(ours.shape, theirs.shape, strict=True)
        sizes[ours] = {d: Dim.DYNAMIC for d, (a, b) in enumerate(varying) if a != b}
    with quietly():
        program = export(module, tuple(example[0]), example[1], dynamic_shapes=sizes)
        inputs = (copy.deepcopy(other) for _ in range(2))  # a model may change them in place
        runs = zip((program.module(), stock), inputs, strict=True)
        found, expected = (form(*args, **keywords) for form, (args, keywords) in runs)
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)
    return program


def _where(error: Exception) -> str:
    """The innermost step of the user's own code."""
    frames = traceback.extract_tb(error.__traceback__)
    users = [
        f
        for f in frames[1:]
        if f.line and not f.filename.startswith((sys.prefix, sys.base_prefix, PACKAGE))
    ]
    return f", in `{users[-1].line}`" if users else ""


def _taking_tensors(module: Module, data: Any) -> _TakesTensors:
    """`x`, `edge_index`, and then whatever else the model reads, in alphabetical order."""
    expected = tensors_in(module(data.clone()))

    def is_read(key: str) -> bool:
        without = data.clone()
        for store in without.stores:
            store.pop(key, None)
        with suppress(Exception):
            return not all(map(torch.equal, tensors_in(module(without)), expected))
        return True

    read = sorted(filter(is_read, set(data.keys()) - {"x", "edge_index"}))
    names = ["x", "edge_index", *(key for key in read if tensors_in(_value(data, key)))]
    return _TakesTensors(module, names, {k: _value(data, k) for k in read if k not in names})


def _value(data: Any, key: str) -> Any:
    return data.collect(key) if isinstance(data, HeteroData) else data[key]


def _saved(program: Any) -> bytes:
    program.example_inputs = None  # they are the user's features
    for node in program.graph.nodes:  # and these name the user's files, at some length
        for key in ("stack_trace", "nn_module_stack", "torch_fn", "from_node", "source_fn_stack"):
            node.meta.pop(key, None)
    with quietly():
        torch.export.save(program, saved := io.BytesIO())
    return saved.getvalue()


@contextmanager
def quietly() -> Iterator[None]:
    """A failed export prints its whole graph."""
    level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(level)
