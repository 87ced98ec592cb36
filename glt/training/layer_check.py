"""Whether a sampled model gives the same outputs when its layers are run for some nodes only."""

import copy
from dataclasses import replace
from itertools import islice, pairwise
from typing import Any

import torch
from torch import Tensor

from glt.engines.base import Model
from glt.engines.torch.on_graph import OnGraph
from glt.settings import Training
from glt.shortcuts.by_layers import BY_LAYERS, TRIMMED
from glt.shortcuts.dropout import NoDropout
from glt.shortcuts.quickened import QUICK_DROPOUT
from glt.system.randomness import seeded
from glt.training.probe import Probe, shaken

FEW_ARCS = 200  # in a chunk, so that a layer which looks past its neighbours shows it


@torch.no_grad()
def safe_layer_shortcuts(model: Model, probe: Probe, settings: Training) -> tuple[str, ...]:
    hops, layers, count = len(settings.fanouts), 0, probe.pairing.num_edges
    trial = replace(settings, fanout=",".join(["2"] * hops), device="cpu", batch_size=2)
    kind = probe.task.sampler_for(settings)
    sampler = kind(probe.task.visible, probe.pairing, torch.arange(count) % 3 > 0, trial)
    with seeded(0):
        module = shaken(model.module)
        batches = list(islice(sampler.everything(True, model.call.scores_pairs), 30))

    def bound(*more: str) -> Any:
        usual = tuple(name for name in model.shortcuts if name != QUICK_DROPOUT)
        own = model._replace(module=copy.deepcopy(module), shortcuts=usual + more)
        return OnGraph(own, sampler)

    def is_exact() -> bool:
        nets = bound(), bound(BY_LAYERS)
        nonlocal layers
        nets[1].layers.chunk = FEW_ARCS
        agree, layers = _agree(*(net.all_outputs() for net in nets)), nets[1].layers.calls
        return agree and layers > 0

    def can_be_trimmed() -> bool:
        batch = next(
            b for b in batches if b.blocks and all(x < y for x, y in pairwise(b.blocks.reach))
        )
        for training in (False, True):
            nets = bound(BY_LAYERS), bound(BY_LAYERS, TRIMMED)
            for net in nets:
                net.model.train(training)
            with NoDropout():
                if not _agree(*(net(batch) for net in nets)):
                    return False
        return True

    found: list[str] = []
    for name, holds in ((BY_LAYERS, is_exact), (TRIMMED, can_be_trimmed)):
        try:
            with seeded(0):
                if not holds():
                    break
        except Exception:  # the model runs as written, and then any error is its own
            break
        found.append(name)
    # A deeper model reads the farthest nodes' outputs, which would lack all their neighbours.
    return tuple(found) if layers <= hops or TRIMMED in found else ()


def _agree(theirs: Tensor, ours: Tensor) -> bool:
    return ours.shape == theirs.shape and bool((ours - theirs).norm() <= 1e-5 * theirs.norm())
