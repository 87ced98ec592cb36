"""A copy of a model, bound to one pruned graph."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn.models import GCN

from glt.engines.base import Model
from glt.models.messages import Messages, SoftArcs, UnscorableEdges
from glt.models.ugs_gcn import UgsGCN
from glt.sampling.base import Batch, Sampler
from glt.shortcuts.by_layers import BY_LAYERS, TRIMMED, ByLayers
from glt.shortcuts.deferred import made
from glt.shortcuts.dropout import backward_in_modes
from glt.shortcuts.quickened import SPARSE_FEATURES, Quickened, SparseFeatures, map_tensors


class OnGraph:
    def __init__(
        self, model: Model, sampler: Sampler, features: SparseFeatures | None = None
    ) -> None:
        self.model, self.call, self.sampler = model.module, model.call, sampler
        self.quickened = Quickened(self.model, model.shortcuts, features)
        self.layers: ByLayers | None = None
        if BY_LAYERS in model.shortcuts:
            self.layers = ByLayers(
                self.model, TRIMMED in model.shortcuts, self.quickened.shared.memo
            )
        # UGS's own network takes an edge's mask as its weight, before normalising.
        self._masks_are_weights = bool(model.built_in) and type(self.model) in (GCN, UgsGCN)
        self._masks_are_signed = type(self.model) is UgsGCN
        self.soft_edges: Tensor | None = None
        self._messages: Messages | None = None
        self._soft_arcs: SoftArcs | None = None

    def soften(self, edges: Tensor) -> None:
        """From now on, each edge's messages are scaled by its value here."""
        self.soft_edges = edges

    def __call__(self, batch: Batch) -> Tensor:
        """A row for each of the batch's items."""
        if SPARSE_FEATURES not in self.quickened.shared.allowed:
            batch = batch.with_dense_features
        args, keywords = self.quickened.begin_pass(self._arguments(batch), batch.graph.x)
        if self.soft_edges is not None:
            arc_mask = _of_arcs(self.soft_edges, batch.edge_of_arc)
            if not self._masks_are_signed:  # abs(), but with a gradient at 0 too
                arc_mask = arc_mask.where(arc_mask >= 0, -arc_mask)
            if self._masks_are_weights and not (self.layers and batch.blocks):
                args, keywords = [*args[:2], batch.graph.get("edge_weight", 1) * arc_mask], {}
            else:
                self._messages = self._messages or Messages(self.model)
                self._soft_arcs = SoftArcs(arc_mask)
                self._messages.begin(batch, self._soft_arcs)
        if self.layers:
            factors = self._soft_arcs.factors if self._soft_arcs else None
            self.layers.begin(batch.graph, batch.blocks, factors)
        with self.quickened.dropout(self.model.training):
            outputs = self.call.shaped(made(self.call.run(self.model, args, keywords, batch)))
        for layer in self._messages.silent if self._messages else ():
            raise UnscorableEdges(f"{type(layer).__name__} aggregates without making messages")
        return outputs if self.call.scores_pairs else batch.read_out(self.model, outputs)

    def _arguments(self, batch: Batch) -> Any:
        arguments, memo = self.call.arguments(batch), self.quickened.shared.memo
        return arguments if self.call.copies else map_tensors(memo.trust, arguments)

    @torch.no_grad()
    def outputs_for(self, items: Tensor, on: Sampler, exact: bool = False) -> Tensor:
        """Without dropout, for sorted `items`."""
        self.model.eval()
        batches = on.exactly(items, bool(self.layers)) if exact else on.covering(items)
        parts = zip(*((self(batch), batch.items) for batch in batches), strict=True)
        outputs, covered = map(_joined, parts)
        return outputs[torch.searchsorted(covered, items.to(covered.device))]

    @torch.no_grad()
    def all_outputs(self) -> Tensor:
        return _joined(tuple(map(self, self.sampler.exactly(None, bool(self.layers)))))

    def backward(self, result: Tensor, gradient: Tensor | None = None) -> None:
        """Through the last pass."""
        with self.quickened.dropout(self.model.training):
            backward_in_modes(result, torch.ones_like(result) if gradient is None else gradient)
        if self._soft_arcs:
            self._soft_arcs.backward()

    def edge_gradient(self) -> Tensor:
        if self.soft_edges is None or self.soft_edges.grad is None:
            raise UnscorableEdges("no message that the edge mask scales reaches the loss")
        return self.soft_edges.grad


def _of_arcs(edges: Tensor, edge_of_arc: Tensor) -> Tensor:
    """Each arc's mask. Autograd would make a gradient for all the edges, in every batch."""
    edge = edge_of_arc.clamp(min=0).to(edges.device)
    values = edges.detach().index_select(0, edge) if len(edges) else edges.new_ones(len(edge))

    def gather(gradient: Tensor) -> None:
        edges.grad = torch.zeros_like(edges) if edges.grad is None else edges.grad
        if len(edges):
            edges.grad.index_add_(0, edge, gradient)

    values.requires_grad_().register_hook(gather)
    return values.to(edge_of_arc.device).where(edge_of_arc >= 0, 1)


def _joined(parts: tuple[Tensor, ...]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts)
