"""Parts of a graph, and altered copies to try a model on."""

import copy
from dataclasses import replace

import torch
from torch import Tensor
from torch_geometric.data import Data

from glt.graphs.attributes import GRAPH, NODE, arc_keys, keep_arcs, keys_under
from glt.graphs.features import rows_of
from glt.graphs.typed import OF_ITEMS, RELATION, ROW, relation_key, schema_of, type_key


def keep_items(data: Data, items: Tensor, of_graphs: bool) -> tuple[Data, Tensor]:
    """The graph of the `items` (a mask), numbered anew, and which of the arcs it has."""
    nodes, schema = items[data.batch] if of_graphs else items, schema_of(data)
    if schema:
        nodes = torch.ones(data.num_nodes, dtype=torch.bool)
        schema.by_type(nodes)[str(schema.target)].copy_(items)
    arcs = nodes[data.edge_index].all(dim=0)
    kept = keep_arcs(data, arcs)
    kept.edge_index = (nodes.cumsum(0) - 1)[kept.edge_index]
    of_nodes = [key for key in ("x", "node_type", *keys_under(data, NODE)) if key in data]
    kept.update({key: rows_of(data[key], nodes) for key in of_nodes})
    kept.update({key: data[key][items] for key in OF_ITEMS if key in data})
    if "batch" in data:
        graphs, kept.batch = data.batch[nodes].unique_consecutive(return_inverse=True)
        kept.update({key: data[key][graphs] for key in keys_under(data, GRAPH)})
    if schema:
        type_keys = keys_under(data, type_key(list(schema.counts).index(str(schema.target)), ""))
        kept.update({key: data[key][items] for key in type_keys})
        kept.schema = replace(schema, counts=schema.counts | {str(schema.target): int(items.sum())})
    return kept, arcs


def part_of(data: Data, nodes: Tensor, arcs: Tensor, edge_index: Tensor) -> Data:
    """The subgraph of these nodes and arcs, in a time that does not depend on the rest.

    `edge_index` has the arcs' ends as places in `nodes`. A typed graph's nodes must be sorted.
    """
    part, items = copy.copy(data), nodes
    of_nodes = [key for key in ("x", "node_type", *keys_under(data, NODE)) if key in data]
    part.update({key: rows_of(data[key], nodes) for key in of_nodes})
    part.update({key: rows_of(data[key], arcs) for key in arc_keys(data)})
    if schema := schema_of(data):
        counts = part.node_type.bincount(minlength=len(schema.counts)).tolist()
        part.schema = replace(schema, counts=dict(zip(schema.counts, counts, strict=True)))
        for number, (name, flat) in enumerate(part.schema.by_type(nodes).items()):
            local = flat - schema.starts[name]
            part.update(
                {k: rows_of(data[k], local) for k in keys_under(data, type_key(number, ""))}
            )
            items = local if name == schema.target else items
        for number in range(len(schema.relations)):
            rows = part[ROW][is_users := part[RELATION] == number]
            part.update({k: data[k][rows] for k in keys_under(data, relation_key(number, ""))})
            part[ROW][is_users] = torch.arange(len(rows))
    if "edge_label_index" in data:
        items = torch.isin(data.edge_label_index, nodes).all(dim=0)
        part.edge_label_index = torch.searchsorted(nodes, data.edge_label_index[:, items])
    part.update({key: data[key][items] for key in OF_ITEMS if key in data})
    return part.update({"edge_index": edge_index})


def with_copied_nodes(data: Data) -> Data:
    """A larger graph to try a model on: each arc twice, and one more node of each type."""
    larger, schema = keep_arcs(data, torch.arange(data.num_edges).repeat(2)), schema_of(data)
    of_nodes = ("x", "y", "train_mask", *keys_under(data, NODE), *keys_under(data, "type:"))
    larger.update({k: torch.cat([data[k], data[k][-1:]]) for k in of_nodes if k in data})
    if schema:
        larger.edge_index = larger.edge_index + data.node_type[larger.edge_index]
        larger.schema = replace(schema, counts={k: n + 1 for k, n in schema.counts.items()})
    return larger


def numbered_backwards(data: Data) -> tuple[Data, Tensor]:
    """The same graph with the nodes that are scored in reverse, and each node's new number."""
    number, keys = torch.arange(data.num_nodes), [k for k in ("y", "train_mask") if k in data]
    if schema := schema_of(data):
        scored = [schema.target] if isinstance(schema.target, str) else schema.target[::2]
        for kind, (name, numbers) in enumerate(schema.by_type(number).items()):
            if name in scored:
                numbers.copy_(numbers.flip(0))
                keys += keys_under(data, type_key(kind, ""))
    else:
        number, keys = number.flip(0), [*keys, "x", *keys_under(data, NODE)]
    turned = {key: data[key].flip(0) for key in keys}
    return copy.copy(data).update(turned | {"edge_index": number[data.edge_index]}), number
