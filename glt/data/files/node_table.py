"""A table of nodes: which column is the id, the label, the split, and a feature."""

from collections import Counter
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np
import torch
from torch_geometric.data import Data

from glt.data.build import Unchecked
from glt.data.dataset import SPLITS
from glt.data.edge_csv import unescape_id
from glt.data.files.cells import Numbers
from glt.data.files.feature_columns import LeakCheck, read_feature
from glt.data.files.label_columns import choose_a_label, read_label, read_labels
from glt.data.files.request import Request, listed_names
from glt.data.files.split_columns import ID_NAMES, is_a_split, read_split, splits_beside
from glt.data.files.table import Column, Table
from glt.data.files.text import read_table
from glt.data.splits import given_splits
from glt.data.tensors import check_limit
from glt.errors import GltError
from glt.settings import Reading

TOTALS = ("total", "totals", "grand total", "sum")


class NodeTable:
    def __init__(self, table: Table, id_place: int) -> None:
        self.table, self.id_place = table, id_place
        self.ids = [unescape_id(text) for text in table.cells[:, id_place].tolist()]
        if not self.ids:
            raise GltError(f"{table.path} lists no nodes.")
        check_limit(table.path, "nodes", len(self.ids))
        self.node_of: dict[str, int] = {}
        for node, text in enumerate(self.ids):
            if not text:
                raise table.error(node, id_place, "the id is empty. Give every node one.")
            if (first := self.node_of.setdefault(normalize("NFC", text), node)) != node:
                problem = f"the id '{text}' is repeated from {table.unit} {table.places[first]}."
                raise table.error(node, id_place, f"{problem} List each node once.")

    def graph(self, name: str, request: Request, ignored: set[int], edges: Path) -> Unchecked:
        """The nodes' features, labels and split, still without edges."""
        table, numbers, data = self.table, Numbers(self.table), Data()
        labels = self._label_places(request, ignored)
        y = spelling = None
        with request.needed_to_train("the labels"):
            columns = [table.column(place) for place in labels if not request.of_links]
            if len(columns) == 1:
                self._check_holds_labels(columns[0])
                y, spelling = read_label(columns[0], numbers, request.reading)
            elif columns:
                y = read_labels(columns, numbers, request.reading)
        leaks = [] if y is None else [LeakCheck(one) for one in y.reshape(len(y), -1).T]

        splits, blocks, feature_names = [], [], []
        # Columns called id and label are no features, even where others were chosen.
        taken = {self.id_place, *labels, *ignored, table.find("label"), table.find("id")}
        for column in (table.column(i) for i in self._named_places() if i not in taken):
            if is_a_split(column):
                splits.append(column)
                continue
            if column.texts == [""]:  # such as Gephi's timeset
                continue
            with request.needed_to_train(f"the column '{column.name}'"):
                names, values = read_feature(column, numbers)
                for leak in leaks:
                    leak.check(column, values)
                blocks.append(values.T)
                feature_names += names
                check_limit(table.path, "feature values", len(feature_names) * len(self.ids))
        with request.needed_to_train("the features, the labels and the split"):
            numbers.check_marks()
            if blocks:
                data.x = torch.from_numpy(np.concatenate(blocks, dtype=np.float64).T.copy())
            # Labels without their split would be trained on under another.
            with request.needed_to_train("the split, and so the labels"):
                fields = {column.name: read_split(column) for column in splits}
                data.update(self._split(fields, edges, request))
                data.y = None if y is None else torch.from_numpy(y)
        if "x" not in data:
            data.num_nodes = len(self.ids)
        ids = None if all(text == str(node) for node, text in enumerate(self.ids)) else self.ids
        return Unchecked(name, str(table.path), data, True, ids, spelling, feature_names or None)

    def _label_places(self, request: Request, ignored: set[int]) -> list[int]:
        table, given = self.table, request.reading.label_column
        places = []
        for name in listed_names(given, table) or ["label"]:
            place = table.find(name)
            if place is not None and place not in (*ignored, self.id_place):
                places.append(place)
            elif given or request.needs_labels:
                problem = "has no" if place is None else "cannot take its labels from the"
                raise GltError(f"{table.path} {problem} column '{name}'. {choose_a_label(table)}")
        unlabelled_last = places and not table.cells[-1, places[0]]
        if self.ids[-1].lower() in TOTALS and (unlabelled_last or self.ids[0].isdecimal()):
            problem = "looks like a row of totals. Remove it, or move it up if it is a node."
            raise table.error(-1, self.id_place, f"'{self.ids[-1]}' {problem}")
        return places

    def _check_holds_labels(self, column: Column) -> None:
        if column.texts == [""] or (column.texts == self.ids and len(self.ids) > 2):
            problem = "repeats the ids" if any(column.texts) else "is empty"
            where = f"{self.table.path}: the column '{column.name}'"
            raise GltError(f"{where} {problem}. {choose_a_label(self.table)}")

    def _named_places(self) -> list[int]:
        """Unnamed columns before the first name are a margin, or pandas' and R's row numbers."""
        table, names = self.table, self.table.names
        if not any(names):
            return list(range(len(names)))
        places = [place for place, name in enumerate(names) if name]
        for name, count in Counter(name.lower() for name in names if name).items():
            if count > 1:
                raise GltError(f"{table.path}: two columns are called '{name}'. Rename one.")
        for place in sorted({*range(places[0], len(names))} - {*places, self.id_place}):
            column = table.column(place)
            if text := next(filter(None, column.texts), None):
                raise column.error(text, f"'{text}' has no column name. Name the column.")
        return places

    def _split(self, fields: dict[str, Any], edges: Path, request: Request) -> dict[str, Any]:
        origin = str(self.table.path)
        beside = splits_beside(self.table.path, edges, self.node_of)
        if fields and beside:
            first, other = (given_splits(each, len(self.ids), origin) for each in (fields, beside))
            if not torch.equal(first, other):
                raise GltError(f"{origin} and the files beside it give different splits. Keep one.")
        fields = fields or beside
        if fields and not request.for_training:  # as masks, which any PyG code can use
            masks = given_splits(fields, len(self.ids), origin).squeeze(2)
            return dict(zip(SPLITS, masks, strict=True))
        return {f"{key} " if hasattr(Data, key) else key: value for key, value in fields.items()}


def read_node_table(path: Path, reading: Reading) -> NodeTable:
    wanted = {(reading.id_column or "id").lower(), (reading.label_column or "label").lower()}
    wanted = {name for name in wanted if not name.isdecimal()}
    table = read_table(path, lambda cells: len(wanted & {cell.lower() for cell in cells}))
    for name in [reading.id_column] if reading.id_column else ID_NAMES:
        if (place := table.find(name)) is not None:
            return NodeTable(table, place)
    listed = ", ".join(filter(None, table.names[:10]))
    raise GltError(
        f"{path} has no {'column' if listed else 'header with a column'} "
        f"'{reading.id_column or 'id'}'. Give the name or the number of the column of ids with "
        f"--id-column.{f' Its columns start with: {listed}.' if listed else ''}"
    )
