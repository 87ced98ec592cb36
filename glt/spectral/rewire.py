"""Spectral rewiring of PyG graphs: `rewire`, the `Rewire` transform and `spectral_gap`."""

import copy
import io
import warnings
from dataclasses import fields
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch, Data
from torch_geometric.transforms import BaseTransform

from glt.data.edge_csv import edges_as_csv
from glt.data.tensors import checked_arcs, count_nodes
from glt.errors import GltError, check_known
from glt.graphs.edges import Pairing, pair_arcs
from glt.keywords import documented
from glt.spectral.arrays import Ints
from glt.spectral.flips import Flips, rewire_edges
from glt.spectral.gap import largest_component_gap
from glt.spectral.options import Rewiring

Graph = TypeVar("Graph", Data, Tensor)


class Report(NamedTuple):
    """What a rewiring did. For a batch of graphs, the gaps are means."""

    deleted: Tensor  # [2, k] edges, in the order of deletion
    added: Tensor
    gap_before: float
    gap_after: float
    shortfall: str | None  # says so, and why, if fewer edges changed than were asked for


def spectral_gap(graph: Data | Tensor) -> float:
    """The least non-zero eigenvalue of the largest component's normalised Laplacian.

    Directions, weights, repeated arcs and self-loops play no part.
    """
    _, pairing, num_nodes = read_edges(graph)
    return largest_component_gap(pairing.edges.numpy(), num_nodes).value


@documented(edges="how many edges to delete or add")
def rewire(
    graph: Graph,
    method: str,
    edges: int,
    *,
    refresh: int = 1,
    scaling: str | None = None,
    stop: bool = False,
    seed: int = 0,
    temperature: float = 0.01,
    remove_above: float | None = None,
) -> Graph:
    """A copy of a `Data` or an `edge_index` with `edges` flips in its largest component.

    Warns if fewer edges could be changed. A new edge gets both arcs, after the old ones, with
    `edge_weight` 1 and zeros for any other edge attribute. The graphs of a batch are rewired one
    by one.
    """
    rewired, report = rewire_with_report(**locals())
    if report.shortfall:
        warnings.warn(report.shortfall, stacklevel=3)
    return rewired


@documented(edges="how many edges to delete or add")
def rewire_with_report(
    graph: Graph,
    method: str,
    edges: int,
    *,
    refresh: int = 1,
    scaling: str | None = None,
    stop: bool = False,
    seed: int = 0,
    temperature: float = 0.01,
    remove_above: float | None = None,
) -> tuple[Graph, Report]:
    """`rewire`, with the changed edges and the gap before and after."""
    request = Rewiring(method, edges, refresh, scaling, stop, seed, temperature, remove_above)
    data, pairing, num_nodes = read_edges(graph)
    graph_of_node = data.batch.cpu().numpy() if "batch" in data else np.zeros(num_nodes, np.int64)
    each = _rewire_each(pairing.edges.numpy(), graph_of_node, request)
    deleted = torch.from_numpy(np.concatenate([flips.deleted for flips in each]))
    added = torch.from_numpy(np.concatenate([flips.added for flips in each], axis=1))
    gap_before, gap_after = np.mean([(f.gap_before, f.gap_after) for f in each], axis=0).tolist()
    report = Report(
        pairing.edges[:, deleted], added, gap_before, gap_after, _shortfall(each, request)
    )

    survives = torch.ones(pairing.num_edges, dtype=torch.bool).index_fill(0, deleted, False)
    keep, new = pairing.arcs_of(survives), torch.cat([added, added.flip(0)], dim=1)
    rewired = (_batch_with_arcs if isinstance(data, Batch) else with_arcs)(data, keep, new)
    return (rewired.edge_index if isinstance(graph, Tensor) else rewired), report


class Rewire(BaseTransform):
    """`rewire` as a PyG transform. A graph with no edges passes through, with a warning."""

    def __init__(self, method: str, edges: int, **options: Any) -> None:
        """The options are the keywords of `glt.rewire`."""
        check_known("rewiring option", options, [field.name for field in fields(Rewiring)])
        Rewiring(method, edges, **options)  # refuses bad values now, and not in a dataset's loop
        self.method, self.edges, self.options = method, edges, options

    def forward(self, data: Data) -> Data:
        """A rewired copy."""
        arcs = data.edge_index if isinstance(data, Data) else None
        if arcs is not None and (arcs[0] == arcs[1]).all():
            warnings.warn("A graph with no edges was left as it is.", stacklevel=2)
            return data
        return rewire(data, self.method, self.edges, **self.options)

    def __repr__(self) -> str:  # PyG compares it to notice a changed pre_transform
        options = "".join(f", {name}={value!r}" for name, value in sorted(self.options.items()))
        return f"Rewire({self.method!r}, edges={self.edges}{options})"


def read_edges(graph: Data | Tensor) -> tuple[Data, Pairing, int]:
    """A checked graph that has edges: as a `Data`, its edges on the CPU, its number of nodes."""
    if not isinstance(graph, Data | Tensor):
        raise GltError(f"Expected a PyG Data or an edge_index tensor, not {type(graph).__name__}.")
    data = Data(edge_index=graph) if isinstance(graph, Tensor) else graph
    num_nodes = count_nodes(data, "The graph")
    arcs = checked_arcs(data, num_nodes, "The graph")
    if (arcs[0] == arcs[1]).all():
        raise GltError("The graph has no edges between distinct nodes, so it has no spectral gap.")
    return data, pair_arcs(arcs, num_nodes), num_nodes


def _rewire_each(edges: Ints, graph_of_node: Ints, request: Rewiring) -> list[Flips]:
    graph_of_edge = graph_of_node[edges[0]]
    if (np.diff(graph_of_node) < 0).any() or (graph_of_edge != graph_of_node[edges[1]]).any():
        raise GltError(
            "`batch` must number whole graphs in order, as in a PyG Batch. "
            "Rename it if it means something else."
        )
    bounds = np.append(np.unique(graph_of_node), graph_of_node[-1] + 1)
    nodes, columns = np.searchsorted(graph_of_node, bounds), np.searchsorted(graph_of_edge, bounds)
    each = []
    for i, (node, column) in enumerate(zip(nodes[:-1], columns[:-1], strict=True)):
        flips = rewire_edges(edges[:, column : columns[i + 1]] - node, nodes[i + 1] - node, request)
        each.append(flips._replace(deleted=flips.deleted + column, added=flips.added + node))
    return each


def _shortfall(each: list[Flips], request: Rewiring) -> str | None:
    short = [flips for flips in each if flips.shortfall]
    if not short:
        return None
    verb = "added" if request.adds else "deleted"
    done = short[0].added.shape[1] if request.adds else len(short[0].deleted)
    if len(each) == 1:
        return f"Only {done:,} of {request.edges:,} edges were {verb}: {short[0].shortfall}."
    return (
        f"In {len(short):,} of {len(each):,} graphs, fewer than {request.edges:,} edges were "
        f"{verb}. In the first, {short[0].shortfall}."
    )


def with_arcs(data: Data, keep: Tensor, new: Tensor) -> Data:
    """A shallow copy with the arcs to `keep` and then the `new` ones, attributes included."""
    result, kept, count = copy.copy(data), keep.nonzero().flatten(), new.size(1)
    keys = data.edge_attrs() if len(data.keys()) > 1 else []  # PyG warns about a bare edge_index
    # PyG goes by length, and so would take supervision pairs that are as many as the arcs.
    for key in {*keys} - {"edge_index", "edge_label", "edge_label_index"}:
        old, fill = data[key], int(key == "edge_weight")
        if isinstance(old, Tensor):
            dim = data.__cat_dim__(key, old) % old.dim()
            blank = old.new_full((*old.shape[:dim], count, *old.shape[dim + 1 :]), fill)
            result[key] = torch.cat([old.index_select(dim, kept.to(old.device)), blank], dim)
        elif isinstance(old, np.ndarray):
            make = np.ones if fill else np.zeros
            blank_rows = make((count, *old.shape[1:]), old.dtype)
            result[key] = np.concatenate([old[kept.numpy()], blank_rows])
        else:
            result[key] = [old[arc] for arc in kept.tolist()] + [fill or None] * count
    arcs = data.edge_index.as_subclass(Tensor)
    result.edge_index = torch.cat([arcs[:, kept], new.to(arcs)], dim=1)
    return result


def _batch_with_arcs(batch: Batch, keep: Tensor, new: Tensor) -> Batch:
    """A `Batch` records where each graph's arcs lie, so it is taken apart and joined again."""
    graphs, starts = batch.to_data_list(), batch.ptr.tolist()
    keeps = keep.split([graph.num_edges for graph in graphs])
    rewired = [
        with_arcs(graph, kept, new[:, (new[0] >= start) & (new[0] < end)] - start)
        for graph, kept, start, end in zip(graphs, keeps, starts, starts[1:], strict=False)
    ]
    followed = [key.removesuffix("_batch") for key in batch.to_dict() if key.endswith("_batch")]
    return Batch.from_data_list(rewired, follow_batch=followed)


def as_csv(data: Data, node_ids: list[str] | None, directed: bool) -> tuple[bytes, list[str]]:
    """The file's content, and what a list of edges cannot hold."""
    loops = data.edge_index[0] == data.edge_index[1]
    edges, weights = data.edge_index[:, ~loops], data.edge_weight
    one_each = isinstance(weights, Tensor) and weights.numel() == len(loops)
    weights = weights[~loops] if one_each else None
    counts = {
        "self-loops": int(loops.sum()),
        "nodes with no edge": data.num_nodes - int(edges.flatten().bincount().count_nonzero()),
    }
    left_out = [f"{what} ({count:,})" for what, count in counts.items() if count]
    written = {"edge_index", "edge_weight"} if one_each else {"edge_index"}
    left_out += sorted({*data.edge_attrs()} - written)
    return edges_as_csv(edges, weights, node_ids, directed), left_out


def as_pt(data: Data, node_ids: list[str] | None) -> bytes:
    if node_ids is not None:
        data.node_ids = node_ids
    content = io.BytesIO()
    torch.save(data, content)
    return content.getvalue()
