"""The search for one seed: score, prune, rewind, retrain, record."""

import copy
import time
from collections.abc import Iterator
from dataclasses import replace

import torch

from glt.controls import train_controls
from glt.errors import GltError
from glt.plan import Plan
from glt.pruning.apply import prune_edges, prune_weights
from glt.pruning.state import RoundStart, State
from glt.randomness import derive_seed, seeded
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
    pruners = _Pruners(plan)
    replay = round_key(seed, plan.pruning.rounds) not in store and not pruners.stateless
    start = None

    for round_ in range(plan.pruning.rounds + 1):
        began, key = time.perf_counter(), round_key(seed, round_)
        if key in store:
            masks, trained = read_round(store.get(key))
            if start and replay:
                pruners.replay(start, masks)
        else:
            masks = pruners.prune(start) if start else trial.dense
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


class _Pruners:
    """One seed's own copies of the two pruners."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.edges, self.weights = copy.deepcopy((plan.edge_pruner, plan.weight_pruner))
        # A subclass may add state, so the promise is not inherited.
        self.stateless = all(vars(type(p)).get("stateless") for p in (self.edges, self.weights))

    def prune(self, start: RoundStart) -> Masks:
        dense, (edges, weights) = start.trial.dense, start.masks
        edges_left = self.plan.edges_left(len(dense.edges), start.round)
        weights_left = self.plan.weights_left(_count(dense), start.round)
        with seeded(derive_seed(start.trial.seed, start.round, "pruners")):
            return Masks(
                prune_edges(self.edges, State(start, "edges"), edges, edges_left),
                prune_weights(self.weights, State(start, "weights"), weights, weights_left),
            )

    def replay(self, start: RoundStart, stored: Masks) -> None:
        """Let pruners that remember things see a finished round again."""
        again = self.prune(start)
        same = (torch.equal(again.weights[name], mask) for name, mask in stored.weights.items())
        if not (torch.equal(again.edges, stored.edges) and all(same)):
            names = f"{self.plan.config['pruner']} and {self.plan.config['weight_pruner']}"
            raise GltError(
                f"Cannot resume: {names} now prune round {start.round} of seed {start.trial.seed} "
                "differently. Their code or the thread count has changed, or they use randomness "
                "other than state.generator. The finished rounds are intact; use another out."
            )


def _count(masks: Masks) -> int:
    return sum(int(mask.count_nonzero()) for mask in masks.weights.values())


def _result(plan: Plan, trial: Trial, round_: int, masks: Masks, outcome: Outcome) -> Row:
    edges, weights = trial.pairing.edges[:, masks.edges], _count(masks)
    proper_arcs = trial.pairing.arcs_of(masks.edges) & (trial.pairing.edge_of_arc >= 0)
    all_edges, all_weights = len(masks.edges), _count(trial.dense)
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
