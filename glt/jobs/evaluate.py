"""An evaluation: one model, with the same settings and seeds, on several rewirings of a graph."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch_geometric.data import Data

from glt.data.build import order_arcs_by_graph
from glt.data.dataset import Dataset
from glt.errors import GltError, check_known
from glt.graphs.attributes import arc_keys, keep_arcs
from glt.graphs.edges import pair_arcs, pair_keys
from glt.jobs.job import Job, Progress
from glt.jobs.results import guess_info
from glt.jobs.setup import SETUP_OPTIONS, set_up
from glt.jobs.unused import unused_beside
from glt.runs.config import EvaluateConfig, rewiring_key
from glt.runs.store import Record, Store
from glt.settings import WHOLE, checked
from glt.spectral.gap import gap_nodes, mean_gap
from glt.spectral.options import METHODS, USED_BY, Rewiring, options_for
from glt.spectral.rewire import Report, rewire_with_report
from glt.system.compiling import clock
from glt.system.memory import make_room
from glt.tasks.choice import task_for
from glt.training.model_checks import check_reads_graph

EVALUATION_OPTIONS = [*SETUP_OPTIONS, "rewire", "edges", *USED_BY]
NONE = "none"
RANDOMISED = ("random-delete", "random-add", "fosr", "sdrf")  # each seed draws its own graph


class Variant(NamedTuple):
    method: str
    edges: int


@dataclass(frozen=True)
class Evaluation(Job):
    config: EvaluateConfig

    @property
    def words(self) -> list[str]:
        return [self.config["dataset"], self.config["model"], "rewire"]

    def run_seed(self, seed: int, store: Store, done: Progress) -> None:
        """Every variant has the seed's split, weights and random draws."""
        dataset = task_for(self.setup.dataset, seed).dataset

        def train(variant: Variant, flips: Report) -> Record:
            make_room(dataset.data.num_edges)
            began = clock()
            trial = self.setup.trial(seed, store.config, rewired_dataset(dataset, flips))
            outcome = trial.train(trial.dense)
            row = {
                **{key: self.config[key] for key in ("dataset", "model")},
                "rewire": variant.method,
                "edges": variant.edges,
                "seed": seed,
                "edges_changed": flips.deleted.size(1) + flips.added.size(1),
                "metric": self.config["metric"],
                "val_score": outcome.val_score,
                "test_score": outcome.test_score,
                "gap_before": flips.gap_before,
                "spectral_gap": flips.gap_after,
                "gap_nodes": gap_nodes(trial.task.data),
                "seconds": round(clock() - began, 4),
            }
            done(variant.method, flips.shortfall)
            return Record(
                {"results": [row]} | (guess_info(trial) if variant.method == NONE else {}), {}
            )

        missing = [Variant(*v) for v in self.config.variants if rewiring_key(seed, *v) not in store]
        is_shared = dataset is self.setup.dataset
        # All the rewiring comes first, so that a method that refuses the graph wastes no training.
        for variant, flips in [
            (v, cached_flips(store, dataset, v, seed, not is_shared)) for v in missing
        ]:
            store.load_or_compute(rewiring_key(seed, *variant), partial(train, variant, flips))


def plan_evaluation(data: Any, options: Mapping[str, Any]) -> Evaluation:
    """Resolve and check every option. Nothing is trained or written."""
    options = {key: value for key, value in options.items() if value is not None}
    check_known("option", options, EVALUATION_OPTIONS)
    named = [checked("rewiring method", m, (NONE, *METHODS)) for m in _listed(options, "rewire")]
    if not named:
        raise GltError(
            "Say which methods to compare, as in --rewire random-delete,proxy-delete. To train on "
            "the graph as it is, give --rewire none."
        )
    methods = [method for method in dict.fromkeys(named) if method != NONE]
    counts = sorted({checked("edges", count, WHOLE) for count in _listed(options, "edges")})
    if methods and not counts:
        raise GltError(f"Say how many edges {methods[0]} should change, as in --edges 50 or 10,50.")
    how = _rewiring_options(options, methods)

    setup = set_up(data, options)
    if methods:
        if "schema" in setup.dataset.data:
            raise GltError(f"{setup.dataset.name} has types, and rewiring takes a plain graph.")
        if setup.training.inductive:
            raise GltError("Rewiring reads the whole graph, so an evaluation cannot be inductive.")
        check_reads_graph(setup.spec)
    source, target = setup.dataset.data.edge_index
    if methods and (source == target).all():
        raise GltError(f"{setup.dataset.name} has no edges between distinct nodes to rewire.")
    config = EvaluateConfig(
        kind="evaluate", **setup.config, rewire=[NONE, *methods], edges=counts, **how
    )
    if not setup.is_auto:
        config["parameters"] = sum(weight.numel() for weight in setup.spec.module.parameters())
    unused = setup.unused | unused_beside(setup.user)
    return Evaluation(setup, config, setup.users_parts, unused)


def _rewiring_options(options: Mapping[str, Any], methods: list[str]) -> dict[str, Any]:
    """The checked options of rewiring that are not at their defaults."""
    given = {k: options[k] for k in USED_BY if k in options and options[k] != getattr(Rewiring, k)}
    for key in given:
        if not {*methods} & {*USED_BY[key]}:
            raise GltError(f"None of these methods has {key}. It is for {', '.join(USED_BY[key])}.")
    for method in methods:
        Rewiring(method, 0, **options_for(method, given))
    return {k: v.item() if isinstance(v, np.generic) else v for k, v in given.items()}


def _listed(options: Mapping[str, Any], key: str) -> list[Any]:
    """One value, several, or text that separates them by commas."""
    value = options.get(key, [])
    if isinstance(value, str):
        return [int(w) if w.isdecimal() else w for w in value.replace(",", " ").split()]
    return list(value) if isinstance(value, Iterable) else [value]


def cached_flips(
    store: Store, dataset: Dataset, variant: Variant, seed: int, has_own_graph: bool
) -> Report:
    """Seeds share the flips, unless they are drawn or the seed has its own graph."""
    seed = seed if has_own_graph or variant.method in RANDOMISED else 0
    name = f"{variant.method}-{variant.edges}-seed-{seed}"

    def rewire() -> Record:
        options = options_for(variant.method, store.config)
        info = find_flips(dataset.data, variant, seed, **options)._asdict()
        return Record(info, {part: info.pop(part) for part in ("deleted", "added")})

    with store.locked(name):
        info, tensors = store.load_or_compute(f"rewired/{name}", rewire)
    return Report(tensors["deleted"], tensors["added"], **info)


def find_flips(data: Data, variant: Variant, seed: int, **options: Any) -> Report:
    if variant.method == NONE:
        edges = pair_arcs(data.edge_index, data.num_nodes).edges
        gap = mean_gap(edges, data).value
        return Report(edges[:, :0], edges[:, :0], gap, gap, None)
    bare = Data(edge_index=data.edge_index, batch=data.get("batch"), num_nodes=data.num_nodes)
    return rewire_with_report(bare, *variant, seed=seed, **options)[1]


def rewired_dataset(dataset: Dataset, flips: Report) -> Dataset:
    """Each graph as `glt.rewire` would leave it."""
    arcs, nodes = dataset.data.edge_index, dataset.data.num_nodes
    kept = ~torch.isin(pair_keys(arcs, nodes), pair_keys(flips.deleted, nodes))
    data, new = keep_arcs(dataset.data, kept), torch.cat([flips.added, flips.added.flip(0)], dim=1)
    data.edge_index = torch.cat([data.edge_index, new], dim=1)
    for key in arc_keys(data):
        blank = data[key].new_full((new.size(1), *data[key].shape[1:]), int(key == "edge_weight"))
        data[key] = torch.cat([data[key], blank])
    if "batch" in data:
        order_arcs_by_graph(data, data.batch, dataset.name)
    return replace(dataset, data=data)
