"""The search for one seed: prune, rewind, retrain, record."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor

from glt.errors import GltError
from glt.graphs.masks import Masks, Tensors
from glt.jobs.controls import Controls
from glt.jobs.job import Job, Progress
from glt.jobs.results import round_info
from glt.jobs.schedules import schedule_for
from glt.jobs.transfer import Transfer, Transferred
from glt.jobs.watching import Callback, Event, tell
from glt.pruning.apply import PrunerPair
from glt.pruning.base import EdgePruner, WeightPruner
from glt.pruning.rule import rule_of
from glt.pruning.state import RoundStart
from glt.runs.config import Row, SearchConfig, controls_key, initial_key, round_key
from glt.runs.records import read_round, round_record
from glt.runs.run import Run
from glt.runs.store import Record, Store
from glt.runs.winner import PairedError
from glt.settings import Penalties
from glt.system.compiling import clock
from glt.training.cost import measure


@dataclass(frozen=True)
class Search(Job):
    config: SearchConfig
    penalties: Penalties
    edge_pruner: EdgePruner
    weight_pruner: WeightPruner
    transfer: Transfer | None
    callbacks: list[Callback]

    @property
    def words(self) -> list[str]:
        return [self.config[key] for key in ("dataset", "model", "pruner")]

    @property
    def knows_its_length(self) -> bool:
        return not self.config.pruning.adaptive

    def run_seed(self, seed: int, store: Store, done: Progress) -> None:
        SeedSearch(self, seed, store, done).run()


class SeedSearch:
    def __init__(self, search: Search, seed: int, store: Store, done: Progress) -> None:
        self.search, self.seed, self.store, self.done = search, seed, store, done
        self.pruning, self.trial = search.config.pruning, search.setup.trial(seed, store.config)
        self.cost = measure(self.trial.spec)
        given = search.transfer and Transferred(search.transfer.run, seed)
        self.pruners = PrunerPair(given or search.edge_pruner, search.weight_pruner)
        self.schedule = schedule_for(self.pruning, self.trial.dense, given.counts if given else ())
        example = self.trial.spec.probe.batch.graph
        if self.trial.settings.inductive and (rule := rule_of(search.edge_pruner, seed, example)):
            self.trial = self.trial.with_edge_rule(rule)

    def run(self) -> None:
        initial = self.store.load_or_compute(initial_key(self.seed), self.rewind_point).tensors
        self.trial = self.trial.rewound_to(initial)
        masks, trained, _ = self.round(0, lambda: self.trial.dense)
        self.measure_older_rounds()
        if self.pruning.distil:
            self.trial = self.trial.distilled_from(trained, self.pruning.distil)
        start = RoundStart(self.trial, 1, masks, trained, self.search.penalties)
        controls = Controls(start)
        while start.round <= self.pruning.rounds and not self.schedule.is_over:
            self.replay_if_stored(start)
            prune = partial(self.pruners.prune, start, *self.schedule.goal(start.round))
            masks, trained, row = self.round(start.round, prune)
            self.schedule = self.schedule.after(row)
            is_kept = row.get("kept", True)
            if self.pruning.controls and is_kept:
                key = controls_key(self.seed, start.round)
                self.store.load_or_compute(key, partial(self.controls, controls, masks, row))
            start = start.following(masks, trained) if is_kept else start.again()

    def round(self, round_: int, prune: Callable[[], Masks]) -> tuple[Masks, Tensors, Row]:
        """Load or compute one round, and return its masks, its trained state and its result."""
        is_new = (key := round_key(self.seed, round_)) not in self.store
        record = self.store.load_or_compute(key, partial(self.prune_and_train, round_, prune))
        (row,) = record.info["results"]
        if is_new:
            self.tell(Event("round", self.seed, round_, row["val_score"], result=dict(row)))
        return *read_round(record, as_trained=True), row

    def tell(self, event: Event) -> None:
        tell(self.search.callbacks, event, is_saved=self.store.path is not None)

    def tell_epoch(self, round_: int, epoch: int, loss: float, val_score: float) -> None:
        self.tell(Event("epoch", self.seed, round_, val_score, epoch, float(loss)))

    def prune_and_train(self, round_: int, prune: Callable[[], Masks]) -> Record:
        began, trial = clock(), self.trial
        masks, epochs = prune(), list[Any]()
        on_epoch = partial(self.tell_epoch, round_) if self.search.callbacks else None
        outcome = trial.train(masks, history=epochs, on_epoch=on_epoch)
        val_score, test_score, predictions, state, test = outcome
        if round_ == 0:
            self._dense_predictions = predictions
        scored = masks._replace(edges=trial.edges_in(trial.whole, masks.edges))
        info = round_info(self.search, trial, round_, scored, val_score, test_score, self.cost)
        (row,) = info["results"]
        row["val_error"] = self.val_error(predictions) if round_ else 0.0
        row["seconds"] = round(clock() - began, 4)
        if self.pruning.adaptive:
            row["kept"] = round_ == 0 or bool(self._with_dense_round.matches(row))
        schedule = self.schedule.after(row) if round_ else self.schedule
        info |= {"is_last": True} if schedule.is_over else {}
        if following := self._stored(round_ + 1):
            later, is_nested = following[0], row.get("kept", True) and not self.pruners.regrows
            sizes = None if schedule.is_over else schedule.goal(round_ + 1)
            fits = sizes == (later.num_edges, later.num_weights)
            _check_rebuilt(
                round_key(self.seed, round_), fits and (masks.covers(later) or not is_nested)
            )
        self.done(f"round {round_}, val {val_score:.4g}, test {test_score:.4g}")
        history = torch.tensor([list(map(float, pair)) for pair in epochs], dtype=torch.double)
        more = {"history": history if epochs else None, "test_scores": trial.item_scores(test)}
        return round_record(info, scored, state, masks.edges, **more)

    def rewind_point(self) -> Record:
        trial, state = self.trial, self.trial.initial
        if self.pruning.rewind_epoch:
            recipe = trial.scoring_recipe(trial.dense.edges)
            early = replace(recipe, epochs=self.pruning.rewind_epoch, validate=False)
            state = trial.engine.fit(state, trial.dense, early).state
        if dense := self._stored(0):
            again = trial.train(trial.dense, state).state
            same = (again[k].double().allclose(dense[1][k].double(), atol=1e-3) for k in again)
            _check_rebuilt(initial_key(self.seed), all(same))
        self.done("initial weights")
        return Record({}, state)

    def controls(self, controls: Controls, masks: Masks, ticket: Row) -> Record:
        rows = controls.rows(masks, ticket)
        self.done(f"controls of round {ticket['round']}")
        return Record({"controls": rows}, {})

    def replay_if_stored(self, start: RoundStart) -> None:
        """A pruner may remember earlier rounds, so it sees them again if one is still to come."""
        rounds = self.store.required_keys(self.seed, self._only_rounds)[1 + start.round :]
        if not all(key in self.store for key in rounds) and (stored := self._stored(start.round)):
            self.pruners.replay(start, stored[0])

    @property
    def _only_rounds(self) -> SearchConfig:
        return SearchConfig(self.search.config | {"controls": False})

    @cached_property
    def _with_dense_round(self) -> Run:
        return Run(self.store)

    @cached_property
    def val_error(self) -> PairedError:
        """Gives the standard error of a ticket's validation score less the dense run's."""
        y = self.trial.task.labels("val_mask")
        return PairedError(self.trial.objective, self._dense_predictions, y)

    def measure_older_rounds(self) -> None:
        """Formats 1 and 2 did not store `val_error`."""
        if rounds := [row["round"] for row in self.store.outdated(self.seed)]:
            errors = {r: self.val_error(self._val_predictions(r)) if r else 0.0 for r in rounds}
            self.store.amend("val_errors", {round_key(self.seed, r): e for r, e in errors.items()})

    @cached_property
    def _dense_predictions(self) -> Tensor:
        return self._val_predictions(0)

    def _val_predictions(self, round_: int) -> Tensor:
        masks, state = read_round(self.store.get(round_key(self.seed, round_)), as_trained=True)
        return self.trial.predict(state, masks.edges, "val_mask")[0]

    def _stored(self, round_: int) -> tuple[Masks, Tensors] | None:
        key = round_key(self.seed, round_)
        return read_round(self.store.get(key), as_trained=True) if key in self.store else None


def _check_rebuilt(key: str, fits: bool) -> None:
    if not fits:
        raise GltError(
            f"The lost record {key} comes out differently here, and would not fit the later "
            "rounds. Rebuild it on the machine that began the run, or delete that seed's folder "
            "to run the seed again."
        )
