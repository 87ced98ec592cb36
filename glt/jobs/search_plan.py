"""From the options of a search to a checked `Search`."""

import warnings
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from glt.errors import GltError, check_known
from glt.jobs.search import Search
from glt.jobs.setup import SETUP_OPTIONS, Setup, set_up
from glt.jobs.transfer import Transfer
from glt.jobs.unused import Unused, refusal, unused_beside
from glt.jobs.watching import checked_callbacks
from glt.pruning.base import EdgePruner, Pruner, WeightPruner
from glt.pruning.registry import PrunerSource
from glt.runs.config import SearchConfig
from glt.settings import PUBLISHED, TARGETS, Penalties, Pruning, names_of, pick
from glt.system.fingerprints import code_fingerprint, is_code, machine, source_fingerprint
from glt.training.model_checks import check_reads_graph, why_unscorable

FROM_THE_GRAPH = "proxy"
SEARCH_OPTIONS = [
    *SETUP_OPTIONS,
    *names_of(Pruning, Penalties),
    *("pruner", "weight_pruner", "pruner_options", "weight_pruner_options"),
    *("edges_from", "callbacks"),
]


def plan_search(data: Any, options: Mapping[str, Any]) -> Search:
    options = {key: value for key, value in options.items() if value is not None}
    callbacks = checked_callbacks(options.get("callbacks", []))
    transfer = Transfer(options["edges_from"]) if "edges_from" in options else None
    options = transfer.options(options) if transfer else options
    given = pick(Pruning, options)
    for rate, target in TARGETS.items():
        if rate in given and target in given:
            raise GltError(f"Give {rate} or {target}, not both: each one sets the other.")
    fixed = [key for key in (*TARGETS, *TARGETS.values(), "prune_at_init") if given.get(key)]
    if given.get("adaptive") and fixed:
        raise refusal(fixed[0], {fixed[0]: "adaptive finds its own steps"})
    # Before the data, so that a wrong name does not wait for it to load.
    edges, weights = _pruners(options, default="guided")
    setup = set_up(data, options)
    if transfer:
        check_reads_graph(setup.spec)
        given["rounds"] = transfer.rounds(setup, given.get("rounds"))
    if "pruner" not in options and setup.spec.built_in == "mlp":
        edges, weights = _pruners({"weight_pruner": "guided"} | options, "none")
    elif "pruner" not in options:
        usual = setup.task.default_weight_pruner
        edges, weights = _pruners(
            ({"weight_pruner": usual} if usual else {}) | options, setup.task.default_pruner
        )
    if edges.type.removes:
        check_reads_graph(setup.spec)
    if edges.type.needs_edge_gradients and (problem := why_unscorable(setup.spec)):
        if "pruner" in options:
            raise problem
        warnings.warn(
            f"{edges.name} cannot score this model's edges ({problem.reason}), so the edge pruner "
            f"is {FROM_THE_GRAPH}, which needs only the graph.",
            stacklevel=3,
        )
        edges, weights = _pruners(options, FROM_THE_GRAPH)
    edge_pruner, edge_options = _build(edges, "pruner_options", options, setup)
    weight_pruner, weight_options = _build(weights, "weight_pruner_options", options, setup)

    published = PUBLISHED.get(setup.task.published_name, Penalties())
    penalties, pruning = replace(published, **pick(Penalties, options)), Pruning(**given)
    pruning = replace(
        pruning,
        edge_rate=_rate(edge_pruner, pruning.edge_rate, pruning.graph_sparsity, pruning.rounds),
        weight_rate=_rate(
            weight_pruner, pruning.weight_rate, pruning.weight_sparsity, pruning.rounds
        ),
    )
    if pruning.rewind_epoch >= setup.training.epochs:
        raise GltError(
            f"rewind_epoch is {pruning.rewind_epoch}, but must be below the "
            f"{setup.training.epochs} epochs of a training."
        )
    config = {
        "kind": "search",
        **setup.config,
        "pruner": edges.name,
        "pruner_options": edge_options,
        "weight_pruner": weights.name,
        "weight_pruner_options": weight_options,
        **asdict(pruning),
        **asdict(penalties),
        # More rounds would move the target that round 1 prunes to.
        "rounds_at_init": pruning.rounds if pruning.prune_at_init else None,
    }
    config |= transfer.config if transfer else {}
    if code := code_fingerprint(edges.type, weights.type):
        config["pruner_fingerprint"] = code
        source = {
            "machine": machine(),
            "pruner_fingerprint": source_fingerprint(edges.type, weights.type),
        }
        config["portable"] = config.get("portable", {}) | source
    pruners = {"pruner": edge_pruner, "weight_pruner": weight_pruner}
    parts = setup.users_parts | {role: p for role, p in pruners.items() if is_code(type(p))}
    unused = _unused(setup, edge_pruner, weight_pruner)
    chosen = edge_pruner, weight_pruner, transfer, callbacks
    return Search(setup, SearchConfig(config), parts, unused, penalties, *chosen)


def _unused(setup: Setup, edges: Pruner, weights: Pruner) -> Unused:
    unused = setup.unused
    if not edges.removes:
        unused |= dict.fromkeys(
            ("edge_rate", "graph_sparsity", "prune_at_init"), "no edge is pruned"
        )
    if not weights.removes:
        unused |= dict.fromkeys(("weight_rate", "weight_sparsity"), "no weight is pruned")
    if not any(is_code(type(pruner)) for pruner in (edges, weights)):  # a user's may do anything
        if not (edges.learns_masks or weights.learns_masks):
            unused |= dict.fromkeys(("s1", "s2"), "neither pruner learns masks")
        if not (edges.trains or weights.trains):
            unused |= unused_beside(setup.user)
    return unused


def _pruners(
    options: Mapping[str, Any], default: str
) -> tuple[PrunerSource[Any], PrunerSource[Any]]:
    edges: PrunerSource[Any] = PrunerSource(options.get("pruner", default), EdgePruner)
    weights: PrunerSource[Any] = PrunerSource(
        options.get("weight_pruner", edges.type.default_weight_pruner), WeightPruner
    )
    known = [*SEARCH_OPTIONS, *edges.option_defaults, *weights.option_defaults]
    check_known("option", options, known)
    return edges, weights


def _build(
    source: PrunerSource[Any], table: str, options: Mapping[str, Any], setup: Setup
) -> tuple[Any, dict[str, Any]]:
    """An option that is not the search's own goes to whichever pruner takes it."""
    given = options.get(table, {})
    if not isinstance(given, Mapping):
        raise GltError(f"{table} is {given!r}, but must map option names to values.")
    loose = {
        k: v for k, v in options.items() if k in source.option_defaults and k not in SEARCH_OPTIONS
    }
    pruner, recorded = source.build(loose | dict(given))
    if cause := pruner.refusal(setup.task):
        raise GltError(f"The {source.role} {source.name} {cause}.")
    return pruner, recorded


def _rate(pruner: Pruner, rate: float, target: float | None, rounds: int) -> float:
    if not pruner.removes:
        return 0.0
    if target is None:
        return rate
    if rounds == 0:
        raise GltError("A target sparsity needs rounds to reach it. Give rounds of 1 or more.")
    return 1 - (1 - target) ** (1 / rounds)
