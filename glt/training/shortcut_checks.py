"""Which shortcuts a model gets: those that it uses, and that leave its results as they were."""

from contextlib import nullcontext, suppress
from dataclasses import replace
from itertools import islice, pairwise
from statistics import median_high
from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn.models.rev_gnn import InvertibleModule

from glt.accel.optional import (
    ACTIVATIONS,
    BY_LAYERS,
    INSIDE_FIT,
    QUICK_DROPOUT,
    SHORTCUTS,
    SPARSE_FEATURES,
    TRIMMED,
    available,
)
from glt.system.randomness import seeded
from glt.training.bound_model import SparseFeatures
from glt.training.model_spec import ModelSpec
from glt.training.probe import perturbed

# Relative errors. Rounding can put a unit on the other side of a ReLU, which moves a gradient more.
OUTPUTS, GRADIENTS = 1e-5, 2e-2
FEW_UNITS = 400_000  # below which a pass over memory costs less than the calls that would save it
FEW_ARCS = 200  # in a chunk, so that a layer which looks past its neighbours shows it


def safe_shortcuts(spec: ModelSpec) -> tuple[str, ...]:
    """Each is exact by construction, but a model can get round that, so each is also tried."""
    # A reversible layer frees the memory of tensors that a shortcut may still hold.
    is_reversible = any(
        isinstance(m, InvertibleModule) and not m.disable for m in spec.module.modules()
    )
    if is_reversible or not available("shortcuts"):
        return ()
    from glt.accel.shortcuts import NoDropout

    spec, features = spec.perturbed(), SparseFeatures(spec.probe.task.visible)

    def run(
        allowed: tuple[str, ...], training: bool, dropout: bool
    ) -> tuple[list[Tensor], set[str]]:
        net = spec.with_shortcuts(allowed).bind(features=features)
        net.module.train(training)
        with seeded(0), torch.set_grad_enabled(training), nullcontext() if dropout else NoDropout():
            outputs = net(spec.probe.batch)
            if outputs.requires_grad:
                net.backward(outputs, torch.randn_like(outputs))
        gradients = [p.grad.to_dense() for p in net.module.parameters() if p.grad is not None]
        return [outputs.detach(), *gradients], net.shortcuts.used if net.shortcuts else set()

    def results(allowed: tuple[str, ...]) -> list[Tensor]:
        drawn_as_usual = tuple(name for name in allowed if name != QUICK_DROPOUT)
        return [t for training in (False, True) for t in run(drawn_as_usual, training, False)[0]]

    # A changed input would be changed for the sparse form too.
    wanted = [name for name in SHORTCUTS if not (spec.call.copies and name == SPARSE_FEATURES)]
    if _units_in_a_layer(spec) < FEW_UNITS:
        wanted.remove(ACTIVATIONS)
    expected = None if spec.built_in else results(())
    for left_out in (None, *wanted):
        allowed = tuple(name for name in wanted if name != left_out)
        try:
            used = run(allowed, training=True, dropout=True)[1]
            if expected is None or _agree(results(allowed), expected):
                return tuple(name for name in allowed if name in used)
        except Exception:  # the model runs as written, and then any error is its own
            continue
    return ()


def _units_in_a_layer(spec: ModelSpec) -> float:
    """Over all the nodes of a step."""
    task = spec.probe.whole
    graphs = int(task.data.batch[-1]) + 1 if task.holds_out_graphs else 1
    width = median_high([len(p) for p in spec.module.parameters() if p.dim() == 2] or [0])
    return width * task.data.num_nodes * min(1, spec.settings.batch_size / graphs)


@torch.enable_grad()
def safe_inside_fit(spec: ModelSpec) -> tuple[str, ...]:
    """There the backward pass has no shortcuts, which a checkpointed layer would notice."""
    if not spec.shortcuts:
        return ()
    from glt.accel.inside_fit import quicken

    spec = spec.perturbed()
    usual = spec.bind(features=SparseFeatures(spec.probe.task.visible))
    inside, results = spec.with_shortcuts(()).bind(), []
    with suppress(Exception):  # the model then runs as written, and any error is its own
        quicken(inside.module, spec.shortcuts)
        for net in (inside, usual):
            net.module.train()
            with seeded(0):
                net.backward(outputs := net(spec.probe.batch), torch.randn_like(outputs))
            gradients = [p.grad.to_dense() for p in net.module.parameters() if p.grad is not None]
            results.append([outputs.detach()] * 2 + gradients)
    return (INSIDE_FIT,) if len(results) == 2 and _agree(*results) else ()


def _agree(ours: list[Tensor], theirs: list[Tensor]) -> bool:
    """The two outputs come first, and then the gradients."""
    if [t.shape for t in ours] != [t.shape for t in theirs]:
        return False
    sizes = [float(t.norm()) for t in theirs]
    # Some gradients are zero but for rounding, as a bias's is before batch norm.
    floor = max(sizes[2:], default=0) / 1000
    allowed = [OUTPUTS * size for size in sizes[:2]] + [
        GRADIENTS * max(s, floor) for s in sizes[2:]
    ]
    return all((a - b).norm() <= most for a, b, most in zip(ours, theirs, allowed, strict=True))


@torch.no_grad()
def safe_layer_shortcuts(spec: ModelSpec) -> tuple[str, ...]:
    """For sampled training: can its layers be run for some nodes only, with the same outputs?"""
    if not available("shortcuts"):
        return ()
    from glt.accel.shortcuts import NoDropout

    probe, hops = spec.probe, len(spec.settings.fanouts)
    small = replace(spec.settings, fanout=",".join(["2"] * hops), device="cpu", batch_size=2)
    edges = torch.arange(probe.pairing.num_edges) % 3 > 0
    sampler = probe.task.sampler_for(small)(probe.task.visible, probe.pairing, edges, small)
    with seeded(0):
        spec = spec.with_module(perturbed(spec.module))
        batches = list(islice(sampler.everything(True, spec.call.scores_pairs), 30))

    def bound(*more: str) -> Any:
        usual = tuple(name for name in spec.shortcuts if name != QUICK_DROPOUT)
        return spec.with_shortcuts(usual + more).bind(sampler)

    def trimming_is_exact(training: bool) -> bool:
        grows = (b for b in batches if b.blocks and all(x < y for x, y in pairwise(b.blocks.reach)))
        batch, nets = next(grows), (bound(BY_LAYERS), bound(BY_LAYERS, TRIMMED))
        for net in nets:
            net.module.train(training)
        with NoDropout():
            return _close(*(net(batch) for net in nets))

    found: tuple[str, ...] = ()
    with seeded(0), suppress(Exception):  # the model then runs as written, and any error is its own
        chunked = bound(BY_LAYERS)
        chunked.layers.chunk = FEW_ARCS
        if not (_close(bound().all_outputs(), chunked.all_outputs()) and chunked.layers.calls):
            return ()
        # A deeper model reads the farthest nodes' outputs, which would lack all their neighbours.
        found = (BY_LAYERS,) if chunked.layers.calls <= hops else ()
        if trimming_is_exact(False) and trimming_is_exact(True):
            found = (BY_LAYERS, TRIMMED)
    return found


def _close(theirs: Tensor, ours: Tensor) -> bool:
    return ours.shape == theirs.shape and bool((ours - theirs).norm() <= 1e-5 * theirs.norm())
