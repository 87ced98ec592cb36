"""One graph, in batches of nodes or pairs with a few neighbours, drawn from the pruned graph."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from glt.graphs.batch import Batch
from glt.graphs.edges import among, pair_keys
from glt.graphs.incoming import ALL, Blocks, Incoming, PrunedGraph
from glt.graphs.subgraph import part_of
from glt.graphs.typed import schema_of
from glt.system.memory import release_free_memory
from glt.tasks.link_samplers import HIDDEN_SHARE, LinkSampler, PairBatch
from glt.tasks.samplers import LabelledBatch, Sampler, WholeGraph

IMITATION_STEPS = 4  # in an epoch of imitation, for which any nodes will do
TIDY_EVERY = 16  # batches


class Neighbourhoods(Sampler):
    """What sampling around nodes and around pairs share."""

    draws = True

    @cached_property
    def pruned(self) -> PrunedGraph:
        return PrunedGraph(self.data, self.pairing, self.edge_mask)

    def in_batches(self, items: Tensor, shuffle: bool, fewest: int = 1) -> Iterator[Tensor]:
        items = items[torch.randperm(len(items))] if shuffle else items
        count = max(fewest, math.ceil(len(items) / self.settings.batch_size))
        for number, chunk in enumerate(items.tensor_split(count), start=1):
            yield chunk
            if number % TIDY_EVERY == 0:
                release_free_memory()

    def a_few_batches(self, count: int) -> Tensor:
        """A few batches of random numbers below `count`, one in each row."""
        return torch.randint(count, (IMITATION_STEPS, self.settings.batch_size))

    def around(self, seeds: Tensor, items: Tensor, hidden: Tensor | None = None) -> Batch:
        """`rows` are the seeds' numbers in it. It lacks the arcs between any `hidden` pairs."""
        fanouts, device = self.settings.fanouts, self.settings.device
        # With one more hop the farthest nodes have their degrees, and one hop a layer is exact.
        is_exact, is_typed = {*fanouts} == {ALL}, schema_of(self.data) is not None
        nodes, reach, incoming = self.pruned.draw(seeds, fanouts + (ALL,) * is_exact)
        ends, arcs = torch.stack([incoming.sources, incoming.targets]), incoming.arcs
        if hidden is not None:
            keys = pair_keys(hidden, self.data.num_nodes).sort().values
            shown = ends.amax(dim=0) >= len(seeds)
            shown[~shown] = ~among(pair_keys(nodes[ends[:, ~shown]], self.data.num_nodes), keys)
            ends, arcs = ends[:, shown], arcs[shown]
        starts = torch.searchsorted(ends[1], torch.arange(len(nodes) + 1))
        rows, blocks = torch.arange(len(seeds)), None
        if is_typed:  # whose nodes go by type, and arcs by relation
            (nodes, order), (arcs, by_relation) = nodes.sort(), arcs.sort()
            ends, rows = (number := order.argsort())[ends[:, by_relation]], number[rows]
        graph = part_of(self.unpruned.graph, nodes, arcs, ends).to(device)
        if not (is_typed or is_exact):
            places = torch.arange(len(arcs), device=device)
            by_target = Incoming(starts.to(device), graph.edge_index[0], places)
            blocks = Blocks(self.pruned, by_target, nodes, reach)
        edge_of_arc = self.pairing.edge_of_arc[arcs].to(device)
        return Batch(graph, edge_of_arc, items.to(device), rows=rows.to(device), blocks=blocks)

    def all_at_once(self, by_layers: bool) -> Batch:
        """Layers that go by `blocks` need no copy of the arcs that are left."""
        if not by_layers:
            return self.whole
        return replace(self.unpruned, blocks=Blocks(self.pruned, self.pruned.incoming))


class NeighbourSampler(Neighbourhoods, WholeGraph):
    def covering(self, items: Tensor, shuffle: bool = False) -> Iterator[Batch]:
        return map(self._around_items, self.in_batches(items, shuffle))

    def exactly(self, items: Tensor | None, by_layers: bool) -> Iterator[Batch]:
        yield self.all_at_once(by_layers)

    def some_rows(self, of_pairs: bool = False) -> Iterator[Batch]:
        return (self._around_items(chunk.unique()) for chunk in self.a_few_batches(self.num_rows))

    def distilled_beside(self, batch: Batch, of_pairs: bool) -> Batch:
        return next(self.some_rows())

    def train_batches(self, targeted: Tensor | None = None) -> Iterator[LabelledBatch]:
        if targeted is None:
            return super().train_batches()
        return map(self._labelled, islice(self.covering(targeted, shuffle=True), IMITATION_STEPS))

    def _around_items(self, items: Tensor) -> Batch:
        """A typed graph's items, and its model's rows, count within one type."""

        def first(graph: Any) -> int:
            return schema.starts[str(schema.target)] if (schema := schema_of(graph)) else 0

        batch: Any = self.around(items + first(self.data), items)
        return replace(batch, rows=batch.rows - first(batch.graph))


class NeighbourLinkSampler(Neighbourhoods, LinkSampler):
    def covering(self, items: Tensor, shuffle: bool = False) -> Iterator[Batch]:
        for chunk in self.in_batches(items, shuffle):
            yield self._around_pairs(self.data.edge_label_index[:, chunk], chunk)

    def exactly(self, items: Tensor | None, by_layers: bool) -> Iterator[Batch]:
        whole = self.all_at_once(by_layers)
        if items is None:
            yield replace(whole, pairs=self.pair_of_row)
        else:
            yield PairBatch.on(whole, items, self.data.edge_label_index[:, items])

    def everything(self, shuffle: bool = False, of_pairs: bool = False) -> Iterator[Batch]:
        return (
            self._of_rows(chunk, of_pairs)
            for chunk in self.in_batches(self.unpruned.items, shuffle)
        )

    def some_rows(self, of_pairs: bool = False) -> Iterator[Batch]:
        return (
            self._of_rows(chunk.unique(), of_pairs) for chunk in self.a_few_batches(self.num_rows)
        )

    def imitation_batches(self) -> Iterator[LabelledBatch]:
        return islice(self.train_batches(), IMITATION_STEPS)

    def train_batches(self, targeted: Tensor | None = None) -> Iterator[LabelledBatch]:
        """A batch's links are hidden from its messages, so it must leave most of them."""
        links = torch.arange(len(self.train_items))
        fewest = min(len(links), math.ceil(1 / HIDDEN_SHARE))
        return map(self._labelled_links, self.in_batches(links, shuffle=True, fewest=fewest))

    def _without(self, links: Tensor, pairs: Tensor) -> Batch:
        return self._around_pairs(pairs, torch.arange(pairs.size(1)), hidden=links)

    def _of_rows(self, rows: Tensor, of_pairs: bool) -> Batch:
        if of_pairs:
            return self._around_pairs(self.pair_of_row[:, rows], rows)
        return self.around(rows, rows)

    def _around_pairs(self, pairs: Tensor, items: Tensor, hidden: Tensor | None = None) -> Batch:
        seeds, places = pairs.unique(return_inverse=True)
        batch: Any = self.around(seeds, items, hidden)
        return PairBatch.on(batch, batch.items, batch.rows[places.to(batch.rows.device)])
