"""A ticket's edge rule, on a graph that it has never seen."""

import copy
import warnings
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch_geometric.data import Batch, Data, HeteroData

from glt.data.tensors import checked_arcs, count_nodes
from glt.data.typed import flat_graph
from glt.errors import GltError
from glt.graphs.attributes import counted_by_arcs
from glt.graphs.edges import pairing_of
from glt.graphs.typed import Schema, arcs_by_relation
from glt.pruning.base import EdgePruner
from glt.pruning.registry import PrunerSource
from glt.pruning.rule import ArcRule, rule_of

WHOLE = 0.9  # of the run's nodes; a smaller graph may be a part of one


def sparsified(
    new: Any, config: dict[str, Any], result: dict[str, Any], pruner: Any, schema: Schema | None
) -> Any:
    _check_kind(new, HeteroData if schema else Data)
    if not result["graph_sparsity"]:
        return copy.copy(new)
    graph = flat_graph(new, schema) if schema else _plain(new)
    graph = counted_by_arcs(graph) if config.get("arcs") else graph
    rule = rule_of(_pruner(config, pruner), result["seed"], graph)
    if rule is None:
        raise GltError(
            f"{config['pruner']} needs labels or a trained model, so it has no rule for a new "
            "graph. Keep that graph whole, or use degree, proxy, eldan or random."
        )
    arcs = pairing_of(graph).arcs_of(rule(graph, result["graph_sparsity"]))
    if schema:
        part = arcs_by_relation(graph).items()
        return new.edge_subgraph(
            {r: arcs[places].to(new[r].edge_index.device) for r, places in part}
        )
    return _with_arcs(new, arcs)


def under_rule(new: Any, rule: ArcRule) -> Data:
    _check_kind(new, Data)
    return _with_arcs(new, rule(_plain(new)))


def on_own_features(rule: Module, features: int, graph: Data) -> Tensor:
    if graph.x is None or graph.x.shape[1:] != (features,):
        raise GltError(
            f"The rule ranks neighbours by their features. Give x, of {features} columns."
        )
    return rule(
        graph.x if graph.x.layout == torch.strided else graph.x.to_sparse_csr(), graph.edge_index
    )


def _check_kind(new: Any, kind: type) -> None:
    if not isinstance(new, kind):
        raise GltError(f"sparsify takes a PyG {kind.__name__}, and got {type(new).__name__}.")


def _with_arcs(new: Data, arcs: Tensor) -> Data:
    arcs = arcs.to(new.edge_index.device)
    if isinstance(new, Batch):  # which records where each graph's arcs lie
        graphs = new.to_data_list()
        kept = arcs.split([part.num_edges for part in graphs])
        return Batch.from_data_list(list(map(Data.edge_subgraph, graphs, kept)))
    return new.edge_subgraph(arcs)


def warn_if_a_part_is_cut(graph: Any, thinned: Any, usual_nodes: int) -> None:
    """In a neighbourhood the centre looks like a hub, and a rule may take all its edges."""

    def receivers(data: Any) -> int:
        return sum(len(store.edge_index[1].unique()) for store in data.edge_stores)

    if graph.num_nodes < WHOLE * usual_nodes and (lost := receivers(graph) - receivers(thinned)):
        warnings.warn(
            f"sparsify cut off {lost:,} of these {graph.num_nodes:,} nodes. It removes a share of "
            "a whole graph's edges, so in a request's neighbourhood it may cut off the very node "
            "that is scored. Sparsify the whole graph once, and draw the requests from that.",
            stacklevel=3,
        )


def _plain(new: Data) -> Data:
    nodes = count_nodes(new, "The new graph")
    graph = copy.copy(new).cpu()
    return graph.update(
        {"edge_index": checked_arcs(new, nodes, "The new graph"), "num_nodes": nodes}
    )


def _pruner(config: dict[str, Any], given: Any) -> EdgePruner:
    try:
        source: PrunerSource[Any] = PrunerSource(given or config["pruner"], EdgePruner)
    except GltError as error:
        raise GltError(
            f"A run stores no code, so pass {config['pruner']} again: sparsify(graph, pruner=...)."
        ) from error
    return source.build(config["pruner_options"] if source.option_defaults else {})[0]
