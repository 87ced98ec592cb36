"""`glt.evaluate`: one model, with the same settings and seeds, on several rewirings of a graph."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from glt.errors import GltError, unknown_name
from glt.jobs.job import Job, Step, run_job
from glt.jobs.setup import SETUP_OPTIONS, set_up
from glt.jobs.unused import unused_beside
from glt.reports.comparison import at_chance
from glt.rewiring.rewired import NONE, Variant, cached_flips, rewired_dataset
from glt.runs.records import rewiring_key
from glt.runs.run import Run
from glt.runs.store import Record, Store
from glt.runs.winner import own_guess_score
from glt.settings import WHOLE, checked
from glt.spectral.mean_gap import gap_nodes
from glt.spectral.options import METHODS, USED_BY, Rewiring, options_for
from glt.system.compiling import clock
from glt.system.memory import make_room
from glt.tasks.choice import task_for

EVALUATION_OPTIONS = [*SETUP_OPTIONS, "rewire", "edges", *USED_BY]


@dataclass(frozen=True)
class Evaluation(Job):
    variants: list[Variant]

    @property
    def words(self) -> list[str]:
        return [self.config["dataset"], self.config["model"], "rewire"]

    def run_seed(self, seed: int, store: Store) -> Iterator[Step]:
        """Every variant has the seed's split, weights and random draws."""
        setup, dataset = self.setup, task_for(self.setup.dataset, seed).dataset
        own_graph = dataset is not setup.dataset
        missing = [v for v in self.variants if rewiring_key(seed, *v) not in store]
        # All the rewiring comes first, so that a method that refuses the graph wastes no training.
        found = [(v, cached_flips(store, dataset, v, seed, own_graph)) for v in missing]
        for variant, flips in found:
            make_room(dataset.data.num_edges)
            began = clock()
            trial = setup.trial(seed, store.config, rewired_dataset(dataset, flips))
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
                "gap_nodes": gap_nodes(trial.dataset.data),
                "seconds": round(clock() - began, 4),
            }
            info: dict[str, Any] = {"results": [row]}
            if variant.method == NONE and trial.own.metric:
                info["guess"] = own_guess_score(trial.task, trial.objective)
            store.put(rewiring_key(seed, *variant), Record(info, {}))
            yield Step(variant.method, flips.shortfall)


def evaluate(
    data: Any, *, out: str | Path | None = None, progress: bool = True, **options: Any
) -> Run:
    """Train on `data` as it is and after each rewiring, or resume the evaluation in `out`.

    `rewire` names the methods, and `edges` the numbers of flips to try, in each graph. The other
    options are those of `glt evaluate`, with underscores. Without `out` nothing is written.
    """
    _, run = run_job(plan_evaluation, data, options, out, progress)
    if remark := at_chance([run]):
        warnings.warn(remark, stacklevel=2)
    return run


def plan_evaluation(data: Any, options: Mapping[str, Any]) -> Evaluation:
    """Resolve and check every option. Nothing is trained or written."""
    options = {key: value for key, value in options.items() if value is not None}
    for key in options.keys() - EVALUATION_OPTIONS:
        raise unknown_name("option", key, EVALUATION_OPTIONS)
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
        setup.check_reads_graph()
    source, target = setup.dataset.data.edge_index
    if methods and (source == target).all():
        raise GltError(f"{setup.dataset.name} has no edges between distinct nodes to rewire.")
    variants = [Variant(NONE, 0), *(Variant(method, n) for method in methods for n in counts)]
    config = {"kind": "evaluate", **setup.config, "rewire": [NONE, *methods], "edges": counts}
    config["parameters"] = sum(weight.numel() for weight in setup.module.parameters())
    unused = setup.unused | unused_beside(setup.own)
    return Evaluation(setup, config | how, setup.users_parts, unused, variants)


def _rewiring_options(options: Mapping[str, Any], methods: list[str]) -> dict[str, Any]:
    """Those that are not at their defaults. Each goes to the methods that have it."""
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
