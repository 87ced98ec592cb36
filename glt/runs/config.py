"""What a run is: its settings, the records that they call for, and when two are the same run.

A setting at its default counts as absent. So a new setting, whose default must give the results
of before it existed, leaves every stored run and sweep cell as it was.
"""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import fields
from typing import Any, ClassVar

from glt.settings import (
    Compressing,
    Penalties,
    Pruning,
    Reading,
    Training,
    names_of,
    pick,
    training_of,
)
from glt.system.held_values import edited

Row = dict[str, Any]  # of results.csv, or of another table
DATA_KEY = "data"
MOST_COMPRESSION_ROUNDS = 200

GROWING = ("seeds", "rewire", "edges")
WINNER_RULE = ("tolerance", "confidence")
GOAL = ("tolerance", "speed_up", "max_bytes")  # of a compression
STAMPS = ("format_version", "run_id", "versions", "portable", "parameters")
NOTES: tuple[str, ...] = (
    *STAMPS,
    "shortcuts",
    "scaled_without_held_out",
    "val_errors",
    "held",
    "unused",
)
NOTES += ("chosen", "unstored_options")
# How much of a run is wanted and how it is judged, or notes on it. None makes it another run.
EXTENT = (*GROWING, "controls", *WINNER_RULE, *NOTES)
# The rates stand for the targets, and the data's fingerprint for how it was read.
MAY_DIFFER = {*EXTENT, "rounds", "graph_sparsity", "weight_sparsity", *names_of(Reading)}


def initial_key(seed: int) -> str:
    return f"seed-{seed}/initial"


def round_key(seed: int, round_: int) -> str:
    return f"seed-{seed}/round-{round_:02}"


def controls_key(seed: int, round_: int) -> str:
    return f"seed-{seed}/controls-{round_:02}"


def rewiring_key(seed: int, method: str, edges: int) -> str:
    return f"seed-{seed}/{method}-{edges}"


def needed_by(key: str) -> list[str]:
    """The records without which this one is of no use."""
    if not (found := re.fullmatch(r"seed-(\d+)/round-(\d+)", key)):
        return [DATA_KEY]
    seed, round_ = map(int, found.groups())
    return [DATA_KEY, initial_key(seed), round_key(seed, max(round_ - 1, 0))]


class RunConfig(dict[str, Any]):
    """The entries of config.json. Each kind of job has a subclass, which knows its records."""

    groups: ClassVar[tuple[type, ...]] = (Reading, Training)
    may_differ: ClassVar[set[str]] = MAY_DIFFER  # between a stored run and one that continues it
    has_tickets: ClassVar[bool] = True

    @staticmethod
    def of(entries: Mapping[str, Any]) -> "RunConfig":
        return KINDS[entries["kind"]](entries)

    @property
    def seeds(self) -> list[int]:
        return self["seeds"]

    @property
    def training(self) -> Training:
        return training_of(self)

    def of_seed(self, seed: int) -> dict[str, Any]:
        """With the model and the settings that `auto` chose for this seed."""
        return {**self, **self.get("chosen", {}).get(str(seed), {}).get("settings", {})}

    def required_keys(self, seed: int) -> list[str]:
        """The records without which a seed is not finished."""
        raise NotImplementedError

    def possible_keys(self, seed: int) -> list[str]:
        return self.required_keys(seed)

    def dense_key(self, seed: int) -> str:
        """The record of the training that the others are compared with."""
        return round_key(seed, 0)

    def result_key(self, seed: int) -> str:
        """The record that names the seed's result. Only a compression has one."""
        return f"seed-{seed}/result"

    def key_of_row(self, table: str, row: Row) -> str:
        return (controls_key if table == "controls" else round_key)(row["seed"], row["round"])

    def later_columns(self, table: str, row: Row) -> Row:
        """The columns that older formats lack. They come last, so the others keep their places."""
        return {"gap_nodes": row.get("gap_nodes")} if table == "results" else {}

    def is_outdated(self, row: Row) -> bool:
        """Does a result of an older format lack something that running the job again would add?"""
        return False

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        return {setting.name: setting.default for group in cls.groups for setting in fields(group)}

    def identity(self) -> dict[str, Any]:
        usual, free = self.defaults(), self.may_differ | {*self.get("unused", ())}
        if self.get("adaptive"):  # which steers by the rule
            free -= {*WINNER_RULE}
        rounded = {k: float(f"{v:.12g}") if isinstance(v, float) else v for k, v in self.items()}
        return {k: v for k, v in rounded.items() if k not in free and v != usual.get(k)}

    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self.identity(), sort_keys=True).encode()).hexdigest()[:16]

    def differences(self, wanted: "RunConfig") -> list[str]:
        """The settings that keep `wanted` from continuing this stored run."""
        if type(self) is not type(wanted):
            return ["kind"]
        # Earlier releases took, and stored, options that had no effect.
        unused = wanted.get("unused", ())
        there, here = type(self)(self | {"unused": unused}).identity(), wanted.identity()
        changed = [key for key in here | there if there.get(key) != here.get(key)]
        changed = [key for key in changed if key.removesuffix("_fingerprint") not in unused]
        changed = [key for key in changed if not self._has_same_source(wanted, key)]
        return changed or (["held"] if edited(self.get("held", {}), wanted.get("held", {})) else [])

    def _has_same_source(self, wanted: "RunConfig", key: str) -> bool:
        """Bytecode changes with Python, and drawn weights with the CPU. Then the source decides."""
        there, here = self.get("portable", {}), wanted.get("portable", {})
        moved = there.get("machine") != here.get("machine")
        return moved and there.get(key) is not None and there.get(key) == here.get(key)


class SearchConfig(RunConfig):
    groups = (Reading, Training, Pruning, Penalties)

    @property
    def pruning(self) -> Pruning:
        return Pruning(**{name: self[name] for name in names_of(Pruning) if name in self})

    def required_keys(self, seed: int) -> list[str]:
        rounds = range(self.pruning.rounds + 1)
        controls = [controls_key(seed, round_) for round_ in rounds[1:] if self.pruning.controls]
        return [initial_key(seed), *(round_key(seed, round_) for round_ in rounds), *controls]

    def later_columns(self, table: str, row: Row) -> Row:
        columns = {"weight_pruner": self["weight_pruner"]} | super().later_columns(table, row)
        return columns | ({"val_error": self._val_error(row)} if table == "results" else {})

    def is_outdated(self, row: Row) -> bool:
        return self._val_error(row) is None and self.pruning.confidence > 0.5

    def _val_error(self, row: Row) -> float | None:
        return row.get(
            "val_error", self.get("val_errors", {}).get(round_key(row["seed"], row["round"]))
        )


class CompressConfig(RunConfig):
    groups = (Reading, Training, Compressing)
    may_differ = MAY_DIFFER - {"tolerance"}  # it steers by that, where a search only judges

    @property
    def compressing(self) -> Compressing:
        return Compressing(**pick(Compressing, self))

    def required_keys(self, seed: int) -> list[str]:
        return [self.result_key(seed), *[self.controls_key(seed)] * self.compressing.controls]

    def result_key(self, seed: int) -> str:
        return f"seed-{seed}/result{self._goal}"

    def controls_key(self, seed: int) -> str:
        return f"seed-{seed}/controls{self._goal}"

    @property
    def takes_another_goal(self) -> bool:
        """Before format 3, a round did not say which tolerances accept it."""
        return self.get("format_version", 3) >= 3

    @property
    def _goal(self) -> str:
        """Each goal has its own result, from rounds that all share."""
        words = (f"-{name}-{self[name]}" for name in GOAL if self.get(name) is not None)
        return "".join(words) if self.takes_another_goal else ""

    def later_columns(self, table: str, row: Row) -> Row:
        if table != "results":
            return {}
        bound = row.get("loss_bound")
        accepted = row["accepted"] if bound is None else bound <= self["tolerance"] + 1e-9
        later = {key: row.get(key) for key in ("student", "cap", "loss_bound")}
        return {"accepted": accepted} | super().later_columns(table, row) | later

    def possible_keys(self, seed: int) -> list[str]:
        """Every round that it might make, since it finds its own number of them."""
        rounds = (round_key(seed, round_) for round_ in range(MOST_COMPRESSION_ROUNDS))
        return [initial_key(seed), *rounds, *self.required_keys(seed)]

    def key_of_row(self, table: str, row: Row) -> str:
        return (
            self.controls_key(row["seed"])
            if table == "controls"
            else super().key_of_row(table, row)
        )


class EvaluateConfig(RunConfig):
    has_tickets = False

    @property
    def variants(self) -> list[tuple[str, int]]:
        """Each method with each number of edges. The first is the graph as it is."""
        none, *methods = self["rewire"]
        return [(none, 0), *((method, count) for method in methods for count in self["edges"])]

    def required_keys(self, seed: int) -> list[str]:
        return [rewiring_key(seed, *variant) for variant in self.variants]

    def dense_key(self, seed: int) -> str:
        return self.required_keys(seed)[0]

    def key_of_row(self, table: str, row: Row) -> str:
        return rewiring_key(row["seed"], row["rewire"], row["edges"])


KINDS: dict[str, type[RunConfig]] = {
    "search": SearchConfig,
    "compress": CompressConfig,
    "evaluate": EvaluateConfig,
}
