"""Calling a model as its `forward` asks, and finding the output in what it returns."""

import copy
import inspect
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from inspect import Parameter
from itertools import product
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from glt.accel.optional import is_compiled, uncompiled
from glt.errors import GltError
from glt.graphs.attributes import ARC_VALUES, GIVEN_ADJ_T, GIVEN_X, tensors_in
from glt.graphs.batch import Batch
from glt.graphs.typed import schema_of
from glt.system.devices import beside

DATA, PAIRS = "data", "edge_label_index"
OUTPUT_KEYS = ("logits", "out", "output")
LABELS = ("y", "train_mask", "label_mask")
# These are given only where a model cannot do without, since it may do another job with them.
ON_DEMAND = (*LABELS, "batch", "ptr", "num_nodes", "num_graphs", "adj_t")


class NeedsEdges(GltError):
    """The model fails on a graph with no edges, as an LSTM aggregation does."""


@dataclass(frozen=True)
class Call:
    """Arguments are named by what they are in the data, which need not be the model's word."""

    positional: tuple[str, ...]
    keywords: tuple[str, ...] = ()
    method: str = "__call__"
    compiled: bool = False
    x_as_given: bool = False
    copies: bool = False  # the model changes its inputs in place
    has_a_device: bool = False  # it holds a plain tensor on a GPU, or moves its inputs to one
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
        """Does `forward` return the logits of links, rather than node embeddings?"""
        return PAIRS in self.inputs or self.pairs_in_data

    def __call__(self, model: Module, batch: Batch) -> Tensor:
        """A matrix, with a row for each node or graph."""
        return self.shaped(self.run(model, *self.arguments(batch), batch))

    def renamed(self, old: str, new: str) -> "Call":
        return replace(self, positional=tuple(new if n == old else n for n in self.positional))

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
        place = next(iter(tensors_in((args, keywords)))) if self.has_a_device else None
        with self.eagerly(), nullcontext() if place is None else beside(place):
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


def possible_calls(model: Module, batch: Batch) -> Iterator[Call]:
    """What the signature allows, the likeliest first. Only a trial can tell them apart."""
    call, graph = _by_signature(model, batch), batch.graph
    forms = [call]
    if not schema_of(graph) and ("adj_t" in call.inputs or GIVEN_ADJ_T in graph):
        # The pairs are what edges can be scored on, but only the matrix has their weights.
        forms = [call.renamed("adj_t", "edge_index"), call.renamed("edge_index", "adj_t")]
        if "edge_weight" in graph and "edge_weight" not in call.inputs:
            forms.reverse()
    if DATA in call.inputs and batch.pairs is not None:
        forms.append(replace(call, pairs_in_data=True))
    for form, as_given in product(forms, (False, True)[: 1 + (GIVEN_X in graph)]):
        yield replace(form, x_as_given=as_given)


def _by_signature(model: Module, batch: Batch) -> Call:
    inner = uncompiled(model)
    only_encodes = type(inner).forward is Module.forward and hasattr(inner, "encode")
    parameters = inspect.signature(_taker(inner, only_encodes)).parameters.values()
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    kinds, required = {p.kind for p in parameters}, [p for p in named if p.default is p.empty]
    has, typed = _attributes(batch), schema_of(batch.graph) is not None
    on_demand = set() if typed else set(ON_DEMAND) - set(() if "y" in has else LABELS)
    has -= set(ON_DEMAND) - has.intersection(["batch"])

    def meaning(p: Parameter) -> str | None:
        name = p.name.removesuffix("_dict") if typed else p.name
        known = name in has or (name in on_demand and (p in required or name == "adj_t"))
        return name if known else None

    meanings = [meaning(p) for p in named]
    if len(required) == 1 and meanings[0] in (None, "batch") and "edge_index" not in meanings:
        meanings[0] = DATA
    else:  # under other names, the first two are the features and the edges
        for place, usual in enumerate(("x", "edge_index")[: len(named)]):
            free = usual not in meanings and (usual == "x" or "adj_t" not in meanings)
            if free and meanings[place] is None:
                meanings[place] = usual
    if missing := [
        p for p, means in zip(named, meanings, strict=True) if p in required and not means
    ]:
        raise GltError(_missing(model, missing[0].name, has))
    in_order = [p.kind is not p.KEYWORD_ONLY and m for p, m in zip(named, meanings, strict=True)]
    count = next((place for place, means in enumerate(in_order) if not means), len(named))
    positional, keywords = meanings[:count], [means for means in meanings[count:] if means]
    if Parameter.VAR_POSITIONAL in kinds and count == len(named):
        positional += ["x", "edge_index"][count:]
    if Parameter.VAR_KEYWORD in kinds and not typed and DATA not in positional:
        keywords += [k for k in (*ARC_VALUES, "batch") if k in has and k not in meanings]
    return Call(
        tuple(map(str, positional)),
        tuple(keywords),
        "encode" if only_encodes else "__call__",
        any(map(is_compiled, model.modules())),
    )


def _taker(model: Any, only_encodes: bool) -> Any:
    """The function whose parameters count. PyG's autoencoders hand theirs on to the encoder."""
    function = model.encode if only_encodes else model.forward
    hands_on = list(inspect.signature(function).parameters) == ["args", "kwargs"]
    encoder = getattr(model, "encoder", None)
    return encoder.forward if hands_on and isinstance(encoder, Module) else function


def _attributes(batch: Batch) -> set[str]:
    has = {key for store in batch.view.stores for key in store}
    return has if batch.pairs is None else has | {PAIRS}


def _missing(model: Module, name: str, has: set[str]) -> str:
    cure = (
        f"Put {name} in the data as a tensor, under a name that suggests no split or second graph, "
        "or give it a default. If a loader makes it, wrap the model in one that needs none."
    )
    return (
        f"{type(model).__name__}.forward asks for {name}, and the data has only "
        f"""{", ".join(sorted(has))}. {'Give task="links".' if name == PAIRS else cure}"""
    )
