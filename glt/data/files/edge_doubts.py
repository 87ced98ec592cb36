"""Rows of an edge table that may be no edges, and ids that may be no nodes."""

import re
from collections import Counter
from collections.abc import Collection
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from glt.data.files.cells import is_missing
from glt.data.files.layout import COMMENT_MARKS, NUMBER
from glt.data.files.table import Table
from glt.errors import GltError

WHOLE_AS_FLOAT = re.compile(r"\d{1,15}\.0+|\d(\.\d+)?e\+\d\d")  # as pandas and R may write an id
SPREADSHEET_ERROR = re.compile(r"#(N/A|NAME\?|[A-Z/0]+!)")
ADD_HEADER = "If it is an edge, add the header source,target above it. Otherwise remove it."
LIST_NODES = "list the nodes in a table under the header id, and pass it with --nodes."


def without_comments(table: Table, nodes: Collection[str] | None) -> Table:
    """A line such as `#tea,ann` has the shape of an edge, and starts like a comment."""
    if not table.maybe_comments:
        return table
    marked = {row: (table.cells[row].tolist() * 2)[:2] for row in table.maybe_comments}
    if rows := [row for row, (first, _) in marked.items() if SPREADSHEET_ERROR.fullmatch(first)]:
        row = rows[0]
        raise table.error(row, None, f"'{marked[row][0]}' is a spreadsheet's error. Correct it.")
    spaced = {row for row, (first, _) in marked.items() if re.match(r"[#%]+(\s|$)", first)}
    if nodes is None and len(spaced) == len(marked):
        return table.without(list(spaced))

    plain = table.without(list(marked))
    known = {*plain.cells[:, :2].ravel().tolist()} if nodes is None else nodes
    numbered = len(known) > 0 and all(map(str.isdecimal, known))
    mentions = Counter(cell for row in marked.keys() - spaced for cell in marked[row])
    targets = {second for _, second in marked.values()}
    some_ids_are_marked = any(text.startswith(COMMENT_MARKS) for text in known) or any(
        second in known for row, (_, second) in marked.items() if row not in spaced
    )
    top = plain.places[0] if len(plain.places) and not any(table.names) else 0

    def is_a_comment(row: int, first: str, second: str) -> bool:
        unmarked, on_top = first.lstrip("#%"), table.places[row] < top
        if first in known or first in targets:
            return False
        if row in spaced or (
            numbered and (on_top or unmarked.isdecimal() or not second.isdecimal())
        ):
            return True
        if nodes is not None:  # an edge from an unknown node is refused later
            return unmarked in nodes or not any(cell in nodes for cell in table.cells[row].tolist())
        if unmarked not in known and (some_ids_are_marked or mentions[first] > 1):
            return False
        if unmarked not in known and on_top:
            return True
        problem = f"'{first}' could be an id, or start a comment. Put quotes around the id"
        raise table.error(row, None, f"{problem}, or a space after the mark of a comment.")

    return table.without([row for row, cells in marked.items() if is_a_comment(row, *cells)])


def check_first_row(table: Table, ids: list[str], pairs: NDArray[np.int64], listed: bool) -> None:
    """With no header, the first row may be one after all, or may count the nodes and edges."""
    if any(table.names) or len(pairs) < 2:
        return
    cells, rest = [cell for cell in table.cells[0].tolist() if cell], pairs[1:]
    first, nodes_below = (
        [ids[node] for node in pairs[0]],
        np.count_nonzero(np.bincount(rest.ravel())),
    )
    alone = not np.isin(pairs[0], rest).any()
    whole = all(map(str.isdecimal, first))
    decimals_below = len(cells) == 3 and "." in table.cells[1, -1] and "." in table.cells[-1, -1]
    like_pandas = first == ["0", "1"] and (
        alone or (table.separator == "," and not _joins_0_and_1(ids, pairs))
    )
    if like_pandas or (cells == ["0", "1", "2"] and decimals_below):
        doubt = "could be the column numbers that pandas writes as a header"
    elif whole and len(rest) > 2 and _counts_the_rest(cells, int(nodes_below), len(rest)):
        doubt = "could be the numbers of nodes and edges"
    elif alone and not whole and not listed:
        doubt = "could be a header, since these ids appear nowhere else"
    elif all(re.fullmatch(r"\S+\s+\S+\s+\d+", ids[node]) for node in pairs[:9, 0]):
        doubt = "could be separated by spaces, with a decimal comma"
        doubt = doubt if table.separator == "," and first[1].isdecimal() else ""
    else:
        doubt = ""
    if doubt:
        raise table.error(0, None, f"'{table.separator.join(cells)}' {doubt}. {ADD_HEADER}")


def _joins_0_and_1(ids: list[str], pairs: NDArray[np.int64]) -> bool:
    """Do the other rows show it? They repeat it, or number nodes along the edges from 0."""
    if (np.sort(pairs[1:], axis=1) == (0, 1)).all(axis=1).any():
        return True
    if not all(map(str.isdecimal, ids)) or (0 not in pairs[1:] and len(pairs) >= len(ids)):
        return False
    numbers = np.array(ids, dtype=float)
    to_the_next = np.count_nonzero(abs(np.diff(numbers[pairs])) == 1)
    return bool((numbers == np.arange(len(ids))).all() or to_the_next > 0.9 * (len(ids) - 1))


def _counts_the_rest(cells: list[str], nodes: int, rows: int) -> bool:
    a, b, *more = (int(cell) for cell in cells if cell.isdecimal())
    if a == b and more == [rows]:  # the size line of Matrix Market
        return True
    exact = any(n == nodes and 2 * m == rows for n, m in ((a, b), (b, a)))
    return exact or (a >= nodes and b == rows) or (a, b) == (rows, nodes)


def check_ids(table: Table, ids: list[str], pairs: NDArray[np.int64]) -> None:
    """With no table of nodes to say which ids exist, a slip would become a node."""

    def error(node: int, problem: str) -> GltError:
        return table.error(int((pairs == node).any(axis=1).argmax()), None, problem)

    if all(text.isascii() and text.isdecimal() for text in ids):
        return
    words = [node for node, text in enumerate(ids) if not NUMBER.fullmatch(text)]
    if len(ids) > 3 and len(words) <= max(1, len(ids) // 20):
        mentions = np.bincount(pairs.ravel())
        for node in words:
            if is_missing(ids[node]) or (mentions[node] == 1 and ids[node][0] not in "#%"):
                problem = f"'{ids[node]}' stands among numbers, and may be no node."
                raise error(node, f"{problem} Correct the row. If it is a node, {LIST_NODES}")
    spellings: dict[str, str] = {}
    for node, text in enumerate(ids):
        plain = " ".join(normalize("NFKC", text).casefold().split())
        if WHOLE_AS_FLOAT.fullmatch(plain):
            plain = f"{float(plain):.0f}"
        other = spellings.setdefault(plain, text)
        uncommented = plain.partition(" # ")[0]
        if other != text or (other := spellings.get(uncommented, text)) != text:
            problem = f"'{other}' and '{text}' could be one node or two."
            raise error(node, f"{problem} If one, spell it alike. If two, {LIST_NODES}")
