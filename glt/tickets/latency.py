"""Timing several forms of a model side by side."""

import statistics
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import torch
from torch.nn import Module

from glt.graphs.batch import Batch
from glt.models.calling import Call
from glt.system.compiling import clock
from glt.system.randomness import seeded
from glt.tickets.program import loaded, on_tensors
from glt.training.model_spec import ModelSpec

SECONDS, FEWEST_TURNS = 0.25, 3
LONG_MS = 500  # from which one turn is enough

Work = Callable[[], object]
# From a batch to the call that scores it, so that preparing the arguments is not timed.
Form = Callable[[Batch], Work]


def size_in_bytes(module: Module) -> int:
    return sum(tensor.nbytes for tensor in (*module.parameters(), *module.buffers()))


def in_stock_pyg(spec: ModelSpec, call: Call | None = None) -> Form:
    module, how = spec.load(), call or spec.call
    return lambda batch: partial(how.run, module, *how.arguments(batch.with_dense_features), batch)


def as_exported(spec: ModelSpec, program: bytes) -> Form:
    module, (_, arguments_of) = loaded(program).module(), on_tensors(spec)

    def prepared(batch: Batch) -> Work:
        args, keywords = arguments_of(batch.with_dense_features)
        return partial(module, *args, **keywords)

    return prepared


def on_csr_if_equal(spec: ModelSpec) -> Call:
    batch, by_csr = spec.probe.batch, spec.call.renamed("edge_index", "adj_t")
    with suppress(Exception), warnings.catch_warnings(action="ignore"):  # few layers take one
        if replace(spec, call=by_csr).try_on(batch).allclose(spec.try_on(batch), atol=1e-4):
            return by_csr
    return spec.call


def timer_of(calls: list[Work], factor: float = 1) -> Callable[[], float]:
    """A function that makes the calls, and gives their milliseconds times the `factor`."""

    def milliseconds() -> float:
        began = clock()
        for call in calls:
            call()
        return 1000 * factor * (clock() - began)

    return milliseconds


@torch.no_grad()
def in_turns(*timers: Callable[[], float]) -> list[float]:
    """The median of each, which a busy moment then touches alike."""

    def warm(timer: Callable[[], float]) -> float:
        return min(timer(), timer())  # a call on fresh memory can take three times as long

    with seeded(0), warnings.catch_warnings(action="ignore"):
        turns, end = [list(map(warm, timers))], time.perf_counter() + SECONDS * len(timers)
        while max(turns[0]) < LONG_MS and (len(turns) < FEWEST_TURNS or time.perf_counter() < end):
            turns.append(list(map(warm, timers)))
    return [round(statistics.median(times), 4) for times in zip(*turns, strict=True)]
