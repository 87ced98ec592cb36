"""Calling a model as its `forward` asks, and finding the output in what it returns."""

import copy
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from glt.errors import GltError
from glt.graphs.attributes import GIVEN_ADJ_T, GIVEN_X
from glt.graphs.typed import schema_of
from glt.sampling.base import Batch

DATA, PAIRS = "data", "edge_label_index"
OUTPUT_KEYS = ("logits", "out", "output")


class NeedsEdges(GltError):
    """As a layer does that runs an LSTM over the neighbours."""


@dataclass(frozen=True)
class Call:
    """Arguments are named by what they are in the data, which need not be the model's word."""

    positional: tuple[str, ...]
    keywords: tuple[str, ...] = ()
    method: str = "__call__"
    compiled: bool = False
    x_as_given: bool = False
    copies: bool = False  # the model changes its inputs in place
    flat: bool = False  # it returns a vector, not a column
    one_logit: bool = False  # for the second of two classes
    sigmoid: bool = False  # it returns probabilities
    reads_labels: bool = False
    pairs_in_data: bool = False
    more_outputs: bool = False  # it returns other tensors too, which glt neither trains nor scores

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.positional + self.keywords

    @property
    def scores_pairs(self) -> bool:
        """Its `forward` gives the logits of links, and no embeddings."""
        return PAIRS in self.inputs or self.pairs_in_data

    def __call__(self, model: Module, batch: Batch) -> Tensor:
        """A matrix, with a row for each node or graph."""
        return self.shaped(self.run(model, *self.arguments(batch), batch))

    def shaped(self, outputs: Tensor) -> Tensor:
        outputs = outputs[:, None] if self.flat else outputs
        outputs = outputs.logit(eps=1e-7) if self.sigmoid else outputs
        return torch.cat([torch.zeros_like(outputs), outputs], 1) if self.one_logit else outputs

    def as_returned(self, outputs: Tensor) -> Tensor:
        """Back in the model's own form, for the user's loss and metric."""
        outputs = outputs[:, 1:] - outputs[:, :1] if self.one_logit else outputs
        outputs = outputs.sigmoid() if self.sigmoid else outputs
        return outputs[:, 0] if self.flat else outputs

    def arguments(self, batch: Batch) -> tuple[list[Any], dict[str, Any]]:
        values = [self._value(name, batch) for name in self.inputs]
        values = list(map(_copied, values)) if self.copies else values
        count = len(self.positional)
        return values[:count], dict(zip(self.keywords, values[count:], strict=True))

    def run(self, model: Module, args: list[Any], keywords: dict[str, Any], batch: Batch) -> Any:
        try:
            return _output_in(self.returned(model, args, keywords), batch)
        except ValueError as error:
            if "more than 1 value per channel" not in str(error):
                raise
            raise GltError(
                f"A batch norm of {type(model).__name__} got a single row to train on, as it may "
                "from a rare node type or a small batch. Use PyG's BatchNorm(channels, "
                "allow_single_element=True), or a LayerNorm."
            ) from error
        except (RuntimeError, IndexError) as error:
            if len(batch.edge_of_arc):
                raise
            raise NeedsEdges(
                f"{type(model).__name__} fails on a graph with no edges ({error}). Prune fewer."
            ) from error

    def returned(self, model: Module, args: list[Any], keywords: dict[str, Any]) -> Any:
        with self.eagerly():
            return getattr(model, self.method)(*args, **keywords)

    def eagerly(self) -> AbstractContextManager[Any]:
        """Compiled code skips PyG's hooks, and would compile again for every pruned graph."""
        return torch.compiler.set_stance("force_eager") if self.compiled else nullcontext()

    def _value(self, name: str, batch: Batch) -> Any:
        graph = batch.graph
        if name == PAIRS and batch.pairs is not None:
            schema = schema_of(graph)
            return batch.pairs - (schema.offsets(schema.target, batch.pairs) if schema else 0)
        pairs = {PAIRS: self._value(PAIRS, batch)} if self.pairs_in_data else {}
        if schema := schema_of(graph):
            if name != DATA:
                return batch.view.collect(name)
            typed = copy.copy(batch.view)
            typed[schema.target].update(pairs)
            return typed
        if name == DATA:
            more = ["x"] + ["adj_t"] * (GIVEN_ADJ_T in graph)
            more += ["ptr", "num_graphs"] * ("batch" in graph)
            return copy.copy(batch.view).update(
                {key: self._value(key, batch) for key in more} | pairs
            )
        if name in ("x", "edge_index"):
            return graph[GIVEN_X if name == "x" and self.x_as_given else name]
        if name in batch.view:
            return batch.view[name]
        if name == "label_mask":
            return graph.train_mask
        if name == "adj_t":
            return batch.adj_t
        owners = graph.get("batch", graph.edge_index.new_zeros(len(graph.x)))
        ptr = torch.cat([owners.new_zeros(1), owners.bincount().cumsum(0)])
        sizes = {"num_nodes": len(owners), "num_graphs": len(ptr) - 1}
        return {"batch": owners, "ptr": ptr, **sizes}[name]


def _copied(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _copied(part) for key, part in value.items()}
    return value.clone() if hasattr(value, "clone") else value


def _output_in(returned: Any, batch: Batch) -> Any:
    if isinstance(returned, tuple) and returned:
        returned = returned[0]
    if not isinstance(returned, Mapping):
        return returned
    schema = schema_of(batch.graph)
    if schema and not isinstance(schema.target, str):
        return schema.joined(dict(returned))
    return returned[schema.target if schema else output_key(returned)]


def count_outputs(returned: Any, typed: bool) -> int:
    """The tensors of real numbers. A dict by node type is one output."""
    if isinstance(returned, Mapping):
        return 1 if typed else count_outputs(list(returned.values()), typed)
    if isinstance(returned, tuple | list):
        return sum(count_outputs(part, typed) for part in returned)
    return int(isinstance(returned, Tensor) and returned.is_floating_point())


def output_key(returned: Mapping[Any, Any]) -> Any:
    keys = [key for key in OUTPUT_KEYS if key in returned] or list(returned)
    if len(keys) != 1:
        raise GltError(f"It returned {', '.join(map(str, keys))}. Call the output 'logits'.")
    return keys[0]
