"""Reading a run."""

import copy
import warnings
from collections.abc import Mapping
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

from glt.data.dataset import Dataset
from glt.data.features import as_scaled
from glt.errors import GltError
from glt.pruning.narrowing import Narrowing
from glt.runs.config import DATA_KEY, WINNER_RULE, Row, RunConfig, initial_key, round_key
from glt.runs.config_file import read_config
from glt.runs.folder import Folder
from glt.runs.records import StoredRound, read_data, read_round
from glt.runs.store import TABLES, Store
from glt.runs.winner import Guess, constant_guess, is_smaller, matches_dense, speed_up_in
from glt.settings import training_of
from glt.tickets.display import as_notebook_table
from glt.tickets.extras import Extras
from glt.tickets.ticket import Ticket

if TYPE_CHECKING:
    from pandas import DataFrame


class Run:
    """The results of a search, a compression or an evaluation."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.path: Path | None = store.path
        self.config: dict[str, Any] = dict(store.config)
        self.stored_config = self.config  # which labels leave alone
        self._tables = {table: store.rows(table) for table in TABLES}
        self._guesses: dict[int, Guess] = {}

    def __repr__(self) -> str:
        names = [self.config.get(key) for key in ("kind", "dataset", "model", "pruner")]
        where = self.path or "memory"
        return f"<Run: {' '.join(filter(None, names))}, seeds {self.config['seeds']}, in {where}>"

    def _repr_html_(self) -> str:
        """For a notebook: each seed's dense run and its winner."""
        rows = self.rows()
        if self._store.config.has_tickets:
            with warnings.catch_warnings(action="ignore"):
                ends = [(own[0], self.winner(seed)) for seed, own in self._rounds.items()]
            rows = [row for dense, won in ends for row in (dense, won)[: 1 + bool(won["round"])]]
        return as_notebook_table(repr(self)[1:-1], rows)

    def with_labels(self, labels: Mapping[str, str]) -> "Run":
        """The same run, with other names for its pruners in tables."""
        other, roles = copy.copy(self), self.config.keys() & {"pruner", "weight_pruner"}
        other.config = self.config | {r: labels.get(self.config[r], self.config[r]) for r in roles}
        return other

    def rows(self, table: str = "results") -> list[Row]:
        """The rows of "results", "controls" or "relations", as of when the run was opened."""
        return [dict(row) for row in self._tables[table]]

    @property
    def results(self) -> "DataFrame":
        """results.csv as a DataFrame: a row for each seed and round."""
        from pandas import DataFrame

        return DataFrame(self.rows())

    @property
    def controls(self) -> "DataFrame":
        """controls.csv as a DataFrame: a row for each seed, round and control."""
        from pandas import DataFrame

        return DataFrame(self.rows("controls"))

    @property
    def history(self) -> "DataFrame":
        """Each ticket's training as a DataFrame: `seed`, `round`, `epoch`, `loss`, `val_score`."""
        from pandas import DataFrame

        rows = []
        for row in self.rows() if self._store.config.has_tickets else ():
            place = row["seed"], row["round"]
            if (epochs := self._store.get(round_key(*place)).tensors.get("history")) is not None:
                rows += [(*place, n, *values) for n, values in enumerate(epochs.tolist(), start=1)]
        return DataFrame(rows, columns=["seed", "round", "epoch", "loss", "val_score"])

    def stored(self, seed: int, round: int) -> StoredRound:
        """A round's masks and the score of each test item, which are quicker than its ticket."""
        return StoredRound.of(self._store.get(round_key(seed, round)))

    @cached_property
    def dataset(self) -> Dataset:
        """The data as it was read and checked."""
        return self._store.dataset or read_data(self._store.get(DATA_KEY))

    def rounds(self, seed: int | None = None) -> list[Row]:
        """The results of one seed's finished rounds; by default, of the first seed."""
        if not self._store.config.has_tickets:
            raise GltError(f"{self.path or 'This run'} is an evaluation. It has no tickets.")
        seeds = list(self._rounds)
        if not seeds:
            raise GltError(f"{self.path} has no finished round yet. Run its search again.")
        if seed is not None and seed not in seeds:
            raise GltError(f"This run has no seed {seed}. It has: {', '.join(map(str, seeds))}.")
        return [dict(row) for row in self._rounds[seeds[0] if seed is None else seed]]

    @cached_property
    def _rounds(self) -> dict[int, list[Row]]:
        by_seed = groupby(self.rows(), lambda row: row["seed"])
        return {seed: list(rows) for seed, rows in by_seed}

    def guess(self, seed: int) -> Guess:
        """The validation score of a constant guess, which a model must beat to have a winner."""
        if (
            stored := self._store.info(self._store.config.dense_key(seed)).get("guess")
        ) is not None:
            return Guess(stored, noise=0.0)  # the scale of the user's metric is unknown
        if seed not in self._guesses:
            self._guesses[seed] = constant_guess(self.dataset, seed, training_of(self.config))
        return self._guesses[seed]

    def learned(self, seed: int | None = None) -> bool:
        """Does the dense model beat a constant guess? If not, matching it means nothing."""
        if (config := self._store.config).has_tickets:
            dense = self.rounds(seed)[0]
        else:
            (dense,) = self._store.info(
                config.dense_key(config.seeds[0] if seed is None else seed)
            )["results"]
        return self.guess(dense["seed"]).is_beaten_by(dense)

    def winner(self, seed: int | None = None) -> Row:
        """The result of the last round that matches the dense run; failing that, of round 0."""
        dense, *pruned = self.rounds(seed)
        if not self.learned(seed):
            warnings.warn(
                f"Seed {dense['seed']} has no winning ticket, since its dense model does not beat "
                "a constant guess. This is the dense run.",
                stacklevel=2,
            )
            return dense
        if "accepted" in dense:  # a compression judged its rounds as it made them
            return self._compressed(dense, pruned)
        return [dense, *(row for row in pruned if self.matches(row))][-1]

    def matches(self, row: Row) -> bool:
        """Does validation show that this round's result matches its seed's dense run?"""
        dense, rule = self._rounds[row["seed"]][0], [self.config[key] for key in WINNER_RULE]
        return matches_dense(row, dense, *rule) and self.guess(row["seed"]).is_beaten_by(row)

    def _compressed(self, reference: Row, tried: list[Row]) -> Row:
        if not self.is_finished(seed := reference["seed"]):
            accepted = (row for row in tried if row["accepted"] and row["student"] != "mlp")
            smaller = (row for row in accepted if is_smaller(row, reference))
            return min(smaller, key=lambda row: (row["bytes"], row["edges"]), default=reference)
        round_ = self.conclusion(seed)["round"]
        if shortfall := self.shortfall(seed):
            warnings.warn(f"For seed {seed}, {shortfall}", stacklevel=3)
        elif not round_ and not (self.config["speed_up"] or self.config["max_bytes"]):
            message = f"For seed {seed}, {self.why_not_smaller(seed)} This is the reference itself."
            warnings.warn(message, stacklevel=3)
        return next((row for row in tried if row["round"] == round_), reference)

    def shortfall(self, seed: int) -> str | None:
        """If a compression missed its `speed_up`, a sentence that says so."""
        wanted, reached = self.config["speed_up"], speed_up_in(self.conclusion(seed))
        if not wanted or reached >= wanted:
            return None
        return f"no model is {wanted:g} times as fast. This is the fastest, at {reached:.1f} times."

    def why_not_smaller(self, seed: int) -> str:
        """Why a compression accepted no round, as a sentence."""
        causes = []
        if any(row["student"] != "mlp" for row in self.rounds(seed)[1:]):
            causes.append(
                f"no smaller model stays within the tolerance of {self.config['tolerance']:g}"
            )
        if layers := self.conclusion(seed)["unfollowed"]:
            causes.append(f"glt cannot narrow the layers {', '.join(layers)}")
        return f"{', and '.join(causes) or 'the model has no hidden units that glt can remove'}."

    def is_finished(self, seed: int) -> bool:
        """Has this seed reached its last round? Its controls do not count."""
        return self._store.is_finished(seed, RunConfig.of(self.config | {"controls": False}))

    def is_at_frontier(self, seed: int) -> bool:
        """Did an adaptive search end because no step was left, and not for lack of rounds?"""
        return "is_last" in self._store.info(round_key(seed, self.rounds(seed)[-1]["round"]))

    def conclusion(self, seed: int) -> dict[str, Any]:
        """A compression's result: its `round`, `before_ms`, `after_ms` and `unfollowed` layers."""
        return dict(self._store.info(self._store.config.result_key(seed)))

    def ticket(self, seed: int | None = None, round: int | None = None) -> Ticket:
        """One round's ticket; by default the first seed's winner."""
        rows = {row["round"]: row for row in self.rounds(seed)}
        if round is not None and round not in rows:
            raise GltError(f"This run has no round {round}. It has rounds 0 to {max(rows)}.")
        row = self.winner(seed) if round is None else rows[round]
        record = self._store.get(round_key(row["seed"], row["round"]))
        masks, trained = read_round(record)
        initial = self._store.get(initial_key(row["seed"])).tensors
        extras = Extras.read(record.info, record.tensors)
        initial = trained if extras.mlp else {name: initial[name] for name in trained}
        narrowing, program = Narrowing(**record.info.get("narrowing", {})), None
        if (result_key := self._store.config.result_key(row["seed"])) in self._store:
            result = self._store.get(result_key)
            program = (
                result.tensors.get("program", result.info.get("no_program"))
                if result.info["round"] == row["round"]
                else None
            )
        config = RunConfig.of(self.config).of_seed(row["seed"])
        dataset = as_scaled(self.dataset, config, row["seed"])
        parts = (masks.edges, masks.weights, initial, trained, config, dataset)
        return Ticket(row, *parts, narrowing, program, extras)


def load(path: str | Path) -> Run:
    """Open a run folder. Nothing in it is executed or changed."""
    path = Path(path).expanduser()
    folder = Folder(path, read_config(path))
    folder.check(folder.config["seeds"])
    folder.check_whole()
    return Run(folder)
