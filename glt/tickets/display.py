"""Rows of results as a notebook shows them."""

import html
from typing import Any

SHOWN = ("seed", "round", "rewire", "graph_sparsity", "weight_sparsity", "edges", "weights")
SHOWN_LAST = ("units", "latency_ms", "metric", "val_score", "test_score")


def as_notebook_table(title: str, rows: list[dict[str, Any]]) -> str:
    from pandas import DataFrame

    table = DataFrame(rows).filter([*SHOWN, *SHOWN_LAST])
    shown = table.to_html(index=False, float_format="{:.4g}".format, max_rows=40)
    # MathJax would take a name with two $ for a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore"><b>{html.escape(title)}</b>{shown}</div>'
