"""The one reader of text tables, for edges and for nodes."""

import bz2
import csv
import gzip
import lzma
import re
import zlib
from array import array
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from glt.data.files.layout import (
    COMMENT_MARKS,
    SAMPLE,
    SPACES,
    Layout,
    Recogniser,
    find_layout,
    split,
)
from glt.data.files.table import Table
from glt.data.tensors import check_limit
from glt.errors import GltError

OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
READ_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError)
BLOCK = 1000  # lines
# networkx ends each edge with its attributes, of which only the weight is kept: {2.5} or {}.
ATTRIBUTES = re.compile(r"\{(?:(?='.*\}$)(?:.*'weight': (?:np\.\w+\()?([^,)}]+))?.*)\}$")

Line = tuple[int, str]  # its number and text


def read_table(path: Path, recognise: Recogniser, edge_list: bool = False) -> Table:
    """In an `edge_list`, a line may end in a comment or in networkx's attributes."""
    lines, top, plain = _lines(path, edge_list), [], 0
    while plain < SAMPLE and (line := next(lines, None)):
        top.append(line)
        plain += not line[1].lstrip().startswith(COMMENT_MARKS)
    if top and top[0][1].lower().startswith("%%matrixmarket"):
        raise GltError(f"{path} is a Matrix Market file. End its name in .mtx.")
    try:
        layout = find_layout([text for _, text in top], recognise)
        table = _fill(path, layout, chain(islice(top, layout.start, None), lines), edge_list)
    except csv.Error as error:
        raise GltError(f"Cannot read {path}: {error}. Check its quotes.") from error
    return replace(table, title=[text for _, text in top[: layout.start + 3]])


def _lines(path: Path, edge_list: bool) -> Iterator[Line]:
    try:
        check_limit(path, "bytes", path.stat().st_size)
        with OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding="utf-8-sig") as file:
            for number, line in enumerate(file, start=1):
                if "\0" in line:
                    raise UnicodeError
                if line := line.rstrip():
                    attributes = edge_list and line[-1] == "}"
                    yield number, ATTRIBUTES.sub(r"{\1}", line) if attributes else line
    except UnicodeError as error:
        raise GltError(
            f"{path} is not UTF-8 text. Save it as 'CSV UTF-8', or end its name in .gz if it is "
            "gzipped."
        ) from error
    except READ_ERRORS as error:
        raise GltError(f"Cannot read {path}: {error}.") from error


def _fill(path: Path, layout: Layout, lines: Iterator[Line], edge_list: bool) -> Table:
    width = len(layout.names)
    cells: list[str] = []
    places, maybe_comments = array("q"), []
    while block := list(islice(lines, BLOCK)):
        if plain := _plain_cells([line for _, line in block], layout):
            cells += plain
            places.extend([number for number, _ in block])
        else:
            for number, row, marked in _rows(path, layout, block, edge_list):
                maybe_comments += [len(places)] * marked
                cells += row
                places.append(number)
        check_limit(path, "feature values", len(cells))
    names = [re.sub(r"^Unnamed: \d+$", "", name) for name in layout.names]
    grid = np.fromiter(cells, object, len(cells)).reshape(len(places), width)
    return Table(path, names, grid, np.array(places), "row", layout.separator, [], maybe_comments)


def _plain_cells(lines: list[str], layout: Layout) -> list[str] | None:
    """The quick way, for full rows with no quotes, comments or padding."""
    separator, text = layout.separator, layout.separator.join(lines)
    special = any(mark in text for mark in '"#% \t' if mark != separator) or not text.isascii()
    gaps = 2 * separator in text or text.startswith(separator)
    if special or gaps or {line.count(separator) for line in lines} != {len(layout.names) - 1}:
        return None
    return text.split(separator)


def _rows(
    path: Path, layout: Layout, lines: list[Line], edge_list: bool
) -> Iterator[tuple[int, list[str], bool]]:
    """Each row's number, its trimmed cells, and whether it starts as a comment does."""
    separator, width = layout.separator, len(layout.names)
    # Where ids may hold spaces, they may hold " # " too. A number cannot.
    before = r"\S" if separator == SPACES else rf"[{separator}] *[\d.]+"
    end_comment = re.compile(rf'({before})\s+#\s[^"]*$')
    for number, line in lines:
        if edge_list and "#" in line:
            line = end_comment.sub(r"\1", line)
        cells = split(line, separator)
        if edge_list and separator == "\t" and len(cells) == 1:  # tabs and spaces, mixed
            cells = split(line, SPACES)
        if marked := line.lstrip().startswith(COMMENT_MARKS):
            cells = cells if len(cells) == width else []
        elif len(cells) != width or "\n" in cells[-1]:
            cells = _fitted(cells, layout, f"{path}, row {number}")
        if any(cells := list(map(str.strip, cells))):
            yield number, cells, marked


def _fitted(cells: list[str], layout: Layout, where: str) -> list[str]:
    """A row may lack its last cells, or have empty ones to spare."""
    width = len(layout.names)
    if "\n" in cells[-1]:
        raise GltError(f"{where}: a quoted cell runs past the end of the row. Check its quotes.")
    for column, cell in enumerate(cells[width:], start=width + 1):
        if cell.strip():
            raise GltError(
                f"{where}, column {column}: '{cell.strip()}' has no column name, and the table has "
                f"{width} columns. Name the column in a header, or put quotes around a cell that "
                f"holds {layout.separator!r}."
            )
    return (cells + [""] * width)[:width]
