"""Edge lists as people have them: any common separator, comments, a header, text ids, gzip."""

import csv
import gzip
import re
import unicodedata
import warnings
import zlib
from array import array
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np
import torch
from torch_geometric.data import Data

from glt.data.edge_csv import unescape_id
from glt.data.limits import check_limit
from glt.errors import GltError

SEPARATORS = "\t;,|"  # a comma comes after the semicolon, since it may be a decimal mark
SAMPLE = 200  # lines that decide the separator and the header
WHOLE = re.compile(r"[+-]?\d+")
NUMBER = re.compile(r"[+-]?[\d.,]*\d[.,]?([eE][+-]?\d+)?")
TRAILER = re.compile(r"\s+(#\s.*|\{.*\})$")  # a comment, or networkx's attributes
SOURCE = re.compile(r"(source|src|from|start|head)(node)?(id)?|(node|id|vertex)(id)?[1a]|u")
TARGET = re.compile(
    r"(target|dst|dest|destination|to|end|tail)(node)?(id)?|(node|id|vertex)(id)?[2b]|v"
)

Row = tuple[int, list[str]]  # a line's number and cells


def read_edge_list(path: Path) -> tuple[Data, list[str]]:
    """A graph with an arc for each row, and its ids as written, in order of first appearance."""
    comments: list[tuple[int, str]] = []
    lines = _lines(path, comments)
    sample = list(islice(lines, SAMPLE))
    separator = _separator([text for _, text in sample])
    rows = (row for line in chain(sample, lines) if any((row := _row(line, separator))[1]))
    top = list(islice(rows, SAMPLE))
    skipped, columns = _header(top)

    numbers: dict[str, int] = {}
    ends = array("q")
    first = top[skipped] if skipped < len(top) else (0, [])
    for row in chain(top[skipped:], rows):
        for node in _ids(path, row, columns or (0, 1), None if columns else first):
            ends.append(numbers.setdefault(node, len(numbers)))
    # A line that starts with the id '#topic' is an edge if that id is also a target somewhere.
    for row in (_row(line, separator) for line in comments):
        if row[1][0] in numbers and len(row[1][0]) > 1:
            for node in _ids(path, row, columns or (0, 1), None if columns else first):
                ends.append(numbers.setdefault(node, len(numbers)))
    if not ends:
        raise GltError(f"{path} holds no edges. An edge list has two node ids on each line.")

    pairs = np.frombuffer(ends, np.int64).reshape(-1, 2)
    ids = [unescape_id(node) for node in numbers]
    alone_on_top = not skipped and len(pairs) > 1 and pairs[1:].min() > 1
    for doubt in _doubts(first, alone_on_top, ids):
        warnings.warn(f"{path}: {doubt}", stacklevel=2)
    return Data(edge_index=torch.from_numpy(pairs.T.copy()), num_nodes=len(ids)), ids


def _doubts(first: Row, alone_on_top: bool, ids: list[str]) -> Iterator[str]:
    """What was read to the letter, but may not be what the user meant."""
    number, cells = first
    if sum(map(bool, cells)) > 2:
        yield "only the two columns of node ids were read."
    if alone_on_top and not any(map(WHOLE.fullmatch, cells[:2])):
        yield (
            f"'{cells[0]}' and '{cells[1]}' appear only on line {number}, which was read as an "
            "edge. If that line is a header, put # before it."
        )
    spellings: dict[str, str] = {}
    for node in ids:
        plain = unicodedata.normalize("NFKC", node).casefold().removesuffix(".0")
        if (other := spellings.setdefault(plain, node)) != node:
            yield f"'{other}' and '{node}' were read as two nodes. If they are one, spell it alike."
            break


def _lines(path: Path, comments: list[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    """The numbered lines that are neither blank nor comments. The latter go to `comments`."""
    try:
        check_limit(path, "bytes", path.stat().st_size)
        opener = gzip.open if path.suffix.lower() == ".gz" else open
        with opener(path, "rt", encoding="utf-8-sig") as file:
            for number, line in enumerate(file, start=1):
                if "\0" in line:
                    raise UnicodeError
                if line.lstrip().startswith(("#", "%")):
                    comments.append((number, line.strip()))
                elif not line.isspace():
                    yield number, line.rstrip()
    except UnicodeError as error:
        raise GltError(
            f"{path} is not UTF-8 text. Save it as UTF-8, or end its name in .gz if it is gzipped."
        ) from error
    except (OSError, EOFError, zlib.error) as error:
        raise GltError(f"Cannot read {path}: {error}.") from error


def _separator(lines: list[str]) -> str | None:
    """The one that splits most of the lines in two, or None for spaces."""

    def split_lines(separator: str) -> int:
        rows = (_split(text, separator) for text in lines)
        return sum(sum(map(bool, cells)) > 1 for cells in rows)

    best = max(SEPARATORS, key=split_lines)
    filled = sum(bool(text.strip(SEPARATORS + " ")) for text in lines)
    return best if 2 * split_lines(best) >= max(filled, 1) else None


def _split(text: str, separator: str | None) -> list[str]:
    if "#" in text or "{" in text:
        text = TRAILER.sub("", text) if not text.endswith('"') else text
    if '"' in text:
        quoted = csv.reader([text], delimiter=separator or " ", skipinitialspace=True)
        return [cell.strip() for cell in next(quoted)]
    return [cell.strip() for cell in text.split(separator)]


def _row(line: tuple[int, str], separator: str | None) -> Row:
    number, text = line
    cells = _split(text, separator)
    if separator == "\t" and len(cells) == 1:  # tabs and spaces, mixed
        cells = _split(text, None)
    return number, cells


def _header(rows: list[Row]) -> tuple[int, tuple[int, int] | None]:
    """How many rows are a title and a header, and the columns of the ids if it names them."""
    for place, (_, cells) in enumerate(rows):
        names = [re.sub(r"[\W_]", "", cell.lower()) for cell in cells]
        source, target = (
            next((i for i, name in enumerate(names) if word.fullmatch(name)), None)
            for word in (SOURCE, TARGET)
        )
        if source is None or target is None:
            continue
        # Nodes may be called u and v, too. Then they turn up again, or below other edges.
        others = {cell for _, other in rows[:place] + rows[place + 1 :] for cell in other}
        certain = len(names[source]) > 1 and place == 0
        below_edges = place > 0 and all(
            len(row) == len(cells) and all(row) for _, row in rows[:place]
        )
        plain = (names[source], names[target]) == ("source", "target")
        if certain or not ({cells[source], cells[target]} & others or below_edges and not plain):
            return place + 1, (source, target)

    # Words above whole-number ids are a title or a header, whatever they say.
    numeric = [len(cells) > 1 and all(map(WHOLE.fullmatch, cells[:2])) for _, cells in rows]
    words = numeric.index(True) if any(numeric) else 0
    half_edge = any(WHOLE.fullmatch("".join(cells)) for _, cells in rows[:words])
    if all(numeric[words:]) and not half_edge:
        like_edges = [c for _, c in rows[:words] if len(c) == len(rows[words][1]) and all(c[:2])]
        if len(like_edges) <= 1 and not any(WHOLE.fullmatch(n) for c in like_edges for n in c[:2]):
            return words, None
    return 0, None


def _ids(path: Path, row: Row, columns: tuple[int, int], first: Row | None) -> tuple[str, str]:
    """A row's two ids. With no header to name more columns, it must be shaped like `first`."""
    number, cells = row
    if len(cells) <= max(columns) or not (cells[columns[0]] and cells[columns[1]]):
        found = " ".join(cells).strip()[:60]
        raise GltError(
            f"{path}, line {number}: expected two node ids, found '{found}'. Complete the line, "
            "or put # before it."
        )
    if first and (len(cells) > 2 or len(first[1]) > 2):
        extra = [cell for cell in cells[2:] if cell]
        if len(extra) != sum(map(bool, first[1][2:])) or not all(map(NUMBER.fullmatch, extra)):
            raise GltError(
                f"{path}, line {number}: cannot tell which of its {len(cells)} values are the two "
                "node ids. Put quotes around an id that holds the separator, or add a header "
                "that names the columns source and target."
            )
    return cells[columns[0]], cells[columns[1]]
