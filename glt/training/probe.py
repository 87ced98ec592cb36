"""Trial passes on a few edges, which show how to call a model."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch.nn.parameter import UninitializedBuffer, is_lazy
from torch_geometric.data import Data

from glt.accel.optional import graph_caches
from glt.errors import GltError
from glt.graphs.attributes import tensors_in
from glt.graphs.batch import Batch
from glt.graphs.edges import pairing_of
from glt.graphs.incoming import ALL, PrunedGraph
from glt.graphs.subgraph import part_of, with_copied_nodes
from glt.graphs.typed import RELATION, schema_of
from glt.models.calling import DATA, Call, count_outputs, possible_calls
from glt.settings import Training
from glt.system.devices import OnDevice
from glt.system.randomness import seeded
from glt.tasks.base import Task

PROBE_EDGES = 1000
TO_HETERO = ". A model for plain graphs needs to_hetero(model, data.metadata())."
ON_A_SAMPLE = (
    " (With fanout, a model gets some of the nodes, numbered anew. It can look a node up by an "
    "attribute, such as data.n_id = torch.arange(num_nodes).)"
)
RESHAPING = ("View", "Squeeze", "Unsqueeze", "Select", "Reshape", "UnsafeView")
MOST_NODES, MOST_ARCS = 20_000, 2_000_000  # of a graph that is tried whole
SEEDS, FANOUTS, NODES = 6, (3, 3, 2, 2), 1000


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
            local_numbers = pairs - batch.graph.schema.offsets(schema.target, pairs)
            pairs = local_numbers + schema.offsets(schema.target, pairs)
        return batch, Batch(graph, torch.zeros(graph.num_edges), batch.items, pairs)

    def call_of(self, module: Module) -> Call:
        """The first way of calling that works. It leaves `module` as it is."""
        failures = []
        for call in possible_calls(module, self.batch):
            try:
                return self._tried(call, without_caches(module))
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

    def materialised(self, module: Module, call: Call) -> Module:
        """`module` with the weights that a first call gives its lazy layers."""
        if not has_lazy_layers(module):
            return module
        sized = without_caches(module)  # so that nothing else of the call is left behind
        with torch.no_grad():
            call(sized.eval(), self.batch)
        # A layer that the call never reaches has no size, and so no weights.
        for name in [name for name, weight in sized.named_parameters() if is_lazy(weight)]:
            for model in (module, sized):
                model.get_parameter(name).materialize((0, 0))  # type: ignore[attr-defined]
        module.load_state_dict(sized.state_dict())
        return module

    @torch.no_grad()
    def _tried(self, call: Call, module: Module) -> Call:
        changes_inputs = False
        if torch.cuda.device_count():
            with seeded(0), OnDevice(torch.device("cpu")) as on_cpu:
                call.run(module, *replace(call, copies=True).arguments(self.batch), self.batch)
            call = replace(call, has_a_device=on_cpu.has_moved)
        for training in (True, False):
            args, keywords = replace(call, copies=True).arguments(self.batch)
            inputs, originals = map(tensors_in, ((args, keywords), call.arguments(self.batch)))
            with seeded(0):
                outputs = call.run(module.train(training), args, keywords, self.batch)
            changes_inputs |= any(map(_was_changed, inputs, originals))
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
    """Find how to call a model, on a part of a large graph unless it needs all the nodes."""
    if not task.holds_out_graphs and (settings.fanout or is_large(task.visible)):
        try:
            return (probe := Probe(task.on(small_part(task.visible)), task)), find(probe)
        except GltError as error:
            if settings.fanout:
                raise GltError(f"{error}{ON_A_SAMPLE}") from error.__cause__
    return (probe := Probe(task)), find(probe)


class WrongOutputs(GltError):
    """The call worked."""


@torch.no_grad()
def perturbed(module: Module) -> Module:
    """A copy with noise on its weights, since a layer that starts at zero would hide the graph."""
    opened = copy.deepcopy(module).eval()
    for weight in opened.parameters():
        if weight.is_floating_point():
            weight.add_(torch.randn_like(weight), alpha=0.02)
    return opened


def is_large(data: Data) -> bool:
    return data.num_nodes > MOST_NODES or data.num_edges > MOST_ARCS or data.x.is_sparse_csr


def small_part(data: Data) -> Data:
    """The nodes near a few arcs of each relation and a few training items, and never all."""
    pairing, schema = pairing_of(data), schema_of(data)
    graph = PrunedGraph(data, pairing, torch.ones(pairing.num_edges, dtype=torch.bool))
    counts = data[RELATION].bincount().tolist() if schema else [data.num_edges]
    seeds = [_some(of_relation).flatten() for of_relation in data.edge_index.split(counts, dim=1)]
    items = _some(data.train_mask.nonzero().flatten())
    if "edge_label_index" in data:
        seeds.append(data.edge_label_index[:, items].flatten())
    else:
        seeds.append(items + (schema.starts[str(schema.target)] if schema else 0))
    if schema:
        seeds += map(_some, schema.by_type(torch.arange(data.num_nodes)).values())
    needed = torch.cat(seeds).unique()
    with seeded(0):
        near = graph.draw(needed, FANOUTS).nodes
        nodes = near[: max(len(needed), min(NODES, data.num_nodes - 1))].sort().values
        incoming = graph.draw(nodes, (ALL,)).incoming
    inside = incoming.sources < len(nodes)
    arcs, order = incoming.arcs[inside].sort()
    ends = torch.stack([incoming.sources, incoming.targets])[:, inside][:, order]
    part = part_of(data, nodes, arcs, ends)
    return part.update({"x": part.x.to_dense()})


def _some(values: torch.Tensor) -> torch.Tensor:
    return values[..., :: -(-max(values.size(-1), 1) // SEEDS)]


def has_lazy_layers(module: Module) -> bool:
    return any(map(is_lazy, [*module.parameters(), *module.buffers()]))


def _was_changed(given: Tensor, original: Tensor) -> bool:
    """Did the model change this input in place, or free it as a reversible layer does?"""
    if given.layout != torch.strided:
        return False
    is_freed = given.numel() > 0 and not given.untyped_storage().nbytes()
    return is_freed or given.shape != original.shape or not given.allclose(original, 0, 0, True)


def without_caches(module: Module) -> Module:
    """A CPU copy whose PyG layers hold no graph, and will not keep the first one that they see."""
    caches = [cache for part in module.modules() for cache in graph_caches(part)]
    stand_ins: dict[int, Any] = {id(cache): None for cache in caches}
    # torch can copy a lazy parameter, but not a lazy buffer.
    stand_ins |= {id(b): UninitializedBuffer() for b in module.buffers() if is_lazy(b)}
    with _KeptActivations():
        clean = copy.deepcopy(module, stand_ins).cpu()
    for part in clean.modules():
        if vars(part).get("cached") is True:
            vars(part)["cached"] = False
    clean.zero_grad()
    return clean


class _KeptActivations(torch.overrides.TorchFunctionMode):
    """Lets a module be copied though it holds results of an earlier pass, which torch refuses."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach().clone()
        return func(*args, **kwargs or {})
