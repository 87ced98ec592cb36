"""Many graphs, with a label for each graph or for each of its nodes."""

import copy
from typing import Any

from torch.nn import Module
from torch_geometric.data import Batch as Joined
from torch_geometric.data import Data

from glt.data.dataset import SPLITS
from glt.graphs.attributes import GRAPH, NODE, arc_keys, keys_under
from glt.models.builtin import RESIDUAL, Builder
from glt.models.many_graphs import ManyGraphs
from glt.models.recipes import GRAPHS
from glt.settings import Training
from glt.tasks.base import Task, labels_as_given
from glt.tasks.samplers import GraphBatches

DEFAULTS = RESIDUAL | {"layers": 3, "dropout": 0.1, "epochs": 50}


class Graphs(Task):
    sampler = GraphBatches
    holds_out_graphs = True
    recipes = GRAPHS

    @property
    def default_pruner(self) -> str:
        return "proxy"

    def training_defaults(self, built_in: str | None) -> dict[str, Any]:
        return DEFAULTS if built_in else {}

    def build(self, body: Builder, settings: Training) -> Module:
        pools = self.dataset.level == "graph"
        return ManyGraphs(body, self.data.x, self.width, pools, settings)

    def for_fit(self, data: Data) -> Any:
        """A PyG `Batch`, so that `data[data.train_mask]` is a list for any loader."""
        sizes = data.batch.bincount()
        arcs = data.batch[data.edge_index[0]].bincount(minlength=len(sizes))
        data = copy.copy(data).update({"y": labels_as_given(data.y, data)})
        local_numbers = data.edge_index - (sizes.cumsum(0) - sizes)[data.batch[data.edge_index[0]]]
        items = ["y", *SPLITS]
        of_nodes = ["x", *keys_under(data, NODE), *items * (self.dataset.level == "node")]
        parts = {key: data[key].split(1) for key in (*items, *keys_under(data, GRAPH))}
        parts |= {key: data[key].split(sizes.tolist()) for key in of_nodes}
        parts |= {key: data[key].split(arcs.tolist()) for key in arc_keys(data)}
        parts["edge_index"] = local_numbers.split(arcs.tolist(), dim=1)
        graphs = (
            Data(**dict(zip(parts, values, strict=True)))
            for values in zip(*parts.values(), strict=True)
        )
        return Joined.from_data_list([self.for_users(graph) for graph in graphs])

    def describe_graph(self) -> str:
        return f"{int(self.data.batch[-1]) + 1:,} graphs, {super().describe_graph()}"
