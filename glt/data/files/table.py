"""A table of texts, whose errors name the file, the row and the column."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from glt.errors import GltError


@dataclass(frozen=True)
class Table:
    path: Path
    names: list[str]  # "" for a column without one
    cells: NDArray[Any]  # [rows, columns] of trimmed text
    places: NDArray[Any]  # what an error calls each row: its line, counted as in an editor
    unit: str = "row"
    separator: str = ","
    title: list[str] = field(default_factory=list)  # the lines above the rows
    maybe_comments: list[int] = field(default_factory=list)  # rows that start with # or %

    def error(self, row: int, column: int | None, problem: str) -> GltError:
        where = "" if column is None else f", column {self.called(column)}"
        return GltError(f"{self.path}, {self.unit} {self.places[row]}{where}: {problem}")

    def called(self, column: int) -> str:
        return f"'{self.names[column]}'" if self.names[column] else str(column + 1)

    def find(self, name: str) -> int | None:
        """The column with this name in any letter case, or else with this number."""
        found = [
            i for i, heading in enumerate(self.names) if heading and heading.lower() == name.lower()
        ]
        if len(found) > 1:
            raise GltError(f"{self.path}: two columns are called '{name}'. Rename one.")
        if not found and name.isdecimal() and 0 < int(name) <= len(self.names):
            return int(name) - 1
        return found[0] if found else None

    def column(self, index: int) -> "Column":
        return Column(self, index, *number_texts(self.cells[:, index].tolist()))

    def without(self, rows: list[int]) -> "Table":
        cells, places = (np.delete(part, rows, axis=0) for part in (self.cells, self.places))
        return replace(self, cells=cells, places=places, maybe_comments=[])


class Column(NamedTuple):
    """Row i holds `texts[codes[i]]`, so each distinct text is looked at once."""

    table: Table
    place: int
    texts: list[str]
    codes: NDArray[np.int64]

    @property
    def name(self) -> str:
        return self.table.names[self.place] or str(self.place + 1)

    def spread(self, value_of_text: Any) -> NDArray[Any]:
        """A value for each row, from a value for each text."""
        return np.asarray(value_of_text)[self.codes]

    def count(self, texts: set[str]) -> int:
        return int(self.spread([text in texts for text in self.texts]).sum())

    def error(self, text: str, problem: str) -> GltError:
        row = int((self.codes == self.texts.index(text)).argmax())
        return self.table.error(row, self.place, problem)


def number_texts(cells: list[str]) -> tuple[list[str], NDArray[np.int64]]:
    """The distinct texts in order of first appearance, and each cell's place among them."""
    code_of: defaultdict[str, int] = defaultdict(count().__next__)
    codes = np.fromiter(map(code_of.__getitem__, cells), np.int64, len(cells))
    return list(code_of), codes
