"""A split in a table of nodes, or in files beside it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from glt.data.edge_csv import unescape_id
from glt.data.files.cells import TRUTH, is_missing
from glt.data.files.request import Request, listed_names
from glt.data.files.table import Column
from glt.data.files.text import parse_table, stem_and_suffix
from glt.data.splits import PARTS, hints_at_a_split, holds_parts, names_a_split, parse_name
from glt.errors import GltError

FLAGS = TRUTH | {"1": 1, "1.0": 1, "x": 1, "0": 0, "0.0": 0}
TEXT_SUFFIXES = {"", ".csv", ".tsv", ".txt", ".idx", ".index"}
OTHER_SUFFIXES = {".npy", ".npz", ".pt", ".pth", ".json", ".pkl", ".pickle", ".xlsx", ".parquet"}
ID_NAMES = ("id", "node", "node_id", "nodeid", "node id", "vertex", "name")


def is_a_split(column: Column) -> bool:
    few = not column.is_numeric and len(column.texts) < 100
    return names_a_split(column.name) or (few and holds_parts(column.texts))


def read_split(column: Column) -> Tensor | list[str]:
    """A mask if the name says of which part, and otherwise each row's part."""
    name = parse_name(column.name)
    words = ["" if is_missing(text) or text == "unused" else text.lower() for text in column.texts]
    is_mask = name is not None and name.part is not None and not any(w in PARTS for w in words)
    for text, word in zip(column.texts, words, strict=True):
        if word and word not in (FLAGS if is_mask else PARTS):
            raise column.error(
                text,
                f"'{text}' is not {'1, 0' if is_mask else 'train, val, test'} or nothing, as in a "
                f"split. Leave the column out with --ignore-columns {column.name}.",
            )
    if is_mask:
        return torch.from_numpy(column.spread([bool(FLAGS.get(word)) for word in words]))
    return column.spread(words).tolist()


def splits_beside(given: list[Path], request: Request, ids: list[str]) -> dict[str, Any]:
    """What files such as train.txt and split.csv hold, beside the first of the `given` files."""
    fields: dict[str, Any] = {}
    for path in split_files(given):
        if path.name in listed_names(request.reading.ignore_columns):
            request.found.add(path.name)
        else:
            found = _read_split_file(path, request, ids)
            if fields.keys() & found:
                raise _no_split(path, "is a second one")
            fields |= found
    return fields


def _no_split(path: Path, problem: str) -> GltError:
    cure = f"Leave it out with --ignore-columns {path.name}."
    return GltError(f"{path} looks like a split, but {problem}. {cure}")


def split_files(given: list[Path]) -> list[Path]:
    found = _split_files(given[0].parent) if given else ()
    return [path for path in found if not any(map(path.samefile, given))]


def _split_files(folder: Path, inside: bool = False) -> Iterator[Path]:
    for path in sorted(folder.glob("[!.]*")):
        stem, suffix = stem_and_suffix(path)
        if not (inside or hints_at_a_split(stem)) or (path / "config.json").exists():
            continue
        if path.is_dir() and (name := parse_name(stem)) and name.part is None:
            yield from _split_files(path, inside=True)
        elif path.is_dir():
            if inside or "train" in stem.lower():
                yield path
        elif suffix in TEXT_SUFFIXES | OTHER_SUFFIXES:
            yield path


def _read_split_file(path: Path, request: Request, ids: list[str]) -> dict[str, Any]:
    stem, suffix = stem_and_suffix(path)
    if (name := parse_name(stem)) is None or suffix not in TEXT_SUFFIXES or path.is_dir():
        raise _no_split(path, "is not in a form that glt reads")
    by_row = name.form == "indices" and not stem.lower().endswith(("id", "ids"))
    if by_row and any(text != str(node) for node, text in enumerate(ids)):
        raise _no_split(path, "could hold ids or row numbers")
    table = parse_table(path, request, lambda cells: any(c.lower() in ID_NAMES for c in cells), "")
    named, one_part = [c for n in ID_NAMES for c in table.named(n)], name.part is not None
    splits = [column for column in table.columns if is_a_split(column)]
    if not (named or len(table.columns) == 2 - one_part) or not (one_part or splits):
        raise _no_split(path, "has no columns id and split")
    listed = pd.Index([request.key(unescape_id(t)) for t in (named or table.columns)[0].texts])
    rows = listed.get_indexer(list(map(request.key, ids)))
    if (rows >= 0).sum() < len(table) or not splits and (rows >= 0).all():
        raise _no_split(path, "lists a node twice, one that does not exist, or all as one part")
    fields: dict[str, Any] = {} if splits else {stem: np.asarray(rows >= 0)}
    for column in splits:
        fields[column.name if names_a_split(column.name) else stem] = read_split(column.take(rows))
    return fields
