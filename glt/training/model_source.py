"""Where a model comes from: a name, a file, a module or a factory."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.nn import Module
from torch.nn.utils import prune

from glt.errors import GltError, unknown_name
from glt.models.builtin import MODELS
from glt.models.calling import Call, possible_calls
from glt.settings import Training
from glt.system.loading import load_from_file, names_a_file
from glt.tasks.base import Task
from glt.training.probe import Probe, without_caches

ModelLike = str | Module | Callable[[int, int], Module]


class ModelSource:
    def __init__(self, model: ModelLike) -> None:
        if isinstance(model, str) and names_a_file(model):
            model = load_from_file(model)
        self.built_in = model.lower() if isinstance(model, str) else None
        self.given: Any = model
        if isinstance(model, str):
            self.name = model.lower()
            if self.name not in MODELS:
                raise unknown_name("model", model, MODELS)
        elif callable(model):
            self.name = getattr(model, "__name__", type(model).__name__)
        else:
            raise GltError(
                f"model is {model!r}, but must be a name, a torch Module, or a function "
                "(in_channels, out_channels) -> Module."
            )

    def check_options(self, options: Mapping[str, Any]) -> None:
        if "delay_beyond" in options and self.built_in != "drew-gcn":
            raise GltError(f"delay_beyond belongs to drew-gcn, and the model is {self.name}.")
        if "fanout" in options and self.built_in and not MODELS[self.built_in].samples:
            raise GltError(
                f"{self.name} reads the distances between nodes, which a sample of neighbours "
                "would change. Leave fanout out, or use another model."
            )
        shaping = [key for key in ("hidden", "layers", "dropout") if key in options]
        if shaping and not self.built_in:
            raise GltError(
                f"{shaping[0]} shapes the built-in models only. Set it in your own model instead."
            )

    def seed_for(self, seed: int) -> int:
        """A module that the user built is the same for every seed, its lazy layers too."""
        return 0 if isinstance(self.given, Module) else seed

    def instantiate(self, task: Task, settings: Training) -> Module:
        """A new module on the CPU that has seen no graph. It may still have lazy layers."""
        if self.built_in:
            return task.build(self.built_in, settings)
        return without_caches(_checked(self._user_module(task)))

    def find_call(self, module: Module, probe: Probe) -> Call:
        return next(possible_calls(module, probe.batch)) if self.built_in else probe.call_of(module)

    def _user_module(self, task: Task) -> Module:
        if isinstance(self.given, Module):
            return self.given
        try:
            takes_none = not inspect.signature(self.given).parameters
            module = self.given() if takes_none else self.given(task.in_channels, task.width)
        except TypeError as error:
            raise GltError(
                f"{self.name}(in_channels, out_channels) failed: {error}. "
                "Give a factory that takes those two numbers."
            ) from error
        if not isinstance(module, Module):
            raise GltError(f"{self.name} returned {type(module).__name__}, not a torch Module.")
        return module


def draw_anew(module: Module) -> None:
    # Parents last, since they may set up their children in their own way.
    for part in reversed(list(module.modules())):
        getattr(part, "reset_parameters", lambda: None)()


def _checked(module: Module) -> Module:
    name = type(module).__name__
    if any(isinstance(part, torch.jit.ScriptModule) for part in module.modules()):
        raise GltError(
            f"{name} is scripted or traced, so its messages cannot be reached. Pass the module "
            "from before torch.jit, and script ticket.model() afterwards."
        )
    if prune.is_pruned(module):
        pruned = next(key for key, _ in module.named_parameters() if key.endswith("_orig"))
        layer, _, weight = pruned.removesuffix("_orig").rpartition(".")
        raise GltError(
            f"{name} is masked by torch.nn.utils.prune, which would hide its weights from glt's "
            f"masks. Undo that first, as in prune.remove(model.get_submodule('{layer}'), "
            f"'{weight}')."
        )
    return module
