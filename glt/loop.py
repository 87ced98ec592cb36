"""The search for one seed: score, prune, rewind, retrain, record."""

import time
from collections.abc import Iterator
from dataclasses import replace

import torch

from glt.controls import train_controls
from glt.plan import Plan
from glt.pruning.pair import PrunerPair
from glt.pruning.state import RoundStart
from glt.runs.records import controls_key, initial_key, read_round, round_key, round_record
from glt.runs.store import Record, Row, Store
from glt.spectral.mean_gap import mean_gap
from glt.training.base import Masks
from glt.trial import Outcome, Trial


def search_seed(plan: Plan, seed: int, store: Store) -> Iterator[Row]:
    """Run the rounds that `store` lacks, yielding each one's result."""
    trial = plan.setup.trial(seed)
    if initial_key(seed) not in store:
        store.put(initial_key(seed), Record({}, _rewind_point(plan, trial)))
    trial.initial = store.get(initial_key(seed)).tensors
    pruners = PrunerPair(plan.edge_pruner, plan.weight_pruner)
    rounds_remain = round_key(seed, plan.pruning.rounds) not in store
    start = None

    for round_ in range(plan.pruning.rounds + 1):
        began, key = time.perf_counter(), round_key(seed, round_)
        if key in store:
            masks, trained = read_round(store.get(key))
            if start and rounds_remain:
                pruners.replay(start, masks)
        else:
            masks = pruners.prune(start, *plan.left(trial.dense, round_)) if start else trial.dense
            outcome = trial.train(masks)
            trained = outcome.state
            row = _result(plan, trial, round_, masks, outcome)
            row["seconds"] = round(time.perf_counter() - began, 4)
            store.put(key, round_record(row, masks, trained))
            yield row
        if plan.pruning.controls and round_ and controls_key(seed, round_) not in store:
            rows = train_controls(trial, masks, store.info(key)["results"][0])
            store.put(controls_key(seed, round_), Record({"controls": rows}, {}))
        first = start and (start.first or start)
        penalties = plan.pruning.s1, plan.pruning.s2
        start = RoundStart(trial, round_ + 1, masks, trained, penalties, first)


def _rewind_point(plan: Plan, trial: Trial) -> dict[str, torch.Tensor]:
    if plan.pruning.rewind_epoch == 0:
        return trial.initial
    recipe = replace(trial.scoring_recipe, epochs=plan.pruning.rewind_epoch, validate=False)
    return trial.trainer.fit(trial.initial, trial.dense, recipe).state


def _result(plan: Plan, trial: Trial, round_: int, masks: Masks, outcome: Outcome) -> Row:
    edges, weights = trial.pairing.edges[:, masks.edges], masks.num_weights
    proper_arcs = trial.pairing.arcs_of(masks.edges) & (trial.pairing.edge_of_arc >= 0)
    all_edges, all_weights = len(masks.edges), trial.dense.num_weights
    return {
        **{key: plan.config[key] for key in ("dataset", "model", "pruner")},
        "seed": trial.seed,
        "round": round_,
        "graph_sparsity": 1 - edges.size(1) / all_edges if all_edges else 0.0,
        "weight_sparsity": 1 - weights / all_weights if all_weights else 0.0,
        "edges": edges.size(1),
        "weights": weights,
        "metric": trial.settings.metric,
        "val_score": outcome.val_score,
        "test_score": outcome.test_score,
        "spectral_gap": mean_gap(edges, trial.data),
        "macs": plan.setup.cost.macs(masks.weights, int(proper_arcs.sum())),
    }
