"""A round's rows of results.csv and relations.csv."""

from typing import Any

import torch

from glt.graphs.masks import Masks
from glt.graphs.typed import RELATION, schema_of
from glt.jobs.job import Job
from glt.runs.config import Row
from glt.runs.winner import user_guess_score
from glt.spectral.gap import mean_gap
from glt.training.cost import Cost
from glt.training.trial import Trial

# The gap takes hundreds of passes over the edges. Past this many, only a long training does too.
GAP_UP_TO, LONG_TRAINING = 300_000, 50


def round_info(
    job: Job,
    trial: Trial,
    round_: int,
    masks: Masks,
    val_score: float,
    test_score: float,
    cost: Cost,
) -> dict[str, Any]:
    """A round's rows, by table. The edge mask is one of the whole graph."""
    pairing, data = trial.whole.pairing, trial.task.data
    proper_arcs = pairing.arcs_of(masks.edges) & (pairing.edge_of_arc >= 0)
    edges, weights = masks.num_edges, masks.num_weights
    all_edges, all_weights = len(masks.edges), trial.dense.num_weights
    is_long = trial.settings.epochs >= LONG_TRAINING and not trial.settings.fanout
    has_gap = edges <= GAP_UP_TO or is_long or "batch" in data
    gap, gap_nodes = mean_gap(pairing.edges_of(masks.edges), data) if has_gap else (None, None)
    row = {
        **{key: job.config[key] for key in ("dataset", "model", "pruner")},
        "seed": trial.seed,
        "round": round_,
        "graph_sparsity": 1 - edges / all_edges if all_edges else 0.0,
        "weight_sparsity": 1 - weights / all_weights if all_weights else 0.0,
        "edges": edges,
        "weights": weights,
        "metric": job.config["metric"],
        "val_score": val_score,
        "test_score": test_score,
        "spectral_gap": gap,
        "gap_nodes": gap_nodes,
        "macs": cost.macs(masks.weights, data, proper_arcs),
    }
    info: dict[str, Any] = {"results": [row]}
    if relations := _relation_rows(trial, masks, row):
        info["relations"] = relations
    return info | (guess_info(trial) if round_ == 0 else {})


def guess_info(trial: Trial) -> dict[str, float]:
    """Whoever opens the run lacks the user's metric, so a constant guess's score is stored."""
    return {"guess": user_guess_score(trial.task, trial.objective)} if trial.user.metric else {}


def _relation_rows(trial: Trial, masks: Masks, result: Row) -> list[Row]:
    """What is left of each relation, with its reverse."""
    if not (schema := schema_of(trial.task.data)):
        return []
    edge_of_arc, group = (
        trial.whole.pairing.edge_of_arc,
        torch.zeros(len(masks.edges), dtype=torch.long),
    )
    group[edge_of_arc[edge_of_arc >= 0]] = schema.groups_of(trial.task.data[RELATION])[
        edge_of_arc >= 0
    ]
    return [
        {key: result[key] for key in ("dataset", "model", "pruner", "seed", "round", "metric")}
        | {
            "relation": " ".join(schema.relations[number]),
            "edges": int(masks.edges[group == number].sum()),
            "dense_edges": int((group == number).sum()),
        }
        for number in dict.fromkeys(schema.groups)
    ]
