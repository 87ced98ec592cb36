"""A trial that is honest about new nodes.

Training and pruning see neither the validation nor the test nodes. Validation sees no test node.
"""

from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import Module

from glt.engines.base import Recipe, Tensors
from glt.graphs.attributes import keep_arcs
from glt.graphs.edges import Pairing, pairing_of
from glt.tasks.base import Task
from glt.training.trial import Trial


class InductiveTrial(Trial):
    def _taught(self) -> Task:
        taught, self._taught_arcs = self.task.without("val_mask", "test_mask")
        self.validated, self._validated_arcs = self.task.without("test_mask")
        return taught

    @cached_property
    def validated_pairing(self) -> Pairing:
        return pairing_of(self.validated.visible)

    @property
    def classifies_nodes(self) -> bool:
        return False

    def recipe(self, seed: int, edges: Tensor) -> Recipe:
        arcs = self.validated_pairing.arcs_of(self.validated_edges(edges))
        return replace(super().recipe(seed, edges), arrived=keep_arcs(self.validated.visible, arcs))

    def held_out(self, state: Tensors, edges: Tensor, scored: Tensor) -> Tensors:
        on_validation = self.on_validation(self.trained(state), edges)
        return {"val_mask": on_validation, "test_mask": self.tested(state, scored)}

    def on_validation(self, module: Module, edges: Tensor) -> Tensor:
        arrived = self.validated_edges(edges)
        return self.predictions(module, self.validated, arrived, "val_mask")["val_mask"]

    def validated_edges(self, edges: Tensor) -> Tensor:
        known = self._taught_arcs[self._validated_arcs]
        return self._on_arrival(self.validated, self.validated_pairing, known, edges)

    def scored_edges(self, edges: Tensor) -> Tensor:
        return self._on_arrival(self.task, self.whole_pairing, self._taught_arcs, edges)

    def _on_arrival(self, task: Task, pairing: Pairing, known: Tensor, edges: Tensor) -> Tensor:
        """By the rule, as for any new graph. With none, the `known` arcs' edges stay as pruned."""
        if task is self.taught:
            return edges
        if self.edge_rule and not edges.all():
            return self.edge_rule(task.visible, 1 - int(edges.count_nonzero()) / len(edges))
        pruned = pairing.edge_of_arc[known][~self.pairing.arcs_of(edges)]
        return torch.ones(pairing.num_edges, dtype=torch.bool).index_fill(0, pruned.long(), False)
