"""How a pruned graph reaches a model. A sampler is bound to one graph and one edge mask."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import Data

from glt.graphs.attributes import GRAPH, NODE, keep_arcs, keys_under
from glt.graphs.batch import Batch
from glt.graphs.edges import Pairing
from glt.settings import Training

NOT_FOR_MODELS = ("y", "train_mask", "val_mask", "test_mask", "edge_label_index")


class LabelledBatch(NamedTuple):
    """One step of training."""

    batch: Batch
    y: Tensor  # for each of the batch's items
    in_loss: Tensor  # a bool for each: does its label count?


def with_half_the_labels_shown(labelled: LabelledBatch) -> LabelledBatch:
    """Show a model that reads labels half of them, and take its loss on the rest."""
    graph, in_loss = labelled.batch.graph, labelled.in_loss
    shown = in_loss & (torch.rand(len(in_loss), device=in_loss.device) < 0.5)
    shown[in_loss.byte().argmax()] = False
    rows = slice(None) if labelled.batch.rows is None else labelled.batch.rows
    known = graph.train_mask.clone()
    known[rows] = shown
    y = graph.y.masked_fill(~known.view(-1, *[1] * (graph.y.dim() - 1)), -1)
    graph = copy.copy(graph).update({"y": y, "train_mask": known})
    return LabelledBatch(replace(labelled.batch, graph=graph), labelled.y, in_loss & ~shown)


class Sampler(ABC):
    #: Its batches are random parts of one graph. That stays on the CPU, and so does `exactly`.
    draws: ClassVar[bool] = False

    def __init__(self, data: Data, pairing: Pairing, edge_mask: Tensor, settings: Training) -> None:
        self.data, self.pairing, self.edge_mask, self.settings = data, pairing, edge_mask, settings
        self.train_items = data.train_mask.nonzero().flatten()
        self.val_items = data.val_mask.nonzero().flatten()

    @classmethod
    def home(cls, settings: Training) -> str:
        """The device that its data must be on."""
        return "cpu" if cls.draws else settings.device

    @cached_property
    def unpruned(self) -> Batch:
        fields, device = self.data.to_dict(), self.data.x.device
        graph = Data.from_dict({k: v for k, v in fields.items() if k not in NOT_FOR_MODELS})
        rows = torch.arange(self.num_rows, device=device)
        return Batch(graph.update(self._labels()), self.pairing.edge_of_arc.to(device), rows)

    def _labels(self) -> dict[str, Tensor]:
        """The labels that a model may read as inputs."""
        return {}

    @cached_property
    def whole(self) -> Batch:
        if self.edge_mask.all():
            return self.unpruned
        return self.unpruned.keeping(self.pairing.arcs_of(self.edge_mask).to(self.data.x.device))

    @property
    def num_rows(self) -> int:
        """The number of rows in the model's output on the whole graph."""
        return len(self.data.y)

    @abstractmethod
    def covering(self, items: Tensor, shuffle: bool = False) -> Iterator[Batch]:
        """Batches that read out at least the `items` (indices), in order unless shuffled."""

    def everything(self, shuffle: bool = False, of_pairs: bool = False) -> Iterator[Batch]:
        """Batches that give each row of the output once. `of_pairs` is `Call.scores_pairs`."""
        return self.covering(self.unpruned.items, shuffle)

    def exactly(self, items: Tensor | None, by_layers: bool) -> Iterator[Batch]:
        """Batches for `items`, or for all rows, with every neighbour and no sampling."""
        return self.everything() if items is None else self.covering(items)

    def some_rows(self, of_pairs: bool = False) -> Iterator[Batch]:
        """An epoch for a loss that every row of the output has."""
        return self.everything(shuffle=True)

    def distilled_beside(self, batch: Batch, of_pairs: bool) -> Batch:
        """The rows on which a step imitates the dense model, beside this batch's labels."""
        return batch

    def imitation_batches(self) -> Iterator[LabelledBatch]:
        """An epoch on which to imitate another model. A batch may have no label."""
        return map(self._labelled, self.some_rows())

    def train_batches(self, targeted: Tensor | None = None) -> Iterator[LabelledBatch]:
        """One epoch. A pruner may have other items than the training ones `targeted`."""
        return map(self._labelled, self.covering(self.train_items, shuffle=True))

    def _labelled(self, batch: Batch) -> LabelledBatch:
        items, device = batch.items.to(self.data.y.device), batch.items.device
        return LabelledBatch(
            batch, self.data.y[items].to(device), self.data.train_mask[items].to(device)
        )


class WholeGraph(Sampler):
    def _labels(self) -> dict[str, Tensor]:
        """The training labels, for a model that propagates them."""
        y = self.data.y.clone()
        y[~self.data.train_mask] = -1
        return {"y": y, "train_mask": self.data.train_mask}

    def covering(self, items: Tensor, shuffle: bool = False) -> Iterator[Batch]:
        yield self.whole


class GraphBatches(Sampler):
    def covering(self, items: Tensor, shuffle: bool = False) -> Iterator[Batch]:
        if items is self.val_items:  # which every epoch asks for
            return iter(self._val_batches)
        return self._batches(items, shuffle)

    @cached_property
    def _val_batches(self) -> list[Batch]:
        return list(self._batches(self.val_items, shuffle=False))

    def _batches(self, items: Tensor, shuffle: bool) -> Iterator[Batch]:
        graphs = self.data.batch[items].unique() if self._labels_nodes else items
        if shuffle:
            graphs = graphs[torch.randperm(len(graphs)).to(graphs.device)]
        # Of even sizes, since a last batch of one or two graphs would make a wild step.
        for chosen in graphs.tensor_split(math.ceil(len(graphs) / self.settings.batch_size)):
            yield self._join(chosen)

    @cached_property
    def _labels_nodes(self) -> bool:
        return self.num_rows == len(self.data.x)

    @cached_property
    def _sizes(self) -> tuple[Tensor, Tensor]:
        nodes, sources = self.data.batch.bincount(), self.whole.graph.edge_index[0]
        return nodes, self.data.batch[sources].bincount(minlength=len(nodes))

    def _join(self, graphs: Tensor) -> Batch:
        whole, (node_counts, arc_counts) = self.whole, self._sizes
        nodes, batch, node_shift = _members(node_counts, graphs)
        arcs, graph_of_arc, _ = _members(arc_counts, graphs)
        graph = keep_arcs(whole.graph, arcs)
        graph.edge_index -= node_shift.index_select(0, graph_of_arc)
        graph.update({k: graph[k].index_select(0, nodes) for k in ("x", *keys_under(graph, NODE))})
        graph.update({key: graph[key][graphs] for key in keys_under(graph, GRAPH)})
        graph.batch = batch
        return Batch(
            graph, whole.edge_of_arc.index_select(0, arcs), nodes if self._labels_nodes else graphs
        )


def _members(counts: Tensor, graphs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The chosen graphs' nodes (or arcs), the place in `graphs` of each, and each graph's shift."""
    chosen = counts[graphs]
    shift = counts.cumsum(0)[graphs] - chosen.cumsum(0)
    owner = torch.repeat_interleave(chosen)
    return (
        torch.arange(len(owner), device=owner.device) + shift.index_select(0, owner),
        owner,
        shift,
    )
