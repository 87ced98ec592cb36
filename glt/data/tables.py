"""Text tables as people save them: any common separator, a title, blank rows, decimal commas."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np
from numpy.typing import NDArray

from glt.data.limits import check_limit
from glt.errors import GltError

SEPARATORS = ",;\t|"
TITLE_ROWS = 50
LARGEST_FLOAT = float(np.finfo(np.float32).max)
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


class Table:
    """A file whose header has the `required` columns. Rows are numbered from 1, as in an editor."""

    def __init__(self, path: Path, required: Sequence[str]) -> None:
        self.path = path
        self.separator, self.header_row, self.names = self._find_header(required)
        self.columns: dict[str, int] = {}
        for column, name in enumerate(self.names):
            if name and self.columns.setdefault(name.lower(), column) != column:
                raise self.error(self.header_row, column, "two columns have this name. Rename one.")

    def error(self, row: int, column: int, problem: str) -> GltError:
        name = f"'{self.names[column]}'" if any(self.names[column : column + 1]) else column + 1
        return GltError(f"{self.path}, row {row}, column {name}: {problem}")

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not blank, with its number and one trimmed cell per column."""
        width = len(self.names)
        # Unnamed columns before the first name are a margin, or the row numbers of pandas and R.
        unnamed = [i for i in range(min(self.columns.values()), width) if not self.names[i]]
        with self._open() as file:
            lines = islice(file, self.header_row, None)
            reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
            row = self.header_row + 1
            try:
                for cells in reader:
                    if self.header_row + reader.line_num > row:
                        raise csv.Error("a quoted cell runs past the end of the row")
                    cells = [cell.strip() for cell in cells] + [""] * (width - len(cells))
                    for column in (*unnamed, *range(width, len(cells))):
                        if cells[column]:
                            problem = (
                                f"'{cells[column]}' has no column name. Name the column, or put "
                                f"quotes around a cell that holds {self.separator!r}."
                            )
                            raise self.error(row, column, problem)
                    if any(cells):
                        yield row, cells
                    row += 1
            except csv.Error as error:
                raise GltError(f"{self.path}, row {row}: {error}. Check its quotes.") from error

    def _find_header(self, required: Sequence[str]) -> tuple[str, int, list[str]]:
        with self._open() as file:
            for row, line in enumerate(islice(file, TITLE_ROWS), start=1):
                for separator in SEPARATORS:
                    with_names = line.lower().split(separator)
                    if set(required) <= {name.strip().strip('"').strip() for name in with_names}:
                        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                        names = [re.sub(r"^Unnamed: \d+$", "", cell.strip()) for cell in cells]
                        if set(required) <= {name.lower() for name in names}:
                            return separator, row, names
        raise GltError(
            f"{self.path}: found no header row with the columns {' and '.join(required)}. Add "
            "one, and separate the columns by commas, semicolons or tabs."
        )

    @contextmanager
    def _open(self) -> Iterator[TextIO]:
        try:
            check_limit(self.path, "bytes", self.path.stat().st_size)
            with self.path.open(encoding="utf-8-sig") as file:
                yield file
        except UnicodeDecodeError as error:
            raise GltError(f"{self.path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
        except OSError as error:
            raise GltError(f"Cannot read {self.path}: {error.strerror}.") from error


class Numbers:
    """Collects some columns of a table as numbers. One file has one decimal mark."""

    def __init__(self, table: Table, columns: list[int]) -> None:
        self.table, self.columns = table, columns
        self.values = bytearray()
        self.first_use: dict[str, tuple[int, int, str]] = {}
        # The usual mark needs no proof. The other needs a cell that cannot mean thousands.
        self.proven = {"," if table.separator == ";" else "."}

    def add(self, row: int, cells: list[str]) -> None:
        texts = [cells[column] for column in self.columns]
        joined = "".join(texts)
        try:
            plain = [text.replace(",", ".") for text in texts] if "," in joined else texts
            values = np.array(plain, dtype=np.float64)
        except ValueError:
            raise self._bad_cell(row, cells) from None
        if "_" in joined or not (np.abs(values) <= LARGEST_FLOAT).all():
            raise self._bad_cell(row, cells)
        for mark in ".,":
            if mark in joined and not (mark in self.first_use and mark in self.proven):
                marked = [(row, i, cells[i]) for i in self.columns if mark in cells[i]]
                self.first_use.setdefault(mark, marked[0])
                if not all(MAYBE_THOUSANDS.fullmatch(text) for _, _, text in marked):
                    self.proven.add(mark)
        self.values += values.tobytes()
        check_limit(self.table.path, "feature values", len(self.values) // 8)

    def finish(self) -> NDArray[np.float64]:
        """`[rows, columns]`, once it is clear what the points and commas meant."""
        if len(self.first_use) == 2:
            (other_row, _, other), (row, column, text) = sorted(self.first_use.values())
            problem = (
                f"'{text}' and '{other}' (row {other_row}) use different marks. "
                "Use one decimal mark, and no thousands separator."
            )
            raise self.table.error(row, column, problem)
        for mark in self.first_use.keys() - self.proven:
            row, column, text = self.first_use[mark]
            problem = (
                f"in '{text}', '{mark}' could mark decimals or thousands. "
                "Remove thousands separators, or write a fourth decimal."
            )
            raise self.table.error(row, column, problem)
        return np.frombuffer(self.values).reshape(-1, len(self.columns))

    def _bad_cell(self, row: int, cells: list[str]) -> GltError:
        for column in self.columns:
            text = cells[column]
            if not NUMBER.fullmatch(text) or abs(float(text.replace(",", "."))) > LARGEST_FLOAT:
                break
        found = f"'{text}' is not a finite number" if text else "the cell is empty"
        cure = "Write a plain number, with no unit or thousands separator, or remove the column."
        return self.table.error(row, column, f"{found}. {cure}")
