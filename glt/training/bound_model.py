"""A copy of a model, bound to one pruned graph. `ModelSpec.bind` makes it."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch_geometric.data import Data
from torch_geometric.nn.models import GCN

from glt.accel.optional import SPARSE_FEATURES, materialised
from glt.graphs.batch import Batch
from glt.models.calling import Call
from glt.models.messages import Messages, SoftArcs, UnscorableEdges
from glt.models.ugs_gcn import UgsGCN
from glt.tasks.samplers import Sampler


class SparseFeatures:
    """A graph's feature matrices, each with its sparse form once a shortcut has found that."""

    def __init__(self, data: Data) -> None:
        self.dense: dict[int, Tensor] = {}
        self.parts: dict[int, Any] = {}
        self.add(data)

    def add(self, data: Data) -> None:
        features = (t for key, t in data.to_dict().items() if key.rpartition(":")[2] == "x")
        self.dense |= {id(x): x for x in features}

    def of(self, x: Tensor) -> Any:
        from glt.accel.sparse_rows import sparse_parts

        if id(x) not in self.parts and id(x) in self.dense:
            self.parts[id(x)] = sparse_parts(x)
        return self.parts.get(id(x))


class BoundModel:
    def __init__(
        self,
        module: Module,
        call: Call,
        sampler: Sampler,
        shortcuts: tuple[str, ...] = (),
        features: SparseFeatures | None = None,
        built_in: bool = False,
    ) -> None:
        self.module, self.call, self.sampler = module, call, sampler
        self.shortcuts, self._takes_sparse = None, SPARSE_FEATURES in shortcuts
        if shortcuts:
            from glt.accel.shortcuts import Shortcuts

            self.shortcuts = Shortcuts(module, shortcuts, features.of if features else None)
        self.layers = self.shortcuts.layers if self.shortcuts else None
        # UGS's own network takes an edge's mask as its weight, before normalising.
        self._masks_are_weights = built_in and type(module) in (GCN, UgsGCN)
        self._masks_are_signed = type(module) is UgsGCN
        self.soft_edges: Tensor | None = None
        self._messages: Messages | None = None
        self._soft_arcs: SoftArcs | None = None

    def soften(self, edges: Tensor) -> None:
        """From now on, scale each edge's messages by its value here."""
        self.soft_edges = edges

    def __call__(self, batch: Batch) -> Tensor:
        """A forward pass, with a row of outputs for each of the batch's items."""
        batch = batch if self._takes_sparse else batch.with_dense_features
        args, keywords = arguments = self.call.arguments(batch)
        if self.shortcuts:
            args, keywords = self.shortcuts.begin_pass(arguments, batch.graph.x, self.call.copies)
        if self.soft_edges is not None:
            arc_mask = _of_arcs(self.soft_edges, batch.edge_of_arc)
            if not self._masks_are_signed:  # abs(), but with a gradient at 0 too
                arc_mask = arc_mask.where(arc_mask >= 0, -arc_mask)
            if self._masks_are_weights and not (self.layers and batch.blocks):
                args, keywords = [*args[:2], batch.graph.get("edge_weight", 1) * arc_mask], {}
            else:
                self._messages = self._messages or Messages(self.module)
                self._soft_arcs = SoftArcs(arc_mask)
                self._messages.begin(batch, self._soft_arcs)
        if self.layers:
            factors = self._soft_arcs.factors if self._soft_arcs else None
            self.layers.begin(batch.graph, batch.blocks, factors)
        with self._mode():
            returned = self.call.run(self.module, args, keywords, batch)
            outputs = self.call.shaped(materialised(returned))
        if self._messages and self._messages.silent:
            layer = type(self._messages.silent[0]).__name__
            raise UnscorableEdges(f"{layer} aggregates without making messages")
        return outputs if self.call.scores_pairs else batch.read_out(self.module, outputs)

    def _mode(self) -> AbstractContextManager[Any]:
        return self.shortcuts.mode(self.module.training) if self.shortcuts else nullcontext()

    @torch.no_grad()
    def outputs_for(self, items: Tensor, on: Sampler, exact: bool = False) -> Tensor:
        """The outputs in eval mode for sorted `items`; if `exact`, with no sampling."""
        self.module.eval()
        batches = on.exactly(items, bool(self.layers)) if exact else on.covering(items)
        parts = zip(*((self(batch), batch.items) for batch in batches), strict=True)
        outputs, covered = map(_joined, parts)
        return outputs[torch.searchsorted(covered, items.to(covered.device))]

    @torch.no_grad()
    def all_outputs(self) -> Tensor:
        return _joined(tuple(map(self, self.sampler.exactly(None, bool(self.layers)))))

    def backward(self, result: Tensor, gradient: Tensor | None = None) -> None:
        """Backpropagate through the last forward pass, into the weights and any soft edges."""
        with self._mode():
            result.backward(torch.ones_like(result) if gradient is None else gradient)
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
