"""Catching a `fit` that trains on the unpruned graph, as it does through a loader made outside it.

A loader may renumber the nodes, sample them or join graphs. So an arc is known by the colours of
its ends: their numbers, their features, or those and their neighbourhoods' (Weisfeiler-Lehman).
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import Module
from torch_geometric.data import Data, HeteroData

from glt.errors import GltError
from glt.graphs.features import blocks
from glt.system.fingerprints import ignores_argument

CHECKED_CALLS = 8  # of the model and its layers, at the start of a training
HOPS = 3
MIXER = 0x2545F4914F6CDD1D


class ColouredGraph(NamedTuple):
    colours: Tensor  # of each node's features
    arcs: Tensor


def checked_fit(fit: Callable[..., Any], unpruned: Callable[[], Any]) -> Callable[..., Any]:
    """`unpruned` gives the user's whole graph."""
    whole = cache(lambda: _graph_in([unpruned()]))
    ignores_data = ignores_argument(fit, 1)

    def checked(model: Module, data: Any) -> Any:
        ticket, calls = _graph_in([data]), 0

        def check(_: Module, args: Any, keywords: Any) -> None:
            nonlocal calls
            if ignores_data:
                raise GltError(
                    "fit(model, data) never reads its data, so it would not train on the pruned "
                    "graph. Build any loader inside fit, from that data."
                )
            is_training = calls < CHECKED_CALLS and torch.is_grad_enabled()
            if is_training and ticket and (given := _graph_in([*args, *keywords.values()])):
                calls += 1
                if _is_unpruned(given, whole(), ticket):
                    raise GltError(
                        "fit(model, data) trains on edges that its data lacks, since they are "
                        "pruned or held out. Use only that data, and build any loader inside fit."
                    )

        with ExitStack() as hooks:
            for part in model.modules():
                hooks.enter_context(part.register_forward_pre_hook(check, with_kwargs=True))
            return fit(model, data)

    return checked


def _is_unpruned(given: ColouredGraph, whole: Any, ticket: ColouredGraph) -> bool:
    """All its arcs are the whole graph's, so none was added, and some are not the ticket's."""
    by_number = len(given.colours) == len(whole.colours)
    if by_number and len(ticket.colours) < len(whole.colours) and given.arcs.equal(whole.arcs):
        return True
    each = zip(*map(_arc_colours, (given, whole, ticket)), strict=True)
    if not by_number or len(ticket.colours) != len(whole.colours):
        next(each)
    return any(
        torch.isin(arcs, possible).all() and not torch.isin(arcs, kept).all()
        for arcs, possible, kept in each
    )


def _arc_colours(graph: ColouredGraph) -> Iterator[Tensor]:
    source, target = graph.arcs[:, graph.arcs[0] != graph.arcs[1]]

    def of_arcs(nodes: Tensor) -> Tensor:
        return _mixed(nodes)[source] + _mixed(nodes)[target]  # the same in both directions

    yield of_arcs(torch.arange(len(graph.colours)))
    yield of_arcs(colours := graph.colours)
    for _ in range(HOPS):
        colours = (3 * _mixed(colours)).index_add(0, target, _mixed(colours)[source])
    yield of_arcs(colours)


def _mixed(numbers: Tensor) -> Tensor:
    numbers = (numbers + 1) * MIXER
    return (numbers ^ (numbers >> 29)) * MIXER


def _graph_in(values: list[Any]) -> ColouredGraph | None:
    """The graph among a call's arguments, with all node types in one numbering."""
    if isinstance(data := next(iter(values), None), Data | HeteroData):
        values = [
            data.collect(key, True) if isinstance(data, HeteroData) else data.get(key)
            for key in ("x", "edge_index")
        ]
    dicts = [value if isinstance(value, Mapping) else {("", "", ""): value} for value in values[1:]]
    relations = next(
        (value for value in dicts if value and all(map(_is_arcs, value.values()))), None
    )
    if relations is None:
        return None
    features = values[0] if isinstance(values[0], Mapping) else {"": values[0]}
    colours: list[Tensor] = []
    starts = {}
    for name, x in sorted(features.items()):
        if not (isinstance(x, Tensor) and x.dim() and len(x)):
            return None
        starts[name] = sum(map(len, colours))
        colours += map(_row_colours, blocks(x.detach()))
    if not all(end in starts for relation in relations for end in relation[::2]):
        return None
    ends = [
        value.cpu() + torch.tensor([[starts[r[0]]], [starts[r[-1]]]])
        for r, value in sorted(relations.items())
    ]
    graph = ColouredGraph(torch.cat(colours), torch.cat(ends, dim=1))
    return graph if (graph.arcs < len(graph.colours)).all() else None


def _is_arcs(value: Any) -> bool:
    is_dense = isinstance(value, Tensor) and value.layout == torch.strided
    return is_dense and value.dtype == torch.long and value.dim() == 2 and len(value) == 2


def _row_colours(x: Tensor) -> Tensor:
    bits = x.cpu().float().reshape(len(x), -1).contiguous().view(torch.int32)
    return (bits * _mixed(torch.arange(bits.size(1)))).sum(dim=1)
