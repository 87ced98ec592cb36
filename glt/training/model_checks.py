"""What a model must do for a ticket to mean anything, and whether it fits in memory."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch_geometric.nn import MessagePassing

from glt.errors import GltError
from glt.graphs.batch import Batch
from glt.graphs.edges import pair_arcs
from glt.graphs.subgraph import numbered_backwards
from glt.models.builtin import MODELS
from glt.models.messages import UnscorableEdges
from glt.system.memory import memory_limit
from glt.system.randomness import seeded
from glt.training.model_spec import ModelSpec

WITH_GRADIENTS = 1.5  # times what a pass keeps for its backward one
PER_ARC = 80  # bytes, for the graph in the forms that a training holds
AT_THE_VERY_MOST = 100  # bytes for each unit of each layer, on each node and arc


def check_repeats(spec: ModelSpec) -> None:
    """Refuse a model that is random in eval mode, whose score would be one draw of many."""
    first, second = (spec.perturbed().try_on(spec.probe.batch, seed) for seed in (0, 1))
    if (second - first).norm() > 1e-4 * first.norm():
        raise GltError(
            f"{type(spec.module).__name__} is random in eval mode, so it has no one score. Use a "
            "torch.nn.Dropout module in place of F.dropout, which also drops in eval mode unless "
            "it gets training=self.training, and under to_hetero even then."
        )


def check_node_order_is_free(spec: ModelSpec) -> None:
    """Refuse a model that depends on the nodes' numbers, which a sample or subgraph changes."""
    module, call, probe = spec.module, spec.call, spec.probe
    graph, number = numbered_backwards(probe.batch.graph)
    pairs, outputs = probe.batch.pairs, []
    turned = replace(probe.batch, graph=graph, pairs=None if pairs is None else number[pairs])
    for batch in (probe.batch, turned):
        with suppress(ValueError):  # a layer may need its arcs sorted
            outputs.append(spec.perturbed().try_on(batch))
    if len(outputs) < 2:
        return
    if not call.scores_pairs:
        outputs[1] = outputs[1].flip(0) if pairs is None else outputs[1][number]
    if (outputs[0] - outputs[1]).norm() > 1e-3 * outputs[0].norm():
        raise GltError(
            f"{type(module).__name__} depends on how the nodes are numbered, through a table "
            "with a row for each node or a second graph, so it cannot be tried on new nodes or "
            "on a sample. Look a node's row up by an attribute, such as "
            "data.n_id = torch.arange(num_nodes)."
        )


@torch.no_grad()
def check_reads_graph(spec: ModelSpec) -> None:
    """Refuse a model that ignores its `edge_index`, since all edges could go at no loss."""
    probe, name = spec.probe, type(spec.module).__name__
    batch = probe.batch
    if spec.built_in and not MODELS[spec.built_in].reads_graph:
        raise GltError(f"{spec.built_in} reads no edge, so none can be pruned or rewired for it.")
    if spec.built_in or not (batch.edge_of_arc >= 0).any():
        return
    edges = batch.edge_of_arc[batch.edge_of_arc >= 0].unique()
    fewer = batch.keeping(~torch.isin(batch.edge_of_arc, edges[::2]))
    outputs, whole, nodes = [], probe.task.visible, probe.task.visible.num_nodes
    for graph in (batch, fewer):
        noisy = spec.perturbed()
        elsewhere = _layers_on(noisy.module, pair_arcs(whole.edge_index, nodes).edges, nodes)
        outputs.append(noisy.try_on(graph))
    if elsewhere or outputs[0].allclose(outputs[1], rtol=1e-6, atol=0):
        what = f"Its {elsewhere[0]} passes messages on the whole graph" if elsewhere else ""
        raise GltError(
            f"{name} ignores the graph that it is given, so pruning or rewiring it would mean "
            f"nothing. {what or 'Its output is the same with half of the edges gone'}. Use "
            "forward's own edge_index in every layer, not a global or a stored one. To prune "
            "only the weights, give --pruner none."
        )


@torch.enable_grad()
def why_unscorable(spec: ModelSpec) -> UnscorableEdges | None:
    """Why its edges cannot be given masks that have a gradient, or None if they can."""
    if spec.built_in:
        return None
    net, probe = spec.with_shortcuts(()).bind(), spec.probe
    net.module.requires_grad_()
    net.soften(torch.ones(len(probe.edges), requires_grad=True))
    try:
        with seeded(0):
            if (outputs := net(probe.batch)).requires_grad:
                net.backward(outputs.sum())
        net.edge_gradient()
    except UnscorableEdges as error:
        return error
    return None


def _layers_on(module: Module, edges: Tensor, nodes: int) -> list[str]:
    """A list that fills with the layers that pass messages on exactly these edges."""
    found: list[str] = []

    def compare(layer: Module, inputs: Any) -> None:
        arcs = inputs[0]
        listed = isinstance(arcs, Tensor) and arcs.layout == torch.strided
        is_complete = edges.size(1) == nodes * (nodes - 1) // 2
        if listed and arcs.size(1) >= edges.size(1) and not is_complete:
            found.extend([type(layer).__name__] * pair_arcs(arcs, nodes).edges.equal(edges))

    for layer in module.modules():
        if isinstance(layer, MessagePassing):
            layer.register_propagate_forward_pre_hook(compare)
    return found


def check_fits_in_memory(spec: ModelSpec) -> None:
    """Refuse a full-batch training that cannot fit, before it is tried."""
    probe, settings = spec.probe, spec.settings
    data, limit = probe.whole.visible, memory_limit(settings.device)
    units = sum(max(p.shape) for p in spec.module.parameters() if p.dim())
    if AT_THE_VERY_MOST * (1 + units) * (data.num_nodes + data.num_edges) < limit:
        return
    batch, nodes = probe.batch, probe.batch.graph.num_nodes
    arcs = torch.arange(batch.graph.num_edges)
    once, twice = (
        _kept(spec, sample) for sample in (batch, batch.keeping(arcs.repeat_interleave(2)))
    )
    per_arc = (twice - once) / max(len(arcs), 1)
    kept = (once - per_arc * len(arcs)) / nodes * data.num_nodes + per_arc * data.num_edges
    features = data.x.values().nbytes if data.x.is_sparse_csr else data.x.nbytes
    need = WITH_GRADIENTS * kept + PER_ARC * data.num_edges + features
    if need > limit:
        samples = not spec.built_in or MODELS[spec.built_in].samples
        cure = "Train on sampled neighbours with --fanout 10,5 --batch-size 1024, or use"
        raise GltError(
            f"Training on all {data.num_nodes:,} nodes at once would need about {need / 1e9:.1f} "
            f"GB, and there are {limit / 1e9:.1f} GB on {settings.device}. "
            f"{cure if samples else 'Use'} a narrower model (--hidden)."
        )


@torch.enable_grad()
def _kept(spec: ModelSpec, batch: Batch) -> int:
    """The bytes that a pass keeps, beside the weights and the features."""
    net = spec.bind()
    net.module.train()
    known, kept = [*net.module.parameters(), batch.graph.x], {}

    def note(tensor: Tensor) -> Tensor:
        if type(tensor) is Tensor and tensor.layout == torch.strided:
            kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
        return tensor

    with seeded(0), torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        net(batch)
    for tensor in known:
        kept.pop(tensor.untyped_storage().data_ptr(), None)
    return sum(storage.nbytes() for storage in kept.values())
