"""The column or columns that a model predicts."""

import re
from typing import Any
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from glt.data.files import cells
from glt.data.files.cells import NUMBER, Numbers
from glt.data.files.request import Request, listed_names
from glt.data.files.table import Column, Table
from glt.data.labels import Spelling
from glt.errors import GltError

CODE = re.compile(r"[+-]?0\d+")  # 007 is no number
NUMBERS_FOR_NO_CLASS = ("-1", "-1.0", "-100", "-999")
FEW_CLASSES = 20


def label_columns(table: Table, request: Request) -> list[Column]:
    given = listed_names(request.reading.label_column, table)
    usual = "class" if request.needs_labels and not table.named("label") else "label"
    found = [table.find(name) for name in given or [usual]]
    if None in found and (given or request.needs_labels):
        name = given[found.index(None)] if given else "label"
        raise GltError(f"{table.origin} has no column '{name}'. {_choose_a_label(table)}")
    return [column for column in found if column]


def read_labels(
    columns: list[Column], table: Table, ids: list[str], numbers: Numbers, request: Request
) -> tuple[NDArray[np.float64], Spelling | None]:
    """The values of numbers, or each text's place in sorted order. NaN is no label."""
    column, reading = columns[0], request.reading
    if columns[1:]:
        return np.stack([_one_of_several(c, numbers, reading.unlabelled) for c in columns], 1), None
    missing = _missing(column, reading.unlabelled)
    texts = [text for text in column.texts if text not in missing]
    are_numbers = all(NUMBER.fullmatch(text) and not CODE.fullmatch(text) for text in texts)
    is_no_label = not texts or (column.texts == ids and len(ids) > 2)
    if not are_numbers:
        _check_is_no_slip(column, texts, reading.task)
    if is_no_label or not are_numbers and holds_names(column, texts):
        holds = f"names such as '{texts[0]}'" if texts else "nothing"
        where = f"{column.origin}: the column '{column.name}'"
        raise GltError(f"{where} holds {holds}, and no labels. {_choose_a_label(table)}")
    if are_numbers and not (reading.task == "classes" and reading.spelling == "exact"):
        y = numbers.read(column, missing.__contains__)
        y[column.among(missing)] = np.nan
        firsts = np.unique(y, return_index=True)[1][: len(texts)]
        if (
            reading.task == "classes"
            and not reading.spelling
            and len(np.unique(y[y == y])) < len(texts)
        ):
            problem = "numbers such as 1.1 and 1.10 could be one class or two."
            raise column.error(
                0, f"{problem} If one, add --spelling loose; if two, --spelling exact."
            )
        return y, Spelling({y[row]: column.at(row) for row in firsts if y[row] == y[row]}, True)

    if reading.unlabelled is None:
        texts = [text for text in texts if text not in NUMBERS_FOR_NO_CLASS]
    name_of = spelled(column, texts, "class", request)
    names = sorted({*name_of.values()}, key=_numbers_then_text)
    class_of = {name: float(number) for number, name in enumerate(names)}
    y = column.spread([class_of.get(name_of.get(text, ""), np.nan) for text in column.texts])
    return y, Spelling({number: name for name, number in class_of.items()}, numeric=False)


def _one_of_several(column: Column, numbers: Numbers, unlabelled: str | None) -> NDArray[Any]:
    missing = _missing(column, unlabelled)
    texts = [text for text in column.texts if text not in missing]
    if truth := cells.truth_values(texts):
        value_of = dict(zip(texts, map(float, truth), strict=True))
        return column.spread([value_of.get(text, np.nan) for text in column.texts])
    if word := next((text for text in texts if not NUMBER.fullmatch(text)), None):
        problem = f"'{word}' is no number, nor true or false, as several label columns need."
        raise column.error(word, f"{problem} For classes, give one --label-column.")
    return np.where(column.among(missing), np.nan, numbers.read(column, missing.__contains__))


def spelled(column: Column, texts: list[str], kind: str, request: Request) -> dict[str, str]:
    """The name of each text's class or category."""
    if not request.reading.spelling and (doubt := cells.alike(texts, kind)):
        raise column.error(*doubt)
    first_of: dict[str, str] = {}
    return {t: first_of.setdefault(request.key(t), normalize("NFC", t)) for t in texts}


def holds_names(column: Column, texts: list[str]) -> bool:
    return len(texts) >= 5 and len(texts) > 0.8 * column.among({*texts}).sum()


def _choose_a_label(table: Table) -> str:
    """Columns with few values are likeliest: words first, and with no header the last."""
    columns = table.columns[:100] if table.has_header else table.columns[:-100:-1]
    likely = [column for column in columns if 1 < len(column.texts) <= len(table) / 2] or columns
    likely.sort(key=lambda column: cells.as_floats(column.texts) is not None)
    names = [column.name for column in likely[: 6 if table.has_header else 1]]
    if not names:
        return "Give a table of labels with --nodes, or predict the edges with --task links."
    others = f" Or: {', '.join(names[1:])}." * bool(names[1:])
    return f"Name the column to predict, as in --label-column {names[0]}.{others}"


def _missing(column: Column, unlabelled: str | None) -> set[str]:
    if unlabelled is not None:
        marks = [] if unlabelled == "none" else [unlabelled, *listed_names(unlabelled)]
        exact = {mark for mark in marks if mark in column.texts}
        loose = {mark.lower() for mark in marks if mark not in exact}
        return {"", *exact, *(text for text in column.texts if text.lower() in loose)}
    missing = [text for text in column.texts if cells.is_missing(text)]
    others = [text for text in column.texts if not cells.is_missing(text)]
    for word in missing:
        if cells.could_be_a_category(word, others):
            marks = [mark.replace("none", "None") for mark in missing if mark]
            rest = [mark for mark in marks if mark.lower() != word.lower()]
            raise column.error(
                word,
                f"'{word}' could be a class, or mean that the node has no label. Pass --unlabelled "
                f"{','.join(rest) or 'none'} if it is a class, and --unlabelled={','.join(marks)} "
                "if it is not.",
            )
    return set(missing)


def _check_is_no_slip(column: Column, texts: list[str], task: str | None) -> None:
    """One word among measurements would turn each of them into a class."""
    words = [text for text in texts if not NUMBER.fullmatch(text)]
    values = [text for text in texts if NUMBER.fullmatch(text)]
    whole = all(value.lstrip("+-").isdecimal() for value in values)
    if (
        task != "classes"
        and 0 < len(words) < len(values)
        and (len(values) > FEW_CLASSES or not whole)
    ):
        raise column.error(
            words[0],
            f"'{words[0]}' stands among numbers. If it means no label, add --unlabelled="
            f"'{words[0]}'. If all are classes, add --task classes.",
        )


def _numbers_then_text(name: str) -> tuple[float, str, str]:
    value = float(name.replace(",", ".")) if NUMBER.fullmatch(name) else np.inf
    return value, name.casefold(), name
