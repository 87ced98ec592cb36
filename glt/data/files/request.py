"""What is asked of a file: the user's options, and whether it has to be fit for training."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from glt.data.files.cells import loosely
from glt.data.files.table import Column, Table
from glt.errors import GltError
from glt.settings import Reading

COLUMN_OPTIONS = ("id_column", "ignore_columns", "keep_columns")
EDGE_OPTIONS = ("edge_columns", "edge_layout", "header", "sides")
FILE_OPTIONS = (
    *("nodes", "label_column", *COLUMN_OPTIONS, *EDGE_OPTIONS),
    *("time_column", "encoding", "decimal", "spelling", "drop_bad_rows"),
)


@dataclass
class Request:
    reading: Reading
    for_training: bool
    left_out: list[str] = field(default_factory=list)  # what the file has, and the graph has not
    found: set[str] = field(default_factory=set)  # of the names in `COLUMN_OPTIONS`

    @property
    def of_links(self) -> bool:
        return self.reading.task == "links"

    @property
    def needs_labels(self) -> bool:
        return self.for_training and not self.of_links

    def key(self, text: str) -> str:
        """Texts with the same key are one id, class or category."""
        return loosely(text) if self.reading.spelling == "loose" else normalize("NFC", text)

    @contextmanager
    def needed_to_train(self, thing: str) -> Iterator[None]:
        """Rewiring goes on without a thing that cannot be read."""
        try:
            yield
        except GltError:
            if self.for_training:
                raise
            self.left_out.append(thing)

    def chosen(self, option: str, table: Table) -> list[Column]:
        """The columns of this table that an option lists."""
        names = [n for n in listed_names(getattr(self.reading, option), table) if table.named(n)]
        self.found |= {piece for name in names for piece in listed_names(name)}
        return [column for name in names for column in table.named(name)]

    def without_ignored(self, table: Table) -> Table:
        ignored = self.chosen("ignore_columns", table)
        return replace(table, columns=[c for c in table.columns if c not in ignored])

    def without_bad(
        self, table: Table, bad: NDArray[np.bool_], column: Column, problem: str
    ) -> Table:
        """`problem` has {} for the cell of the first bad row."""
        if not (count := int(bad.sum())):
            return table
        row, rows = int(bad.argmax()), f"{count:,} such rows" if count > 1 else "row"
        problem = problem.replace("{}", column.at(row)[:60])
        if not self.reading.drop_bad_rows:
            raise column.error(row, f"{problem} --drop-bad-rows leaves out the {rows}.")
        self.left_out.append(f"{count:,} bad row{'s' * (count > 1)} of {table.origin}")
        return table.keeping(~bad)

    def check_all_were_found(self, origin: object) -> None:
        for option in COLUMN_OPTIONS:
            for name in {*listed_names(getattr(self.reading, option))} - self.found:
                raise GltError(f"{origin} has no column '{name}'. Take it out of {flag(option)}.")

    def refuse(self, origin: str, *options: str) -> None:
        if given := [option for option in options if getattr(self.reading, option)]:
            raise GltError(
                f"{flag(given[0])} ({given[0]}=) does not apply to {origin}. Leave it out."
            )


def flag(option: str) -> str:
    return f"--{option.replace('_', '-')}"


def listed_names(text: str | None, table: Table | None = None) -> list[str]:
    """The names between the commas, unless the whole text is one column's name."""
    if text and table is not None and table.named(text.strip()):
        return [text.strip()]
    return [name.strip() for name in (text or "").split(",") if name.strip()]
