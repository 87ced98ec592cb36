"""When two sets of settings are the same run.

A setting at its default counts as absent. So a new setting, whose default must give the results
of before it existed, leaves every stored run and sweep cell as it was.
"""

import hashlib
import json
from dataclasses import fields
from typing import Any

from glt.plugins.held import edited
from glt.pruning.penalties import Penalties
from glt.settings import Compressing, Pruning, Reading, Training, names_of

Config = dict[str, Any]

GROWING = ("seeds", "rewire", "edges")
# How much of a run is wanted and how it is judged, or notes on it. None changes a result.
STAMPS = ("format_version", "run_id", "versions", "portable")
NOTES = (
    *STAMPS,
    "shortcuts",
    "parameters",
    "val_errors",
    "scaled_without_held_out",
    "held",
    "unused",
)
WINNER_RULE = ("tolerance", "confidence")
EXTENT = (*GROWING, "controls", *WINNER_RULE, *NOTES)
# The rates stand for the targets, and the data's fingerprint for how it was read.
MAY_DIFFER = (*EXTENT, "rounds", "graph_sparsity", "weight_sparsity", *names_of(Reading))


def defaults(kind: str) -> Config:
    own: dict[str, Any] = {"search": (Pruning, Penalties), "compress": (Compressing,)}
    groups = (Reading, Training, *own.get(kind, ()))
    return {setting.name: setting.default for group in groups for setting in fields(group)}


def identity(config: Config) -> Config:
    usual = defaults(config["kind"])
    rounded = {k: float(f"{v:.12g}") if isinstance(v, float) else v for k, v in config.items()}
    # A search only judges its rounds by the tolerance, and a compression steers by it.
    free = {*MAY_DIFFER} - ({"tolerance"} if config["kind"] == "compress" else set())
    return {k: v for k, v in rounded.items() if k not in free and v != usual.get(k)}


def digest(config: Config) -> str:
    return hashlib.sha256(json.dumps(identity(config), sort_keys=True).encode()).hexdigest()[:16]


def differences(stored: Config, wanted: Config) -> list[str]:
    """The settings that keep `wanted` from continuing the `stored` run."""
    if stored["kind"] != wanted["kind"]:
        return ["kind"]
    there, here = identity(stored), identity(wanted)
    changed = [key for key in here | there if there.get(key) != here.get(key)]
    # Earlier releases took, and stored, options that had no effect.
    changed = [
        key for key in changed if key.removesuffix("_fingerprint") not in wanted.get("unused", ())
    ]
    changed = [key for key in changed if not _same_source(stored, wanted, key)]
    return changed or (["held"] if edited(stored.get("held", {}), wanted.get("held", {})) else [])


def _same_source(stored: Config, wanted: Config, key: str) -> bool:
    """Bytecode changes with Python, and drawn weights with the CPU. Then the source decides."""
    there, here = stored.get("portable", {}), wanted.get("portable", {})
    moved = there.get("machine") != here.get("machine")
    return moved and there.get(key) is not None and there.get(key) == here.get(key)
