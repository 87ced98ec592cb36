"""One graph, with pairs of its nodes to score."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import torch
from torch import Tensor
from torch.nn import Module
from torch_geometric.nn import InnerProductDecoder

from glt.graphs.batch import Batch
from glt.graphs.edges import RandomPairs, among, pair_keys, sorted_without_repeats
from glt.graphs.operations import pair_dots
from glt.graphs.typed import Schema, schema_of
from glt.tasks.samplers import LabelledBatch, Sampler

HIDDEN_SHARE = 0.4  # of the training links, in each step
MOST_DECODED = 2**20  # pairs at a time


def decode(model: Any, embeddings: Tensor, pairs: Tensor, schema: Schema | None) -> Tensor:
    """A logit for each pair, as `[pairs, 1]`: the model's own, or else the dot product."""
    if not hasattr(model, "decode") or type(getattr(model, "decoder", None)) is InnerProductDecoder:
        # PyG's autoencoders would give that product's sigmoid.
        return pair_dots(embeddings, pairs)[:, None]
    if schema:
        local_numbers = pairs - schema.offsets(schema.target, pairs)
        return model.decode(schema.by_type(embeddings), local_numbers).reshape(-1, 1)
    return model.decode(embeddings, pairs).reshape(-1, 1)


@dataclass(frozen=True)
class PairBatch(Batch):
    @classmethod
    def on(cls, batch: Batch, items: Tensor, pairs: Tensor) -> "PairBatch":
        return cls(batch.graph, batch.edge_of_arc, items, pairs, blocks=batch.blocks)

    def read_out(self, model: Module, outputs: Tensor) -> Tensor:
        parts = cast(Tensor, self.pairs).split(MOST_DECODED, dim=1)
        return torch.cat([decode(model, outputs, pairs, schema_of(self.graph)) for pairs in parts])


class LinkSampler(Sampler):
    @property
    def num_rows(self) -> int:
        return len(self.data.x)

    def everything(self, shuffle: bool = False, of_pairs: bool = False) -> Iterator[Batch]:
        yield replace(self.whole, pairs=self.pair_of_row.to(self.data.x.device))

    @cached_property
    def pair_of_row(self) -> Tensor:
        """A model that scores pairs itself has no row for each node, so it gets as many pairs."""
        generator, count = torch.Generator().manual_seed(0), self.num_rows
        links = self._links[:, torch.randint(self._links.size(1), (count,), generator=generator)]
        others = self._random.like(links, torch.rand(2, count, generator=generator).double())
        return torch.where(torch.arange(count) % 2 == 0, links, others)

    def covering(self, items: Tensor, shuffle: bool = False) -> Iterator[Batch]:
        yield PairBatch.on(self.whole, items, self.data.edge_label_index[:, items])

    def distilled_beside(self, batch: Batch, of_pairs: bool) -> Batch:
        return next(self.some_rows(of_pairs))

    def imitation_batches(self) -> Iterator[LabelledBatch]:
        return self.train_batches()

    def train_batches(self, targeted: Tensor | None = None) -> Iterator[LabelledBatch]:
        count = self._links.size(1)
        yield self._labelled_links(torch.randperm(count)[: max(1, round(HIDDEN_SHARE * count))])

    def _labelled_links(self, chosen: Tensor) -> LabelledBatch:
        """Some training links, pruned ones too, against as many random pairs.

        They are hidden from the messages, as a held-out link will be.
        """
        links = self._links[:, chosen]
        if self._symmetric:  # or a decoder could learn which end is listed first
            links = torch.where(torch.rand(len(chosen)) < 0.5, links, links.flip(0))
        others = self._random.like(links, torch.rand(links.shape, dtype=torch.float64))
        is_link = (others[0] == others[1]) | among(pair_keys(others, self.num_rows), self._keys)
        batch = self._without(links, torch.cat([links, others], dim=1))
        y = (batch.items < len(chosen)).float()[:, None]
        return LabelledBatch(batch, y, torch.cat([torch.ones_like(is_link), ~is_link]).to(y.device))

    def _without(self, links: Tensor, pairs: Tensor) -> Batch:
        device = self.data.x.device
        shown = ~among(self._arc_keys, pair_keys(links, self.num_rows).sort().values).to(device)
        items = torch.arange(pairs.size(1), device=device)
        return PairBatch.on(self.whole, items, pairs.to(device)).keeping(shown)

    @cached_property
    def _links(self) -> Tensor:
        return self.data.edge_label_index[:, self.train_items].cpu()

    @cached_property
    def _keys(self) -> Tensor:
        known = [
            pair_keys(pairs, self.num_rows) for pairs in (self._links, self.data.edge_index.cpu())
        ]
        return torch.from_numpy(sorted_without_repeats(torch.cat(known).numpy()))

    @cached_property
    def _arc_keys(self) -> Tensor:
        return pair_keys(self.whole.graph.edge_index.cpu(), self.num_rows)

    @cached_property
    def _symmetric(self) -> bool:
        return self.data.is_undirected() and "node_type" not in self.data

    @cached_property
    def _random(self) -> RandomPairs:
        return RandomPairs(self.num_rows, self.data.get("node_type"))
