"""The time that a compression's models will take once they are exported and served."""

import math
import warnings
from functools import cached_property
from typing import Any

from glt.accel.optional import PRODUCTS
from glt.errors import GltError
from glt.pruning.rule import ArcRule
from glt.tickets.latency import Form, as_exported, in_stock_pyg, in_turns
from glt.tickets.program import as_program
from glt.tickets.workloads import WORKLOADS, Timer
from glt.training.model_spec import ModelSpec
from glt.training.trial import Trial

CLEARLY = 0.85  # of the time, which noise does not reach


class Serving:
    def __init__(self, trial: Trial, reference: ModelSpec, workload: str) -> None:
        self.reference, self.workload = reference, WORKLOADS[workload](trial, reference)
        self._forms: dict[Any, Form | None] = {}
        self._times: dict[Any, float] = {}

    @cached_property
    def program(self) -> bytes | GltError:
        """The reference's, or why there is none."""
        return program_of(self.reference)

    def warn_if_there_is_no_program(self) -> None:
        if isinstance(self.program, GltError):
            warnings.warn(f"The result will have no .pt2 or .onnx. {self.program}", stacklevel=1)

    @property
    def times_programs(self) -> bool:
        makes_messages = PRODUCTS not in self.reference.shortcuts
        return self.workload.fits(makes_messages) and isinstance(self.program, bytes)

    def latency(self, spec: ModelSpec, rule: ArcRule | None) -> float:
        key = _shape_of(spec), int(self.workload.edges_under(rule).sum())
        if key not in self._times:
            (self._times[key],) = in_turns(self._timer(spec, rule))
        return self._times[key]

    def original_ms(self) -> float:
        timer = self.workload.originals().get("original_ms")
        return in_turns(timer)[0] if timer else math.inf

    def pays(self, spec: ModelSpec, rule: ArcRule) -> bool:
        """Do fewer edges save more time than it takes to remove them?"""
        thinned, whole = self._timer(spec, rule), self._timer(spec, None)
        if self.workload.thins_once:  # then a smaller stored graph is worth it, at no cost in time
            return not _is_faster(whole, thinned)
        return _is_faster(thinned, whole)

    def is_faster(self, spec: ModelSpec, other: ModelSpec, rule: ArcRule | None) -> bool:
        return _is_faster(self._timer(spec, rule), self._timer(other, rule))

    def compare(
        self, spec: ModelSpec, rule: ArcRule | None, program: bytes | GltError
    ) -> dict[str, Any]:
        """This very program in turns with the reference's, and with the original module."""
        is_exported = self.times_programs and isinstance(program, bytes)
        models = (self.reference, self.program, None), (spec, program, rule)
        timers = self.workload.originals()
        for name, (model, content, its_rule) in zip(("before_ms", "after_ms"), models, strict=True):
            timers[name] = self.workload.timer(
                model, self._form(model, content if is_exported else None), its_rule
            )
        timed = "in stock PyG" if self.workload.fits(makes_messages=True) else "compact"
        times = dict(zip(timers, in_turns(*timers.values()), strict=True))
        return times | self.workload.notes(rule) | {"timed": "exported" if is_exported else timed}

    def _form(self, spec: ModelSpec, program: bytes | GltError | None) -> Form | None:
        if isinstance(program, bytes):
            return as_exported(spec, program)
        return in_stock_pyg(spec) if self.workload.fits(makes_messages=True) else None

    def _timer(self, spec: ModelSpec, rule: ArcRule | None) -> Timer:
        """Models of one shape take the same time, so each shape is exported once."""
        if (shape := _shape_of(spec)) not in self._forms:
            program = None
            if self.times_programs:
                program = self.program if spec.module is self.reference.module else program_of(spec)
            self._forms[shape] = self._form(spec, program)
        return self.workload.timer(spec, self._forms[shape], rule)


def program_of(spec: ModelSpec) -> bytes | GltError:
    try:
        return as_program(spec.with_module(spec.load()))
    except GltError as error:
        return error


def _is_faster(timer: Timer, other: Timer) -> bool:
    return is_clearly_less(*in_turns(timer, other))


def is_clearly_less(ms: float, other_ms: float) -> bool:
    return ms < CLEARLY * other_ms


def _shape_of(spec: ModelSpec) -> tuple[Any, ...]:
    return tuple(weight.shape for weight in spec.module.parameters())
