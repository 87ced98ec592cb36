"""Where a text table's separator, header and first row are, judged by its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Callable
from itertools import chain
from typing import NamedTuple

from glt.data.files.cells import NUMBER

SEPARATORS = "\t;,|"  # a comma comes after the semicolon, since it may be a decimal mark
SPACES = " "
COMMENT_MARKS = ("#", "%")
SAMPLE = 100  # lines, besides comments, that decide the layout

Recogniser = Callable[[list[str]], int]  # how many of the names it looks for are in these cells


class Layout(NamedTuple):
    separator: str
    names: list[str]  # all empty if there is no header
    start: int  # the lines before this one are the title and the header


def split(line: str, separator: str) -> list[str]:
    """A line's cells, not yet trimmed."""
    if '"' not in line:
        return line.split(None if separator == SPACES else separator)
    line = line.replace("\t", " ").strip() if separator == SPACES else line
    return next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True))


def find_layout(lines: list[str], recognise: Recogniser, header: str | None) -> Layout:
    """A header with the expected names settles it. Otherwise the rows have to."""
    plain = [i for i, line in enumerate(lines) if not line.lstrip().startswith(COMMENT_MARKS)]
    plain = [i for i in plain if lines[i].strip(SEPARATORS + SPACES)]
    plain = (plain or [i for i, line in enumerate(lines) if line.strip()])[:SAMPLE]
    usual = _usual_separator([lines[i] for i in plain])
    rows = {i: _cells(lines[i], usual) for i in plain}
    width = Counter(map(len, reversed(rows.values()))).most_common(1)[0][0] if rows else 0

    headers = [(i, mark, _cells(lines[i], mark)) for i in plain for mark in (*SEPARATORS, usual)]
    headers = [h for h in headers if h[1] != SPACES or len(h[2]) in (width, width - 1)]
    for i in sorted({*range(len(lines))} - {*plain}):  # NumPy and SNAP comment their headers out
        forms = (_cells(text, usual) for text in (lines[i], lines[i].lstrip("#% ")))
        headers += [(i, usual, names) for names in forms if len(names) == width]
    place, separator, names = max(headers, key=lambda h: recognise(h[2]), default=(0, usual, []))
    first = next((i for i, cells in rows.items() if len(cells) > 1), 0)
    if header == "no":
        separator, place, names = usual, first - 1, []
    elif header and first in rows and not recognise(names):
        separator, place, names = usual, first, rows[first] * (len(rows[first]) == width)
    elif not (header or recognise(names) and _can_be_header(place, names, rows)):
        separator, (place, names) = usual, _unknown_header(rows, width)

    below = [lines[i] for i in plain if i > place]
    row_names = {line.split(separator)[0] for line in below if re.match(r'"\d+"', line)}
    if names and len(names) == width - 1 and len(row_names) == len(below):
        names = ["", *names]  # R gives its row numbers no cell in the header
    return Layout(separator, names or [""] * max(width, 1), place + 1)


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in split(line, separator)]


def _usual_separator(lines: list[str]) -> str:
    """The one that splits most of the lines, or else spaces."""
    splits = {s: sum(sum(map(bool, _cells(line, s))) > 1 for line in lines) for s in SEPARATORS}
    best = max(splits, key=splits.__getitem__)
    words = [line.split() for line in lines]
    is_list = {*map(len, words)} == {2} and splits[best] < len(lines)
    spaced = all(map(NUMBER.fullmatch, chain(*words))) and re.search(r"\d +\d", "\n".join(lines))
    mixed = best == "\t" and len({*map(len, words)}) == 1 and (is_list or spaced)
    decimal_commas = all(re.fullmatch(r"[^\s,]+ +[^\s,]+ +\d+(,\d+)?\s*", line) for line in lines)
    return best if 2 * splits[best] > len(lines) and not (mixed or decimal_commas) else SPACES


def _can_be_header(place: int, names: list[str], rows: dict[int, list[str]]) -> bool:
    """Nodes may be called u and v, too. Then they turn up again, or stand below other rows."""
    above = [cells for i, cells in rows.items() if i < place and sum(map(bool, cells)) > 1]
    below = {cell for i, cells in rows.items() if i > place for cell in cells[:2]}
    words = {cell for cell in below if cell and not NUMBER.fullmatch(cell)}
    if any(words & {*cells[:2]} or all(map(NUMBER.fullmatch, cells)) for cells in above):
        return False
    return not words & {name for name in names if len(name) == 1}


def _unknown_header(rows: dict[int, list[str]], width: int) -> tuple[int, list[str]]:
    """Words above a column of numbers are a title or a header, whatever they say."""
    above: list[tuple[int, list[str]]] = []
    for i, cells in rows.items():
        below = [other for j, other in rows.items() if j > i and len(other) == width]
        if len(cells) == width > 2 and not cells[0] and all(cells[1:]) and below and below[0][0]:
            return i, cells  # the corner that pandas and R leave above their row numbers
        numbers = [bool(NUMBER.fullmatch(cell)) for cell in cells]
        if all(numbers) or (len(cells) == width and any(numbers)):
            columns = zip(*below or [cells], strict=False)
            if above and any(all(map(NUMBER.fullmatch, column)) for column in columns):
                full = [(j, row) for j, row in above if sum(map(bool, row)) > 1]
                wide = [row for _, row in full if len(row) == width]
                words = {cell for _, row in full for cell in row[:2] if not NUMBER.fullmatch(cell)}
                if len(wide) < 2 and not any(words & {*row} - {""} for row in (cells, *below)):
                    place, last = above[-1]
                    quoted_by_r = len(last) == width - 1 > 1 and cells[0] == "1"
                    return place, last if last in wide or quoted_by_r else []
            break
        above.append((i, cells))
    return -1, []
