"""config.json: reading it, and deciding whether a command continues the run that wrote it."""

import json
from importlib.metadata import version
from pathlib import Path

from glt.errors import GltError
from glt.plugins.held import edited
from glt.runs.identity import GROWING, WINNER_RULE, Config, defaults, differences, digest
from glt.runs.migrations import upgraded
from glt.runs.record_file import damaged
from glt.settings import Reading, names_of
from glt.spectral.options import USED_BY

FORMAT_VERSION = 3
LIBRARIES = ("graph-lottery", "torch", "torch-geometric", "numpy", "scipy", "numba")
ALWAYS_THERE = ("kind", "dataset", "data_fingerprint", "model", "metric", "seeds")
HINTS = {
    "pruner_fingerprint": " (its code was edited)",
    "model_fingerprint": " (in code, shape or initial weights)",
    "inputs_fingerprint": " (the data's further attributes that the model takes)",
    "fit_non_edges": " (before 0.3, fit got no non-edges to train on)",
    "edge_rate": " (a target sparsity and the rounds set the rate)",
}


def stamped(config: Config) -> Config:
    versions = {library: version(library) for library in LIBRARIES}
    marks = {"format_version": FORMAT_VERSION, "run_id": digest(config)}
    return marks | config | {"versions": versions}


def read_config(folder: Path) -> Config:
    """As this release would have written it."""
    config = upgraded(as_written(folder), folder)
    return config | {k: v for k, v in defaults(config["kind"]).items() if k not in config}


def as_written(folder: Path) -> Config:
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


def extension(stored: Config, wanted: Config, folder: Path) -> Config:
    """What `wanted` adds to the stored run: seeds, rewirings, rounds, controls, its winners."""
    unshared = _unshared_options(stored, wanted)
    if changed := [key for key in differences(stored, wanted) if key not in unshared]:
        if "data_fingerprint" in changed:
            changed += [key for key in names_of(Reading) if stored[key] != wanted[key]]
        said = "; ".join(
            f"the {key.removesuffix('_fingerprint')} is different{HINTS.get(key, '')}"
            if key.endswith("_fingerprint")
            else f"{key} is {stored.get(key)!r} there and {wanted.get(key)!r} here"
            + HINTS.get(key, "")
            for key in changed
        )
        if changed == ["held"]:
            names = "; ".join(edited(stored["held"], wanted["held"])[:3])
            said = f"a value in your code is different ({names})"
        raise GltError(
            f"{folder} holds a run with other settings: {said}. "
            "Repeat its settings to continue it, or choose another out."
        )
    lists = [key for key in GROWING if key in wanted]
    added: Config = {key: list(dict.fromkeys([*stored[key], *wanted[key]])) for key in lists}
    added |= {key: wanted[key] for key in unshared if key in wanted}
    if wanted.get("controls"):
        added["controls"] = True
    added |= {key: wanted[key] for key in WINNER_RULE if key in wanted}
    if wanted.get("rounds", 0) > stored.get("rounds", 0):
        added |= {key: wanted[key] for key in ("rounds", "graph_sparsity", "weight_sparsity")}
    return {key: value for key, value in added.items() if value != stored.get(key)}


def _unshared_options(*configs: Config) -> list[str]:
    """The options of rewiring that no method of one side has, so that they cannot disagree."""
    return [
        key
        for key, methods in USED_BY.items()
        if any("rewire" in config and not {*config["rewire"]} & {*methods} for config in configs)
    ]
