"""What a user's model must do for a ticket to mean anything, tried before it trains."""

import copy
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch_geometric.nn import MessagePassing

from glt.engines.base import Model
from glt.engines.torch.on_graph import OnGraph
from glt.errors import GltError
from glt.graphs.edges import pair_arcs
from glt.graphs.subgraph import numbered_backwards
from glt.models.calling import Call
from glt.models.messages import UnscorableEdges
from glt.system.randomness import seeded
from glt.training.probe import Probe, shaken


@torch.no_grad()
def check_repeats(module: Module, call: Call, probe: Probe) -> None:
    """Or a recorded score would be one draw of many."""
    outputs = []
    with seeded(0):
        opened = shaken(module)
    for seed in (0, 1):
        with seeded(seed):
            outputs.append(call(copy.deepcopy(opened), probe.batch))
    if (outputs[1] - outputs[0]).norm() > 1e-4 * outputs[0].norm():
        raise GltError(
            f"{type(module).__name__} is random in eval mode, so it has no one score. Use a "
            "torch.nn.Dropout module in place of F.dropout, which also drops in eval mode unless "
            "it gets training=self.training, and under to_hetero even then."
        )


@torch.no_grad()
def check_takes_other_numbers(module: Module, call: Call, probe: Probe) -> None:
    """In a sample, or without the held-out nodes, the rest get other numbers."""
    graph, number = numbered_backwards(probe.batch.graph)
    pairs, outputs = probe.batch.pairs, []
    turned = replace(probe.batch, graph=graph, pairs=None if pairs is None else number[pairs])
    for batch in (probe.batch, turned):
        with seeded(0), suppress(ValueError):  # a layer may need its arcs sorted
            outputs.append(call(shaken(module), batch))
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
def check_reads_graph(module: Module, call: Call, probe: Probe) -> None:
    """Or the edges could all be "saved" at no loss."""
    batch, name = probe.batch, type(module).__name__
    if not (batch.edge_of_arc >= 0).any():
        return
    edges = batch.edge_of_arc[batch.edge_of_arc >= 0].unique()
    fewer = batch.keeping(~torch.isin(batch.edge_of_arc, edges[::2]))
    outputs, whole, nodes = [], probe.task.visible, probe.task.visible.num_nodes
    for graph in (batch, fewer):
        with seeded(0):
            opened = shaken(module)
            elsewhere = _layers_on(opened, pair_arcs(whole.edge_index, nodes).edges, nodes)
            outputs.append(call(opened, graph))
    if elsewhere or outputs[0].allclose(outputs[1], rtol=1e-6, atol=0):
        what = f"Its {elsewhere[0]} passes messages on the whole graph" if elsewhere else ""
        raise GltError(
            f"{name} ignores the graph that it is given, so pruning or rewiring it would mean "
            f"nothing. {what or 'Its output is the same with half of the edges gone'}. Use "
            "forward's own edge_index in every layer, not a global or a stored one. To prune "
            "only the weights, give --pruner none."
        )


@torch.enable_grad()
def why_unscorable(module: Module, call: Call, probe: Probe) -> UnscorableEdges | None:
    """Whether its edges can be given masks that have a gradient."""
    net = OnGraph(Model(copy.deepcopy(module).eval().requires_grad_(), None, call), probe.sampler)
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
