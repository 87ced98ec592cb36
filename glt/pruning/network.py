"""A copy of the model as written, for a pruner that needs autograd itself."""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor

from glt.graphs.batch import Batch
from glt.graphs.edges import pairing_of
from glt.graphs.masks import Masks, Tensors
from glt.system.randomness import derive_seed, seeded
from glt.tasks.samplers import LabelledBatch, with_half_the_labels_shown
from glt.training.probe import small_part
from glt.training.trial import Trial


class Network:
    """A copy of the model on the CPU, without dropout or shortcuts, for autograd of any order."""

    def __init__(self, trial: Trial, masks: Masks, state: Tensors) -> None:
        self._trial, self._settings = trial, replace(trial.settings, device="cpu")
        kind = trial.task.sampler_for(self._settings)
        sampler = kind(trial.data, trial.pairing, masks.edges, self._settings)
        self._net = trial.spec.with_shortcuts(()).bind(sampler, state)
        #: By name, like `state.weight_masks`. Pruned entries have gradients too.
        self.weights: Tensors = {
            name: self._net.module.get_parameter(name) for name in masks.weights
        }
        for weight in self.weights.values():
            weight.requires_grad_().grad = torch.zeros_like(weight)  # a loss may not reach them all

    @torch.enable_grad()
    def loss(self) -> Tensor:
        """The training loss on one batch, which is the same at every call."""
        batch, y, in_loss = self._labelled
        return self._trial.objective.loss(self._net(batch), y, in_loss)

    @torch.enable_grad()
    def outputs(self, features: Callable[[Tensor], Tensor]) -> Tensor:
        """The outputs on a small part of the unpruned graph, with `features(x)` in place of x."""
        graph = copy.copy(self._part.graph)
        for key, x in graph.to_dict().items():
            if key.rpartition(":")[2] == "x" and x.is_floating_point():
                graph[key] = features(x)
        return self._net(replace(self._part, graph=graph))

    @cached_property
    def _labelled(self) -> LabelledBatch:
        with seeded(derive_seed(self._trial.seed, "one batch")):
            labelled = next(self._net.sampler.train_batches())
            return with_half_the_labels_shown(labelled) if self._net.call.reads_labels else labelled

    @cached_property
    def _part(self) -> Batch:
        task, data = self._trial.task, self._trial.data
        data = data if task.holds_out_graphs else small_part(data)
        pairing = pairing_of(data)
        every_edge = torch.ones(pairing.num_edges, dtype=torch.bool)
        return next(task.sampler(data, pairing, every_edge, self._settings).everything())
