"""Controls: a ticket retrained with one ingredient taken away, to show whether it mattered."""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import Module

from glt.errors import GltError
from glt.graphs.masks import Masks, all_weights
from glt.models.calling import NeedsEdges
from glt.pruners.teacher import teach
from glt.pruning.rule import at_random
from glt.pruning.state import RoundStart, State
from glt.pruning.units import units_of, weakest
from glt.runs.config import Row
from glt.system.randomness import derive_seed, generator_for, seeded
from glt.training.model_source import draw_anew
from glt.training.trial import Outcome, Trial

COPIED = ("dataset", "model", "pruner", "seed", "round", "graph_sparsity", "weight_sparsity")
SHARES = 1024  # steps in which a user's model is narrowed


class Controls:
    """Of one seed, whose first round has this `start`."""

    def __init__(self, start: RoundStart) -> None:
        self.trial, self.dense = start.trial, State(start, "controls").dense

    def rows(self, masks: Masks, ticket: Row) -> list[Row]:
        """They carry the sparsities of the ticket that they control."""
        outcomes = dict(_without_an_ingredient(self.trial, masks, ticket["round"]))
        if self.trial.classifies_nodes and not self.trial.user.fit:
            outcomes["self-trained"] = self._self_trained
        return [
            {key: ticket[key] for key in (*COPIED, "metric")}
            | {"control": name, "val_score": outcome.val_score, "test_score": outcome.test_score}
            for name, outcome in outcomes.items()
        ]

    @cached_property
    def _self_trained(self) -> Outcome:
        """What `guided`'s teacher is worth with no sparsity."""
        targets = self.dense.once("teacher", teach)
        return self.trial.train(self.trial.dense, targets=targets, distillation=None)


def _without_an_ingredient(
    trial: Trial, masks: Masks, round_: int
) -> Iterator[tuple[str, Outcome]]:
    generator = generator_for(trial.seed, round_, "controls")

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
    for control, (runner, variant, start) in variants.items():
        with suppress(NeedsEdges):  # such a model has no score without them
            yield control, runner.train(variant, start)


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
    return Trial(trial.spec.with_module(module), trial.task, trial.user, None, trial.distillation)
