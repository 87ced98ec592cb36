"""Edges as CSV, under the user's own node ids."""

import csv
import io
import re
from collections.abc import Sequence

from torch import Tensor

# What a spreadsheet would run as a formula, behind any apostrophes. A negative number is harmless.
FORMULA = re.compile(r"'*(?!-\d+(\.\d+)?$)[=+\-@\t\r]")


def escape_id(text: str) -> str:
    return f"'{text}" if FORMULA.match(text) else text


def unescape_id(text: str) -> str:
    """Undo `escape_id`."""
    return text[1:] if text.startswith("'") and FORMULA.match(text) else text


def edges_as_csv(edges: Tensor, node_ids: Sequence[str] | None) -> bytes:
    """A `source,target` row for each column of `edges`."""
    ends = edges.tolist()
    if node_ids is not None:
        ids = [escape_id(str(node_id)) for node_id in node_ids]
        ends = [[ids[node] for node in nodes] for nodes in ends]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["source", "target"])
    writer.writerows(zip(*ends, strict=True))
    return text.getvalue().encode()
