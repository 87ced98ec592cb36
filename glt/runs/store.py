"""A run is its settings and a set of records, each written once. This one lives in memory."""

import re
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor

from glt.data.dataset import Dataset

Row = dict[str, Any]
TABLES = ("results", "controls", "relations")


class Record(NamedTuple):
    info: dict[str, Any]  # JSON; its rows for a table stand under the table's name
    tensors: dict[str, Tensor]


class Store:
    path: Path | None = None
    dataset: Dataset | None = None  # in the process that has it already

    def __init__(self, config: dict[str, Any]) -> None:
        self.config = config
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

    def write_tables(self) -> None:
        """Bring the CSV files up to date, where there are any."""

    def rows(self, table: str) -> list[Row]:
        def numeric_order(key: str) -> str:
            return re.sub(r"\d+", lambda digits: digits[0].zfill(20), key)

        keys = sorted(self.keys(), key=numeric_order)
        rows = [row for key in keys for row in self.info(key).get(table, [])]
        return [self._completed(table, row) for row in rows]

    def _completed(self, table: str, row: Row) -> Row:
        """With the columns that older formats lack, which come last."""
        later = {key: self.config[key] for key in ["weight_pruner"] if key in self.config}
        if table == "results":
            later["gap_nodes"] = row.get("gap_nodes")
        if table == "results" and self.config["kind"] == "search":
            measured = self.config.get("val_errors", {}).get(f"{row['seed']}/{row['round']}")
            later["val_error"] = row.get("val_error", measured)
        return {key: value for key, value in row.items() if key not in later} | later
