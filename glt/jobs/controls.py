"""Controls: a ticket retrained with one ingredient taken away, to show whether it mattered."""

from bisect import bisect_right
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import Module

from glt.errors import GltError
from glt.graphs.masks import Masks, all_weights
from glt.models.calling import NeedsEdges
from glt.pruning.rule import at_random
from glt.pruning.units import units_of, weakest
from glt.runs.config import Row
from glt.system.randomness import derive_seed, generator_for, seeded
from glt.training.model_source import draw_anew
from glt.training.trial import Trial

COPIED = ("dataset", "model", "pruner", "seed", "round", "graph_sparsity", "weight_sparsity")
SHARES = 1024  # steps in which a user's model is narrowed


def train_controls(trial: Trial, masks: Masks, ticket: Row) -> list[Row]:
    """Rows carry the sparsities of the ticket that they control."""
    generator = generator_for(trial.seed, ticket["round"], "controls")

    def shuffled(mask: Tensor) -> Tensor:
        return mask.flatten()[torch.randperm(mask.numel(), generator=generator)].view_as(mask)

    other_seed = derive_seed(trial.seed, "fresh initialisation")
    fresh = trial.spec.fresh_weights(trial.task, other_seed)
    # A matrix of zeros, or an identity, is the same at every draw.
    same = [name for name in masks.weights if torch.equal(fresh[name], trial.initial[name])]
    if any(len(fresh[name].unique()) > 2 for name in same):
        raise GltError(
            f"The fresh-init control needs new weights for {trial.spec.source.name}, and some "
            "stayed the same. Give the module a reset_parameters(), or pass a factory that builds "
            "it anew."
        )
    random_weights = {name: shuffled(mask) for name, mask in masks.weights.items()}
    # In an inductive search, new nodes' edges are pruned at random too.
    by_chance = trial.with_edge_rule(at_random(trial.seed))
    variants = {
        "fresh-init": (trial, masks, fresh),
        "random-edges": (
            by_chance if trial.edge_rule else trial,
            masks._replace(edges=shuffled(masks.edges)),
            None,
        ),
        "random-weights": (trial, masks._replace(weights=random_weights), None),
        "no-edges": (by_chance, masks._replace(edges=torch.zeros_like(masks.edges)), None),
    }
    if narrow := narrow_trial(trial, masks.num_weights):
        variants["narrow"] = (narrow, narrow.dense, None)
    rows = []
    for control, (runner, variant, start) in variants.items():
        try:
            outcome = runner.train(variant, start)
        except NeedsEdges:
            continue  # such a model has no score without them
        scores = {"val_score": outcome.val_score, "test_score": outcome.test_score}
        rows.append(
            {key: ticket[key] for key in (*COPIED, "metric")} | {"control": control} | scores
        )
    return rows


def narrow_trial(trial: Trial, weights: int) -> Trial | None:
    """The widest with at most so many weights, or None if even one unit a layer has more."""
    built_in, settings = trial.spec.built_in, trial.settings
    units = None if built_in else units_of(trial.spec)

    def module_of(size: int) -> Module:
        if units is None:
            return trial.spec.for_seed(
                trial.task, trial.seed, replace(settings, hidden=size)
            ).module
        gone = weakest(units, trial.initial, units.everything[:0], size / SHARES)
        return units.without(gone).narrow(trial.spec.module)

    def count(size: int) -> int:
        return sum(mask.numel() for mask in all_weights(module_of(size)).values())

    sizes = range(1, 1 + (settings.hidden if built_in else SHARES))
    if not (size := bisect_right(sizes, weights, key=count)):
        return None
    module = module_of(size)
    if not built_in:
        with seeded(trial.seed):
            draw_anew(module)
    return Trial(trial.spec.with_module(module), trial.task, trial.user)
