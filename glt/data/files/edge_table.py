"""An edge list, or an edges.csv."""

import re
from collections.abc import Collection
from functools import partial
from pathlib import Path
from unicodedata import normalize

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from glt.data.edge_csv import unescape_id
from glt.data.files.cells import Numbers
from glt.data.files.edge_columns import find_columns, names_the_ends
from glt.data.files.edge_doubts import check_first_row, check_ids, without_comments
from glt.data.files.edges import Edges
from glt.data.files.request import Request
from glt.data.files.split_columns import is_a_split, read_split
from glt.data.files.table import Table, number_texts
from glt.data.files.text import read_table
from glt.data.splits import given_splits
from glt.errors import GltError

TWO_SIDED = re.compile(r"[%#]\s*bip\b")  # as KONECT marks it


def read_edge_table(path: Path, request: Request, nodes: Collection[str] | None) -> Edges:
    """Ids come in order of first appearance. `nodes` are the ids that exist, if that is known."""
    table = read_table(path, names_the_ends, edge_list=True)
    two_sided = any(TWO_SIDED.match(line) for line in table.title)
    table = without_comments(table, nodes)
    if not len(table.cells) and (nodes is None or not names_the_ends(table.names)):
        raise GltError(f"{path} holds no edges. An edge list has two node ids on each line.")
    columns = find_columns(table, request.ignored(table), two_sided)
    request.leave_out(*(f"the edges' column {table.called(i)}" for i in columns.others))

    ends = [columns.source, columns.target]
    ids, pairs = _ids_and_pairs(table, ends, two_sided)
    if not two_sided:
        check_first_row(table, ids, pairs, listed=nodes is not None)
    if nodes is None:
        check_ids(table, ids, pairs)
    for node, text in enumerate(ids if nodes is not None else ()):
        if normalize("NFC", text) not in (nodes or ()):
            row, end = np.argwhere(pairs == node)[0]
            problem = f"'{text}' is not an id in the table of nodes. Add that node, or spell the id"
            raise table.error(row, ends[end], f"{problem} exactly as it is there.")

    weight = columns.weight
    return Edges(
        ids,
        torch.from_numpy(pairs.T.copy()),
        None if weight is None else _weights(table, weight),
        partial(_weight_error, table, weight),
        "" if weight is None else table.names[weight] or str(weight + 1),
        two_sided=two_sided,
        split=_split(table, columns.others) if request.of_links else None,
    )


def _split(table: Table, others: list[int]) -> Tensor | None:
    columns = [table.column(place) for place in others]
    for column in columns:
        if re.fullmatch(r"(edge|link)?[\W_]?(label|y|class|exists)", column.name.lower()):
            raise GltError(
                f"{table.path}: the column '{column.name}' may mark some rows as no links. List "
                f"only the links, and add --ignore-columns {column.name}."
            )
    fields = {column.name: read_split(column) for column in columns if is_a_split(column)}
    return given_splits(fields, len(table.cells), str(table.path))[:, :, 0] if fields else None


def _ids_and_pairs(
    table: Table, ends: list[int], two_sided: bool
) -> tuple[list[str], NDArray[np.int64]]:
    cells, names = table.cells[:, ends], [table.names[end] for end in ends]
    if (empty := (cells == "").any(axis=1)).any():
        row = int(empty.argmax())
        found = " ".join(table.cells[row].tolist()).strip()[:60]
        problem = f"expected two node ids, found '{found}'. Complete the row, or remove it."
        raise table.error(row, None, problem)
    if not names[0].isdecimal() and (repeats := (cells == names).all(axis=1)).any():
        raise table.error(int(repeats.argmax()), None, "the header is repeated. Remove this row.")
    if two_sided:
        sides = [f"{name}:" for name in (names if all(names) else ("left", "right"))]
        cells = np.array(sides, object) + cells

    texts, codes = number_texts(cells.ravel().tolist())
    ids = [unescape_id(text) for text in texts]
    if all(map(str.isascii, texts)) and ids == texts:
        return ids, codes.reshape(-1, 2)
    # An accent is the same however it is composed. The first spelling names the node.
    _, node_of_text = number_texts([normalize("NFC", text) for text in ids])
    first_texts = np.unique(node_of_text, return_index=True)[1]
    return [ids[text] for text in first_texts], node_of_text[codes].reshape(-1, 2)


def _weights(table: Table, place: int) -> Tensor | None:
    column, numbers = table.column(place), Numbers(table)
    if column.texts == ["{}"]:
        return None
    if all(text.startswith("{") for text in column.texts):  # networkx's, where no weight means 1
        column = column._replace(texts=[text.strip("{}") or "1" for text in column.texts])
    values = numbers.read(column)
    numbers.check_marks()
    return torch.from_numpy(values)


def _weight_error(table: Table, column: int | None, row: int, problem: str) -> GltError:
    return table.error(row, column, problem)
