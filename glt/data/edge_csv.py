"""Edges as CSV, under the user's own node ids."""

import csv
import io
import re
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from glt.graphs.edges import pair_arcs

# What a spreadsheet would run as a formula, behind any apostrophes. A negative number is harmless.
FORMULA = re.compile(r"'*(?!-\d+(\.\d+)?$)[=+\-@\t\r]")
LIKE_A_COMMENT = re.compile(r"^%|#|\}$")  # unless it is in quotes


def escape_id(text: str) -> str:
    return f"'{text}" if FORMULA.match(text) else text


def unescape_id(text: str) -> str:
    """Undo `escape_id`."""
    return text[1:] if text.startswith("'") and FORMULA.match(text) else text


def edges_as_csv(
    arcs: Tensor, weights: Tensor | None, node_ids: Sequence[str] | None, directed: bool
) -> bytes:
    """Rows of `source,target` and perhaps `weight`: each arc if `directed`, else each edge once."""
    weights = None if weights is None else weights.detach().flatten()
    if not directed:
        arcs, weights = _each_edge_once(arcs, weights)
    columns, quoting = arcs.tolist(), False
    if node_ids is not None:
        ids = [escape_id(str(node_id)) for node_id in node_ids]
        columns = [[ids[node] for node in nodes] for nodes in columns]
        quoting = any(LIKE_A_COMMENT.search(text) for text in ids)
    if weights is not None:  # NumPy writes the fewest digits that give the same float32
        columns.append(weights.float().numpy().astype(str).tolist())
    text = io.StringIO()
    text.write("source,target\n" if weights is None else "source,target,weight\n")
    writer = csv.writer(
        text, lineterminator="\n", quoting=csv.QUOTE_ALL if quoting else csv.QUOTE_MINIMAL
    )
    writer.writerows(zip(*columns, strict=True))
    return text.getvalue().encode()


def relations_as_csv(arcs: Mapping[tuple[str, str, str], Tensor]) -> bytes:
    """Every arc, under each type's own node numbers."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["source_type", "relation", "target_type", "source", "target"])
    for relation, edge_index in arcs.items():
        names = list(map(escape_id, relation))
        writer.writerows([*names, *ends] for ends in edge_index.T.tolist())
    return text.getvalue().encode()


def _each_edge_once(arcs: Tensor, weights: Tensor | None) -> tuple[Tensor, Tensor | None]:
    """Sorted, with self-loops last. If an edge's arcs differ in weight, all arcs stay."""
    pairing = pair_arcs(arcs, int(arcs.max()) + 1 if arcs.numel() else 1)
    edges, edge_of_arc = pairing.edges, pairing.edge_of_arc
    loops = edge_of_arc < 0
    once = torch.cat([edges, arcs[:, loops]], dim=1)
    if weights is None:
        return once, None
    shared = weights.new_zeros(edges.size(1)).index_put((edge_of_arc[~loops],), weights[~loops])
    if not torch.equal(shared[edge_of_arc[~loops]], weights[~loops]):
        return arcs, weights
    return once, torch.cat([shared, weights[loops]])
