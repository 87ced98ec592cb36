"""Where a model comes from: a name, a file, a module or a factory."""

import inspect
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import partial
from inspect import Parameter
from typing import Any

import torch
from torch.nn import Module
from torch.nn.utils import prune

from glt.errors import GltError, check_known, unknown_name
from glt.models.builtin import AUTO, MODELS
from glt.models.calling import Call, possible_calls
from glt.settings import Training, names_of, pick
from glt.system.fingerprints import recordable
from glt.system.loading import load_from_file, names_a_file
from glt.tasks.base import Task
from glt.training.probe import Probe, without_caches

ModelLike = str | Module | Callable[[int, int], Module]


WHO_TAKES_OPTIONS = "They go to --model gnn, or to a class or factory of your own."
SIZE = "(n|num|d|c|dims?|size|ch|channels?|feat(ure)?s?|units|width|layer|node)*"
INPUTS = re.compile(rf"{SIZE}in(puts?)?{SIZE}|(n|num)?(node)?feat(ure)?s?(dim|size)?")
OUTPUTS = re.compile(rf"{SIZE}(out(puts?)?|class(es)?|targets?|labels?){SIZE}")
NO_SIZE = re.compile(r"hid|width|layer|depth|drop|head|unit|^h(_|dim|$)")


class ModelSource:
    """`options` go by keyword to a user's class or factory, or to a built-in model."""

    by_position = False  # as the models of runs before format 3 got their sizes

    def __init__(self, model: ModelLike, options: Mapping[str, Any] | None = None) -> None:
        if isinstance(model, str) and names_a_file(model):
            model = load_from_file(model)
        self.built_in = model.lower() if isinstance(model, str) else None
        self.given: Any = model
        if isinstance(model, str):
            self.name = model.lower()
            if self.name not in MODELS:
                raise unknown_name("model", model, [AUTO, *MODELS])
        elif callable(model):
            self.name = getattr(model, "__name__", type(model).__name__)
        else:
            raise GltError(
                f"model is {model!r}, but must be a name, a torch Module, or a function "
                "(in_channels, out_channels) -> Module."
            )
        self.options = dict(options or {})
        table = MODELS[self.name].options if self.built_in else None
        if table:
            check_known(f"option of {self.name}", self.options, names_of(table))
            self.options = asdict(table(**pick(table, self.options)))
        elif options and (self.built_in or isinstance(model, Module)):
            raise GltError(f"{self.name} takes no model_options. {WHO_TAKES_OPTIONS}")

    @property
    def config(self) -> dict[str, Any]:
        """Of an option such as a function, a run stores only enough to tell it from another."""
        lost = sorted(name for name, value in self.options.items() if not _survives_json(value))
        entries = {"model_options": recordable(self.options), "unstored_options": lost}
        return {key: value for key, value in entries.items() if value}

    @property
    def normalises(self) -> bool:
        """Does it take the root of each node's total edge weight?"""
        is_gcn = self.options.get("conv") == "gcn"
        return bool(self.built_in) and (MODELS[self.name].normalises or is_gcn)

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
                f"{shaping[0]} shapes the built-in models only. For your own, give it with "
                f"--model-option, as in {shaping[0]}={options[shaping[0]]}."
            )

    def seed_for(self, seed: int) -> int:
        """A module that the user built is the same for every seed, its lazy layers too."""
        return 0 if isinstance(self.given, Module) else seed

    def instantiate(self, task: Task, settings: Training) -> Module:
        """A new module on the CPU that has seen no graph. It may still have lazy layers."""
        if self.built_in:
            return task.build(partial(MODELS[self.built_in].build, **self.options), settings)
        return without_caches(_checked(self._user_module(task, settings)))

    def find_call(self, module: Module, probe: Probe) -> Call:
        return next(possible_calls(module, probe.batch)) if self.built_in else probe.call_of(module)

    def _user_module(self, task: Task, settings: Training) -> Module:
        if isinstance(self.given, Module):
            return self.given
        try:
            args, keywords = self._sizes(task.in_channels, task.out_channels(settings))
            module = self.given(*args, **keywords, **self.options)
        except TypeError as error:
            raise GltError(
                f"Cannot build {self.name}: {error}. It is given in_channels and out_channels. "
                "Give any other argument with --model-option NAME=VALUE (model_options=)."
            ) from error
        if not isinstance(module, Module):
            raise GltError(f"{self.name} returned {type(module).__name__}, not a torch Module.")
        return module

    def _sizes(self, inputs: int, outputs: int) -> tuple[list[int], dict[str, int]]:
        """Each size goes to the parameter named for it, or else to the first or the second."""
        parameters = list(inspect.signature(self.given).parameters.values())
        unnamed = any(p.kind in (p.VAR_POSITIONAL, p.POSITIONAL_ONLY) for p in parameters[:2])
        if unnamed or parameters and self.by_position:
            return [inputs, outputs], {}
        usual = {p.name: p.default for p in parameters if p.kind != p.VAR_KEYWORD}
        # A default such as False or 0.5 is no size.
        sizes = [n for n, v in usual.items() if v is None or v is Parameter.empty or type(v) is int]
        named = [
            [name for name in sizes if role.fullmatch(name.lower().replace("_", ""))]
            for role in (INPUTS, OUTPUTS)
        ]
        keywords: dict[str, int] = {}
        for place, size in enumerate((inputs, outputs)):
            there = [n for n in list(usual)[place : place + 1] if n in sizes]
            by_place = [
                n for n in there if not (NO_SIZE.search(n.lower()) or n in named[1 - place])
            ]
            keywords |= dict.fromkeys((named[place] or by_place)[:1], size)
        return [], {name: size for name, size in keywords.items() if name not in self.options}


def _survives_json(value: Any) -> bool:
    try:
        return bool(json.loads(json.dumps(value)) == value)
    except (TypeError, ValueError):
        return False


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
