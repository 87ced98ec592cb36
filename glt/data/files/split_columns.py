"""A split in a table of nodes, or in files beside it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unicodedata import normalize

import torch
from torch import Tensor

from glt.data.edge_csv import unescape_id
from glt.data.files.cells import TRUTH, is_missing
from glt.data.files.table import Column, Table
from glt.data.files.text import OPENERS, read_table
from glt.data.splits import PARTS, hints_at_a_split, holds_parts, names_a_split, parse_name
from glt.errors import GltError

FLAGS = TRUTH | {"1": 1, "1.0": 1, "x": 1, "0": 0, "0.0": 0}
TEXT_SUFFIXES = {"", ".csv", ".tsv", ".txt", ".idx", ".index"}
OTHER_SUFFIXES = {".npy", ".npz", ".pt", ".pth", ".json", ".pkl", ".pickle", ".xlsx", ".parquet"}
ID_NAMES = ("id", "node", "node_id", "nodeid", "node id", "vertex", "name")
CURE = "Give the split as a column of train, val and test in the table of nodes"


def is_a_split(column: Column) -> bool:
    few = len(column.texts) < 100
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
                f"'{text}' is no split. Write {'1, 0' if is_mask else 'train, val, test'} or "
                "nothing. If the column is no split, rename it, or leave it out with "
                f"--ignore-columns {column.name}.",
            )
    if is_mask:
        return torch.from_numpy(column.spread([bool(FLAGS.get(word)) for word in words]))
    return column.spread(words).tolist()


def splits_beside(nodes: Path, edges: Path, node_of: dict[str, int]) -> dict[str, Any]:
    """What files such as train.txt, split.csv and split/test.csv hold, by the name of each."""
    fields: dict[str, Any] = {}
    for path in _split_files(nodes.parent):
        if path.samefile(nodes) or path.samefile(edges):
            continue
        stem, suffix = stem_and_suffix(path)
        name = parse_name(stem)
        if name is None or suffix not in TEXT_SUFFIXES or path.is_dir():
            raise GltError(f"{path} looks like a split that cannot be read. {CURE}, or move it.")
        in_order = all(text == str(node) for text, node in node_of.items())
        if name.form == "indices" and not stem.lower().endswith(("id", "ids")) and not in_order:
            raise GltError(f"{path} could hold ids or row numbers. Call it *_ids if it holds ids.")
        for key, value in _read_split_file(path, stem, name.part is not None, node_of):
            if key in fields:
                raise GltError(f"{path} gives {key} a second time. Keep one split there.")
            fields[key] = value
    return fields


def stem_and_suffix(path: Path) -> tuple[str, str]:
    """As if it were not compressed."""
    path = path.with_suffix("") if path.suffix.lower() in OPENERS else path
    return path.stem, path.suffix.lower()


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


def _read_split_file(
    path: Path, stem: str, one_part: bool, node_of: dict[str, int]
) -> Iterator[tuple[str, Any]]:
    table = read_table(path, lambda cells: any(cell.lower() in ID_NAMES for cell in cells))
    places = [place for name in ID_NAMES if (place := table.find(name)) is not None]
    columns = [table.column(place) for place in range(len(table.names))]
    splits = [column for column in columns if is_a_split(column)]
    if not (places or len(columns) == (1 if one_part else 2)) or not (one_part or splits):
        raise GltError(f"{path} looks like a split, but has no columns id and split. {CURE}.")
    nodes = _nodes(table, columns[places[0] if places else 0], node_of)
    if one_part and not splits:
        if len(nodes) == len(node_of):
            raise GltError(f"{path} has a row for every node. List only those of its part.")
        yield stem, torch.zeros(len(node_of), dtype=torch.bool).index_fill(0, nodes, True)
    for column in splits:
        values = read_split(column)
        if isinstance(values, Tensor):
            mask = torch.zeros(len(node_of), dtype=torch.bool)
            yield column.name, mask.index_put((nodes,), values)
        else:
            part_of = dict(zip(nodes.tolist(), values, strict=True))
            key = column.name if names_a_split(column.name) else stem
            yield key, [part_of.get(node, "") for node in range(len(node_of))]


def _nodes(table: Table, column: Column, node_of: dict[str, int]) -> Tensor:
    nodes = [node_of.get(normalize("NFC", unescape_id(text)), -1) for text in column.texts]
    if -1 in nodes:
        text = column.texts[nodes.index(-1)]
        raise column.error(text, f"'{text}' is no node's id. {CURE}, or move this file away.")
    if len(nodes) < len(table.cells):
        raise GltError(f"{table.path} lists a node twice. A split lists each node's id once.")
    return torch.tensor(nodes, dtype=torch.long)
