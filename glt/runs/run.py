"""Reading a run."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from glt.data.dataset import Dataset
from glt.errors import GltError
from glt.runs.config import read_config
from glt.runs.folder import Folder
from glt.runs.records import DATA_KEY, initial_key, read_data, read_round, round_key
from glt.runs.store import Row, Store
from glt.runs.ticket import Ticket

if TYPE_CHECKING:
    from pandas import DataFrame

TOLERANCE = 0.01


def matches_dense(row: Row, dense: Row) -> bool:
    """Is the validation score no more than 0.01 below the dense run's, or an error 1% above?"""
    rounding = 1e-9
    if dense["metric"] == "mae":
        return row["val_score"] <= dense["val_score"] * (1 + TOLERANCE) + rounding
    return row["val_score"] >= dense["val_score"] - TOLERANCE - rounding


class Run:
    """The results of a search or an evaluation."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.path: Path | None = store.path
        self.config: dict[str, Any] = store.config

    def __repr__(self) -> str:
        names = [self.config.get(key) for key in ("kind", "dataset", "model", "pruner")]
        where = self.path or "memory"
        return f"<Run: {' '.join(filter(None, names))}, seeds {self.config['seeds']}, in {where}>"

    def rows(self, table: str = "results") -> list[Row]:
        """The rows of "results" or "controls" as dicts."""
        return [dict(row) for row in self._store.rows(table)]

    @property
    def results(self) -> "DataFrame":
        from pandas import DataFrame

        return DataFrame(self.rows())

    @property
    def controls(self) -> "DataFrame":
        from pandas import DataFrame

        return DataFrame(self.rows("controls"))

    @cached_property
    def dataset(self) -> Dataset:
        return read_data(self._store.get(DATA_KEY))

    def rounds(self, seed: int | None = None) -> list[Row]:
        """The results of one seed's finished rounds; by default, of the first seed."""
        if self.config["kind"] != "search":
            raise GltError(
                f"{self.path or 'This run'} is an evaluation. Only searches have tickets."
            )
        rows = self.rows()
        seeds = list(dict.fromkeys(row["seed"] for row in rows))
        if not seeds:
            raise GltError(f"{self.path} has no finished round yet. Run its search again.")
        if seed is not None and seed not in seeds:
            raise GltError(f"This run has no seed {seed}. It has: {', '.join(map(str, seeds))}.")
        return [row for row in rows if row["seed"] == (seeds[0] if seed is None else seed)]

    def winner(self, seed: int | None = None) -> Row:
        """The result of the last round that matches the dense run, which may be round 0."""
        rows = self.rounds(seed)
        return [row for row in rows if matches_dense(row, rows[0])][-1]

    def ticket(self, seed: int | None = None, round: int | None = None) -> Ticket:
        """With no round, the winning ticket."""
        rows = self.rounds(seed)
        if round is not None and not 0 <= round < len(rows):
            raise GltError(f"This run has no round {round}. It has rounds 0 to {len(rows) - 1}.")
        row = self.winner(seed) if round is None else rows[round]
        masks, trained = read_round(self._store.get(round_key(row["seed"], row["round"])))
        initial = self._store.get(initial_key(row["seed"])).tensors
        initial = {name: initial[name] for name in trained}
        return Ticket(row, masks.edges, masks.weights, initial, trained, self.config, self.dataset)

    def draw_curves(self) -> None:
        """Bring the folder's curves.png up to date."""
        if not isinstance(self._store, Folder):
            return
        picture = self._store.path / "curves.png"
        with self._store.locked():
            newest = max(table.stat().st_mtime_ns for table in self._store.path.glob("*.csv"))
            if not picture.exists() or picture.stat().st_mtime_ns <= newest:
                from glt.reports.plot import save_plot

                save_plot([self], picture)


def load(path: str | Path) -> Run:
    """Open a run folder. Nothing in it is executed or changed."""
    path = Path(path).expanduser()
    folder = Folder(path, read_config(path))
    folder.check()
    return Run(folder)
