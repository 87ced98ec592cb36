"""Links that have times: train on the past, and test on the future."""

import re
import warnings

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from pandas.tseries.api import guess_datetime_format
from torch import Tensor

from glt.data.files.cells import as_floats
from glt.data.files.formats import reading_as
from glt.data.files.table import Column
from glt.data.link_split import TEST, VALIDATION
from glt.errors import GltError

EARLIEST = 1e8  # seconds since 1970
NAMED = re.compile(r"(unix|edge|link)?[\W_]?(time|date|datetime|time[\W_]?stamp|ts|t|year)", re.I)
HINTED = re.compile(r"time|date|stamp|year|month|\bday|when|created|since|[_ ]at$|^start$", re.I)
DATE = re.compile(r"\d+([-/.])\w+\1\d+\b")


def holds_timestamps(column: Column) -> bool:
    texts = [column.at(row) for row in range(min(len(column.cells), 1000))]
    values = as_floats(texts)
    return all(map(DATE.match, texts)) if values is None else bool((values > EARLIEST).all())


def find_time(others: list[Column]) -> Column | None:
    others = [column for column in others if column.is_numeric or any(column.texts)]
    found = [c for c in others if NAMED.fullmatch(c.heading) or HINTED.search(c.heading)]
    found = found or [column for column in others if holds_timestamps(column)]
    if not found:
        return None
    first, has_a_fit_name = found[0], not found[0].heading or HINTED.search(found[0].heading)
    if found[1:] or not (
        NAMED.fullmatch(first.heading) or has_a_fit_name and holds_timestamps(first)
    ):
        raise GltError(
            f"{first.origin}: the column '{first.name}' could say when each link came. To test on "
            f"the latest links, add --time-column {first.name}. For a random split, add "
            f"--ignore-columns {','.join(column.name for column in found)}."
        )
    return first


def read_times(column: Column, form: str | None) -> NDArray[np.int64]:
    """Each row's rank in time."""
    if not form and (values := as_floats(column.texts)) is not None:
        exact = [*map(int, column.texts)] if "".join(column.texts).isdecimal() else values
        return column.spread(np.unique(exact, return_inverse=True)[1])
    with warnings.catch_warnings(action="ignore"):
        guesses = [guess_datetime_format(column.texts[0], dayfirst) for dayfirst in (False, True)]
    forms = [form] if form else ["ISO8601"] if re.match(r"\d{4}-", column.texts[0]) else guesses
    texts = pd.Series(column.texts)
    with reading_as("a format of times", f"--time-column {form}"):
        read = {f: pd.to_datetime(texts, format=f, utc=True, errors="coerce") for f in forms if f}
    ranks = {f: times.rank(method="dense") for f, times in read.items() if times.notna().all()}
    cures = " or ".join(f"--time-column '{column.name}:{f}'" for f in ranks or ["%d/%m/%Y"])
    if not ranks:
        text = next((texts[times.isna()].iloc[0] for times in read.values()), column.texts[0])
        problem = f"'{text}' is no time. Give the format, as in {cures}, or split at random with"
        raise column.error(text, f"{problem} --ignore-columns {column.name}.")
    if len({tuple(each) for each in ranks.values()}) > 1:
        raise column.error(0, f"the day could come first or second. Say which: {cures}.")
    return column.spread(next(iter(ranks.values())), np.int64)


def split_by_time(pairs: NDArray[np.int64], times: NDArray[np.int64], column: Column) -> Tensor:
    """Bool [3, rows]. A pair counts when it first came, and links of one time stay together."""
    keys = pairs.min(axis=1) * (pairs.max() + 1) + pairs.max(axis=1)
    order = times.argsort(kind="stable")
    firsts = order[np.unique(keys[order], return_index=True)[1]]
    firsts = firsts[pairs[firsts, 0] != pairs[firsts, 1]]
    moments, counts = np.unique(times[firsts], return_counts=True)
    if len(moments) < 3:
        problem = "training, validation and test need three different times. For a random split,"
        raise column.error(0, f"{problem} add --ignore-columns {column.name}.")
    shares = counts.cumsum() / len(firsts)
    last_val = 1 + abs(shares[1:-1] - (1 - TEST)).argmin()
    last_train = abs(shares[:last_val] - (1 - TEST - VALIDATION)).argmin()
    masks = np.zeros((3, len(pairs)), bool)
    masks[moments[[last_train, last_val]].searchsorted(times[firsts]), firsts] = True
    return torch.from_numpy(masks)
