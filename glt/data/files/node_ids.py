"""Tables of nodes, joined by their ids with one another and with the edges."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from glt.data.edge_csv import unescape_id
from glt.data.files.cells import NUMBER, loosely
from glt.data.files.edges import Edges, graph_names, in_graph
from glt.data.files.request import Request, listed_names
from glt.data.files.split_columns import ID_NAMES
from glt.data.files.table import Column, Table, number_texts
from glt.data.tensors import check_limit
from glt.errors import GltError

TOTALS = ("total", "totals", "grand total", "sum")
BY_ROW = {"from-0": 0, "from-1": 1}


class Nodes(NamedTuple):
    ids: list[str]
    table: Table  # every table's columns but the ids, with a row for each node
    of_edges: NDArray[np.int64]  # the node of each of `Edges.ids`
    batch: NDArray[np.int64] | None


def join_nodes(tables: list[Table], own: Table | None, edges: Edges, request: Request) -> Nodes:
    """`own` came with the edges, and has its ids first. A node that a table lacks has no cells."""
    many = edges.graph is not None
    if own is None and not (tables or many):
        return Nodes(edges.ids, Table(edges.table.origin, []), np.arange(len(edges.ids)), None)
    of_graphs = [
        t for t in tables if many and not any(map(t.named, ID_NAMES[:-1])) and _lists_graphs(t)
    ]
    keyed = [
        _with_ids(t, _id_column(t, edges, request), edges) for t in tables if t not in of_graphs
    ]
    if own is not None and (own.columns[1:] or not keyed):
        keyed.append(_with_ids(own, own.columns[0], edges))
    ids = [text for own_ids, _ in keyed for text in own_ids]
    # With no table for them, the edges say which nodes there are, or which are on a side.
    unlisted = tuple({f"{s}:" for s in edges.sides} - {t.partition(":")[0] + ":" for t in ids})
    ids += [text for text in edges.ids if text.startswith(unlisted)] if keyed else edges.ids
    rows, keys = number_texts(list(map(request.key, ids)))
    firsts, batch = np.unique(rows, return_index=True)[1], None
    if many:
        batch, graphs = number_texts([ids[first].partition(":")[0] for first in firsts])
        firsts, batch = firsts[batch.argsort(kind="stable")], np.sort(batch)
    ids, index = [ids[first] for first in firsts], pd.Index(keys, object)[rows[firsts]]
    check_limit(edges.table.origin, "nodes", len(ids))

    columns: list[Column] = []
    for own_ids, table in keyed:
        found = pd.Index(map(request.key, own_ids), object).get_indexer(index)
        columns += table.columns if own_ids == ids else [c.take(found) for c in table.columns]
    for table in of_graphs:
        graph = table.named("graph_id")[0]
        found = pd.Index(graph_names(graph)).get_indexer(graphs)[batch]
        columns += [c.take(found) for c in _data_columns(table, request, graph).columns]
    origin = " + ".join(table.origin for table in tables or [edges.table])
    return Nodes(ids, Table(origin, columns), _nodes_of_edges(index, edges, origin), batch)


def _lists_graphs(table: Table) -> bool:
    return any(len(column.texts) == len(table) for column in table.named("graph_id"))


def _id_column(table: Table, edges: Edges, request: Request) -> Column:
    """The chosen or usual one, else a first column of the edges' ids, else the rows' numbers."""
    if not len(table):
        raise GltError(f"{table.origin} lists no nodes.")
    first = table.columns[0]

    def numbered(start: int) -> Column:
        rows = first.cells.index  # a blank row is a node, if the edges show that one is missing
        has_gaps = table.separator and str(start + len(table)) in wanted
        numbers = rows - rows[0] if has_gaps else np.arange(len(table))
        return replace(first, cells=pd.Series(start + numbers, rows))

    wanted = {loosely(text) for column in edges.end_columns for text in column.texts}
    for name in listed_names(request.reading.id_column, table):
        column = numbered(BY_ROW[name]) if name in BY_ROW else table.find(name)
        if not column and name in edges.sides and name not in request.found:
            column = replace(first, heading=name)
        if column:
            request.found.update(listed_names(name))
            return column

    def shared(column: Column) -> float:
        found = wanted.intersection(map(loosely, column.texts))
        return len(found) / min(len(wanted), len(column.texts)) if wanted else 1

    usual = next(filter(None, map(table.find, ID_NAMES)), None)
    if usual and shared(usual) > 0.5:
        return usual
    likely = [c for c in table.columns[:20] if len(c.texts) == len(table) and shared(c) > 0.5]
    starts = [name for name, start in BY_ROW.items() if wanted <= {*numbered(start).texts}]
    if usual and not (likely or starts):
        return usual
    if not usual and likely == [first] and (shared(first) == 1 or not starts):
        return first
    if not (usual or likely) and len(starts) == 1 and numbered(BY_ROW[starts[0]]).at(-1) in wanted:
        return numbered(BY_ROW[starts[0]])
    cures = " or ".join(f"--id-column {n}" for n in [c.name for c in likely] + starts or ["NAME"])
    raise GltError(
        f"{table.origin}: cannot tell which column holds the ids that the edges use. Name it: "
        f"{cures}.{' With from-0 or from-1, the ids are the numbers of the rows.' * bool(starts)}"
    )


def _with_ids(table: Table, ids: Column, edges: Edges) -> tuple[list[str], Table]:
    request, graph = edges.request, None if edges.graph is None else table.find("graph_id")
    if edges.graph is not None and graph is None:
        raise GltError(
            f"{table.origin} has no graph_id, and the edges have. If all ids differ, read them as "
            "one graph with --ignore-columns graph_id."
        )
    rest, empty, ids = (
        _data_columns(table, request, ids, graph),
        ids.among({""}),
        in_graph(ids, graph),
    )
    texts = ids.spread(list(map(unescape_id, ids.texts)), object)
    bad = pd.Index(map(request.key, texts), object).duplicated()
    problem = "the id '{}' is repeated."
    last = [column.at(-1).lower() for column in (ids, *rest.columns[:3])]
    is_bare = len(rest.columns) > 1 and not any(last[1:]) and not last[0].isalnum()
    if (is_bare or {*last} & {*TOTALS}) and texts[-1] not in edges.ids:
        problem, bad[-1] = problem if bad.any() else "'{}' looks like a row of totals.", True
    if empty.any():
        problem = "the id is empty." if empty[(bad := bad | empty).argmax()] else problem
    rest = request.without_bad(rest, bad, ids, problem)
    return _on_their_sides(texts[~bad].tolist(), ids, edges), rest


def _on_their_sides(texts: list[str], column: Column, edges: Edges) -> list[str]:
    """A table is of the side after which its ids are named, or an id is of the side that has it."""
    if named := [side for side in edges.sides if side.lower() == column.heading.lower()]:
        return [f"{named[0]}:{text}" for text in texts]
    known = {*edges.ids} if edges.sides else ()
    found = [[both for s in edges.sides if (both := f"{s}:{text}") in known] for text in texts]
    if text := next((text for text, both in zip(texts, found, strict=True) if both[1:]), None):
        cures = " or ".join(f"--id-column {side}" for side in edges.sides)
        raise column.error(text, f"'{text}' is on both sides. Say which this table is of: {cures}.")
    return [both[0] if both else text for text, both in zip(texts, found, strict=True)]


def _data_columns(table: Table, request: Request, *ids: Column | None) -> Table:
    """Unnamed columns before the first name are a margin, or pandas' and R's row numbers."""
    start = next((place for place, column in enumerate(table.columns) if column.heading), 0)
    ignored = request.chosen("ignore_columns", table)
    kept = [*request.chosen("keep_columns", table)]
    margin = [c for c in table.columns[:start] if len(c.texts) == 1 or _are_row_names(c)]
    gone = [column.cells for column in (*ids, *ignored, *margin) if column]
    columns = [c for c in table.columns if not any(c.cells is cells for cells in gone)]
    for column in columns if table.has_header else ():
        if not (column.heading or column in kept) and (text := max(column.texts)):
            cures = f"--ignore-columns {column.name} or --keep-columns {column.name}"
            raise column.error(text, f"'{text}' has no column name. Add {cures}.")
    return replace(table, columns=columns)


def _are_row_names(column: Column) -> bool:
    is_a_fraction = "." in column.at(0) and NUMBER.fullmatch(column.at(0))
    return len(column.texts) == len(column.cells) and not is_a_fraction


def _nodes_of_edges(index: pd.Index, edges: Edges, origin: str) -> NDArray[np.int64]:
    nodes = index.get_indexer(pd.Index(map(edges.request.key, edges.ids), object))
    if not (unknown := np.flatnonzero(nodes < 0).tolist()):
        return nodes
    problem = f"'{{}}' is not an id in {origin}."
    if loosely(edges.ids[unknown[0]]) in map(loosely, index):
        problem += " To match ids that are spelled nearly alike, add --spelling loose."
    elif unknown[:2] == [0, 1] and not edges.table.has_header:
        problem += " If this row names the columns, add --header yes."
    elif len(unknown) > 1 + len(edges.ids) / 10:
        problem += f" Nor are {len(unknown) - 1:,} others, so check --id-column and --sides first."
    edges.drop_nodes(unknown, problem)
    return _nodes_of_edges(index, edges, origin)
