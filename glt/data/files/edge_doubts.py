"""Readings of an edge table that would give a wrong graph in silence, and are asked about."""

from itertools import islice

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from glt.data.files.cells import NUMBER, as_floats, is_missing
from glt.data.files.edge_columns import names_the_ends, of_one_kind
from glt.data.files.table import Column, Table
from glt.errors import GltError


def check_is_a_list(table: Table, used: list[Column]) -> None:
    rows = len(table)
    if len(used) < 3 or rows not in (2, len(used)) or names_the_ends([c.heading for c in used]):
        return
    values = as_floats([column.at(row) for column in used for row in range(rows)])
    if rows == 2 and (len(used) > 4 or (values is not None and (values % 1 == 0).all())):
        shape, layout = "an edge_index, with a row of sources and a row of targets", "rows"
    elif rows > 2 and values is not None and (rows > 3 or not values[::4].any()):
        shape, layout = "an adjacency matrix", "matrix"
    else:
        return
    raise GltError(
        f"{table.origin} looks like {shape}. If so, add --edge-layout {layout}. If each row is an "
        "edge, add --edge-layout list."
    )


def check_one_sided(source: Column, target: Column) -> None:
    """Under names such as userId and movieId, the same number may be two different nodes."""
    if of_one_kind(source, target):
        return
    shared = [text for text in {*source.texts}.intersection(target.texts) if text.isdecimal()]
    left, right = (as_floats(column.texts) if shared else None for column in (source, target))
    if left is None or right is None:
        doubtful = bool(shared and source.heading) and {*source.texts} != {*target.texts}
    elif source.heading:
        doubtful = {*left} != {*right} or (source.spread(left) == target.spread(right)).any()
    else:  # one column counts up by itself, and stops well short of the other
        few, many = sorted((left, right), key=np.max)
        upward = source.spread(left) < target.spread(right)
        is_a_prefix = 5 <= 0.9 * few.max() <= len(few) and few.max() < 0.9 * many.max()
        doubtful = is_a_prefix and 0 < upward.mean() < 1
    if doubtful:
        node = min(shared, key=int)
        raise GltError(
            f"{source.origin}: {node} in column '{source.name}' and {node} in column "
            f"'{target.name}' could be one node or two. If the columns count separately, as users "
            "and items do, add --sides 2. If they hold the same nodes, add --sides 1."
        )


def comments(table: Table, source: Column, target: Column) -> tuple[set[str], set[str]]:
    """Of the first cells such as `#tea`, those that start a comment, and those that may."""
    plain = ~source.among(table.marked)
    known = {text for end in (source, target) for text in end.spread(end.texts, object)[plain]}
    marked = {text for text in table.marked if text not in target.texts}
    errors = {text for text in marked if is_missing(text) or text[-1] in "!?"}  # a spreadsheet's
    if known and all(map(str.isdecimal, known)):
        return marked - errors, errors
    linked = {source.at(row) for row in np.flatnonzero(~plain).tolist() if target.at(row) in known}
    on_top = {source.at(row) for row in range(0 if table.has_header else plain.argmax())}
    are_ids = linked or any(text[:1] in "#%" for text in target.texts)
    doubtful = {text for text in marked if text.lstrip("#%") in known or not are_ids} | errors
    return (on_top & doubtful) - linked, doubtful


def check_first_row(table: Table, ids: list[str], pairs: NDArray[np.int64], listed: bool) -> None:
    """With no header, the first row may be one after all, or may count the nodes and edges."""
    if table.has_header or not table.separator or len(pairs) < 2:
        return
    cells, rest = [text for column in table.columns if (text := column.at(0))], pairs[1:]
    alone, whole = not np.isin(pairs[0], rest).any(), all(map(str.isdecimal, cells))
    decimals_below = len(cells) == 3 and "." in table.columns[-1].at(1)
    is_0_1 = cells[:2] == ["0", "1"] and (alone or table.separator == ",")
    if (cells == ["0", "1", "2"] and decimals_below) or (is_0_1 and not _joins_0_1(ids, pairs)):
        doubt = "the column numbers that pandas writes as a header"
    elif whole and len(rest) > 2 and _counts_the_rest([*map(int, cells)], rest):
        doubt = "the numbers of nodes and edges"
    elif alone and not (listed or all(ids[node].isdecimal() for node in pairs[0])):
        doubt = "a header, since these ids appear nowhere else"
    else:
        return
    problem = f"'{table.separator.join(cells)}' could be {doubt}."
    raise table.columns[0].error(0, f"{problem} If so, add --header yes; for an edge, --header no.")


def _joins_0_1(ids: list[str], pairs: NDArray[np.int64]) -> bool:
    """Do the other rows show it? They repeat it, or number nodes along the edges from 0."""
    if (np.sort(pairs[1:], axis=1) == (0, 1)).all(axis=1).any():
        return True
    if not all(map(str.isdecimal, ids)) or not (pairs[1:] <= (len(pairs) < len(ids))).any():
        return False
    numbers = np.array(ids, dtype=float)
    to_the_next = np.count_nonzero(abs(np.diff(numbers[pairs])) == 1)
    return bool((numbers == np.arange(len(ids))).all() or to_the_next > 0.9 * (len(ids) - 1))


def _counts_the_rest(numbers: list[int], rest: NDArray[np.int64]) -> bool:
    (a, b, *more), rows, nodes = numbers, len(rest), len(pd.unique(rest.ravel()))
    exact = (nodes, rows) in ((a, 2 * b), (b, 2 * a), (b, a))
    return bool(exact or (a >= nodes and b == rows) or (a == b and more == [rows]))


def stray_words(ids: list[str], pairs: NDArray[np.int64]) -> list[int]:
    """The ids such as NA and Total among numbers."""
    found = (n for n, text in enumerate(ids) if not (text.isdecimal() or NUMBER.fullmatch(text)))
    most = max(1, len(ids) // 20)
    if len(ids) <= 3 or len(words := list(islice(found, most + 1))) > most:
        return []
    mentions = np.bincount(pairs.ravel())
    return [node for node in words if is_missing(ids[node]) or mentions[node] == 1]
