"""A graph, or a part of a large one, laid out with the edges that each round keeps."""

from typing import Any

import networkx as nx
import numpy as np
import scipy.sparse
import torch
from scipy.sparse import csgraph
from torch import Tensor

from glt.graphs.typed import schema_of
from glt.reports.description import Described
from glt.reports.structure import Structure

MOST_NODES, MOST_EDGES = 300, 1200  # more are a hairball


def drawing_of(lines: list[Described]) -> dict[str, Any]:
    """For the page's script. It shows the first seed, and the lines that have it."""
    seed, graph = next(iter(lines[0].structures.items()))
    nodes, edges = _part_of(graph)
    ends = torch.searchsorted(nodes, graph.pairs.edges[:, edges]).T.tolist()
    (part := nx.empty_graph(len(nodes))).add_edges_from(ends)
    ids, is_false = graph.dataset.node_ids, graph.are_false(graph.pairs.edges[:, edges])
    return {
        "seed": seed,
        "allNodes": graph.nodes,
        "places": [place.round(3).tolist() for place in nx.spring_layout(part, seed=0).values()],
        "ids": [ids[node] if ids else str(node) for node in nodes.tolist()],
        "kinds": _kinds(graph, nodes),
        "trains": [] if graph.is_training is None else graph.is_training[nodes].tolist(),
        "edges": ends,
        "isFalse": [] if is_false is None else is_false.tolist(),
        "lines": [
            {"name": line.series.full_name, "rounds": _rounds(line, seed, edges)}
            for line in lines
            if seed in line.structures
        ],
    }


def _part_of(graph: Structure) -> tuple[Tensor, Tensor]:
    """Sorted nodes and a mask of edges: outwards from a usual node, and on to other components."""
    ends, count = graph.pairs.ends.numpy(), graph.nodes
    matrix = scipy.sparse.csr_array((np.ones(ends.shape[1], bool), tuple(ends)), (count, count))
    _, component = csgraph.connected_components(matrix, directed=False)
    largest = np.flatnonzero(component == np.bincount(component).argmax())
    degrees = np.bincount(ends.ravel(), minlength=count)[largest]
    start = largest[degrees.argsort()[len(largest) // 2]]
    near = csgraph.breadth_first_order(matrix, start, directed=False, return_predecessors=False)
    others = component.argsort(kind="stable")
    rank = np.concatenate([near, others[component[others] != component[start]]]).argsort()
    last_end = rank[ends].max(axis=0)
    fitting = np.bincount(last_end, minlength=count).cumsum() <= MOST_EDGES
    shown = min(MOST_NODES, int(fitting.sum()))
    return torch.from_numpy(np.flatnonzero(rank < shown)), torch.from_numpy(last_end < shown)


def _kinds(graph: Structure, nodes: Tensor) -> list[str]:
    """Each node's class, or else its type."""
    names, schema = graph.dataset.class_names, schema_of(graph.data)
    others = ["no class"] * len(nodes)
    if schema:
        others = [list(schema.counts)[kind] for kind in graph.data.node_type[nodes].tolist()]
    classes = zip(graph.classes[nodes].tolist(), others, strict=True)
    return [other if k < 0 else f"class {names[k] if names else k}" for k, other in classes]


def _rounds(line: Described, seed: int, edges: Tensor) -> list[dict[str, Any]]:
    graph, found = line.structures[seed], []
    drawn = torch.cat([edges, edges.new_zeros(1)])[graph.pairs.edge_of_arc]
    place = (edges.cumsum(0) - 1)[graph.pairs.edge_of_arc[drawn]]
    edge_of_arc = graph.pairing.edge_of_arc[drawn].numpy()
    for (_, round_), row in ((key, row) for key, row in line.rows.items() if key[0] == seed):
        kept = torch.zeros(int(edges.sum()), dtype=torch.long)
        kept[place[np.unpackbits(line.bits[seed, round_])[edge_of_arc] > 0]] = 1
        about = "round {round}: {graph_sparsity:.1%} of the edges and {weight_sparsity:.1%} of the "
        about += "weights are gone; test score {test_score:.4g}"
        about += "; this step was taken back" * (not row.get("kept", True))
        found.append({"about": about.format(**row), "kept": "".join(map(str, kept.tolist()))})
    return found
