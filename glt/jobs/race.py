"""`--model auto`: recipes train one after another, and validation drops those that fall behind."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from torch import Tensor

from glt.errors import GltError
from glt.graphs.features import NARROWEST, SPARSE_BELOW, count_non_zeros
from glt.jobs.setup import Setup
from glt.models.recipes import PLAIN, YARDSTICK, Recipe
from glt.runs.winner import PairedError
from glt.system.randomness import derive_seed
from glt.training.engine_choice import engine_named
from glt.training.trial import Trial

# Of `epoch_cost`: about two minutes on two cores. It is work, so that every machine chooses alike.
BUDGET = 5e12
SPARED = 3  # the whole trainings may cost so many budgets, since most end early
LEAST_SHARE, FEWEST = 0.15, 3  # of a training's epochs; recipes
WINDOW, HOPE = 0.15, 3  # the share of the epochs over which a pace is taken; windows of it to come
AS_GOOD = 0.002
ATTENTION = 1000  # what an arc's attention costs
LUCK = 1.5  # standard errors, by which the best of ten equal models is ahead on average


class Entrant(NamedTuple):
    recipe: Recipe
    score: float
    epochs: int
    cost: float  # of a whole training
    spent: float
    predictions: Tensor  # for the validation items


def race(setup: Setup, seed: int, tick: Callable[[], object]) -> dict[str, Any]:
    """The chosen recipe, and every entrant's validation score. No test label is read."""
    setups, errors = [], []
    for recipe in setup.recipes:
        try:
            setups.append((recipe, setup.with_recipe(recipe)))
        except GltError as error:  # it may not fit in memory, or not take negative weights
            errors.append(error)
    costs = [epoch_cost(own) * own.training.epochs for _, own in setups]
    share = min(1, max(LEAST_SHARE, SPARED * BUDGET / sum(costs)))
    entrants: list[Entrant] = []
    for cost, (recipe, own) in zip(costs, setups, strict=True):
        if len(entrants) >= FEWEST and sum(entrant.spent for entrant in entrants) > BUDGET:
            break
        trial = own.trial(seed, own.config)
        rivals = [e.score for e in entrants if YARDSTICK not in (e.recipe, recipe)]
        try:
            entrants.append(_run(recipe, trial, share, rivals, cost))
        except GltError as error:  # it diverged
            errors.append(error)
        tick()
    sign = trial.objective.sign
    entrants.sort(key=lambda entrant: -sign * entrant.score)
    if not (gnns := [entrant for entrant in entrants if entrant.recipe != YARDSTICK]):
        raise errors[0]
    winner = _winner(gnns, trial)
    table = [{"recipe": e.recipe, "val_score": e.score, "epochs": e.epochs} for e in entrants]
    mlp = [e for e in entrants if e.recipe == YARDSTICK]
    helps = not mlp or _lead(gnns[0], mlp[0], trial) > 1
    return {"recipe": winner.recipe, "entrants": table, "graph_helps": helps, "share": share}


def _run(recipe: Recipe, trial: Trial, share: float, rivals: list[float], cost: float) -> Entrant:
    epochs, sign = math.ceil(share * trial.settings.epochs), trial.objective.sign
    window, leader = max(5, round(WINDOW * epochs)), max((sign * s for s in rivals), default=None)
    best: list[float] = []

    def is_dropped(epoch: int, loss: float, score: float) -> bool:
        best.append(max([*best[-1:], sign * score]))
        if epoch <= window:
            return False
        hope = best[-1] + (best[-1] - best[-1 - window]) * min(HOPE, (epochs - epoch) / window)
        has_stalled = epoch > 2 * window and best[-1] == best[-1 - 2 * window]
        return has_stalled or leader is not None and hope < leader

    # Other weights than the dense run's, which the choice would otherwise flatter.
    seed, edges = derive_seed(trial.seed, "race"), trial.dense.edges
    how = replace(trial.scoring_recipe(edges), epochs=epochs, seed=seed, on_epoch=is_dropped)
    state, score = trial.engine.fit(trial.spec.fresh_weights(trial.task, seed), trial.dense, how)
    (predictions,) = trial.predict(state, edges, "val_mask")
    if not (math.isfinite(score) and predictions.isfinite().all()):
        raise GltError("No model gave a finite validation score. Check the features and metric.")
    return Entrant(
        recipe, float(score), len(best), cost, cost * len(best) / trial.settings.epochs, predictions
    )


def _winner(ranked: list[Entrant], trial: Trial) -> Entrant:
    """The cheapest of those as good as the best, if it beats the plain model by more than noise."""
    margin = AS_GOOD * (1 if trial.objective.sign > 0 else ranked[0].score)
    near = (entrant for entrant in ranked if abs(entrant.score - ranked[0].score) <= margin)
    winner = min(near, key=lambda entrant: entrant.cost)
    plain = next((entrant for entrant in ranked if entrant.recipe == PLAIN), winner)
    return winner if _lead(ranked[0], plain, trial) > LUCK else plain


def _lead(ours: Entrant, theirs: Entrant, trial: Trial) -> float:
    """In standard errors of the difference."""
    error = PairedError(trial.objective, theirs.predictions, trial.task.labels("val_mask"))
    return trial.objective.sign * (ours.score - theirs.score) / max(error(ours.predictions), 1e-12)


def epoch_cost(setup: Setup) -> float:
    """Roughly in multiply-adds. A sparse one, or a pass over a unit, costs several dense ones."""
    data, settings = setup.task.data, setup.training
    nodes, arcs, features = data.num_nodes, data.num_edges, data.x.size(1)
    filled = count_non_zeros(data.x) / nodes
    zeros = features - 4 * filled if NARROWEST <= features > filled / SPARSE_BELOW else 0
    if settings.fanout:
        seeds = int(data.train_mask.sum() + data.val_mask.sum() / 3)
        degree = arcs / nodes
        arcs = seeds * math.prod(min(n, degree) if n > 0 else degree for n in settings.fanouts)
        nodes = min(seeds + arcs, nodes * math.ceil(seeds / settings.batch_size))
    weights = sum(w.numel() for w in setup.spec.module.parameters()) - settings.hidden * zeros
    sums = settings.layers - (setup.spec.built_in != "gnn")  # the others end in a narrow layer
    per_arc = 4 * settings.hidden + ATTENTION * (setup.spec.source.options.get("conv") == "gat")
    cost = nodes * max(weights, 0) + sums * (100 * settings.hidden * nodes + per_arc * arcs)
    return cost * (4.0 if engine_named(settings.engine).runs_the_module else 1.0)
