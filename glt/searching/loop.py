"""The search for one seed: prune, rewind, retrain, record."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from torch import Tensor

from glt.engines.base import Masks, Tensors
from glt.errors import GltError
from glt.jobs.job import Job, Step
from glt.objectives.noise import PairedError
from glt.pruning.base import EdgePruner, WeightPruner
from glt.pruning.pair import PrunerPair
from glt.pruning.penalties import Penalties
from glt.pruning.rule import rule_of
from glt.pruning.state import RoundStart
from glt.runs.records import (
    controls_key,
    initial_key,
    read_round,
    round_key,
    round_record,
    without_val_error,
)
from glt.runs.store import Record, Store
from glt.runs.winner import own_guess_score
from glt.searching.controls import train_controls
from glt.searching.results import relation_rows, result_row
from glt.settings import Pruning
from glt.system.compiling import clock


@dataclass(frozen=True)
class Search(Job):
    pruning: Pruning
    penalties: Penalties
    edge_pruner: EdgePruner
    weight_pruner: WeightPruner

    @property
    def words(self) -> list[str]:
        return [self.config[key] for key in ("dataset", "model", "pruner")]

    def run_seed(self, seed: int, store: Store) -> Iterator[Step]:
        return SeedSearch(self, seed, store).run()


class SeedSearch:
    """Each step takes its result from the store if it is there, which is all that resuming is."""

    def __init__(self, search: Search, seed: int, store: Store) -> None:
        self.search, self.pruning, self.seed, self.store = search, search.pruning, seed, store
        self.trial = search.setup.trial(seed, store.config)
        if self.trial.settings.inductive:
            self.trial.edge_rule = rule_of(search.edge_pruner, seed, search.setup.probe.batch.graph)
        self.pruners = PrunerPair(search.edge_pruner, search.weight_pruner)

    def run(self) -> Iterator[Step]:
        yield from self.fix_rewind_point()
        masks = self.trial.dense
        trained = yield from self.train(0, masks, began=clock())
        self.measure_older_rounds()
        start = RoundStart(self.trial, 1, masks, trained, self.search.penalties)
        for round_ in range(1, self.pruning.rounds + 1):
            began = clock()
            masks = self.prune(start)
            trained = yield from self.train(round_, masks, began)
            yield from self.train_controls(round_, masks)
            start = start.following(masks, trained)

    def fix_rewind_point(self) -> Iterator[Step]:
        trial, key = self.trial, initial_key(self.seed)
        if key not in self.store:
            if self.pruning.rewind_epoch:
                early = replace(
                    trial.scoring_recipe(trial.dense.edges),
                    epochs=self.pruning.rewind_epoch,
                    validate=False,
                )
                trial.initial = trial.engine.fit(trial.initial, trial.dense, early).state
            if dense := self._stored(0):
                _check_rebuilt(key, _nearly_equal(trial.train(trial.dense).state, dense[1]))
            self.store.put(key, Record({}, trial.initial))
            yield Step("initial weights")
        trial.initial = self.store.get(key).tensors

    def prune(self, start: RoundStart) -> Masks:
        pruning, dense = self.pruning, self.trial.dense
        if stored := self._stored(start.round):
            later = range(start.round, pruning.rounds + 1)
            if any(round_key(self.seed, round_) not in self.store for round_ in later):
                self.pruners.replay(start, stored[0])
            return stored[0]
        edge_steps = pruning.rounds if pruning.prune_at_init else start.round
        edges_left = round(dense.num_edges * (1 - pruning.edge_rate) ** edge_steps)
        weights_left = round(dense.num_weights * (1 - pruning.weight_rate) ** start.round)
        return self.pruners.prune(start, edges_left, weights_left)

    def train(self, round_: int, masks: Masks, began: float) -> Generator[Step, None, Tensors]:
        """From the rewind point. Returns the trained state."""
        key = round_key(self.seed, round_)
        if stored := self._stored(round_):
            return stored[1]
        if following := self._stored(round_ + 1):
            _check_rebuilt(key, self.pruners.regrows or masks.covers(following[0]))
        outcome = self.trial.train(masks)
        if round_ == 0:
            self._dense_predictions = outcome.val_predictions
        scored = masks._replace(edges=outcome.scored_edges)
        row = result_row(self.search, self.trial, round_, scored, outcome, self.search.setup.cost)
        row["val_error"] = self.val_error(outcome.val_predictions) if round_ else 0.0
        row["seconds"] = round(clock() - began, 4)
        info: dict[str, Any] = {"results": [row]}
        if relations := relation_rows(self.trial, scored, row):
            info["relations"] = relations
        if round_ == 0 and self.trial.own.metric:  # whoever opens the run has no such function
            info["guess"] = own_guess_score(self.trial.task, self.trial.objective)
        self.store.put(key, round_record(info, scored, outcome.state, masks.edges))
        yield Step(f"round {round_}, val {outcome.val_score:.4g}, test {outcome.test_score:.4g}")
        return outcome.state

    def train_controls(self, round_: int, masks: Masks) -> Iterator[Step]:
        key = controls_key(self.seed, round_)
        if self.pruning.controls and key not in self.store:
            (ticket,) = self.store.info(round_key(self.seed, round_))["results"]
            self.store.put(key, Record({"controls": train_controls(self.trial, masks, ticket)}, {}))
            yield Step(f"controls of round {round_}")

    @cached_property
    def val_error(self) -> PairedError:
        """Of a ticket's difference from the dense run."""
        y = self.trial.task.labels("val_mask")
        return PairedError(self.trial.objective, self._dense_predictions, y)

    @cached_property
    def _dense_predictions(self) -> Tensor:
        return self._val_predictions(0)

    def measure_older_rounds(self) -> None:
        if rounds := without_val_error(self.store, self.seed):
            errors = {r: self.val_error(self._val_predictions(r)) if r else 0.0 for r in rounds}
            self.store.amend("val_errors", {f"{self.seed}/{r}": e for r, e in errors.items()})

    def _val_predictions(self, round_: int) -> Tensor:
        masks, state = read_round(self.store.get(round_key(self.seed, round_)), as_taught=True)
        scored = self.trial.scored_edges(masks.edges)
        return self.trial.held_out(state, masks.edges, scored)["val_mask"]

    def _stored(self, round_: int) -> tuple[Masks, Tensors] | None:
        key = round_key(self.seed, round_)
        return read_round(self.store.get(key), as_taught=True) if key in self.store else None


def _nearly_equal(a: Tensors, b: Tensors) -> bool:
    return all(a[name].double().allclose(b[name].double(), atol=1e-3) for name in a)


def _check_rebuilt(key: str, fits: bool) -> None:
    if not fits:
        raise GltError(
            f"The lost record {key} comes out differently here, and would not fit the later "
            "rounds. Rebuild it on the machine that began the run, or delete that seed's folder "
            "to run the seed again."
        )
