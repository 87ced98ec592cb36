"""What is left of the graph and of the model in a round, and on which items it is right."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from glt.graphs.edges import pair_arcs, pair_keys, pairing_of
from glt.graphs.masks import Tensors
from glt.graphs.typed import schema_of
from glt.runs.config import Row
from glt.runs.records import StoredRound
from glt.runs.run import Run
from glt.spectral.components import component_labels
from glt.tasks.choice import task_for

DEGREES = {"0-1": 0, "2-3": 2, "4-7": 4, "8-15": 8, "16-63": 16, "64+": 64}  # by their least


class Structure:
    """Of one seed's graph. Degrees and components are those of the simple, undirected graph."""

    def __init__(self, run: Run, seed: int) -> None:
        task = task_for(run.dataset, seed)
        self.dataset, self.data, self.nodes = task.dataset, task.data, task.data.num_nodes
        self.pairing, self.pairs = (
            pairing_of(self.data),
            pair_arcs(self.data.edge_index, self.nodes),
        )

    def figures(self, stored: StoredRound) -> Row:
        arcs = self.pairing.arcs_of(stored.masks.edges)
        found = dict(self._of_graph(arcs, stored.masks.edges))
        found |= self._of_weights(stored.masks.weights)
        return found if stored.test_scores is None else found | self._of_items(stored.test_scores)

    def _of_graph(self, arcs: Tensor, kept: Tensor) -> Iterator[tuple[str, float | None]]:
        ends = self.pairs.edges_of(self.pairs.edges_with(arcs))
        degrees = ends.flatten().bincount(minlength=self.nodes)
        yield "homophily", _share(self._is_alike, arcs & self._is_labelled)
        yield "mean_degree", 2 * ends.size(1) / self.nodes
        yield "max_degree", int(degrees.max())
        yield "isolated_nodes", int((degrees == 0).sum())
        least = component_labels(np.ascontiguousarray(ends.T.numpy(), np.uint32), self.nodes)
        yield "components", int((least == np.arange(self.nodes)).sum())
        if self._at_training is not None:
            yield "kept_at_training_nodes", _share(kept, self._at_training)
            yield "kept_elsewhere", _share(kept, ~self._at_training)
        if self._is_false is not None:
            yield "noise_removed", int((self._is_false & ~kept).sum())
            yield "noise_removed_share", _share(~kept, self._is_false)

    def _of_weights(self, masks: Tensors) -> Row:
        found: Row = {"features_read": None}
        matrices, width = [m for m in masks.values() if m.dim() == 2], self.data.x.size(1)
        first = [mask.any(dim=0) for mask in matrices if mask.size(1) == width]
        # A run holds no code, so only its shape shows that a matrix reads the features.
        is_clear = self.data.x.is_floating_point() and all(len(m) != width for m in matrices)
        if first and is_clear and not (schema_of(self.data) or self.dataset.featureless):
            found["features_read"] = int(torch.stack(first).any(dim=0).sum())
        return found | {
            f"weights_left:{k}": int(m.sum()) / m.numel() for k, m in masks.items() if m.numel()
        }

    def _of_items(self, scores: Tensor) -> Row:
        name = "mae" if self.dataset.target == "regression" else "accuracy"
        return {
            f"{name}:{group}": float(scores[members].double().nanmean())
            for group, members in self.groups.items()
        }

    @cached_property
    def groups(self) -> dict[str, Tensor]:
        """Of the test items: by class, and by degree in the whole graph."""
        test, groups, names = self.data.test_mask, {}, self.dataset.class_names
        if self.dataset.target == "class":
            y = self.data.y[test]
            groups = {f"class {names[k] if names else k}": y == k for k in y.unique().tolist()}
        if self._items is not None:
            degrees = self.pairs.edges.flatten().bincount(minlength=self.nodes)[self._items[test]]
            places = torch.bucketize(degrees, torch.tensor([*DEGREES.values()]), right=True) - 1
            groups |= {f"degree {name}": places == n for n, name in enumerate(DEGREES)}
        return {name: members for name, members in groups.items() if members.any()}

    @cached_property
    def _items(self) -> Tensor | None:
        """The nodes that are scored, if nodes are."""
        nodes, schema = torch.arange(self.nodes), schema_of(self.data)
        if self.dataset.level != "node":
            return None
        return schema.by_type(nodes)[str(schema.target)] if schema else nodes

    @cached_property
    def classes(self) -> Tensor:
        """Each node's, or -1."""
        classes = torch.full((self.nodes,), -1)
        if self._items is not None and self.dataset.target == "class":
            classes[self._items] = self.data.y
        return classes

    @cached_property
    def is_training(self) -> Tensor | None:
        if self.dataset.level == "graph":
            return self.data.train_mask[self.data.batch]
        if self._items is None:
            return None
        return torch.zeros(self.nodes, dtype=torch.bool).index_put(
            (self._items,), self.data.train_mask
        )

    def are_false(self, edges: Tensor) -> Tensor | None:
        if (false := self.dataset.false_edges) is None:
            return None
        return torch.isin(pair_keys(edges, self.nodes), pair_keys(false, self.nodes))

    @cached_property
    def _is_false(self) -> Tensor | None:
        return self.are_false(self.pairing.edges)

    @cached_property
    def _at_training(self) -> Tensor | None:
        return None if self.is_training is None else self.is_training[self.pairing.edges].any(dim=0)

    @cached_property
    def _is_labelled(self) -> Tensor:
        """Of each arc. Self-loops are never pruned, so they would make any pruner look good."""
        return (self.classes[self.data.edge_index] >= 0).all(dim=0) & (
            self.pairing.edge_of_arc >= 0
        )

    @cached_property
    def _is_alike(self) -> Tensor:
        return torch.eq(*self.classes[self.data.edge_index])


def _share(chosen: Tensor, among: Tensor) -> float | None:
    count = int(among.count_nonzero())
    return int((chosen & among).count_nonzero()) / count if count else None
