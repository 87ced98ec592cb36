"""Whether two nodes are linked. A model gives an embedding for each node, and pairs are scored."""

import copy
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Module
from torch_geometric.data import Data, HeteroData

from glt.data.dataset import SPLITS, Dataset
from glt.data.link_split import non_edges, split_for_seed
from glt.errors import GltError
from glt.graphs.attributes import BY_ARCS
from glt.graphs.batch import Batch
from glt.graphs.edges import pair_arcs, pair_keys
from glt.graphs.operations import pair_dots
from glt.graphs.typed import schema_of
from glt.models.builtin import Builder
from glt.models.recipes import LINKS
from glt.settings import Training
from glt.system.randomness import derive_seed
from glt.tasks.base import Task
from glt.tasks.link_samplers import LinkSampler, decode
from glt.tasks.neighbour_samplers import NeighbourLinkSampler
from glt.tasks.objectives import MultiLabel, Objective

PUBLISHED = {"ogbl-collab": {"metric": "hits@50"}}
DEFAULTS = {"hidden": 128, "dropout": 0.3, "epochs": 60, "weight_decay": 0.0}


class Cosine(Module):
    """The built-in models' `decode`. Unlike a dot product, it lets no hub outweigh the rest."""

    SCALE = 3.0

    def forward(self, z: Tensor, edge_label_index: Tensor) -> Tensor:
        return self.SCALE * pair_dots(F.normalize(z), edge_label_index)


class Ranking(MultiLabel):
    """Links should score above non-edges. For MRR and Hits@K, each meets all of its split's."""

    metrics = ("roc-auc", "average-precision", "mrr", "hits@K")

    @classmethod
    def check(cls, dataset: Dataset, settings: Training, seeds: list[int]) -> None:
        if settings.class_weight:
            raise GltError("Links train against as many non-edges, so they need no class_weight.")
        name, _, top = settings.metric.partition("@")
        if name != "hits":
            return super().check(dataset, settings, seeds)
        data = dataset.split(0)
        fewest = min(int((data.y[data[split]] == 0).sum()) for split in SPLITS[1:])
        if fewest < int(top):
            raise GltError(
                f"A split of {dataset.name} has {fewest:,} non-edges, so {settings.metric} would "
                f"always be 1. Use hits@{fewest} or less."
            )
        return None

    @staticmethod
    def _can_score(y: Tensor) -> bool:
        return True  # a split of links is checked as it is made

    @staticmethod
    def describe(dataset: Dataset) -> str:
        return "link prediction"

    @classmethod
    def defaults(cls, dataset: Dataset, given: dict[str, Any]) -> dict[str, Any]:
        published = PUBLISHED.get(dataset.name, {}) if dataset.published else {}
        return super().defaults(dataset, given) | published

    def comparable(self, outputs: Tensor) -> Tensor:
        return F.normalize(outputs) if outputs.size(1) > 1 else outputs  # embeddings, or logits


class Links(Task):
    sampler, neighbour_sampler = LinkSampler, NeighbourLinkSampler
    recipes = LINKS

    def __init__(self, dataset: Dataset, seed: int) -> None:
        super().__init__(split_for_seed(dataset, seed), seed)

    @property
    def split_number(self) -> int:
        return 0 if self.dataset.own_split else self.seed

    @cached_property
    def visible(self) -> Data:
        return _with_items(self.data, ~self.data.test_mask)

    def without(self, *splits: str) -> tuple[Task, Tensor]:
        """Held-out links are never among the arcs."""
        return self, torch.ones(self.data.num_edges, dtype=torch.bool)

    def for_pruners(self, data: Data) -> Data:
        return _with_items(data, data.train_mask)

    def for_users(self, data: Data) -> Data | HeteroData:
        data = copy.copy(data)
        data.edge_label = data.pop("y").flatten()
        return super().for_users(data)

    def for_fit(self, data: Data) -> Any:
        """The training graph as `RandomLinkSplit` gives it, with or without `split_labels`."""
        data = self.for_pruners(data)
        links = data.edge_label_index.cpu()
        like = links[:, torch.arange(self.dataset.fit_non_edges) % links.size(1)]
        known = pair_arcs(torch.cat([self.data.edge_index, links], dim=1), data.num_nodes).edges
        random = np.random.RandomState(derive_seed(self.seed, "non-edges for fit"))
        others = (
            non_edges(self.data, like, known, random, self.dataset.name) if like.numel() else like
        )
        is_link = torch.arange(links.size(1) + others.size(1)) < links.size(1)
        items = {split: torch.full_like(is_link, split == "train_mask") for split in SPLITS}
        items |= {"y": is_link.float(), "edge_label_index": torch.cat([links, others], dim=1)}
        given = self.for_users(data.update(items).to(data.x.device))
        store = given[self.output_key] if self.output_key else given
        for kind, chosen in (("pos", is_link), ("neg", ~is_link)):
            store[f"{kind}_edge_label_index"] = store.edge_label_index[:, chosen]
            store[f"{kind}_edge_label"] = store.edge_label[chosen]
        return given

    @property
    def as_given(self) -> Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]:
        return lambda outputs, y: (outputs.flatten(), y.flatten())

    @property
    def objective(self) -> type[Objective]:
        return Ranking

    @property
    def features_of_new_nodes(self) -> str | None:
        return None

    @property
    def items(self) -> str:
        return "pairs"

    @property
    def width(self) -> int:
        return Training.embedding

    def out_channels(self, settings: Training) -> int:
        return settings.embedding

    @property
    def default_pruner(self) -> str:
        return "guided"

    def training_defaults(self, built_in: str | None) -> dict[str, Any]:
        usual = super().training_defaults(built_in)
        return usual | DEFAULTS if built_in else {"weight_decay": 0.0}

    def build(self, body: Builder, settings: Training) -> Module:
        model = super().build(body, settings)
        model.decode = Cosine()  # it has no weights, so the state is still the stock model's
        return model

    def check_outputs(self, model: Module, batch: Batch, outputs: object) -> None:
        name, nodes = type(model).__name__, len(batch.graph.x)
        if not isinstance(outputs, Tensor) or outputs.dim() != 2 or len(outputs) != nodes:
            found = list(outputs.shape) if isinstance(outputs, Tensor) else type(outputs).__name__
            raise GltError(
                f"{name} returned {found}, but for links it must return an embedding for each "
                f"node, as [{nodes}, any width]. Score the pairs in decode(z, edge_label_index)."
            )
        pairs = self.data.edge_label_index[:, :3]
        try:
            decode(model, outputs, pairs, schema_of(self.data)).view(pairs.size(1))
        except (RuntimeError, TypeError, LookupError, AttributeError) as error:
            raise GltError(
                f"{name}.decode(z, edge_label_index) must return one logit for each pair: {error}"
            ) from error

    def read_out(self, model: Callable[[], Module], outputs: Tensor, split: str) -> Tensor:
        pairs = self.data.edge_label_index[:, self.data[split]]
        return decode(model(), outputs, pairs, schema_of(self.data))

    @property
    def num_edges(self) -> int:
        data = self.data
        links = pair_keys(data.edge_label_index[:, data.y[:, 0] == 1], data.num_nodes).unique()
        absent = int((~torch.isin(links, pair_keys(data.edge_index, data.num_nodes))).sum())
        return super().num_edges + absent * (2 if BY_ARCS in data else 1)

    def describe_split(self) -> str:
        sizes = " / ".join(f"{int(self.labels(split).sum()):,}" for split in SPLITS)
        whose = "your split" if self.dataset.own_split else "a split drawn for each seed"
        whose = f"split by time (column {time})" if (time := self.dataset.split_by) else whose
        return f"{whose}: {sizes} links"


def _with_items(data: Data, kept: Tensor) -> Data:
    items = {key: data[key][kept] for key in ("y", *SPLITS)}
    return copy.copy(data).update(items | {"edge_label_index": data.edge_label_index[:, kept]})
