"""A DataFrame's columns, whose errors name the file, the row and the column."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from glt.errors import GltError


@dataclass(frozen=True, eq=False)
class Column:
    """Row i holds `texts[codes[i]]`, so each distinct text is looked at once."""

    origin: str
    heading: str  # "" without a header
    alias: str  # its number, by which an option may name it too
    cells: pd.Series  # the index has what an error calls each row
    decimal: str = "."  # the mark that is usual in such a file

    @property
    def name(self) -> str:
        return self.heading or self.alias

    @property
    def is_numeric(self) -> bool:
        return self.cells.dtype.kind in "iuf"

    @cached_property
    def holds_lists(self) -> bool:
        return any(isinstance(cell, list | np.ndarray) for cell in self.cells.iloc[:100])

    @cached_property
    def _distinct(self) -> tuple[NDArray[np.int64], Any]:
        if self.holds_lists:  # which cannot be hashed
            return np.zeros(len(self.cells), int), [""]
        try:
            codes, values = pd.factorize(self.cells, use_na_sentinel=not self.is_numeric)
        except TypeError:  # nor can dictionaries
            codes, values = pd.factorize(self.cells.map(str))
        if self.is_numeric:
            return codes, values
        gap = [""] * bool((codes < 0).any())  # whose code is -1
        given = values.tolist()
        if (texts := [*map(_text_of, given), *gap]) == given:
            return codes, texts
        merged, texts = number_texts(texts)
        return merged[codes], texts

    @property
    def codes(self) -> NDArray[np.int64]:
        return self._distinct[0]

    @cached_property
    def texts(self) -> list[str]:
        values = self._distinct[1]
        if not self.is_numeric:
            return values
        is_whole = self.cells.dtype.kind != "f" and not self.cells.hasnans
        return list(map(str if is_whole else _text_of, values.tolist()))

    def spread(self, value_of_text: Any, dtype: Any = None) -> NDArray[Any]:
        """A value for each row, from a value for each text."""
        return np.asarray(value_of_text, dtype)[self.codes]

    def among(self, texts: Any) -> NDArray[np.bool_]:
        return self.spread([text in texts for text in self.texts], bool)

    def at(self, row: int) -> str:
        return self.texts[self.codes[row]]

    def take(self, rows: NDArray[np.int64]) -> "Column":
        """Row -1 is an empty cell."""
        return replace(self, cells=self.cells.iloc[rows].where(rows >= 0))

    def error(self, where: int | str, problem: str) -> GltError:
        """At a row, or at the first that holds a text."""
        row = int(self.among({where}).argmax()) if isinstance(where, str) else where
        place = f"{self.cells.index.name or 'row'} {self.cells.index[row]}"
        return GltError(f"{self.origin}, {place}, column '{self.name}': {problem}")


@dataclass(frozen=True)
class Table:
    origin: str
    columns: list[Column]
    prefix: str = ""  # of its columns' numbers, where there are several tables
    title: list[str] = field(default_factory=list)  # the first lines of a text file
    separator: str = ""
    marked: frozenset[str] = frozenset()  # first cells that may instead start a comment

    @classmethod
    def of(cls, frame: pd.DataFrame, origin: object, prefix: str = "", **text: Any) -> "Table":
        has_header = any(isinstance(name, str) and name for name in frame.columns)
        names = [str(name).strip() * has_header for name in frame.columns]
        decimal = "," if text.get("separator") == ";" else "."
        columns = [
            Column(str(origin), name, f"{prefix}{place + 1}", frame.iloc[:, place], decimal)
            for place, name in enumerate("" if n.startswith("Unnamed: ") else n for n in names)
        ]
        return cls(str(origin), columns, prefix, **text)

    def __len__(self) -> int:
        return len(self.columns[0].cells) if self.columns else 0

    @property
    def has_header(self) -> bool:
        return any(column.heading for column in self.columns)

    def named(self, name: str) -> list[Column]:
        """By heading in any letter case, or else by number."""
        found = [column for column in self.columns if column.heading.lower() == name.lower()]
        return found or [column for column in self.columns if column.alias == name]

    def find(self, name: str) -> Column | None:
        found = self.named(name) or self.named(self.prefix + name)
        if len(found) > 1:
            raise GltError(
                f"{self.origin}: two columns are called '{name}'. Leave one out, as in "
                f"--ignore-columns {found[1].alias}."
            )
        return found[0] if found else None

    def keeping(self, rows: NDArray[np.bool_]) -> "Table":
        kept = [replace(column, cells=column.cells[rows]) for column in self.columns]
        return replace(self, columns=kept)


def number_texts(texts: list[str]) -> tuple[NDArray[np.int64], list[str]]:
    """Each text's place among the distinct ones, and those in order of first appearance."""
    codes, distinct = pd.factorize(np.array(texts, object))
    return codes, distinct.tolist()


def _text_of(value: Any) -> str:
    if isinstance(value, str):
        return value.strip()
    if pd.isna(value):
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
