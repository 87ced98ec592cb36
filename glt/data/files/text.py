"""A text file as a table. pandas parses it, once its layout is known."""

import bz2
import gzip
import io
import lzma
import re
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from glt.data.files.layout import SAMPLE, SPACES, Layout, Recogniser, find_layout, split
from glt.data.files.request import Request
from glt.data.files.table import Table
from glt.data.tensors import check_limit
from glt.errors import GltError

OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
READ_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError)
MARKED_LINE = re.compile(r"\n[ \t]*([#%].*)")
# networkx ends each edge with its attributes, of which only the weight is kept.
ATTRIBUTES = re.compile(r"(.)\{(?:(?=')(?:.*'weight': (?:np\.\w+\()?([^,)}]+))?.*)?\}$", re.M)


def stem_and_suffix(path: Path) -> tuple[str, str]:
    """As if it were not compressed."""
    path = path.with_suffix("") if path.suffix.lower() in (*OPENERS, ".zip") else path
    return path.stem, path.suffix.lower()


def read_text(path: Path, encoding: str | None) -> str:
    parts, size = [], 0
    try:
        check_limit(path, "bytes", path.stat().st_size)
        with OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding=encoding or "utf-8") as f:
            while part := f.read(2**24):
                if "\0" in part:
                    raise UnicodeError
                check_limit(path, "bytes", size := size + len(part))
                parts.append(part)
    except (UnicodeError, LookupError) as error:
        raise GltError(
            f"{path} is not {encoding or 'UTF-8'} text. Name its encoding, as in --encoding cp1252 "
            "for Excel's CSV or --encoding utf-16. Other formats are known by how their names end."
        ) from error
    except READ_ERRORS as error:
        raise GltError(f"Cannot read {path}: {error}.") from error
    return "".join(parts).removeprefix("\ufeff")


def parse_table(
    path: Path, request: Request, recognise: Recogniser, prefix: str, of_edges: bool = False
) -> Table:
    text = read_text(path, request.reading.encoding)
    if of_edges and text.rstrip().endswith("}"):
        weighted = "'weight': " in text
        text = ATTRIBUTES.sub(lambda found: (found[1] + (found[2] or "1")) * weighted, text)
    if re.match(r"\w+::\w+", text):  # as MovieLens has it
        text = text.replace("::", "\t")
    start = re.match(rf"(?:(?:\s*[#%].*\n)*+\s*.*\n?){{{SAMPLE}}}", text)
    top = start[0].split("\n") if start else []
    layout = find_layout(top, recognise, request.reading.header if of_edges else None)
    above = sum(len(line) + 1 for line in top[: layout.start])
    text, marked = _without_comments("\n" + text[above:], layout, of_edges)
    # One column more, which shows the rows that have too many cells.
    names, separator = [*layout.names, ""], layout.separator
    content = (separator.join("_" * len(names)) + text).encode()
    del text
    try:
        frame = pd.read_csv(
            io.BytesIO(content),
            sep=r"\s+" if separator == SPACES else separator,
            dtype=None if _holds_plain_numbers(content, separator) else object,
            usecols=range(len(names)),
            index_col=False,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,  # so that equal cells share one string
        )
    except ValueError as error:
        raise GltError(f"Cannot read {path}: {error}. A quote may be left open.") from error
    frame.index, frame.columns = frame.index + layout.start + 1, names
    table = Table.of(frame, path, prefix, title=top[:SAMPLE], separator=separator, marked=marked)
    blank = np.arange(len(table))
    for column in table.columns:
        blank = blank[column.cells.to_numpy()[blank] == ""]
    if len(blank):
        table = table.keeping(~np.isin(np.arange(len(table)), blank))
    spare = table.columns.pop()
    problem = f"'{{}}' lies beyond the table's {len(layout.names)} columns."
    return request.without_bad(table, spare.cells.to_numpy() != "", spare, problem)


def _holds_plain_numbers(content: bytes, separator: str) -> bool:
    """Whole numbers are quicker to parse than text, and the same unless they are like 007."""
    marks = f"\n {separator}".encode()
    only_digits = not content.translate(None, b"0123456789" + marks).strip(b"_")
    return only_digits and not re.search(rb"0(?<!\d0)\d", content)


def _without_comments(text: str, layout: Layout, of_edges: bool) -> tuple[str, frozenset[str]]:
    """Lines that start with # or % stay if they have a row's shape. Returns their first cells."""
    marked, separator = set(), layout.separator

    def kept(found: re.Match[str]) -> str:
        cells = split(found[1], separator)
        is_row = len(cells) == len(layout.names)
        is_row &= not (re.match(r"[#%]+(\s|$)", cells[0]) and (of_edges or len(cells) < 3))
        marked.update([cells[0].strip()] * is_row)
        ends_a_long_cell = not of_edges and found[1].count('"') % 2
        return found[0] if is_row or ends_a_long_cell else "\n"

    if of_edges and "# " in text:  # where ids may hold spaces, they may hold " # " too
        before = r"\S" if separator == SPACES else rf"[{separator}] *[\d.]+"
        text = re.sub(rf'({before})[ \t]+# [^"\n]*$', r"\1", text, flags=re.M)
    return MARKED_LINE.sub(kept, text) if "#" in text or "%" in text else text, frozenset(marked)
