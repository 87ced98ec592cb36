"""A ticket as files that need only torch and PyG. docs/tickets.md describes the format."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from glt.data.dataset import Dataset
from glt.data.edge_csv import edges_as_csv, relations_as_csv
from glt.errors import GltError
from glt.graphs.attributes import ARC, BY_ARCS, keep_arcs, keys_under
from glt.graphs.typed import as_pyg, schema_of
from glt.system.files import write_atomically

FORMAT_VERSION = 2


def write_export(
    ticket: dict[str, Any], dataset: Dataset, out: Path, overwrite: bool
) -> list[Path]:
    def edges() -> bytes:
        return _edges(dataset, ticket["arc_mask"])

    def whole() -> bytes:
        graph, saved = _of_graph(dataset, ticket["arc_mask"]), io.BytesIO()
        torch.save(graph | ticket | {"format_version": FORMAT_VERSION}, saved)
        return saved.getvalue()

    if out.suffix.lower() == ".csv":
        return write_files({out: edges}, overwrite)
    if out.suffix.lower() == ".pt":
        return write_files({out: whole, out.with_suffix(".edges.csv"): edges}, overwrite)
    raise GltError(
        f"Cannot export to {out}. End it in .pt2 or .onnx for a model that runs, in .pt for the "
        "whole ticket, or in .csv for the edges alone."
    )


def write_files(files: dict[Path, Callable[[], bytes]], overwrite: bool) -> list[Path]:
    for path in files:
        if path.exists() and not overwrite:
            raise GltError(
                f"{path} exists. Choose another name, or add --overwrite (overwrite=True)."
            )
    for path, content in [(path, make()) for path, make in files.items()]:
        write_atomically(path, content)
    return list(files)


def _of_graph(dataset: Dataset, arc_mask: Tensor) -> dict[str, Any]:
    data = keep_arcs(dataset.data, arc_mask)
    named = ("node_ids", "class_names", "feature_names", "scaling")
    if schema := schema_of(data):
        typed = as_pyg(data)
        of_arcs = {key.split(":", 2)[2] for key in keys_under(data, "relation:")}
        return {
            **{key: typed.collect(key) for key in ("edge_index", *sorted(of_arcs))},
            "in_channels": {name: x[0].numel() for name, x in typed.x_dict.items()},
            "num_nodes": dict(schema.counts),
            "target": schema.target,
            "class_names": dataset.class_names,
        }
    return {
        **{key.removeprefix(ARC): data[key] for key in keys_under(data, ARC)},
        "in_channels": data.x.size(1),
        "num_nodes": data.num_nodes,
        **{key: data.get(key) for key in ("edge_index", "edge_weight", "edge_attr", "batch")},
        **{key: getattr(dataset, key) for key in named},
    }


def _edges(dataset: Dataset, arc_mask: Tensor) -> bytes:
    """An undirected graph's edges once each; a directed one's arcs as they are."""
    if schema_of(dataset.data):
        return relations_as_csv(as_pyg(keep_arcs(dataset.data, arc_mask)).edge_index_dict)
    nodes, arcs = dataset.data.num_nodes, dataset.data.edge_index
    forward, backward = ((a * nodes + b).unique() for a, b in (arcs, arcs.flip(0)))
    weights, directed = (
        dataset.data.edge_weight,
        BY_ARCS in dataset.data or not forward.equal(backward),
    )
    kept_weights = None if weights is None else weights[arc_mask]
    return edges_as_csv(arcs[:, arc_mask], kept_weights, dataset.node_ids, directed)
