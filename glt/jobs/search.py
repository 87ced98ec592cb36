"""The search for one seed: prune, rewind, retrain, record."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

from torch import Tensor

from glt.errors import GltError
from glt.graphs.masks import Masks, Tensors
from glt.jobs.controls import train_controls
from glt.jobs.job import Job, Progress
from glt.jobs.results import round_info
from glt.pruning.apply import PrunerPair
from glt.pruning.base import EdgePruner, WeightPruner
from glt.pruning.rule import rule_of
from glt.pruning.state import RoundStart
from glt.runs.config import SearchConfig, controls_key, initial_key, round_key
from glt.runs.records import read_round, round_record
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

    @property
    def words(self) -> list[str]:
        return [self.config[key] for key in ("dataset", "model", "pruner")]

    def run_seed(self, seed: int, store: Store, done: Progress) -> None:
        SeedSearch(self, seed, store, done).run()


class SeedSearch:
    def __init__(self, search: Search, seed: int, store: Store, done: Progress) -> None:
        self.search, self.seed, self.store, self.done = search, seed, store, done
        self.pruning, self.trial = search.config.pruning, search.setup.trial(seed, store.config)
        self.cost = measure(self.trial.spec)
        self.pruners = PrunerPair(search.edge_pruner, search.weight_pruner)
        example = self.trial.spec.probe.batch.graph
        if self.trial.settings.inductive and (rule := rule_of(search.edge_pruner, seed, example)):
            self.trial = self.trial.with_edge_rule(rule)

    def run(self) -> None:
        initial = self.store.load_or_compute(initial_key(self.seed), self.rewind_point).tensors
        self.trial = self.trial.rewound_to(initial)
        masks, trained = self.round(0, lambda: self.trial.dense)
        self.measure_older_rounds()
        start = RoundStart(self.trial, 1, masks, trained, self.search.penalties)
        for round_ in range(1, self.pruning.rounds + 1):
            self.replay_if_stored(start)
            masks, trained = self.round(round_, partial(self.prune, start))
            if self.pruning.controls:
                key = controls_key(self.seed, round_)
                self.store.load_or_compute(key, partial(self.controls, round_, masks))
            start = start.following(masks, trained)

    def round(self, round_: int, prune: Callable[[], Masks]) -> tuple[Masks, Tensors]:
        """Load or compute one round, and return its masks and its trained state."""
        key = round_key(self.seed, round_)
        record = self.store.load_or_compute(key, partial(self.prune_and_train, round_, prune))
        return read_round(record, as_trained=True)

    def prune(self, start: RoundStart) -> Masks:
        pruning, dense = self.pruning, self.trial.dense
        edge_steps = pruning.rounds if pruning.prune_at_init else start.round
        edges_left = round(dense.num_edges * (1 - pruning.edge_rate) ** edge_steps)
        weights_left = round(dense.num_weights * (1 - pruning.weight_rate) ** start.round)
        return self.pruners.prune(start, edges_left, weights_left)

    def prune_and_train(self, round_: int, prune: Callable[[], Masks]) -> Record:
        began, trial = clock(), self.trial
        masks = prune()
        if following := self._stored(round_ + 1):
            fits = self.pruners.regrows or masks.covers(following[0])
            _check_rebuilt(round_key(self.seed, round_), fits)
        val_score, test_score, predictions, state = trial.train(masks)
        if round_ == 0:
            self._dense_predictions = predictions
        scored = masks._replace(edges=trial.edges_in(trial.whole, masks.edges))
        info = round_info(self.search, trial, round_, scored, val_score, test_score, self.cost)
        info["results"][0]["val_error"] = self.val_error(predictions) if round_ else 0.0
        info["results"][0]["seconds"] = round(clock() - began, 4)
        self.done(f"round {round_}, val {val_score:.4g}, test {test_score:.4g}")
        return round_record(info, scored, state, masks.edges)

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

    def controls(self, round_: int, masks: Masks) -> Record:
        (ticket,) = self.store.info(round_key(self.seed, round_))["results"]
        rows = train_controls(self.trial, masks, ticket)
        self.done(f"controls of round {round_}")
        return Record({"controls": rows}, {})

    def replay_if_stored(self, start: RoundStart) -> None:
        """A pruner may remember earlier rounds, so it sees them again if one is still to come."""
        later = [round_key(self.seed, r) for r in range(start.round, self.pruning.rounds + 1)]
        if not all(key in self.store for key in later) and (stored := self._stored(start.round)):
            self.pruners.replay(start, stored[0])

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
