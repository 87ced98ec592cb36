"""Catching a `fit` that trains on the unpruned graph, as it does through a loader made outside it.

A loader may renumber the nodes, sample them or join graphs. So an arc is known by the colours of
its ends: their numbers, their features, or those and their neighbourhoods' (Weisfeiler-Lehman).
"""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch_geometric.data import Data, HeteroData
from torch_geometric.nn import MessagePassing

from glt.errors import GltError
from glt.graphs.edges import among
from glt.graphs.features import blocks
from glt.system.fingerprints import ignores_argument

FIRST_CALLS = 8  # of the model and its layers are checked, and then each power of two
HOPS, MIXER = 3, 0x2545F4914F6CDD1D
MOST_ARCS = 2**20  # are compared, and are coloured at a time


@dataclass(frozen=True, eq=False)
class ColouredGraph:
    colours: Tensor  # of each node's features
    arcs: Tensor
    step: int = 1  # only the arcs whose colour is a multiple of this are compared

    @cached_property
    def arc_colours(self) -> list[Tensor]:
        """Sorted, by the nodes' numbers, by their features, and by their neighbourhoods."""
        chunks = [part[:, part[0] != part[1]] for part in self.arcs.split(MOST_ARCS, dim=1)]
        refined = self.colours
        for _ in range(HOPS):
            sent = _mixed(refined)
            refined = 3 * sent
            for source, target in chunks:
                refined.index_add_(0, target, sent[source])

        def of_arcs(nodes: Tensor) -> Tensor:
            sums = (nodes[source] + nodes[target] for source, target in chunks)
            return torch.cat([part[part % self.step == 0] for part in sums]).unique()

        return [of_arcs(_mixed(c)) for c in (torch.arange(len(refined)), self.colours, refined)]


def checked_fit(fit: Callable[..., Any], unpruned: Callable[[], Any]) -> Callable[..., Any]:
    """`unpruned` gives the user's whole graph."""
    whole, ignores_data = cache(lambda: _graph_in([unpruned()])), ignores_argument(fit, 1)

    def checked(model: Module, data: Any) -> Any:
        check = _Check(whole(), data, ignores_data)
        with ExitStack() as hooks:
            for part in {model, *(m for m in model.modules() if isinstance(m, MessagePassing))}:
                hooks.enter_context(part.register_forward_pre_hook(check, with_kwargs=True))
            return fit(model, data)

    return checked


class _Check:
    """A hook that a copy of the model shares, and that a saved model leaves behind."""

    def __init__(self, whole: Any, data: Any, ignores_data: bool) -> None:
        self.whole, self.ignores_data, self.calls = whole, ignores_data, 0
        self.ticket = whole and _graph_in([data], whole.step)
        if self.ticket and self.ticket.arcs.equal(whole.arcs):
            self.ticket = None  # nothing is missing from it

    def __deepcopy__(self, _: Any) -> "_Check":
        return self

    def __reduce__(self) -> Any:
        return partial, (_no_check,)

    def __call__(self, _: Module, args: Any, keywords: Any) -> None:
        if self.ignores_data:
            raise GltError(
                "fit(model, data) never reads its data, so it would not train on the pruned graph. "
                "Build any loader inside fit, from that data."
            )
        if not (self.ticket and torch.is_grad_enabled()):
            return
        self.calls += 1
        is_due = self.calls <= FIRST_CALLS or self.calls.bit_count() == 1
        given = _graph_in([*args, *keywords.values()], self.whole.step) if is_due else None
        if given and _is_unpruned(given, self.whole, self.ticket):
            raise GltError(
                "fit(model, data) trains on edges that its data lacks, since they are pruned or "
                "held out. Use only that data, and build any loader inside fit."
            )


def _no_check(*_: Any) -> None:
    """Stands in for `_Check` in a pickled model."""


def _is_unpruned(given: ColouredGraph, whole: ColouredGraph, ticket: ColouredGraph) -> bool:
    """All its arcs are the whole graph's, so none was added, and some are not the ticket's."""
    if given.arcs.equal(ticket.arcs):
        return False
    has_all_nodes = len(given.colours) == len(whole.colours)
    if has_all_nodes and given.arcs.equal(whole.arcs):
        return True

    def within(arcs: Tensor, known: Tensor) -> bool:
        return bool(among(arcs, known).all()) if len(known) else not len(arcs)

    each = list(zip(given.arc_colours, whole.arc_colours, ticket.arc_colours, strict=True))
    numbers_agree = has_all_nodes and len(ticket.colours) == len(whole.colours)
    return any(
        within(arcs, possible) and not within(arcs, kept)
        for arcs, possible, kept in (each if numbers_agree else each[1:])
    )


def _mixed(numbers: Tensor) -> Tensor:
    numbers = (numbers + 1) * MIXER
    return (numbers ^ (numbers >> 29)) * MIXER


def _graph_in(values: list[Any], step: int | None = None) -> ColouredGraph | None:
    """The one graph among a call's arguments, with all node types in one numbering."""
    if isinstance(data := next(iter(values), None), Data | HeteroData):
        get = partial(data.collect, allow_empty=True) if isinstance(data, HeteroData) else data.get
        values = [get("x"), get("edge_index"), *[get("adj_t")] * ("edge_index" not in data)]
    dicts = (value if isinstance(value, Mapping) else {("", "", ""): value} for value in values[1:])
    graphs = [found for found in dicts if found and all(map(_is_graph, found.values()))]
    if len(graphs) != 1:  # a second one may be the pairs to score
        return None
    colours: list[Tensor] = []
    starts = {}
    for name, x in sorted(
        (values[0] if isinstance(values[0], Mapping) else {"": values[0]}).items()
    ):
        if not (isinstance(x, Tensor) and x.dim() and len(x)):
            return None
        starts[name] = sum(map(len, colours))
        colours += map(
            _row_colours, blocks(x.detach().to_sparse_csr() if x.is_sparse else x.detach())
        )
    if not all(end in starts for relation in graphs[0] for end in relation[::2]):
        return None
    ends = [
        _as_arcs(graph).cpu() + torch.tensor([[starts[relation[0]]], [starts[relation[-1]]]])
        for relation, graph in sorted(graphs[0].items())
    ]
    nodes, arcs = torch.cat(colours), torch.cat(ends, dim=1)
    fits = (arcs < len(nodes)).all()
    return ColouredGraph(nodes, arcs, step or 1 + arcs.size(1) // MOST_ARCS) if fits else None


def _is_graph(value: Any) -> bool:
    """An `edge_index`, or a sparse `adj_t`."""
    if not isinstance(value, Tensor) or value.dim() != 2:
        return False
    return value.layout != torch.strided or (value.dtype == torch.long and len(value) == 2)


def _as_arcs(graph: Tensor) -> Tensor:
    is_listed = graph.layout == torch.strided
    return graph if is_listed else graph.detach().to_sparse_coo().coalesce().indices().flip(0)


def _row_colours(x: Tensor) -> Tensor:
    bits = x.cpu().float().reshape(len(x), -1).contiguous().view(torch.int32)
    return (bits * _mixed(torch.arange(bits.size(1)))).sum(dim=1)
