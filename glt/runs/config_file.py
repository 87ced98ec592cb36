"""config.json: reading it, and deciding whether a command continues the run that wrote it."""

import copy
import json
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from glt.data.dataset import Dataset, fingerprint_with_scaling
from glt.data.labels import UNLABELLED
from glt.errors import GltError
from glt.runs.config import DATA_KEY, GOAL, GROWING, KINDS, WINNER_RULE, CompressConfig, RunConfig
from glt.runs.record_file import SUFFIX, damaged, read_tensor
from glt.settings import Reading, names_of
from glt.spectral.options import USED_BY
from glt.system.held_values import edited

Entries = dict[str, Any]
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


def stamped(config: RunConfig) -> RunConfig:
    versions = {library: version(library) for library in LIBRARIES}
    marks = {"format_version": FORMAT_VERSION, "run_id": config.digest()}
    return RunConfig.of(marks | config | {"versions": versions})


def read_config(folder: Path) -> RunConfig:
    """A run's config, migrated to this release's format in memory."""
    config = upgraded(as_written(folder), folder)
    missing = {k: v for k, v in KINDS[config["kind"]].defaults().items() if k not in config}
    return RunConfig.of(config | missing)


def as_written(folder: Path) -> Entries:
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
    if config["kind"] not in KINDS:
        raise damaged(path, f"'{config['kind']}' is no kind of run")
    return config


def extension(stored: RunConfig, wanted: RunConfig, folder: Path) -> Entries:
    """What `wanted` adds to the stored run: seeds, rewirings, rounds, controls, its winners."""
    unshared = _unshared_options(stored, wanted)
    unshared += GOAL if isinstance(stored, CompressConfig) and stored.takes_another_goal else ()
    if changed := [key for key in stored.differences(wanted) if key not in unshared]:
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
    added: Entries = {key: list(dict.fromkeys([*stored[key], *wanted[key]])) for key in lists}
    added |= {key: wanted[key] for key in unshared if key in wanted}
    if wanted.get("controls"):
        added["controls"] = True
    added |= {key: wanted[key] for key in WINNER_RULE if key in wanted}
    if wanted.get("rounds", 0) > stored.get("rounds", 0):
        added |= {key: wanted[key] for key in ("rounds", "graph_sparsity", "weight_sparsity")}
    return {key: value for key, value in added.items() if value != stored.get(key)}


def _unshared_options(*configs: Entries) -> list[str]:
    """The options of rewiring that no method of one side has, so that they cannot disagree."""
    return [
        key
        for key, methods in USED_BY.items()
        if any("rewire" in config and not {*config["rewire"]} & {*methods} for config in configs)
    ]


def upgraded(config: Entries, folder: Path) -> Entries:
    if config["format_version"] == 1:
        config = _from_format_1(config, folder)
    if config["format_version"] <= 2 and "weight_pruner" in config:
        config = {"confidence": 0.5} | config  # its winners were named with no regard to noise
    return config


def with_format_1_classes(dataset: Dataset, stored: Entries) -> Dataset | None:
    """The dataset with classes such as 2, 4 and 6 not renumbered, if the `stored` run has it so."""
    names = dataset.class_names or [""]
    if stored["format_version"] != 1 or not all(map(str.isdecimal, names)):
        return None
    y = torch.tensor([*map(int, names), UNLABELLED])[dataset.data.y]
    kept = replace(dataset, data=copy.copy(dataset.data).update({"y": y}), class_names=None)
    return kept if kept.fingerprint == stored["data_fingerprint"] else None


def _from_format_1(config: Entries, folder: Path) -> Entries:
    """Add the feature scaling to the data's fingerprint."""
    data = folder / f"{DATA_KEY}{SUFFIX}"
    scaling = read_tensor(data, "scaling") if data.exists() else None
    return config | {
        "data_fingerprint": fingerprint_with_scaling(config["data_fingerprint"], scaling)
    }
