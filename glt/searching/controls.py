"""Controls: a ticket retrained with one ingredient taken away, to show whether it mattered."""

import copy

import torch
from torch import Tensor

from glt.engines.base import Masks
from glt.errors import GltError
from glt.models.calling import NeedsEdges
from glt.pruning.rule import at_random
from glt.runs.store import Row
from glt.searching.narrow import narrow_trial
from glt.system.randomness import derive_seed, generator_for
from glt.training.trial import Trial

COPIED = ("dataset", "model", "pruner", "seed", "round", "graph_sparsity", "weight_sparsity")


def train_controls(trial: Trial, masks: Masks, ticket: Row) -> list[Row]:
    """Rows carry the sparsities of the ticket that they control."""
    generator = generator_for(trial.seed, ticket["round"], "controls")

    def shuffled(mask: Tensor) -> Tensor:
        return mask.flatten()[torch.randperm(mask.numel(), generator=generator)].view_as(mask)

    other_seed = derive_seed(trial.seed, "fresh initialisation")
    fresh = trial.model.reinitialised(trial.task, trial.settings, other_seed).state_dict()
    # A matrix of zeros, or an identity, is the same at every draw.
    same = [name for name in masks.weights if torch.equal(fresh[name], trial.initial[name])]
    if any(len(fresh[name].unique()) > 2 for name in same):
        raise GltError(
            f"The fresh-init control needs new weights for {trial.model.name}, and some stayed "
            "the same. Give the module a reset_parameters(), or pass a factory that builds it anew."
        )
    random_weights = {name: shuffled(mask) for name, mask in masks.weights.items()}
    # Edges that arrive after an inductive training go as the control's own do.
    by_chance = copy.copy(trial)
    by_chance.edge_rule = at_random(trial.seed)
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
    for control, (own, variant, start) in variants.items():
        try:
            outcome = own.train(variant, start)
        except NeedsEdges:
            continue  # such a model has no score without them
        scores = {"val_score": outcome.val_score, "test_score": outcome.test_score}
        rows.append(
            {key: ticket[key] for key in (*COPIED, "metric")} | {"control": control} | scores
        )
    return rows
