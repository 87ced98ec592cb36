"""What a cell's text stands for: a number, yes or no, nothing, or a category."""

import re
from collections.abc import Callable, Iterable
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from glt.data.files.table import Column

LARGEST_FLOAT = float(np.finfo(np.float32).max)
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,'’\s])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?")
WHOLE_AS_FLOAT = re.compile(
    r"-?\d{1,15}[.,]0+|\d(\.\d+)?e\+\d\d"
)  # as pandas and R may write an id
MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
SAY_THE_MARK = "Say what marks the decimals: --decimal point or --decimal comma."
TRUTH = dict.fromkeys(("true", "t", "yes", "y"), 1) | dict.fromkeys(("false", "f", "no", "n"), 0)
MISSING = {
    *("", "na", "n/a", "n.a.", "nan", "null", "none", "nil", "<na>", "#n/a", "#na", "\\n"),
    *("?", "-", "--", "–", "—", ".", "(blank)", "(null)", "unlabelled", "unlabeled", "no label"),
}
VAGUE = {"unknown", "unk", "missing", "undefined", "unclassified", "unassigned", "tbd"}
DEGREES = {"mild", "moderate", "severe", "low", "high", "minor", "major", "some", "partial", "weak"}


def is_missing(text: str) -> bool:
    return text.lower() in MISSING or text.lower() in VAGUE


def could_be_a_category(word: str, others: Iterable[str]) -> bool:
    """Does this word for "missing" fit in with the column's other texts, as NA beside EU does?"""
    words = [text for text in others if not NUMBER.fullmatch(text)]
    if word == "NA":
        return any(len(text) > 1 and text.isalpha() and text.isupper() for text in words)
    if word.lower() == "none":
        same_case = (text[0].isupper() == word[0].isupper() for text in words)
        return any(same_case) or any(text.lower() in DEGREES for text in words)
    if word in ("-", "--"):
        return "+" in words
    return bool(words) and (word == "Na" or word.lower() in VAGUE)


def truth_values(texts: list[str]) -> list[int] | None:
    """1 and 0 for texts that all say yes or no. F alone, or N alone, could be any category."""
    words = [text.lower() for text in texts]
    if not all(word in TRUTH for word in words) or {*words} in ({"f", "n"}, {"t", "y"}, {"t", "n"}):
        return None
    return [TRUTH[word] for word in words]


def loosely(text: str) -> str:
    """The same for `Cat` and `cat`, or for `1` and `1.0`."""
    if text.isascii() and text.isalnum():
        return text.lower()
    plain = " ".join(normalize("NFKC", text).casefold().split())
    plain = re.sub(r" # \D.*", "", plain).rstrip(".,;")  # a comment at the end of a line
    return f"{float(plain.replace(',', '.')):.0f}" if WHOLE_AS_FLOAT.fullmatch(plain) else plain


def alike(texts: list[str], kind: str) -> tuple[str, str] | None:
    """A text that may be another's misspelling, and what to say of it."""
    first_of: dict[str, str] = {}
    for text in texts:
        other = first_of.setdefault(loosely(text), text)
        if other != text and normalize("NFC", other) != normalize("NFC", text):
            problem = f"'{text}' and '{other}' could be one {kind} or two."
            return text, f"{problem} If one, add --spelling loose; if two, --spelling exact."
    return None


def as_floats(texts: list[str]) -> NDArray[np.float64] | None:
    """None unless each text is a finite number, with either decimal mark."""
    joined = "".join(texts)
    try:
        plain = [text.replace(",", ".") for text in texts] if "," in joined else texts
        values = np.array(plain, dtype=np.float64)
    except ValueError:
        return None
    return values if "_" not in joined and (np.abs(values) <= LARGEST_FLOAT).all() else None


class Numbers:
    """Reads columns of numbers. One file has one decimal mark, which `decimal` may name."""

    def __init__(self, decimal: str | None) -> None:
        self.mark = {"point": ".", "comma": ","}.get(decimal or "")
        self.first_use: dict[tuple[str, str], tuple[Column, str]] = {}  # by file and mark
        self.proven: set[tuple[str, str]] = set()

    def read(
        self, column: Column, is_gap: Callable[[str], bool] = lambda _: False
    ) -> NDArray[np.float64]:
        """A value for each row, with NaN in a gap."""
        if column.is_numeric:
            values = column.cells.to_numpy(float, copy=True, na_value=np.nan)
            if not (abs(values) > LARGEST_FLOAT).any():
                return values
        texts, gaps = column.texts, []
        if self.mark:
            others = re.compile(rf"[^\d+\-{self.mark}]")
            texts = [others.sub("", t) if GROUPED.fullmatch(t) else t for t in texts]
        if (found := as_floats(texts)) is None:
            gaps = list(map(is_gap, texts))
            texts = ["0" if gap else text for text, gap in zip(texts, gaps, strict=True)]
            if (found := as_floats(texts)) is None:
                text = next(text for text in texts if as_floats([text]) is None)
                cure = f"Leave the column out with --ignore-columns {column.name}."
                cure = SAY_THE_MARK if GROUPED.fullmatch(text) else cure
                raise column.error(text, f"'{text}' is not a plain, finite number. {cure}")
        joined = "" if self.mark else "".join(texts)
        for mark in (mark for mark in ".," if mark in joined):
            marked = [text for text in texts if mark in text]
            self.first_use.setdefault((column.origin, mark), (column, marked[0]))
            # The usual mark needs no proof. The other needs a cell that cannot mean thousands.
            if mark == column.decimal or not all(map(MAYBE_THOUSANDS.fullmatch, marked)):
                self.proven.add((column.origin, mark))
        found[gaps] = np.nan
        return column.spread(found)

    def check_marks(self) -> None:
        """After the last column: is it clear what the points and commas meant?"""
        for (origin, mark), (column, text) in self.first_use.items():
            if (origin, mark) not in self.proven or mark == "," and (origin, ".") in self.first_use:
                problem = f"in '{text}', '{mark}' could mark decimals or thousands."
                raise column.error(text, f"{problem} {SAY_THE_MARK}")
