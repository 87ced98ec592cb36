"""Multiply-adds of one inference: rows × weights + messages × their width, over the layers."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import Module

from glt.graphs.typed import RELATION
from glt.models.drew import DRew
from glt.models.messages import NO_ARC, UNKNOWN, Messages
from glt.system.randomness import seeded
from glt.training.model_spec import ModelSpec


class Cost(NamedTuple):
    nodes: int
    per_arc: Tensor  # for each relation
    self_loops: int
    rows: dict[str, int]  # for a weight that is applied once a graph, or to one type's nodes
    further_sums: Sequence[
        Callable[[Tensor, int], int]
    ]  # of the modules that sum outside PyG's layers

    def macs(self, weight_masks: dict[str, Tensor], data: Any, arcs: Tensor) -> int:
        """`arcs` masks those that survive and are no self-loops."""
        products = sum(
            self.rows.get(name, self.nodes) * int(mask.count_nonzero())
            for name, mask in weight_masks.items()
        )
        messages = round(float(self.per_arc @ _count_arcs(data, arcs).double())) + self.self_loops
        further = sum(count(data.edge_index[:, arcs], self.nodes) for count in self.further_sums)
        return products + messages + further


def relations_of(data: Any) -> Tensor:
    """The relation of each arc. A plain graph has only relation 0."""
    return data[RELATION] if "schema" in data else torch.zeros_like(data.edge_index[0])


def _count_arcs(data: Any, arcs: Tensor) -> Tensor:
    """How many of each relation a mask has."""
    if "schema" not in data:
        return arcs.count_nonzero()[None]
    return data[RELATION][arcs].bincount(minlength=len(data.schema.relations))


@torch.no_grad()
def measure(spec: ModelSpec) -> Cost:
    module, call, probe = spec.load(), spec.call, spec.probe
    data = probe.whole.data
    batch = probe.batch.keeping(probe.batch.edge_of_arc >= 0)
    relation, typed = relations_of(batch.graph), "schema" in data
    per_arc = torch.zeros(len(data.schema.relations) if typed else 1, dtype=torch.double)
    given_loops, self_loops = int((data.edge_index[0] == data.edge_index[1]).count_nonzero()), 0
    sizes = [
        [g.num_nodes, *(g.schema.counts.values() if typed else ())] for g in (batch.graph, data)
    ]

    def in_the_whole(count: int) -> int:
        """Scale a count of the probe's nodes up to the whole graph."""
        known = dict(zip(*sizes, strict=True))
        return known.get(count, count * sizes[1][0] // sizes[0][0])

    def count(layer: Any, places: Tensor | None, messages: Tensor) -> Tensor:
        nonlocal self_loops
        if isinstance(messages, Tensor):
            width = messages.movedim(layer.node_dim, 0).shape[1:].numel()
            if typed and places is not None:
                per_arc[relation[places[places >= 0]].unique()] += width
                self_loops += width * in_the_whole(int((places == NO_ARC).sum()))
            else:
                # R-GCN, for one, passes messages on a part of the arcs at a time.
                known = (
                    places[places >= 0] if places is not None and UNKNOWN not in places else None
                )
                per_arc.add_(width * (1 if known is None else len(known) / max(len(relation), 1)))
                adds_loops = messages.size(layer.node_dim) > len(relation)
                self_loops += width * (data.num_nodes if adds_loops else given_loops)
        return messages

    rows: dict[str, int] = {}
    names = {part: name for name, part in module.named_modules()}

    def note_rows(part: Module, inputs: Any) -> None:
        if inputs and isinstance(inputs[0], Tensor) and inputs[0].dim():
            for name, weight in part.named_parameters(names[part], recurse=False):
                if typed:  # a stack of matrices has one for each type of row
                    rows[name] = in_the_whole(len(inputs[0])) // (
                        len(weight) if weight.dim() == 3 else 1
                    )
                elif len(inputs[0]) == len(batch.items) < len(batch.graph.x):
                    rows[name] = len(data.y)

    def count_fused(layer: Any, inputs: Any, summed: Tensor) -> None:
        per_arc.add_(summed.shape[1:].numel())

    for part in names:
        part.register_forward_pre_hook(note_rows)
        if hasattr(part, "register_message_and_aggregate_forward_hook"):
            part.register_message_and_aggregate_forward_hook(count_fused)
    Messages(module).begin(batch, count)
    with seeded(0):
        call(module, batch)
    further_sums = [part.further_macs for part in names if isinstance(part, DRew)]
    return Cost(data.num_nodes, per_arc, self_loops, rows, further_sums)
