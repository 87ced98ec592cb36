"""A model for a task: built and probed once, and run only through `bind`."""

import copy
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch.nn import Module
from torch_geometric.nn import MessagePassing

from glt.accel.optional import SPARSE_FEATURES
from glt.graphs.batch import Batch
from glt.graphs.masks import Tensors
from glt.models.calling import Call
from glt.settings import Training
from glt.system.randomness import seeded
from glt.tasks.base import Task
from glt.tasks.samplers import Sampler
from glt.training.bound_model import BoundModel, SparseFeatures
from glt.training.model_source import ModelSource, draw_anew
from glt.training.probe import Probe, perturbed, probed


@dataclass(frozen=True, eq=False)
class ModelSpec:
    source: ModelSource
    settings: Training
    module: Module  # on the CPU, with its initial weights; only copies of it are ever run
    probe: Probe  # a small batch to try it on
    call: Call  # how its `forward` is called
    shortcuts: tuple[str, ...] = ()

    @classmethod
    def create(
        cls, source: ModelSource, task: Task, settings: Training, seed: int = 0
    ) -> "ModelSpec":
        with seeded(source.seed_for(seed)):
            module = source.instantiate(task, settings)
            probe, call = probed(task, settings, partial(source.find_call, module))
            return cls(source, settings, probe.materialised(module, call), probe, call)

    @property
    def built_in(self) -> str | None:
        return self.source.built_in

    def for_seed(self, task: Task, seed: int, settings: Training | None = None) -> "ModelSpec":
        """The model with that seed's initial weights. A user-built module keeps its own."""
        settings = settings or self.settings
        with seeded(self.source.seed_for(seed)):
            module = self.probe.materialised(self.source.instantiate(task, settings), self.call)
        return replace(self, settings=settings, module=module)

    def fresh_weights(self, task: Task, seed: int) -> Tensors:
        """New initial weights, for a module that the user built too."""
        module = self.for_seed(task, seed).module
        if isinstance(self.source.given, Module):
            with seeded(seed):
                draw_anew(module)
        return module.state_dict()

    def with_module(self, module: Module) -> "ModelSpec":
        """The same model around a trained or narrowed module, which is called in the same way."""
        return replace(self, module=module)

    def with_plain_module(self, module: Module) -> "ModelSpec":
        """Around one that takes `x` and `edge_index`, and has no layer of PyG's."""
        call = replace(self.call, positional=("x", "edge_index"), keywords=(), method="__call__")
        shortcuts = tuple(name for name in self.shortcuts if name == SPARSE_FEATURES)
        return replace(self, module=module, call=call, shortcuts=shortcuts)

    def with_shortcuts(self, shortcuts: tuple[str, ...]) -> "ModelSpec":
        return replace(self, shortcuts=shortcuts)

    def perturbed(self) -> "ModelSpec":
        with seeded(0):
            return self.with_module(perturbed(self.module))

    def load(self, state: Tensors | None = None) -> Module:
        """A copy of the module in eval mode, with this `state_dict` or its own."""
        # A PyG layer's inspector only describes its class, and is most of the work of a copy.
        layers = (part for part in self.module.modules() if isinstance(part, MessagePassing))
        module = copy.deepcopy(self.module, {id(p.inspector): p.inspector for p in layers})
        if state is not None:
            module.load_state_dict(state)
        return module.eval()

    def bind(
        self,
        sampler: Sampler | None = None,
        state: Tensors | None = None,
        weight_masks: Tensors | None = None,
        features: SparseFeatures | None = None,
        device: str = "cpu",
    ) -> BoundModel:
        """A masked copy in eval mode on the sampler's graph, or by default on the probe's."""
        module, sampler = self.load(state), sampler or self.probe.sampler
        for name, mask in (weight_masks or {}).items():
            module.get_parameter(name).data.masked_fill_(~mask, 0)
        built_in = bool(self.built_in)
        return BoundModel(module.to(device), self.call, sampler, self.shortcuts, features, built_in)

    @torch.no_grad()
    def try_on(self, batch: Batch, seed: int = 0) -> torch.Tensor:
        """The module's own output for a batch, with no shortcut and no read-out."""
        with seeded(seed):
            return self.call(self.load(), batch)
