"""From a `HeteroData`, or the three that `RandomLinkSplit` makes of one, to a checked `Dataset`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from glt.data import tensors
from glt.data.build import Unchecked, with_labels, with_links
from glt.data.dataset import SPLITS, Dataset
from glt.data.features import find_scaling, identity_features
from glt.data.further import further_tensors, with_edge_index
from glt.data.given_links import as_one_graph, held_out_keys, holds_split_links, link_marks
from glt.data.tensors import check_limit
from glt.errors import GltError, unknown_name
from glt.graphs.attributes import ARC_VALUES, keep_arcs
from glt.graphs.edges import pair_keys
from glt.graphs.typed import RELATION, ROW, Relation, Schema, relation_key, scaling_key, type_key
from glt.settings import Reading


def typed_graphs(source: Any) -> list[HeteroData]:
    """The `HeteroData` that `source` is or holds, if any."""
    if isinstance(source, Data | HeteroData):
        return [source] if isinstance(source, HeteroData) else []
    if not isinstance(source, Sequence) or not source or not isinstance(source[0], HeteroData):
        return []
    same = all(isinstance(g, HeteroData) and g.metadata() == source[0].metadata() for g in source)
    if len(source) > 1 and not (len(source) == 3 and same and with_pairs(source[0])):
        raise GltError(
            "Of heterogeneous graphs, glt takes one, or the three that RandomLinkSplit returns. "
            "For many, make each a Data with to_homogeneous()."
        )
    return list(source)


def build_typed(raw: Unchecked, reading: Reading) -> Dataset:
    graphs, origin = typed_graphs(raw.data), raw.origin
    given = graphs[0]
    counts = {name: _count(given[name], f"{origin}, {name}") for name in given.node_types}
    check_limit(origin, "nodes", sum(counts.values()))
    stores = {
        relation: fields_of(with_edge_index(given[relation])) for relation in given.edge_types
    }
    if not stores:
        raise GltError(f"{origin} has no relation. Add one, as data[source, name, target].")
    arcs = {r: _arcs(store, r, counts, "edge_index", origin) for r, store in stores.items()}
    groups = reverse_groups(arcs, counts)
    schema = Schema(counts, list(arcs), groups, find_target(given, groups, reading, origin))
    data = _flat(schema, arcs)
    for number, (name, count) in enumerate(counts.items()):
        data.update(_of_type(number, fields_of(given[name]), count, reading, f"{origin}, {name}"))
    for number, (relation, store) in enumerate(stores.items()):
        data.update(_of_relation(number, store, f"{origin}, {' '.join(relation)}"))
    task = _with_node_labels if isinstance(schema.target, str) else _with_link_split
    dataset = task(
        Dataset(raw.name, data, scalable=reading.features == "auto"), graphs, raw, reading
    )
    dataset.data.contiguous()
    return dataset


def flat_graph(given: HeteroData, like: Schema) -> Data:
    """Another graph with the types and relations of `like`, and their features."""
    origin = "The new graph"
    if missing := next((r for r in like.relations if r not in given.edge_types), None):
        raise GltError(f"{origin} lacks the relation {missing}. Give it, even with no edges.")
    counts = {name: _count(given[name], f"{origin}, {name}") for name in like.counts}
    arcs = {r: _arcs(fields_of(given[r]), r, counts, "edge_index", origin) for r in like.relations}
    features = {type_key(n, "x"): given[name].get("x") for n, name in enumerate(counts)}
    return _flat(replace(like, counts=counts), arcs).update(features).cpu()


def _count(store: Any, origin: str) -> int:
    if "x" not in store and "num_nodes" not in store and store.num_nodes is None:
        raise GltError(f"{origin}: the number of these nodes is unknown. Set x or num_nodes.")
    return int(store.num_nodes)


def _arcs(store: Data, relation: Any, counts: dict[str, int], key: str, origin: str) -> Tensor:
    origin = f"{origin}, {' '.join(relation)}"
    arcs = tensors.tensor_of(store, key, origin)
    if arcs.dim() != 2 or len(arcs) != 2:
        raise GltError(f"{origin}: {key} must have shape [2, arcs], got {list(arcs.shape)}.")
    for ends, name in zip(arcs, relation[::2], strict=True):
        if name not in counts:
            raise unknown_name("node type", name, counts)
        tensors.check_node_numbers(ends, counts[name], origin, f"the {name} ends of {key}")
    return arcs.long()


def _flat(schema: Schema, arcs: dict[Relation, Tensor]) -> Data:
    sizes = torch.tensor([edge_index.size(1) for edge_index in arcs.values()])
    check_limit("The graph", "arcs", int(sizes.sum()))
    node_type = torch.repeat_interleave(torch.tensor(list(schema.counts.values())))
    return Data(
        x=torch.zeros(len(node_type), 1),  # each type has features of its own
        edge_index=torch.cat(
            [edge_index + schema.offsets(r, edge_index) for r, edge_index in arcs.items()], dim=1
        ),
        node_type=node_type,
        schema=schema,
        **{RELATION: torch.repeat_interleave(sizes), ROW: torch.cat([*map(torch.arange, sizes)])},
    )


def _of_type(number: int, store: Data, count: int, reading: Reading, origin: str) -> dict[str, Any]:
    attributes = {key: t for key, t in further_tensors(store).items() if t.shape[:1] == (count,)}
    scaling = None
    if "x" not in store:
        attributes["x"] = identity_features(count).to_dense()
    else:
        x = tensors.checked_features(store, origin)
        attributes["x"] = x.float() if x.is_floating_point() else x.view(store.x.shape)
        scaling = find_scaling(x) if reading.features == "auto" else None
    return {type_key(number, key): t for key, t in attributes.items()} | {
        scaling_key(number): scaling
    }


def _of_relation(number: int, store: Data, origin: str) -> dict[str, Tensor]:
    count = store.edge_index.size(1)
    attributes = {key: t for key, t in further_tensors(store).items() if t.shape[:1] == (count,)}
    attributes |= {
        k: tensors.checked_arc_values(store, k, count, origin) for k in ARC_VALUES if k in store
    }
    return {relation_key(number, key): tensor for key, tensor in attributes.items()}


def _with_node_labels(
    graph: Dataset, graphs: list[HeteroData], raw: Unchecked, reading: Reading
) -> Dataset:
    """The items are the target type's nodes."""
    target = graph.data.schema.target
    alone = replace(graph, data=Data(num_nodes=graph.data.schema.counts[target]))
    of_target = raw._replace(data=fields_of(graphs[0][target]), origin=f"{raw.origin}, {target}")
    labelled = with_labels(alone, of_target, reading)
    del labelled.data.num_nodes
    return replace(labelled, data=graph.data.update(labelled.data.to_dict()))


def _with_link_split(
    graph: Dataset, graphs: list[HeteroData], raw: Unchecked, reading: Reading
) -> Dataset:
    data, schema, origin = graph.data, graph.data.schema, raw.origin

    def flat_pairs(store: Data) -> Data:
        attributes = {
            key: store[key] for key in (*link_marks(store), *SPLITS, "edge_index") if key in store
        }
        for key in [key for key in attributes if key.endswith("_index")]:
            pairs = _arcs(store, schema.target, schema.counts, key, origin)
            attributes[key] = pairs + schema.offsets(schema.target, pairs)
        return Data(num_nodes=data.num_nodes, **attributes)

    parts = [flat_pairs(fields_of(given[schema.target])) for given in graphs]
    given = as_one_graph(parts, origin) if len(parts) == 3 else parts[0]
    if holds_split_links(given):
        # Under another relation, such as a reverse that was not split, they would be given away.
        held_out = held_out_keys(given, data.num_nodes, origin)
        shown = ~torch.isin(pair_keys(data.edge_index, data.num_nodes), held_out)
        data = keep_arcs(data, shown | (data[RELATION] == schema.target_number))
    return with_links(replace(graph, data=data), raw._replace(data=given), reading)


def fields_of(store: Any) -> Data:
    return Data.from_dict(store.to_dict())


def reverse_groups(arcs: dict[Relation, Tensor], counts: dict[str, int]) -> list[int]:
    """A reverse is called rev_NAME, as by `ToUndirected`, or has the same arcs turned round."""

    def by_name(a: Relation, b: Relation) -> bool:
        return f"rev_{a[1]}" == b[1] or f"rev_{b[1]}" == a[1]

    def by_arcs(a: Relation, b: Relation) -> bool:
        keys = ((u * counts[a[2]] + v).unique() for u, v in (arcs[a], arcs[b].flip(0)))
        return torch.equal(*keys)

    relations, groups = list(arcs), list(range(len(arcs)))
    for reverses in (by_name, by_arcs):
        for second, b in enumerate(relations):
            for first, a in enumerate(relations[:second]):
                alone = groups.count(first) == groups.count(second) == 1
                if alone and a[::2] == b[::-2] and reverses(a, b):
                    groups[second] = first
    return groups


def with_pairs(given: HeteroData) -> list[Relation]:
    return [relation for relation in given.edge_types if link_marks(fields_of(given[relation]))]


def find_target(
    given: HeteroData, groups: list[int], reading: Reading, origin: str
) -> str | Relation:
    relations = {",".join(relation): relation for relation in given.edge_types}
    types = {name: name for name in given.node_types}
    named, marked = reading.target, with_pairs(given)
    if named is not None:
        known = (types if reading.task != "links" else {}) | (
            relations if reading.task in (None, "links") else {}
        )
        spelled = ",".join(word.strip() for word in named.split(","))
        fits = [target for key, target in known.items() if key == spelled]
        fits = fits or [target for key, target in known.items() if spelled in key.split(",")[1:2]]
        if len(fits) != 1:
            raise unknown_name("target", named, known)
        return fits[0]
    labelled = [name for name in types if "y" in given[name]]
    if marked and labelled and reading.task is None:
        choices: list[Any] = [*labelled, *marked]
    elif reading.task == "links" or (marked and reading.task is None):
        choices = marked or [given.edge_types[first] for first in dict.fromkeys(groups)]
    else:
        choices = labelled
    if not choices:
        raise GltError(f'{origin}: no node type has labels y. Add them, or give task="links".')
    if len(choices) > 1:
        raise GltError(
            f"{origin}: say what to predict with --target (target=), which is one of: "
            f"{'; '.join(c if isinstance(c, str) else ','.join(c) for c in choices)}."
        )
    return choices[0]
