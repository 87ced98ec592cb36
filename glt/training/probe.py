"""Trial passes on a few edges, which show how to call a model."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch_geometric.data import Data, HeteroData

from glt.errors import GltError
from glt.graphs.edges import pairing_of
from glt.graphs.subgraph import with_copied_nodes
from glt.graphs.typed import schema_of
from glt.models.calling import DATA, Call, count_outputs
from glt.models.signatures import possible_calls
from glt.sampling.base import Batch
from glt.settings import Training
from glt.system.randomness import seeded
from glt.tasks.base import Task
from glt.training.part import is_large, small_part

PROBE_EDGES = 1000
TO_HETERO = ". A model for plain graphs needs to_hetero(model, data.metadata())."
ON_A_SAMPLE = (
    " (With fanout, a model gets some of the nodes, numbered anew. It can look a node up by an "
    "attribute, such as data.n_id = torch.arange(num_nodes).)"
)
RESHAPING = ("View", "Squeeze", "Unsqueeze", "Select", "Reshape", "UnsafeView")


class Probe:
    def __init__(self, task: Task, whole: Task | None = None) -> None:
        """`task` may be on a part of the `whole`."""
        self.task, self.whole, self.pairing = task, whole or task, pairing_of(task.visible)
        count = self.pairing.num_edges
        self.edges = torch.arange(count) % -(-max(count, 1) // PROBE_EDGES) == 0
        if task.holds_out_graphs:  # a batch is small as it is
            self.edges |= True
        self.sampler = task.sampler(task.visible, self.pairing, self.edges, Training(batch_size=8))
        self.batch = next(self.sampler.everything()).with_dense_features

    def two_sizes(self) -> tuple[Batch, Batch]:
        """Batches that differ in their numbers of nodes, arcs and graphs."""
        batch = self.batch
        if self.task.holds_out_graphs:
            sampler = self.task.sampler(
                self.task.visible, self.pairing, self.edges, Training(batch_size=3)
            )
            return batch, next(sampler.everything())
        graph = with_copied_nodes(batch.graph)
        pairs = None if batch.pairs is None else batch.pairs[:, :5]
        if pairs is not None and (schema := schema_of(graph)):
            own_numbers = pairs - batch.graph.schema.offsets(schema.target, pairs)
            pairs = own_numbers + schema.offsets(schema.target, pairs)
        return batch, Batch(graph, torch.zeros(graph.num_edges), batch.items, pairs)

    def call_of(self, module: Module, copied: Any = copy.deepcopy) -> Call:
        """The first way of calling that works. It leaves `module` as it is."""
        failures = []
        for call in possible_calls(module, self.batch):
            try:
                return self._tried(call, copied(module))
            except Exception as error:  # the user's code may raise anything
                failures.append((call, error))
        call, cause = failures[-1] if failures[-1][0].x_as_given else failures[0]
        if isinstance(cause, WrongOutputs):
            raise cause
        task = self.task
        wants_tensors = schema_of(task.data) and "dict" in str(cause)
        hint = TO_HETERO if wants_tensors else ""
        sizes = f"{task.describe_features()} and {task.width} outputs"
        raise GltError(
            f"{type(module).__name__}, called with ({', '.join(call.inputs)}), failed on "
            f"{task.dataset.name}, which has {sizes}: {type(cause).__name__}: {cause}{hint}"
        ) from cause

    @torch.no_grad()
    def _tried(self, call: Call, module: Module) -> Call:
        changes_inputs = False
        for training in (True, False):
            args, keywords = replace(call, copies=True).arguments(self.batch)
            inputs = list(_tensors_in([args, keywords]))
            states, originals = (
                list(map(_state_of, inputs)),
                _tensors_in(list(call.arguments(self.batch))),
            )
            with seeded(0):
                outputs = call.run(module.train(training), args, keywords, self.batch)
            changes_inputs |= list(map(_state_of, inputs)) != states or any(
                map(_differ, inputs, originals)
            )
        with seeded(0):
            returned = call.returned(module, *replace(call, copies=True).arguments(self.batch))
        is_tensor = isinstance(outputs, Tensor)
        flat = is_tensor and outputs.dim() == 1
        one_column = flat or (is_tensor and outputs.shape[1:] == (1,))
        call = replace(
            call,
            copies=changes_inputs,
            flat=flat,
            more_outputs=count_outputs(returned, schema_of(self.batch.graph) is not None) > 1,
            one_logit=one_column and self.task.takes_one_logit(),
        )
        if call.one_logit or self.task.scores_logits(call.scores_pairs):
            call = replace(call, sigmoid=self._ends_in_sigmoid(call, module))
        call = replace(call, reads_labels=self._reads_labels(call, module, outputs))
        shaped = call.shaped(outputs) if is_tensor else outputs
        try:
            self.task.check_outputs(module, self.batch, shaped)
        except GltError as error:
            raise WrongOutputs(str(error)) from error.__cause__
        return call

    @torch.enable_grad()
    def _ends_in_sigmoid(self, call: Call, module: Module) -> bool:
        with seeded(0):
            outputs = call.run(
                module, *replace(call, copies=True).arguments(self.batch), self.batch
            )
        step = getattr(outputs, "grad_fn", None)
        while step is not None and step.name().startswith(RESHAPING):
            step = step.next_functions[0][0]
        return step is not None and step.name().startswith("Sigmoid")

    def _reads_labels(self, call: Call, module: Module, outputs: Any) -> bool:
        graph = self.batch.graph
        if DATA not in call.inputs or "y" not in graph or not isinstance(outputs, Tensor):
            return "y" in call.inputs
        y = graph.y.clone()
        y[graph.train_mask] = y[graph.train_mask].roll(1, 0)
        other = replace(self.batch, graph=copy.copy(graph).update({"y": y}))
        with seeded(0):
            return not call.run(module, *call.arguments(other), other).equal(outputs)


def probed(task: Task, settings: Training, find: Callable[[Probe], Call]) -> tuple[Probe, Call]:
    """On a part of a large graph, unless the model has to have all of its nodes."""
    if not task.holds_out_graphs and (settings.fanout or is_large(task.visible)):
        try:
            return (probe := Probe(task.on(small_part(task.visible)), task)), find(probe)
        except GltError as error:
            if settings.fanout:
                raise GltError(f"{error}{ON_A_SAMPLE}") from error.__cause__
    return (probe := Probe(task)), find(probe)


class WrongOutputs(GltError):
    """The call worked."""


def _state_of(tensor: Tensor) -> tuple[int, int]:
    """A reversible layer frees its input's memory, which changes no version."""
    is_dense = tensor.layout == torch.strided
    return tensor._version, tensor.untyped_storage().nbytes() if is_dense else 0


def _differ(a: Tensor, b: Tensor) -> bool:
    """A change through `.data` or NumPy leaves the version as it was."""
    return a.layout == torch.strided and not a.equal(b) and not b.isnan().any()


def _tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Data | HeteroData):
        value = value.to_dict()
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _tensors_in(part)


@torch.no_grad()
def shaken(module: Module) -> Module:
    """A copy whose gates are open, since a layer that starts at zero hides the graph at first."""
    opened = copy.deepcopy(module).eval()
    for weight in opened.parameters():
        if weight.is_floating_point():
            weight.add_(torch.randn_like(weight), alpha=0.02)
    return opened
