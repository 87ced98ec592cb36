"""Which columns of an edge table are the two ends and the weight."""

import re
from itertools import combinations

import numpy as np

from glt.data.files.cells import as_floats
from glt.data.files.request import Request, listed_names
from glt.data.files.table import Column, Table
from glt.data.files.times import holds_timestamps
from glt.errors import GltError

_ID = "(node|vertex)?(id|idx|index|name)?"
SOURCE = re.compile(rf"{_ID}(source|src|from|start|head){_ID}|(node|id|vertex)(id)?[1a]|u")
TARGET = re.compile(
    rf"{_ID}(target|tgt|dst|dest|destination|to|end|tail){_ID}|(node|id|vertex)(id)?[2b]|v"
)
WEIGHT = re.compile(r"(edge)?weights?|w")
ROW_NUMBER = re.compile(r"(edge|row)?(id|index|idx|no|number)?|[xn]")
# Words that make the two columns two roles of the same nodes, as in user,friend.
ROLE = re.compile(
    "friend|follow|neighbo|parent|child|sender|receiver|recipient|caller|callee|citing|cited|"
    "partner|contact|origin|source|target|^from|^to$|left|right|first|second|^.$"
)


def names_the_ends(cells: list[str]) -> int:
    names = [_plain(cell) for cell in cells]
    found = any(map(SOURCE.fullmatch, names)) and any(map(TARGET.fullmatch, names))
    return found + ({"source", "target"} <= {*names})


def find_ends(table: Table, used: list[Column], request: Request) -> list[Column]:
    """The source, the target, and the weight if --edge-columns names that too."""
    if names := listed_names(request.reading.edge_columns):
        ends = [column for name in names if (column := table.find(name))]
        if not 2 <= len({*ends}) == len(names) <= 3:
            listed = ", ".join(column.name for column in used[:10])
            raise GltError(f"{table.origin}: --edge-columns needs two or three of {listed}.")
        return ends
    if names_the_ends([column.heading for column in used]):
        ends = [*named(used, SOURCE, "source"), *named(used, TARGET, "target")]
        if len(ends) > 2:
            raise _unclear(table, used, "several columns could be the ends")
        is_second = not {*ends} & {*used[:2]} and names_the_ends([c.heading for c in ends]) < 2
        if is_second and of_one_kind(*used[:2]) and _shared(*used[:2]):
            raise _unclear(table, used[:2], "two pairs of columns could be the ends")
        return ends
    used = [c for c in used if c not in named(used, WEIGHT, "weight")]
    if len(used) < 2:
        raise GltError(f"{table.origin} has no two columns of node ids, as a table of edges has.")
    if len(used) > 2 and (first := used[0]).heading and _counts(first):
        if not ROW_NUMBER.fullmatch(_plain(first.heading)):
            raise _unclear(table, used[1:], "the first column could be row numbers, or ids")
        used = used[1:]
    if len(ids := [c for c in used if _plain(c.heading).endswith("id")]) == 2 < len(used):
        return ids
    if len(used) > 2:
        _check_first_two(table, used, request)
    return used[:2]


def _check_first_two(table: Table, used: list[Column], request: Request) -> None:
    source, target, third = used[:3]
    by_position = len({_stem(column.heading) for column in used}) == 1  # or V1, V2, V3
    if _shared(source, third) > max(5, 2 * _shared(source, target)):
        raise _unclear(table, used, "the first and third columns could be the ends")
    if not by_position:
        if not (request.reading.sides or of_one_kind(source, target) or _shared(source, target)):
            raise _unclear(table, used, "cannot tell which columns are the ids")
    elif _counts(source) and len(table) > 3 and third.texts[1:] and third.at(0).isdecimal():
        raise _unclear(table, used[1:], "the first column could be row numbers (if ids, give 1,2)")
    elif len(rest := used[2 : len(used) - holds_timestamps(used[-1])]) > 1 or (
        rest and as_floats(third.texts) is None
    ):
        raise _unclear(table, used, f"cannot tell which of {len(used)} columns are the ids")


def find_weight(used: list[Column], ends: list[Column], others: list[Column]) -> Column | None:
    """By name, or with no names the one column of numbers after the ends, as SNAP has it."""
    if found := ends[2:] or named(others, WEIGHT, "weight"):
        if len(found) > 1:
            raise GltError(
                f"{found[0].origin}: two columns could be the weight. Name it, as in "
                f"--edge-columns {ends[0].name},{ends[1].name},{found[0].name}."
            )
        return found[0]
    after = [c for c in used[max(map(used.index, ends)) + 1 :] if c in others]
    after = [c for c in after if _stem(c.heading) == _stem(ends[0].heading)]
    after = after[: len(after) - holds_timestamps(after[-1])] if after else []
    return after[0] if len(after) == 1 and as_floats(after[0].texts[:100]) is not None else None


def named(columns: list[Column], word: re.Pattern[str], usual: str) -> list[Column]:
    exact = [column for column in columns if _plain(column.heading) == usual]
    return exact or [column for column in columns if word.fullmatch(_plain(column.heading))]


def of_one_kind(source: Column, target: Column) -> bool:
    """Do the names say that both columns hold the same nodes?"""
    names = [source.heading, target.heading]
    is_role = any(ROLE.search(_plain(name)) for name in names) or names_the_ends(names)
    return all(names) and bool(is_role or _stem(names[0]) == _stem(names[1]))


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _stem(name: str) -> str:
    """What user1 and user2, or geneA and gene_b, have in common."""
    return _plain(re.sub(r"\d+|(?<=[a-z])[AB]$|[\W_][abABxyij]$", "", name))


def _shared(a: Column, b: Column) -> int:
    return len({*a.texts}.intersection(b.texts))


def _counts(column: Column) -> bool:
    """Does this column number the rows, from 0 or 1?"""
    values = as_floats(column.texts) if len(column.texts) == len(column.cells) > 1 else None
    return values is not None and values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def _unclear(table: Table, likely: list[Column], problem: str) -> GltError:
    pair = max(combinations(likely[:5], 2), key=lambda pair: _shared(*pair), default=())
    return GltError(
        f"{table.origin}: {problem}. Name the two columns of node ids, as in --edge-columns "
        f"{','.join(column.name for column in pair)}. A table of nodes goes after --nodes."
    )
