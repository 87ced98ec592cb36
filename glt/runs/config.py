"""config.json: reading it, and deciding whether a command continues the run that wrote it."""

import json
import math
from importlib.metadata import version
from pathlib import Path
from typing import Any

from glt.errors import GltError
from glt.runs.record_file import damaged

FORMAT_VERSION = 1
LIBRARIES = ("graph-lottery", "torch", "torch-geometric", "numpy", "scipy", "numba")
ALWAYS_THERE = ("kind", "dataset", "data_fingerprint", "model", "metric", "seeds")
# These say how much of a run is wanted, or repeat the rates. Any other setting changes its results.
GROWING = ("seeds", "rewire", "edges")
MAY_DIFFER = (*GROWING, "rounds", "controls", "graph_sparsity", "weight_sparsity", "versions")
HINTS = {
    "pruner_fingerprint": " (its code was edited)",
    "model_fingerprint": " (in code, shape or initial weights)",
    "edge_rate": " (a target sparsity and the rounds set the rate)",
}


def stamped(config: dict[str, Any]) -> dict[str, Any]:
    versions = {library: version(library) for library in LIBRARIES}
    return {"format_version": FORMAT_VERSION, **config, "versions": versions}


def read_config(folder: Path) -> dict[str, Any]:
    path = folder / "config.json"
    if not path.is_file():
        raise GltError(f"{folder} is not a glt run: it has no config.json. Check the path.")
    try:
        config = json.loads(path.read_bytes())
    except (ValueError, OSError) as error:
        raise damaged(path, error) from error
    found = config.get("format_version") if isinstance(config, dict) else None
    if not isinstance(found, int):
        raise GltError(f"{folder} is not a glt run: its config.json has no format_version.")
    if found > FORMAT_VERSION:
        raise GltError(
            f"{folder} has format version {found}, newer than the {FORMAT_VERSION} that this glt "
            "reads. Upgrade glt to open it."
        )
    for key in ALWAYS_THERE:
        if key not in config:
            raise damaged(path, f"'{key}' is missing")
    return config


def extended(stored: dict[str, Any], wanted: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The stored settings with the wanted seeds, rewirings, rounds and controls added."""
    changed = [k for k in wanted if k not in MAY_DIFFER and not _same(stored.get(k), wanted[k])]
    if changed:
        differences = "; ".join(
            f"the {key.removesuffix('_fingerprint')} is different{HINTS.get(key, '')}"
            if key.endswith("_fingerprint")
            else f"{key} is {stored.get(key)!r} there and {wanted[key]!r} here{HINTS.get(key, '')}"
            for key in (["kind"] if "kind" in changed else changed)
        )
        raise GltError(
            f"{folder} holds a run with other settings: {differences}. "
            "Repeat its settings to continue it, or choose another out."
        )
    lists = [key for key in GROWING if key in wanted]
    config = stored | {key: list(dict.fromkeys([*stored[key], *wanted[key]])) for key in lists}
    if wanted.get("controls"):
        config["controls"] = True
    if wanted.get("rounds", 0) > stored.get("rounds", 0):
        config |= {key: wanted[key] for key in ("rounds", "graph_sparsity", "weight_sparsity")}
    return config


def _same(a: Any, b: Any) -> bool:
    both_floats = isinstance(a, float) and isinstance(b, float)
    return math.isclose(a, b, rel_tol=1e-12) if both_floats else a == b
