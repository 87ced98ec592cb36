"""A model's hidden units: the sets of rows and columns that can only be removed together."""

import copy
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module, Parameter

from glt.accel.optional import available
from glt.graphs.masks import Tensors
from glt.graphs.ties import FIXED, Ids, Label
from glt.pruning.narrowing import ACROSS_UNITS, Narrowing, tensors_of
from glt.system.randomness import seeded
from glt.training.model_spec import ModelSpec

OF_THE_INPUT = ("in_channels", "in_features", "num_features", "normalized_shape", "channels")
OF_THE_OUTPUT = ("out_channels", "out_features", "embedding_dim")


class Side(NamedTuple):
    """One dimension of one tensor."""

    name: str
    dim: int
    units: Ids  # of each place; 0 where it is fixed
    reads: bool  # a matrix product sums over it


class Units:
    """`run(module)` must give the outputs that have to stay as they are."""

    def __init__(self, module: Module, run: Callable[[Module], Tensor]) -> None:
        self.module, self.run = module, run
        self.groups: list[Ids] = []  # each is one hidden width, in single units or in heads
        self.unfollowed: list[str] = []  # the layers whose hidden width has to stay
        self.sides: list[Side] = []
        self._sizes: list[tuple[str, str, Ids]] = []
        if available("tracing"):
            self._trace()
        places = defaultdict(list)
        for side in self.sides:
            for unit in np.unique(side.units[side.units > 0]):
                places[unit].append((side.name, side.dim))
        by_place = defaultdict(list)
        for unit, where in places.items():
            by_place[tuple(where)].append(unit)
        for group in map(np.array, by_place.values()):
            if len(group) > 1 and self._can_lose(group[::3]):
                self.groups.append(group)
        self._name_unfollowed()

    @property
    def everything(self) -> Ids:
        return np.concatenate([FIXED[:0], *self.groups])

    def width(self, gone: Ids) -> int:
        """The hidden units that are left, with each of a head's counted."""
        left = np.setdiff1d(self.everything, gone)
        sizes = [
            np.bincount(s.units, minlength=left.max(initial=0) + 1)
            for s in self.sides
            if not s.reads
        ]
        return int(np.max([counts[left] for counts in sizes], axis=0).sum()) if len(left) else 0

    def without(self, gone: Ids) -> Narrowing:
        def places(units: Ids) -> list[int] | None:
            stays = ~np.isin(units, gone)
            return None if stays.all() else np.flatnonzero(stays).tolist()

        narrowing, shapes = Narrowing(), {k: t.dim() for k, t in tensors_of(self.module).items()}
        for side in self.sides:
            if (kept := places(side.units)) is not None:
                narrowing.kept.setdefault(side.name, [None] * shapes[side.name])[side.dim] = kept
        for name, attribute, units in self._sizes:
            layer = self.module.get_submodule(name)
            old = getattr(layer, attribute)
            if (kept := places(units)) is not None:
                new = [len(kept)] if isinstance(old, tuple) else len(kept)
                narrowing.sizes.setdefault(name, {})[attribute] = new
                if isinstance(layer, ACROSS_UNITS):
                    narrowing.norms[name] = kept
        return narrowing

    def _trace(self) -> None:
        from glt.accel.tracing import Tracer

        module = copy.deepcopy(self.module).eval()
        tensors = tensors_of(module)
        tracer, sizes, grids = Tracer(tensors), [], {}

        def before(layer: Module, _: Any) -> None:
            grids[layer] = len(tracer.ties.grids)

        def after(layer: Module, inputs: Any, output: Any) -> None:
            for attributes, value in ((OF_THE_INPUT, inputs), (OF_THE_OUTPUT, output)):
                value = value[0] if isinstance(value, tuple) and value else value
                for attribute in attributes if isinstance(value, Tensor) and value.dim() else ():
                    if vars(layer).get(attribute) in (value.size(-1), (value.size(-1),)):
                        sizes.append((names[layer], attribute, tracer.of(value)[-1]))
            for _, heads, _ in tracer.ties.grids[grids[layer] :][:1]:
                if getattr(layer, "heads", None) == len(heads):
                    sizes.append((names[layer], "heads", heads))

        names = {layer: name for name, layer in module.named_modules()}
        for layer in names:
            layer.register_forward_pre_hook(before)
            layer.register_forward_hook(after)
        with torch.no_grad(), tracer:
            outputs = self.run(module)
        tracer.ties.fix(*tracer.of(outputs))
        # A weight that only training or a decoder uses cannot be followed.
        unused = [name for name, tensor in tensors.items() if id(tensor) not in tracer.met]
        tracer.ties.fix(*(label for name in unused for label in tracer.of_weights[name]))
        classes, read = tracer.ties.classes(), {id(label) for label in tracer.read}

        def units(label: Label) -> Ids:
            return FIXED if label is None else classes[label]

        self._sizes = [(name, attribute, units(label)) for name, attribute, label in sizes]
        self.sides = [
            Side(name, dim, units(label), id(label) in read)
            for name, labels in tracer.of_weights.items()
            for dim, label in enumerate(labels)
        ]
        self._output_size = outputs.size(-1)

    @torch.no_grad()
    def _can_lose(self, gone: Ids) -> bool:
        """Does the narrow model give what the masked one does?"""
        narrowing, wide = self.without(gone), copy.deepcopy(self.module).eval()
        try:
            narrow = narrowing.narrow(wide)
            wide.load_state_dict(narrowing.widened(narrow, wide))
            ours, theirs = self.run(narrow), self.run(narrowing.masked(wide))
        except Exception:  # a width that is written into the code
            return False
        return ours.shape == theirs.shape and (ours - theirs).norm() <= 1e-5 * theirs.norm()

    def _name_unfollowed(self) -> None:
        """The matrices that make hidden values, none of which can go."""
        tensors, free = tensors_of(self.module), self.everything
        for name, tensor in tensors.items():
            sides = [side for side in self.sides if side.name == name]
            if isinstance(tensor, Parameter) and any(side.reads for side in sides):
                made = [side for side in sides if not side.reads]
                size = int(np.prod([tensor.size(side.dim) for side in made]))
                narrows = any(np.isin(side.units, free).any() for side in made)
                if not narrows and size > 8 and size % self._output_size:
                    self.unfollowed.append(name.removesuffix(".weight"))


def units_of(spec: ModelSpec) -> Units:
    def run(module: Module) -> Tensor:
        with seeded(0):
            return replace(spec.call, copies=True)(module, spec.probe.batch)

    return Units(spec.perturbed().module, run)


def squared_norms(units: Units, state: Tensors, reads: bool) -> np.ndarray:
    """The squared norm of each unit's outgoing weights if `reads`, else of its incoming ones."""
    total = np.zeros(max((side.units.max(initial=0) for side in units.sides), default=0) + 1)
    for side in units.sides:
        weight = state.get(side.name)
        if side.reads == reads and weight is not None and weight.dim() >= 2:
            along = weight.detach().double().movedim(side.dim, 0).flatten(1).square().sum(dim=1)
            np.add.at(total, side.units, along.numpy()[: len(side.units)])
    return total


def weakest(units: Units, state: Tensors, gone: Ids, share_left: float) -> Ids:
    """`gone` and more, until each group has that share left: those with the least ‖in‖·‖out‖."""
    worth = squared_norms(units, state, reads=True) * squared_norms(units, state, reads=False)
    worth[gone] = -1
    ranked = [group[np.argsort(-worth[group], kind="stable")] for group in units.groups]
    return np.concatenate(
        [gone[:0], *(ranking[max(1, round(share_left * len(ranking))) :] for ranking in ranked)]
    )


@torch.no_grad()
def without_unread(spec: ModelSpec) -> Narrowing:
    """Removes the units whose outgoing weights are all zero, if the outputs stay the same."""
    module, units = spec.module, units_of(spec)
    out, gone = squared_norms(units, dict(module.state_dict()), reads=True), units.everything[:0]
    expected = units.run(module)
    for group in units.groups:
        more = np.concatenate([gone, group[out[group] == 0][: len(group) - 1]])
        found = units.run(units.without(more).narrow(module))  # a norm would still have read them
        gone = more if (found - expected).norm() <= 1e-6 * expected.norm() else gone
    return units.without(gone)
