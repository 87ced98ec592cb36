"""Measured time and size of an inference."""

import copy
import statistics
import time
import warnings
from collections.abc import Callable
from itertools import islice
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from glt.accel.optional import SPARSE_FEATURES
from glt.graphs.attributes import map_tensors
from glt.system.compiling import clock
from glt.system.randomness import seeded
from glt.tickets.compact import compacted
from glt.training.bound_model import BoundModel, SparseFeatures
from glt.training.trial import Trial

SECONDS, FEWEST_TURNS, MOST_BATCHES = 0.25, 3, 8
LONG_MS = 2000  # from which one call is enough


def size_in_bytes(module: Module) -> int:
    return sum(tensor.nbytes for tensor in (*module.parameters(), *module.buffers()))


@torch.no_grad()
def latencies(trial: Trial, models: list[tuple[Module, Tensor]]) -> list[float]:
    """The median milliseconds for the whole graph, of each module on its edges, timed in turns.

    All are compact, and get sparse features in sparse form. Of many batches, a few stand for all.
    """
    device, shortcuts = trial.settings.device, trial.spec.shortcuts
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
        sampler = trial.task.sampler(data, trial.whole.pairing, edges, trial.settings)
        batches = list(islice(sampler.everything(), MOST_BATCHES))
        scale = 1000 * sampler.num_rows / sum(len(batch.items) for batch in batches)
        calls: list[Any] = [
            (*map_tensors(as_stored, trial.spec.call.arguments(one)), one) for one in batches
        ]

        def milliseconds() -> float:
            began = time.perf_counter()
            for arguments in calls:
                trial.spec.call.run(compact, *arguments).flatten()[
                    :1
                ].cpu()  # which waits for a GPU
            return scale * (time.perf_counter() - began)

        milliseconds()  # prepares the graph
        return milliseconds

    with seeded(0):
        return _in_turns([timer(*model) for model in models])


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
