"""Reaching the messages of any PyG layer, to scale them by an edge mask or to count them."""

from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch_geometric.nn import MessagePassing
from torch_geometric.nn.models.rev_gnn import InvertibleModule

from glt.errors import GltError
from glt.graphs.attributes import BY_ARCS
from glt.graphs.batch import Batch
from glt.graphs.typed import arcs_by_relation, schema_of

SPAN = 2**31  # above any node's number
NO_ARC, UNKNOWN = -1, -2  # a self-loop, which is never pruned; a pair that the graph lacks
# From a layer, each message's place among the batch's arcs if it has places, and the messages.
Visit = Callable[[MessagePassing, Tensor | None, Tensor], Tensor]


class Reference:
    """Some of a batch's arcs, under the node numbers by which a layer knows them."""

    def __init__(self, arcs: Tensor, places: Tensor, one_type: bool, by_arcs: bool) -> None:
        self.arcs, self.places, self.one_type, self.by_arcs = arcs, places, one_type, by_arcs

    def find(self, arcs: Tensor) -> Tensor:
        """Each arc's place, by its two ends, so a layer may reorder arcs or add self-loops."""
        places = self._look_up(arcs, either_way=self.one_type)
        if self.by_arcs:
            exact = self._look_up(arcs, either_way=False)
            places = exact.where(exact != UNKNOWN, places)
        loop = arcs[0] == arcs[1]
        return places.masked_fill(loop & (self.one_type | (places == UNKNOWN)), NO_ARC)

    def _look_up(self, arcs: Tensor, either_way: bool) -> Tensor:
        def keys_of(pairs: Tensor) -> Tensor:
            low, high = pairs.aminmax(dim=0) if either_way else pairs
            return low * SPAN + high

        (keys, order), wanted = keys_of(self.arcs).sort(), keys_of(arcs)
        keys = torch.cat([keys, keys.new_full((1,), SPAN**2)])  # so that every search lands
        found = torch.searchsorted(keys, wanted)
        places = torch.cat([self.places[order], order.new_zeros(1)])[found]
        return places.where(keys[found] == wanted, UNKNOWN)


class TypedReference(Reference):
    def find(self, arcs: Tensor) -> Tensor:
        """Each arc's place, by position if possible: two relations may join the same nodes."""
        places, count = super().find(arcs), self.arcs.size(1)
        if torch.equal(arcs[:, :count], self.arcs):
            places[:count] = self.places
        return places


class ArcPlaces:
    def __init__(self, batch: Batch) -> None:
        self.batch, arcs = batch, batch.graph.edge_index
        self.typed = schema_of(batch.graph) is not None
        everything = torch.arange(arcs.size(1), device=arcs.device)
        by_arcs = BY_ARCS in batch.graph
        self.flat = (TypedReference if self.typed else Reference)(arcs, everything, True, by_arcs)
        self.relations = {}
        for relation, places in arcs_by_relation(batch.graph).items() if self.typed else ():
            edge_index, one_type = batch.view[relation].edge_index, relation[0] == relation[2]
            self.relations[id(edge_index)] = TypedReference(edge_index, places, one_type, by_arcs)

    def find(self, arcs: Tensor, given: tuple[Any, ...]) -> Tensor:
        """In a typed batch, a place for each of `arcs`, in a layer `given` these arguments."""
        for value in (arcs, *given):
            if id(value) in self.relations:
                return self.relations[id(value)].find(arcs)
            if isinstance(value, Mapping) and (joined := self._joined(arcs, value)) is not None:
                return joined
        places = self.flat.find(arcs)
        proper = self.flat.arcs[:, self.batch.edge_of_arc >= 0]
        is_flat = torch.isin(proper[0] * SPAN + proper[1], arcs[0] * SPAN + arcs[1]).all()
        # A part of a relation, under its own numbers, could pass for some of the flat arcs.
        return places if is_flat else torch.full_like(places, UNKNOWN)

    def _joined(self, arcs: Tensor, by_relation: Mapping[Any, Any]) -> Tensor | None:
        """The places for a layer that concatenates the relations under new numbers, as HGT does."""
        parts = [self.relations[id(v)] for v in by_relation.values() if id(v) in self.relations]
        sizes = [len(part.places) for part in parts]
        if not parts or sum(sizes) != arcs.size(1):
            return None
        shifts = (
            piece - part.arcs for piece, part in zip(arcs.split(sizes, 1), parts, strict=True)
        )
        if any((shift != shift[:, :1]).any() for shift in shifts):
            return None
        return torch.cat([part.places for part in parts])


class UnscorableEdges(GltError):
    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason

    def __str__(self) -> str:
        return (
            f"The edges of this model cannot be scored: {self.reason}. Pass messages through a "
            "PyG MessagePassing layer on a plain edge_index, or use an edge pruner that needs no "
            "gradients (proxy, eldan, degree, random)."
        )


class Messages:
    """Hooks for the life of a model's copy, so they are there when a checkpoint recomputes."""

    def __init__(self, model: Module) -> None:
        self.visit: Visit | None = None
        self.silent: list[MessagePassing] = []  # they began to propagate, and made no messages
        self._given: dict[Module, tuple[Any, ...]] = {}
        self._arcs: dict[Module, Any] = {}
        self._places: ArcPlaces | None = None
        self._found: deque[tuple[Tensor, Tensor]] = deque(maxlen=4)  # arcs, and their places
        for layer in model.modules():
            if isinstance(layer, InvertibleModule):
                layer.disable = True  # its own backward pass has no gradient for an edge mask
            if isinstance(layer, MessagePassing):
                layer.register_propagate_forward_pre_hook(self._before_propagate)
                layer.register_message_forward_hook(self._after_message)
                layer.register_forward_pre_hook(self._before_layer, with_kwargs=True)

    def begin(self, batch: Batch, visit: Visit | None) -> None:
        self.visit, self.silent = visit, []
        if visit and (self._places is None or self._places.batch is not batch):
            if self._places and self._places.batch.graph is not batch.graph:
                self._found.clear()
            self._places = ArcPlaces(batch)

    def _before_layer(self, layer: Module, args: Any, keywords: Any) -> None:
        self._given[layer] = (*args, *keywords.values())

    def _before_propagate(self, layer: MessagePassing, inputs: Any) -> None:
        self._arcs[layer] = inputs[0]
        self.silent.append(layer)

    def _after_message(self, layer: MessagePassing, _: Any, messages: Tensor) -> Tensor:
        if layer in self.silent:
            self.silent.remove(layer)
        if self.visit is None or self._places is None:
            return messages
        arcs, places = self._arcs[layer], None
        if isinstance(arcs, Tensor) and arcs.layout == torch.strided:
            if self._places.typed:
                places = self._places.find(arcs, self._given.get(layer, ()))
            else:
                places = self._find(self._places, arcs)
        return self.visit(layer, places, messages)

    def _find(self, batch: ArcPlaces, arcs: Tensor) -> Tensor:
        """Most layers get the same arcs, and finding them takes a sort."""
        places = next((places for known, places in self._found if known.equal(arcs)), None)
        if places is None:
            self._found.append((arcs.clone(), places := batch.flat.find(arcs)))
        return places


class SoftArcs:
    """Multiplies each message by its arc's mask, and gathers that mask's gradient by hand.

    Left to autograd, a checkpointed layer would go back through the mask a second time.
    """

    def __init__(self, arc_mask: Tensor) -> None:
        self.values = torch.cat([arc_mask, arc_mask.new_ones(1)])  # the last is for self-loops
        self.gradient: Tensor | None = None

    def __call__(self, layer: MessagePassing, places: Tensor | None, messages: Tensor) -> Tensor:
        name = type(layer).__name__
        if places is None or not isinstance(messages, Tensor):
            raise UnscorableEdges(f"{name} does not make one message per column of an edge_index")
        if (places == UNKNOWN).any():
            raise UnscorableEdges(f"{name} passes messages on edges that are not in the graph")
        shape = [1] * messages.dim()
        shape[layer.node_dim] = -1
        return messages * self.factors(places % len(self.values)).view(shape)

    def factors(self, places: Tensor) -> Tensor:
        factor = self.values.detach().index_select(0, places)
        if self.values.requires_grad:
            factor.requires_grad_().register_hook(lambda gradient: self._add(places, gradient))
        return factor

    def _add(self, places: Tensor, gradient: Tensor) -> None:
        summed = gradient.new_zeros(len(self.values)).index_add_(0, places, gradient)
        self.gradient = summed if self.gradient is None else self.gradient + summed

    def backward(self) -> None:
        """Pass the gathered gradient on to the edge mask, after the loss's backward pass."""
        if self.gradient is not None:
            self.values.backward(self.gradient)
