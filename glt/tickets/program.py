"""A module as a `torch.export` program, which runs on any graph with torch alone."""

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
from torch.export import Dim
from torch.nn import Module
from torch_geometric.data import Data, HeteroData

from glt.accel.optional import available, uncompiled
from glt.errors import GltError
from glt.graphs.attributes import tensors_in
from glt.graphs.typed import schema_of
from glt.models.calling import DATA
from glt.training.model_spec import ModelSpec

PACKAGE = str(Path(__file__).parent.parent)


class _TakesTensors(Module):
    """Wraps a model that takes a `Data`, which torch alone does not know."""

    def __init__(self, model: Module, names: list[str], constants: dict[str, Any]) -> None:
        super().__init__()
        self.model, self.names, self.constants = model, names, constants

    def forward(self, *tensors: Tensor) -> Any:
        return self.model(Data(**dict(zip(self.names, tensors, strict=True)), **self.constants))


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
    """Tried on a graph of another size before it is handed over."""
    module, call, probe = uncompiled(spec.module), spec.call, spec.probe
    name = type(spec.module).__name__
    export: Any = torch.export.export
    if available("export"):
        from glt.accel import export as patched

        export = patched.export
    try:
        examples = [replace(call, copies=True).arguments(batch) for batch in probe.two_sizes()]
        module = _Encodes(module) if call.method == "encode" else module
        if DATA in call.inputs:
            module, examples = _without_data(module, [args[0] for args, _ in examples])
        elif schema_of(probe.batch.graph):
            module = _JoinsNames(module)
            examples = [([_with_keys(a, _joined_name) for a in args], {}) for args, _ in examples]
        (args, keywords), (other_args, other_keywords) = examples
        sizes: Any = torch.export.ShapesCollection()
        for ours, other in zip(*map(tensors_in, examples), strict=True):
            varying = zip(ours.shape, other.shape, strict=True)
            sizes[ours] = {d: Dim.DYNAMIC for d, (a, b) in enumerate(varying) if a != b}
        with _quietly():
            program = export(module.eval(), tuple(args), keywords, dynamic_shapes=sizes)
            ours = program.module()(*other_args, **other_keywords)
            theirs = module(*other_args, **other_keywords)
            torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)
            return _saved(program)
    except Exception as error:  # torch.export has many kinds
        if "DataDependent" in type(error).__name__:
            raise GltError(
                f"torch.export cannot write {name} for graphs of any size, since a size or a step "
                f"depends on a tensor's values{_where(error)}. Where PyG would count the nodes, as "
                "add_self_loops and degree do, pass num_nodes=x.size(0). Or use ticket.compact()."
            ) from error
        cause = f"{type(error).__name__}: {error}".strip().splitlines()[0][:200]
        raise GltError(
            f"torch.export cannot write {name} for graphs of any size ({cause}). Use "
            "ticket.compact() in Python, or export to a .pt file."
        ) from error


def _where(error: Exception) -> str:
    """The innermost step of the user's own code."""
    frames = traceback.extract_tb(error.__traceback__)
    users = [
        f
        for f in frames[1:]
        if f.line and not f.filename.startswith((sys.prefix, sys.base_prefix, PACKAGE))
    ]
    return f", in `{users[-1].line}`" if users else ""


def _without_data(module: Module, graphs: list[Any]) -> tuple[Module, list[Any]]:
    """`x`, `edge_index`, and then whatever else the model reads, in alphabetical order."""
    if isinstance(graphs[0], HeteroData):
        raise GltError("it takes a HeteroData, and not x_dict and edge_index_dict")
    data, expected = graphs[0], tensors_in(module(graphs[0].clone()))

    def is_read(key: str) -> bool:
        with suppress(Exception):
            found = tensors_in(module(data.clone().update({key: None})))
            return not all(map(torch.equal, found, expected))
        return True

    read = sorted(filter(is_read, set(data.keys()) - {"x", "edge_index"}))
    names = ["x", "edge_index", *(key for key in read if isinstance(data[key], Tensor))]
    constants = {key: data[key] for key in read if key not in names}
    examples: list[Any] = [([graph[key] for key in names], {}) for graph in graphs]
    return _TakesTensors(module, names, constants), examples


def _saved(program: Any) -> bytes:
    program.example_inputs = None  # they are the user's features
    for node in program.graph.nodes:  # and these name the user's files, at some length
        for key in ("stack_trace", "nn_module_stack", "torch_fn", "from_node", "source_fn_stack"):
            node.meta.pop(key, None)
    torch.export.save(program, saved := io.BytesIO())
    return saved.getvalue()


@contextmanager
def _quietly() -> Iterator[None]:
    """A failed export prints its whole graph."""
    level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(level)
