"""Columns as features: numbers, vectors, true or false, and categories."""

import re
from typing import Any

import numpy as np
import scipy.sparse
import torch
from numpy.typing import NDArray
from torch import Tensor

from glt.data.files import cells
from glt.data.files.cells import NUMBER, Numbers
from glt.data.files.label_columns import holds_names, spelled
from glt.data.files.request import Request
from glt.data.files.table import Column, Table
from glt.data.files.times import HINTED
from glt.data.tensors import check_limit
from glt.errors import GltError
from glt.graphs.features import from_scipy

MOST_CATEGORIES = 250
# $5, 12%, (3.5), 1 200, 12 kg, 2024-01-31 and 9:30 are amounts. 1st, 2A and 18-25 are categories.
AMOUNT = re.compile(
    r"[-+−(']?[$€£¥]?\s?[-+−]?\d[\d.,'’\s]*([%$€£¥)-]|\s[^\W\d]{1,3})?|\d+([-/.]\d+){2}.*|\d+:\d\d.*"
)
ENTRIES = re.compile(r"[^\s,;|\[\]()]+")
NAMES_AN_ID = re.compile(r"(?i:(\b|_)(u?id|key|no|nr|number|index|idx|code|serial))$|[a-z]I[dD]$")
DRAWN = {"x", "y", "z", "size", "color", "colour"}
# What Gephi and networkx work out from all the edges, the held-out ones too.
OF_THE_GRAPH = re.compile(
    r"(weighted.?)?(in|out)?.?degree|modularity.?class|pageranks?|.*centrality|betweenness|"
    r"eccentricity|clustering|triangles|componentnumber"
)
NO_COINCIDENCE = 10  # rows, beyond one of each class, in which a column follows the label


def read_features(
    columns: list[Column], y: Any, numbers: Numbers, request: Request, may_be_drawn: bool
) -> tuple[Tensor | None, list[str] | None]:
    """The features, with NaN in an empty cell, and their names."""
    kept, blocks, names = request.chosen("keep_columns", Table("", columns)), [], []
    drawn = [c for c in _of_a_drawing(columns, request, may_be_drawn) if c not in kept]
    if listed := ",".join(column.name for column in drawn):
        request.left_out.append(
            f"columns made from the edges, as a drawing is (--keep-columns {listed} reads them)"
        )
    leaks = [] if y is None else [LeakCheck(one) for one in y.reshape(len(y), -1).T]
    for column in columns:
        if column in drawn or not (column.is_numeric or column.holds_lists or any(column.texts)):
            continue
        with request.needed_to_train(f"the column '{column.name}'"):
            own, values = _read_vectors(column) or _read_feature(column, numbers, request)
            if column not in kept and len(own) == 1:
                _check_is_no_id(column, values[:, 0])
            for leak in leaks if own and isinstance(values, np.ndarray) else ():
                leak.check(column, values)
            blocks.append(values)
            names += own
    if not blocks:
        return None, None
    if any(map(scipy.sparse.issparse, blocks)):
        parts = [scipy.sparse.csr_array(block, dtype=float) for block in blocks]
        return from_scipy(scipy.sparse.hstack(parts, format="csr")), names
    check_limit(columns[0].origin, "feature values", len(names) * len(blocks[0]))
    return torch.from_numpy(np.concatenate([b.T for b in blocks], dtype=float).T.copy()), names


def _of_a_drawing(columns: list[Column], request: Request, may_be_drawn: bool) -> list[Column]:
    names = {column.name.lower() for column in columns}
    placed, coloured = {"x", "y"} <= names, {*"rgb"} <= names or bool({"color", "colour"} & names)
    is_drawn = (placed or {*"rgb"} <= names) if may_be_drawn else placed and coloured
    drawn = {*DRAWN, *"rgb" * ({*"rgb"} <= names)} if is_drawn else set()
    drawn |= set(filter(OF_THE_GRAPH.fullmatch, names)) if request.of_links else set()
    return [column for column in columns if column.name.lower() in drawn]


def _read_feature(column: Column, numbers: Numbers, request: Request) -> tuple[list[str], Any]:
    if column.is_numeric or cells.as_floats(column.texts[:MOST_CATEGORIES]) is not None:
        return [column.name], numbers.read(column, cells.is_missing)[:, None]
    if truth := cells.truth_values(column.texts):
        return [column.name], column.spread(truth)[:, None]
    present = [text for text in column.texts if not cells.is_missing(text)]
    amounts = {text for text in present if NUMBER.fullmatch(text) or AMOUNT.fullmatch(text)}
    if 2 * column.among(amounts).sum() >= column.among({*present}).sum():
        return [column.name], numbers.read(column, cells.is_missing)[:, None]
    if len(present) > MOST_CATEGORIES or holds_names(column, present):
        raise _leave_out(
            column,
            f"has {len(present):,} different texts, such as '{present[0][:40]}', too many to be "
            "categories",
        )
    gaps = {*column.texts} - {*present}
    present += [word for word in gaps if cells.could_be_a_category(word, present)]
    name_of = spelled(column, present, "category", request)
    categories = sorted({*name_of.values()})
    one_hot = [[name_of.get(text) == each for each in categories] for text in column.texts]
    return [f"{column.name}={category}" for category in categories], column.spread(one_hot)


def _read_vectors(column: Column) -> tuple[list[str], Any] | None:
    """Lists of one length are vectors. Others list the numbers of the features that a node has."""
    if column.holds_lists:
        lists = [cell if np.ndim(cell) else None for cell in column.cells]
    elif not column.is_numeric and any(map(_is_a_list, column.texts[:20])):
        entries = [
            None if cells.is_missing(text) else ENTRIES.findall(text) for text in column.texts
        ]
        lists = [entries[code] for code in column.codes]
    else:
        return None
    sizes = np.array([0 if each is None else len(each) for each in lists])
    given = np.array([each is not None for each in lists])
    try:
        values = np.concatenate([each for each in lists if each is not None]).astype(float)
    except (ValueError, TypeError):
        raise _leave_out(column, "holds lists of other things than numbers") from None
    usual = (sizes[given] == np.median(sizes[given])).mean()
    if usual == 1 or not len(values):
        matrix = np.full((len(lists), sizes.max()), np.nan)
        matrix[given] = values.reshape(given.sum(), -1)
    elif usual < 0.9 and ((values >= 0) & (values % 1 == 0)).all():
        check_limit(column.origin, "features", width := int(values.max()) + 1)
        places = np.repeat(np.arange(len(lists)), sizes), values.astype(int)
        matrix = scipy.sparse.csr_array((values >= 0, places), (len(lists), width))
    else:
        raise _leave_out(column, "holds vectors of different lengths")
    return [f"{column.name}_{place}" for place in range(matrix.shape[1])], matrix


def _is_a_list(text: str) -> bool:
    entries = ENTRIES.findall(text)
    several = len(entries) > 1 and not (NUMBER.fullmatch(text) or cells.GROUPED.fullmatch(text))
    return (several or text[:1] == "[") and all(map(NUMBER.fullmatch, entries[:20]))


def _check_is_no_id(column: Column, values: Any) -> None:
    if len(values) < 20 or scipy.sparse.issparse(values) or (values % 1 > 0).any():
        return
    distinct = np.unique(values[~np.isnan(values)])
    if len(distinct) < 0.9 * len(values) or HINTED.search(column.name):
        return
    counts_up = len(distinct) == len(values) == distinct[-1] - distinct[0] + 1
    is_a_serial = distinct[0] >= 1e9 or distinct[0] >= max(1e7, distinct[-1] / 10)
    if NAMES_AN_ID.search(column.name) or counts_up or is_a_serial:
        cure = f" If it is a feature, add --keep-columns {column.name}."
        raise GltError(f"{_leave_out(column, 'looks like an identifier')}{cure}")


def _leave_out(column: Column, problem: str) -> GltError:
    where, cure = f"{column.origin}: the column '{column.name}'", f"--ignore-columns {column.name}"
    return GltError(f"{where} {problem}. Leave it out with {cure}.")


class LeakCheck:
    """Refuses a column that is the label under another name or another spelling."""

    def __init__(self, y: NDArray[np.float64]) -> None:
        self.all, self.known = y, ~np.isnan(y)
        self.y = y[self.known]
        self.values, self.first_rows, self.classes = np.unique(self.y, True, True)

    def check(self, column: Column, values: NDArray[Any]) -> None:
        if np.isnan(values[:, 0]).any():  # a copy may have gaps
            return LeakCheck(np.where(np.isnan(values[:, 0]), np.nan, self.all))._check(
                column, values
            )
        return self._check(column, values)

    def _check(self, column: Column, values: NDArray[Any]) -> None:
        count, codes = len(self.values), column.codes[self.known]
        if count < 2 or len(codes) < NO_COINCIDENCE:
            return
        code_of_class = codes[self.first_rows]
        follows = (code_of_class[self.classes] == codes).all() and len({*code_of_class}) == count
        proven = len(codes) - count >= max(NO_COINCIDENCE, count)
        if (follows and proven) or (count > 2 and np.array_equal(values[self.known, 0], self.y)):
            raise _leave_out(column, "is a copy of the label, and would give the answer away")
