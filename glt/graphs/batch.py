"""The part of a pruned graph that a model gets in one call."""

import copy
import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from torch import Tensor
from torch.nn import Module
from torch_geometric.data import Data, HeteroData
from torch_geometric.utils import to_torch_csr_tensor

from glt.graphs.attributes import keep_arcs
from glt.graphs.incoming import Blocks
from glt.graphs.typed import as_pyg


@dataclass(frozen=True)
class Batch:
    graph: Data  # x, edge_index and what goes with them, and no held-out label
    edge_of_arc: Tensor  # into the full graph's edges, so one mask serves all; -1 for a self-loop
    items: Tensor  # what each row of `read_out` stands for
    pairs: Tensor | None = None  # of nodes, where those are what is scored
    rows: Tensor | None = None  # of the model's output, if only some are the items'
    blocks: Blocks | None = None

    @cached_property
    def view(self) -> Data | HeteroData:
        return as_pyg(self.graph)

    @cached_property
    def adj_t(self) -> Tensor:
        graph = self.graph
        arcs, weights = graph.edge_index.flip(0), graph.get("edge_weight")
        with warnings.catch_warnings(action="ignore"):  # "CSR support is in beta"
            return to_torch_csr_tensor(arcs, weights, size=len(graph.x))

    @property
    def with_dense_features(self) -> Self:
        """This batch with dense `x`. Not cached, since a reference cycle would keep it alive."""
        return self._densified if self.graph.x.is_sparse_csr else self

    @cached_property
    def _densified(self) -> Self:
        return replace(self, graph=copy.copy(self.graph).update({"x": self.graph.x.to_dense()}))

    def keeping(self, arcs: Tensor) -> Self:
        graph = keep_arcs(self.graph, arcs)
        return replace(self, graph=graph, edge_of_arc=self.edge_of_arc[arcs], blocks=None)

    def read_out(self, model: Module, outputs: Tensor) -> Tensor:
        """From the model's outputs, a row for each of `items`."""
        return outputs if self.rows is None else outputs[self.rows]
