"""A label for each node of one graph."""

from typing import Any

from glt.tasks.base import Task
from glt.tasks.neighbour_samplers import NeighbourSampler
from glt.tasks.samplers import WholeGraph

# Chen et al., "A Unified Lottery Ticket Hypothesis for Graph Neural Networks", for the GCN.
PUBLISHED: dict[str | None, dict[str, Any]] = {
    "Cora": {"lr": 0.008, "weight_decay": 8e-5},
    "CiteSeer": {"lr": 0.01, "weight_decay": 5e-4},
    "PubMed": {"lr": 0.01, "weight_decay": 5e-4},
}


class Nodes(Task):
    sampler, neighbour_sampler = WholeGraph, NeighbourSampler

    @property
    def classifies_nodes(self) -> bool:
        return self.dataset.target == "class"

    @property
    def published_name(self) -> str | None:
        return self.dataset.name if self.dataset.published and self.classifies_nodes else None

    @property
    def default_pruner(self) -> str:
        # We have no real multi-label graph on which guided could have earned the place.
        return "ugs" if self.dataset.target == "multilabel" else "guided"

    def training_defaults(self, built_in: str | None) -> dict[str, Any]:
        published = PUBLISHED.get(self.published_name, {}) if built_in in ("gcn", "ugs-gcn") else {}
        return super().training_defaults(built_in) | published
