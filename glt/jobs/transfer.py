"""`--edges-from`: a search whose graphs are those of another run, by seed and round."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from glt.data.dataset import SPLITS
from glt.errors import GltError
from glt.graphs.edges import pairing_of
from glt.jobs.setup import Setup
from glt.jobs.unused import refusal
from glt.pruning.base import EdgePruner
from glt.pruning.state import State
from glt.runs.run import Run, load
from glt.tasks.choice import task_for

OF_THE_EDGES = ("pruner", "pruner_options", "edge_rate", "graph_sparsity", "prune_at_init")


class Transfer:
    def __init__(self, source: Any) -> None:
        if not isinstance(source, Run | str | Path):
            raise GltError(f"edges_from is {source!r}, but must be a run or its folder.")
        self.run = source if isinstance(source, Run) else load(source)
        config = self.run.config
        if not config.get("edge_rate") or config["inductive"] or config.get("adaptive"):
            raise GltError(
                "edges_from needs a search that prunes edges, and is not inductive or adaptive."
            )
        distilled = f" with distil {config['distil']:g}" if config.get("distil") else ""
        self.name = f"edges from {config['pruner']}{distilled} on {config['model']}"

    def options(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """What is not given follows the other run. The weights stay, unless they are named."""
        for key in (*OF_THE_EDGES, "adaptive", "inductive"):
            if given.get(key):
                raise refusal(key, {key: "the edges come from another run"})
        usual = {key: self.run.config[key] for key in ("seeds", "arcs", "noise")}
        for key in ("arcs", "noise"):
            if given.get(key, usual[key]) != usual[key]:
                raise GltError(f"The run of edges_from has {key}={usual[key]}. Leave {key} out.")
        prunes_weights = given.get("weight_rate") or given.get("weight_sparsity")
        usual["weight_pruner"] = "guided" if prunes_weights else "none"
        return usual | dict(given) | {"pruner": "none"}

    def rounds(self, setup: Setup, wanted: int | None) -> int:
        """As many as all the seeds have there, if the graph and the split are the same."""
        for seed in setup.config["seeds"]:
            if seed not in {row["seed"] for row in self.run.rows()}:
                raise GltError(f"The run of edges_from has no seed {seed}. Give seeds that it has.")
            ours, theirs = (task_for(d, seed).data for d in (setup.dataset, self.run.dataset))
            # With another split, that run's pruner would have seen this one's test labels.
            same_split = all(ours[key].equal(theirs[key]) for key in SPLITS)
            if not (same_split and pairing_of(ours).ends.equal(pairing_of(theirs).ends)):
                raise GltError(
                    f"The run of edges_from has another {'graph' if same_split else 'split'}. Give "
                    f"the data that it had ({self.run.config['dataset']}), read in the same way."
                )
        most = min(self.run.rounds(seed)[-1]["round"] for seed in setup.config["seeds"])
        if wanted is not None and wanted > most:
            raise GltError(f"The run of edges_from has {most} rounds. Give no more, or extend it.")
        return most if wanted is None else wanted

    @property
    def config(self) -> dict[str, Any]:
        source = self.run.config
        named = {"pruner": self.name, "edges_from_fingerprint": source.get("run_id", "format 1")}
        return named | {"edge_rate": source["edge_rate"]}


class Transferred(EdgePruner):
    """Gives each round the edges that one seed of the other run had."""

    stateless = regrows = True

    def __init__(self, run: Run, seed: int) -> None:
        self.counts = [row["edges"] for row in run.rounds(seed)]
        self._mask_of = lambda round_: run.stored(seed, round_).masks.edges

    def select(self, state: State, count: int) -> Tensor:
        return torch.nonzero(~self._mask_of(state.round)).flatten()
