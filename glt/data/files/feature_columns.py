"""Columns as features: numbers, true or false, and categories."""

import re
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from glt.data.files import cells
from glt.data.files.cells import Numbers
from glt.data.files.label_columns import holds_names
from glt.data.files.layout import NUMBER
from glt.data.files.table import Column
from glt.data.tensors import check_limit
from glt.errors import GltError

MOST_CATEGORIES = 250
# $5, 12%, (3.5), 1 200, 12 kg, 2024-01-31 and 9:30 are amounts. 1st, 2A and 18-25 are categories.
AMOUNT = re.compile(
    r"[-+−(']?[$€£¥]?\s?[-+−]?\d[\d.,'’\s]*([%$€£¥)-]|\s[^\W\d]{1,3})?|\d+([-/.]\d+){2}.*|\d+:\d\d.*"
)
NO_COINCIDENCE = 10  # rows, beyond one of each class, in which a column follows the label


def read_feature(column: Column, numbers: Numbers) -> tuple[list[str], NDArray[np.generic]]:
    """The names of the features that a column gives, and their values as `[rows, features]`."""
    if cells.as_floats(column.texts[:MOST_CATEGORIES]) is not None:
        return [column.name], numbers.read(column)[:, None]
    if truth := cells.truth_values(column.texts):
        return [column.name], column.spread(truth)[:, None]

    present = [text for text in column.texts if not cells.is_missing(text)]
    amounts = {text for text in present if NUMBER.fullmatch(text) or AMOUNT.fullmatch(text)}
    if 2 * column.count(amounts) >= column.count({*present}):
        return [column.name], numbers.read(column)[:, None]  # which names the cell at fault
    if len(present) > MOST_CATEGORIES or holds_names(column, present):
        raise GltError(
            f"{column.table.path}: the column '{column.name}' has {len(present):,} different "
            f"texts, such as '{present[0][:40]}', too many to be categories. Leave it out with "
            f"--ignore-columns {column.name}."
        )
    cells.check_spelling(column, present, "category")
    gaps = {*column.texts} - {*present}
    kept = present + [word for word in gaps if cells.could_be_a_category(word, present)]
    categories = sorted({normalize("NFC", text) for text in kept})
    check_limit(column.table.path, "feature values", len(column.codes) * len(categories))
    one_hot = [[normalize("NFC", text) == each for each in categories] for text in column.texts]
    return [f"{column.name}={category}" for category in categories], column.spread(one_hot)


class LeakCheck:
    """Refuses a column that is the label under another name or another spelling."""

    def __init__(self, y: NDArray[np.float64]) -> None:
        self.known = ~np.isnan(y)
        self.y = y[self.known]
        self.values, self.first_rows, self.classes = np.unique(self.y, True, True)

    def check(self, column: Column, values: NDArray[np.generic]) -> None:
        count, codes = len(self.values), column.codes[self.known]
        if not 2 <= count <= len(column.texts) or len(codes) < NO_COINCIDENCE:
            return
        code_of_class = codes[self.first_rows]
        follows = (code_of_class[self.classes] == codes).all() and len({*code_of_class}) == count
        proven = len(codes) - count >= max(NO_COINCIDENCE, count)
        if (follows and proven) or (count > 2 and np.array_equal(values[self.known, 0], self.y)):
            raise GltError(
                f"{column.table.path}: the column '{column.name}' is a copy of the label, so as a "
                f"feature it would give the answer away. Leave it out with --ignore-columns "
                f"{column.name}."
            )
