"""`check_pruner`: the rules that the built-in pruners keep, for anyone's pruner."""

from itertools import combinations, pairwise
from typing import Any

import torch
from torch_geometric.data import Data
from torch_geometric.utils import to_undirected

from glt.data.sources import load_dataset
from glt.errors import GltError
from glt.pruning.apply import PrunerPair
from glt.pruning.base import EdgePruner, WeightPruner, broke_rule
from glt.pruning.registry import PrunerSource
from glt.pruning.state import RoundStart
from glt.settings import Penalties, Training
from glt.tasks.choice import task_for
from glt.training.model_source import ModelSource
from glt.training.model_spec import ModelSpec
from glt.training.trial import Trial

NODES = 12
PENALTIES = Penalties(1e-3, 1e-3)
AWKWARD_GRAPHS = {
    "a single edge": [(0, 1)],
    "a path": list(pairwise(range(NODES))),
    "a ring, where all edges tie": [*pairwise(range(NODES)), (0, NODES - 1)],
    "a star": [(0, leaf) for leaf in range(1, NODES)],
    "a complete graph": list(combinations(range(NODES), 2)),
    "components, self-loops and isolated nodes": [
        *combinations(range(4), 2),
        *pairwise(range(4, 7)),
        *[(7, 8), (0, 0), (9, 9)],
    ],
}


def check_pruner(pruner: Any) -> None:
    """Raise `GltError` if an edge or weight pruner (an object, class or name) breaks a rule.

    On each awkward graph it must remove one, then half, then all of what is left, and choose the
    same again from the same seed.
    """
    kinds: list[Any] = [EdgePruner, WeightPruner]
    sources, refusals = [], []
    for kind in kinds:
        try:
            sources.append(PrunerSource(pruner, kind))
        except GltError as error:
            refusals.append(error)
    if not sources:
        raise refusals[0]
    for description, pairs in AWKWARD_GRAPHS.items():
        trial = _trial_on(pairs)
        for built, _ in (source.build({}) for source in sources):
            try:
                if built.removes and _choices(built, trial) != _choices(built, trial):
                    raise broke_rule(built, "one seed gave two results. Draw from state.generator")
            except Exception as error:
                cause = error if isinstance(error, GltError) else repr(error)
                raise GltError(f"{type(built).__name__} fails on {description}: {cause}") from error


def _trial_on(pairs: list[tuple[int, int]]) -> Trial:
    node = torch.arange(NODES)
    data = Data(
        x=torch.rand(NODES, 5, generator=torch.Generator().manual_seed(0)),
        edge_index=to_undirected(torch.tensor(pairs).T),
        y=node % 3,
        train_mask=node < 6,
        val_mask=(node >= 6) & (node < 9),
        test_mask=node >= 9,
    )
    settings = Training(hidden=8, epochs=3, engine="torch")
    task = task_for(load_dataset(data), seed=0)
    return Trial(ModelSpec.create(ModelSource("gcn"), task, settings), task)


def _choices(pruner: Any, trial: Trial) -> list[list[bool]]:
    # It stands on both sides, but is asked only on the one where something must go.
    pair, prunes_edges = PrunerPair(pruner, pruner), isinstance(pruner, EdgePruner)
    masks, first, choices = trial.dense, None, []
    for round, shrink in enumerate([lambda n: n - 1, lambda n: n // 2, lambda _: 0], start=1):
        start = RoundStart(trial, round, masks, trial.train(masks).state, PENALTIES, first)
        first = first or start
        edges, weights = masks.num_edges, masks.num_weights
        left = (shrink(edges), weights) if prunes_edges else (edges, shrink(weights))
        masks = pair.prune(start, *left)
        choices += [mask.flatten().tolist() for mask in (masks.edges, *masks.weights.values())]
    return choices
