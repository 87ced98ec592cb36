"""A table of edges: its ids, its pairs, and the arcs and split that they stand for."""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch_geometric.utils import coalesce

from glt.data.edge_csv import unescape_id
from glt.data.files import edge_doubts as doubts
from glt.data.files.cells import Numbers, alike
from glt.data.files.edge_columns import find_ends, find_weight
from glt.data.files.request import Request
from glt.data.files.split_columns import FLAGS, is_a_split, read_split
from glt.data.files.table import Column, Table, number_texts
from glt.data.files.times import find_time, read_times, split_by_time
from glt.data.splits import given_splits
from glt.data.tensors import arcs_of_pairs, check_limit
from glt.errors import GltError

TWO_SIDED = re.compile(r"[%#]\s*bip\b")  # as KONECT marks it
SAYS_IF_LINKED = re.compile(r"(edge|link)?[\W_]?(label|y|class|exists)", re.I)


class Edges:
    """`pairs` is [rows, 2] of places in `ids`, which come in order of first appearance.

    If `is_exact`, a library has read the graph, and the first two columns are surely its ends.
    If `listed`, a table of nodes will say which ids exist.
    """

    def __init__(self, table: Table, request: Request, is_exact: bool, listed: bool) -> None:
        self.request, reading = request, request.reading
        self.table = table = request.without_ignored(table)
        check_limit(table.origin, "arcs", len(table))
        if not (len(table) or listed and table.has_header):
            raise GltError(f"{table.origin} holds no edges, which are two node ids on each line.")
        graph = table.find("graph_id")
        used = [c for c in table.columns if c.heading or not table.has_header and any(c.texts)]
        used = [column for column in used if column is not graph]
        if not (is_exact or reading.edge_layout or reading.edge_columns):
            doubts.check_is_a_list(table, used)
        ends = used[:2] if is_exact else find_ends(table, used, request)
        others = [column for column in used if column not in ends]
        weight = None if is_exact and not others else find_weight(used, ends, others)
        # By place, since dropping rows makes new columns.
        self.ends = [table.columns.index(column) for column in ends[:2]]
        self.others = [table.columns.index(column) for column in others if column is not weight]
        self.weight, self.graph = (table.columns.index(c) if c else None for c in (weight, graph))

        if not is_exact:
            self._drop_what_is_no_edge(listed)
        self.sides: list[str] = []
        if reading.sides == 2 or not reading.sides and any(map(TWO_SIDED.match, table.title)):
            if graph:
                raise GltError(f"{table.origin} has a graph_id, so it cannot take --sides 2.")
            names = [column.heading for column in ends[:2]]
            self.sides = names if all(names) and len({*names}) == 2 else ["left", "right"]
        elif not (is_exact or reading.sides):
            doubts.check_one_sided(*self.end_columns)
        self._number_the_ids()
        if not (is_exact or reading.header or self.sides):
            doubts.check_first_row(self.table, self.ids, self.pairs, listed)
        if not (listed or reading.spelling == "exact"):
            problem = "'{}' stands among numbers. If it is a node, add --spelling exact."
            self.drop_nodes(doubts.stray_words(self.ids, self.pairs), problem)
        if not (listed or reading.spelling) and (both := alike(self.ids, "node")):
            raise self.end_columns[0].error(self._first_row([self.ids.index(both[0])]), both[1])

    @property
    def end_columns(self) -> list[Column]:
        return [self.table.columns[place] for place in self.ends]

    def _drop(self, bad: NDArray[np.bool_], place: int, problem: str) -> None:
        self.table = self.request.without_bad(self.table, bad, self.table.columns[place], problem)

    def _drop_what_is_no_edge(self, listed: bool) -> None:
        if self.table.marked and self.request.reading.spelling != "exact":
            sure, doubtful = doubts.comments(self.table, *self.end_columns)
            self.table = self.table.keeping(~self.end_columns[0].among(sure))
            problem = "'{}' could start a comment. If it is an id, add --spelling exact."
            self._drop(self.end_columns[0].among(() if listed else doubtful), self.ends[0], problem)
        for end, place in enumerate(self.ends):
            self._drop(self.end_columns[end].among({""}), place, "an edge needs two node ids.")
        repeats = [c.among(() if c.heading.isdecimal() else {c.heading}) for c in self.end_columns]
        self._drop(repeats[0] & repeats[1], self.ends[0], "the header is repeated.")
        for place in self.others if self.request.of_links else ():
            column = self.table.columns[place]
            if SAYS_IF_LINKED.fullmatch(column.heading):
                noes = {t for t in column.texts if FLAGS.get(t.lower()) == 0 or t == "-1"}
                problem = f"'{{}}' may mean no link. If it is one, --ignore-columns {column.name}."
                self._drop(column.among(noes), place, problem)

    def _number_the_ids(self) -> None:
        graph = None if self.graph is None else self.table.columns[self.graph]
        source, target = (in_graph(column, graph) for column in self.end_columns)
        prefixes = [f"{side}:" for side in self.sides] or ["", ""]
        texts = [prefixes[0] + unescape_id(text) for text in source.texts]
        texts += [prefixes[1] + unescape_id(text) for text in target.texts]
        key_of = number_texts(list(map(self.request.key, texts)))[0]
        ends = [key_of[source.codes], key_of[len(source.texts) + target.codes]]
        nodes, keys = pd.factorize(np.stack(ends, axis=1).ravel())
        self.ids = [texts[first] for first in np.unique(key_of, return_index=True)[1][keys]]
        self.pairs = nodes.reshape(-1, 2)

    def _first_row(self, nodes: Collection[int]) -> int:
        return int(np.isin(self.pairs, list(nodes)).any(axis=1).argmax())

    def drop_nodes(self, nodes: list[int], problem: str) -> None:
        """Their edges are bad rows."""
        if nodes:
            bad = np.isin(self.pairs, nodes)
            self._drop(bad[:, 0] | bad[:, 1], self.ends[int(bad.argmax()) % 2], problem)
            self._number_the_ids()

    def arcs(self, pairs: Tensor, nodes: int, directed: bool) -> tuple[Tensor, Tensor | None]:
        """Sorted arcs without repeats, and their weights. `pairs` has the nodes' final numbers."""
        if self.weight is None:
            return arcs_of_pairs(pairs, nodes, directed), None
        column, numbers = self.table.columns[self.weight], Numbers(self.request.reading.decimal)
        values, rows = torch.from_numpy(numbers.read(column)).float(), torch.arange(pairs.size(1))
        numbers.check_marks()
        cure = f"Leave the weights out with --ignore-columns {column.name}."
        if (bad := ~(values >= 0)).any():
            raise column.error(int(rows[bad][0]), f"a weight cannot be negative or NaN. {cure}")
        if not directed:
            pairs, values, rows = (
                torch.cat([pairs, pairs.flip(0)], 1),
                *(part.repeat(2) for part in (values, rows)),
            )
        arcs, (high, last_row) = coalesce(pairs, [values, rows], nodes, reduce="max")
        if (differ := coalesce(pairs, values, nodes, reduce="min")[1] != high).any():
            problem = (
                "this edge is listed earlier with another weight. If the columns count separately, "
                f"as users and items do, add --sides 2; if directions differ, --directed. {cure}"
            )
            raise column.error(int(last_row[differ].min()), problem)
        return arcs, high

    def split(self) -> tuple[Tensor | None, Column | None]:
        """For links, bool [3, rows] from a column of parts or of times; and the latter."""
        others, request = [self.table.columns[place] for place in self.others], self.request
        parts = [column for column in others if request.of_links and is_a_split(column)]
        if parts or not request.of_links:
            request.refuse("a split column, or a task other than links", "time_column")
        name, has_form, form = (request.reading.time_column or "").partition(":%")
        time = self.table.find(name) if name else None
        if name and time is None:
            raise GltError(f"{self.table.origin} has no column '{name}' for --time-column.")
        if time and time is self.table.columns[self.weight or 0]:
            self.weight = None
        time = time or (find_time(others) if request.of_links and not parts else None)
        request.left_out += [
            f"the edges' column {c.name}" for c in others if c not in (*parts, time)
        ]
        if time:
            return split_by_time(self.pairs, read_times(time, has_form[1:] + form), time), time
        fields, origin = {column.name: read_split(column) for column in parts}, self.table.origin
        return given_splits(fields, len(self.table), origin)[:, :, 0] if parts else None, None


def graph_names(graph: Column) -> list[str]:
    return [text.replace(":", "_") for text in graph.texts]


def in_graph(ids: Column, graph: Column | None) -> Column:
    """Where each graph numbers its own nodes, an id starts with the graph's."""
    if graph is None:
        return ids
    both = graph.spread(graph_names(graph), object) + ":" + ids.spread(ids.texts, object)
    return replace(ids, cells=pd.Series(both, ids.cells.index, object))
