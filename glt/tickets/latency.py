"""Measured time and size of an inference."""

import copy
import statistics
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch_geometric.data import Data

from glt.accel.optional import SPARSE_FEATURES
from glt.graphs.attributes import map_tensors
from glt.graphs.batch import Batch
from glt.models.calling import Call
from glt.system.compiling import clock
from glt.system.memory import memory_limit
from glt.system.randomness import seeded
from glt.tickets.compact import compacted
from glt.tickets.program import loaded, on_tensors
from glt.training.bound_model import BoundModel, SparseFeatures
from glt.training.model_spec import ModelSpec
from glt.training.trial import Trial

SECONDS, FEWEST_TURNS, MOST_BATCHES = 0.25, 3, 8
COPIES = 8  # of a row for each arc, with room to spare
LONG_MS = 2000  # from which one call is enough


def size_in_bytes(module: Module) -> int:
    return sum(tensor.nbytes for tensor in (*module.parameters(), *module.buffers()))


@torch.no_grad()
def latencies(trial: Trial, models: list[tuple[Module, Tensor]]) -> list[float]:
    """The median milliseconds for the whole graph, of each module on its edges, timed in turns.

    All are compact, and get sparse features in sparse form. Of many batches, a few stand for all.
    """
    device, shortcuts, call = trial.settings.device, trial.spec.shortcuts, trial.spec.call
    if trial.settings.fanout:
        nets = [trial.bind(module, trial.task.visible, edges) for module, edges in models]
        return _in_turns(list(map(_exact_timer, nets)))
    data = copy.copy(trial.task.visible).to(device)
    features = SparseFeatures(data)

    def as_stored(x: Tensor) -> Tensor:
        with warnings.catch_warnings(action="ignore"):  # "CSR support is in beta"
            return x.to_sparse_csr() if SPARSE_FEATURES in shortcuts and features.of(x) else x

    def timer(module: Module, edges: Tensor) -> Callable[[], float]:
        compact = compacted(copy.deepcopy(module).to(device), shortcuts)

        def prepared(batch: Batch) -> Callable[[], object]:
            args, keywords = map_tensors(as_stored, call.arguments(batch))
            return lambda: call.run(compact, args, keywords, batch)[:1].cpu()  # waits for a GPU

        (milliseconds := _timer(trial, data, edges, prepared))()  # prepares the graph
        return milliseconds

    with seeded(0):
        return _in_turns([timer(*model) for model in models])


def can_time_programs(trial: Trial) -> bool:
    """On a CPU, if the whole graph goes in one call, with room for stock PyG's messages."""
    widest = max(size for weight in trial.spec.module.parameters() for size in weight.shape)
    fits = COPIES * 4 * widest * trial.task.visible.num_edges < memory_limit("cpu")
    return fits and trial.settings.device == "cpu" and not trial.settings.fanout


@torch.no_grad()
def served_latencies(
    trial: Trial, original: Module, programs: list[tuple[bytes, Tensor]]
) -> list[float]:
    """The original's milliseconds at its best in stock PyG, then each program's on its edges."""
    _, arguments_of = on_tensors(trial.spec)
    call = _on_csr_if_equal(trial.spec.with_module(original))

    def of_original(batch: Batch) -> Callable[[], object]:
        return partial(call.run, original, *call.arguments(batch.with_dense_features), batch)

    def of_program(program: Module, batch: Batch) -> Callable[[], object]:
        args, keywords = arguments_of(batch.with_dense_features)
        return partial(program, *args, **keywords)

    forms: list[Any] = [(torch.ones_like(programs[0][1]), of_original)]
    forms += [(edges, partial(of_program, loaded(p).module())) for p, edges in programs]
    with seeded(0), warnings.catch_warnings(action="ignore"):
        return _in_turns([_timer(trial, trial.task.visible, *form) for form in forms])


def _on_csr_if_equal(spec: ModelSpec) -> Call:
    batch, by_csr = spec.probe.batch, spec.call.renamed("edge_index", "adj_t")
    with suppress(Exception), warnings.catch_warnings(action="ignore"):  # few layers take one
        if replace(spec, call=by_csr).try_on(batch).allclose(spec.try_on(batch), atol=1e-4):
            return by_csr
    return spec.call


def _timer(
    trial: Trial, data: Data, edges: Tensor, prepared: Callable[[Batch], Callable[[], object]]
) -> Callable[[], float]:
    sampler = trial.task.sampler(data, trial.whole.pairing, edges, trial.settings)
    batches = list(islice(sampler.everything(), MOST_BATCHES))
    scale = 1000 * sampler.num_rows / sum(len(batch.items) for batch in batches)
    calls = list(map(prepared, batches))

    def milliseconds() -> float:
        began = time.perf_counter()
        for call in calls:
            call()
        return scale * (time.perf_counter() - began)

    return milliseconds


def _exact_timer(net: BoundModel) -> Callable[[], float]:
    next(net.sampler.exactly(None, bool(net.layers)))  # prepares the graph

    def milliseconds() -> float:
        began = clock()
        with seeded(0):
            net.all_outputs()
        return 1000 * (clock() - began)

    return milliseconds


def _in_turns(timers: list[Callable[[], float]]) -> list[float]:
    def warm(timer: Callable[[], float]) -> float:
        return first if (first := timer()) > LONG_MS else min(first, timer())

    turns, end = [list(map(warm, timers))], time.perf_counter() + SECONDS * len(timers)
    while max(turns[0]) < LONG_MS and (len(turns) < FEWEST_TURNS or time.perf_counter() < end):
        turns.append(list(map(warm, timers)))
    return [round(statistics.median(times), 4) for times in zip(*turns, strict=True)]
