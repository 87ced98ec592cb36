"""A run is its settings and a set of records, each written once. This one lives in memory."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor

from glt.data.dataset import Dataset
from glt.runs.config import DATA_KEY, Row, RunConfig, controls_key, needed_by, round_key

TABLES = ("results", "controls", "relations")


class Record(NamedTuple):
    info: dict[str, Any]  # JSON; its rows for a table stand under the table's name
    tensors: dict[str, Tensor]


class Store:
    path: Path | None = None
    dataset: Dataset | None = None  # in the process that has it already

    def __init__(self, config: Mapping[str, Any]) -> None:
        self.config = RunConfig.of(config)
        self._records: dict[str, Record] = {}

    def __contains__(self, key: str) -> bool:
        return key in self._records

    def keys(self) -> list[str]:
        return list(self._records)

    def put(self, key: str, record: Record) -> None:
        self._records[key] = record

    def get(self, key: str) -> Record:
        info, tensors = self._records[key]
        return Record(info, {name: tensor.clone() for name, tensor in tensors.items()})

    def load_or_compute(self, key: str, compute: Callable[[], Record]) -> Record:
        """Every step of every job goes through here, which is all that resuming takes."""
        if key in self:
            return self.get(key)
        self.put(key, record := compute())
        return record

    def info(self, key: str) -> dict[str, Any]:
        return self._records[key].info

    def claim_each(self, seeds: list[int]) -> Iterator[int]:
        """Each seed, while no one else works on it."""
        yield from seeds

    def locked(self, name: str = "folder") -> AbstractContextManager[None]:
        return nullcontext()

    def amend(self, table: str, entries: Mapping[str, Any]) -> None:
        """Set some entries of a table in the settings."""
        self.config[table] = self.config.get(table, {}) | dict(entries)

    def shared(self, name: str, compute: Callable[[], Any]) -> Any:
        """A JSON value that the seeds of a run, and the cells of a sweep, compute only once."""
        return self.load_or_compute(name, lambda: Record({"value": compute()}, {})).info["value"]

    def write_tables(self) -> None:
        """Bring the CSV files up to date, where there are any."""

    def rows(self, table: str) -> list[Row]:
        def numeric_order(key: str) -> str:
            return re.sub(r"\d+", lambda digits: digits[0].zfill(20), key)

        keys = sorted(self.keys(), key=numeric_order)
        return [self.completed(table, row) for key in keys for row in self.info(key).get(table, [])]

    def completed(self, table: str, row: Row) -> Row:
        later = self.config.later_columns(table, row)
        return {key: value for key, value in row.items() if key not in later} | later

    def required_keys(self, seed: int, wanted: RunConfig) -> list[str]:
        """An adaptive search has no rounds after its last, and no controls of failed steps."""
        if not wanted.get("adaptive"):
            return wanted.required_keys(seed)
        keys = {round_: round_key(seed, round_) for round_ in range(wanted["rounds"] + 1)}
        infos = {round_: self.info(key) for round_, key in keys.items() if key in self}
        last = min((r for r, info in infos.items() if info.get("is_last")), default=max(keys))
        failed = [controls_key(seed, r) for r, i in infos.items() if not i["results"][0]["kept"]]
        required = RunConfig.of(wanted | {"rounds": last}).required_keys(seed)
        return [key for key in required if key not in failed]

    def is_finished(self, seed: int, wanted: RunConfig) -> bool:
        """Does it hold what `wanted` asks for, with no record lost from under a later one?"""
        wanted = RunConfig.of(wanted | {"format_version": self.config.get("format_version", 3)})
        present = {key for key in wanted.possible_keys(seed) if key in self}
        needed = {*self.required_keys(seed, wanted)}.union(*map(needed_by, present)) - {DATA_KEY}
        if (result := wanted.result_key(seed)) in present:
            needed.add(round_key(seed, self.info(result)["round"]))
        return needed <= present

    def outdated(self, seed: int) -> list[Row]:
        stored = (self.info(key) for key in self.config.possible_keys(seed) if key in self)
        return [
            row
            for info in stored
            for row in info.get("results", [])
            if self.config.is_outdated(row)
        ]

    def has_work(self, seed: int, wanted: RunConfig) -> bool:
        return not self.is_finished(seed, wanted) or bool(self.outdated(seed))
