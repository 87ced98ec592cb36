"""Which runs may be compared, which may be pooled, and labels that say what differs."""

import hashlib
import json
import os
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from glt.errors import GltError
from glt.runs.config import EXTENT, WINNER_RULE, Row
from glt.runs.run import Run, load
from glt.settings import OWN_PARTS, TARGETS, Penalties, Reading, Training, names_of

Config = dict[str, Any]
T = TypeVar("T")

SETUP = ["kind", "dataset", "data_fingerprint", "model", "model_options", "model_fingerprint"]
ALWAYS_NAMED = ("distil", "adaptive")  # wherever they are on
# Unlike the rates, these cannot be read off a curve, so they are named even beside another pruner.
UNSEEN = (
    "weight_pruner",
    *names_of(Penalties),
    "rewind_epoch",
    "prune_at_init",
    "arcs",
    *WINNER_RULE,
)
Source = Run | str | os.PathLike[str]
Sources = Source | Sequence[Source]
SETUP += [
    *names_of(Reading, Training),
    "inputs_fingerprint",
    "x_as_given",
    "fit_non_edges",
    "checkpoint",
    "serve",
    "noise",
    "metric_fingerprint",
]
SETUP += [f"{role}{end}" for role in OWN_PARTS for end in ("", "_fingerprint")]


@dataclass
class Series:
    """Runs that differ only in their seeds: one line of a plot, one row of a table."""

    label: str  # no other series of its panel has it
    runs: list[Run]
    details: str = ""  # the settings that set it apart, beside its two pruners

    @property
    def pruners(self) -> dict[str, str]:
        """The cells of a table's row that name the series."""
        edges = _with(self.config["pruner"], self.details)
        weights = self.config["weight_pruner"]
        return {"pruner": self.label, "edge_pruner": edges, "weight_pruner": weights}

    @property
    def full_name(self) -> str:
        if "weight_pruner" not in self.config:
            return self.label
        return _with("{pruner} / {weight_pruner}".format(**self.config), self.details)

    @property
    def config(self) -> Config:
        return self.runs[0].config

    @cached_property
    def results(self) -> list[Row]:
        return self._pooled("results")

    @cached_property
    def controls(self) -> list[Row]:
        return self._pooled("controls")

    @cached_property
    def relations(self) -> list[Row]:
        return self._pooled("relations")

    @cached_property
    def rounds(self) -> list[list[Row]]:
        """For each finished round of a search, the rows of the seeds that reached it.

        An adaptive search counts only the rounds that it kept, and a seed stays at its last.
        """
        if not self.config.get("adaptive"):
            return group_by(self.results, lambda row: row["round"])
        kept = group_by((row for row in self.results if row["kept"]), lambda row: row["seed"])
        steps = range(max(map(len, kept), default=0))
        return [[rows[min(step, len(rows) - 1)] for rows in kept] for step in steps]

    @property
    def taken_back(self) -> list[Row]:
        return [row for row in self.results if not row.get("kept", True)]

    @cached_property
    def winners(self) -> list[Row]:
        """The winning rounds of the finished seeds. A later round may still win in the others."""
        with warnings.catch_warnings(action="ignore"):  # the tables say where it is round 0
            return [run.winner(seed) for seed, run in self.finished.items() if run.learned(seed)]

    @cached_property
    def finished(self) -> dict[int, Run]:
        """For each seed that reached its last round, the first run that holds it."""
        rounds = self.config.get("rounds")
        rows = [(run, row) for run in self.runs for row in run.rows()][::-1]
        if rounds is None or self.config.get("adaptive"):
            return {row["seed"]: run for run, row in rows if run.is_finished(row["seed"])}
        return {row["seed"]: run for run, row in rows if row["round"] == rounds}

    @property
    def seeds(self) -> set[int]:
        """The seeds asked for, finished or not."""
        return {seed for run in self.runs for seed in run.config["seeds"]}

    def _pooled(self, table: str) -> list[Row]:
        """A table's rows over all runs. Where two runs hold a seed, the first one counts."""
        rows: dict[tuple[Any, ...], Row] = {}
        for run in self.runs:
            for row in run.rows(table):
                place = ("rewire", "edges") if "rewire" in row else ("round", "control", "relation")
                rows.setdefault((row["seed"], *map(row.get, place)), row)
        return sorted(rows.values(), key=lambda row: (row.get("round", 0), row["seed"]))


@dataclass
class Panel:
    """Series on the same data, model and training settings. Only these are ever compared."""

    setting: str  # what sets it apart from other panels of its dataset and model
    series: list[Series]

    @property
    def config(self) -> Config:
        return self.series[0].config

    @property
    def has_results(self) -> bool:
        return any(series.results for series in self.series)

    @property
    def title(self) -> str:
        return _with(f"{self.config['dataset']}, {self.config['model']}", self.setting)


def panels_of(runs: Sequence[Run]) -> list[Panel]:
    # How the data was read only describes it. Its fingerprint says whether it is the same.
    edits = _edits(runs, of_pruners=False)
    setup_of = {run: _setup(run.config) | edits[run] for run in runs}
    groups = group_by(runs, lambda run: setup_of[run] | dict.fromkeys(names_of(Reading)))
    setups = [setup_of[group[0]] for group in groups]
    panels = []
    for group, setup in zip(groups, setups, strict=True):
        alike = [s for s in setups if all(s[k] == setup[k] for k in ("kind", "dataset", "model"))]
        keys = _differing(alike)
        if any(key.startswith("model ") for key in keys):  # which explain the other weights
            keys = [key for key in keys if key != "model_fingerprint"]
        if "noise" in keys:  # which explains the other data
            keys = [key for key in keys if key not in ("data_fingerprint", "noise")]
        keys += ["noise"] * bool(setup["noise"])
        panels.append(Panel(_describe(setup, keys), _series_of(group)))
    return panels


def group_by(items: Iterable[T], key: Callable[[T], Any]) -> list[list[T]]:
    """Groups, in order of first appearance. A key is anything that JSON can hold."""
    groups: dict[str, list[T]] = {}
    for item in items:
        groups.setdefault(json.dumps(key(item), sort_keys=True), []).append(item)
    return list(groups.values())


def _series_of(runs: list[Run]) -> list[Series]:
    edits = _edits(runs, of_pruners=True)
    method_of = {run: _method(run.config) | edits[run] | _first_code(run, runs) for run in runs}
    groups = group_by(runs, method_of.get)
    methods = [method_of[group[0]] for group in groups]
    series = []
    for group, method in zip(groups, methods, strict=True):
        name, config = method.get("pruner", ""), group[0].config
        keys = _differing([other for other in methods if other.get("pruner", "") == name])
        # A hash tells a reader nothing, so it stands only where all else is the same.
        hashes = _differing([other for other in methods if _in_words(other) == _in_words(method)])
        keys = [key for key in keys if key in hashes or not key.endswith("_fingerprint")]
        usual = ["weight_pruner"] if method.get("weight_pruner") in (name, "ugs") else []
        keys += [k for k in _differing(methods) if k in UNSEEN and k not in keys + usual]
        keys = [k for k in _named(keys, method) if not (method.get("adaptive") and k in TARGETS)]
        # Name a rate as it was given: by its target, if it had one.
        keys = [TARGETS[key] if config.get(TARGETS.get(key, "")) else key for key in keys]
        details = _describe(config | method, [key for key in keys if key != "weight_pruner"])
        series.append(Series(_with(name, _describe(config | method, keys)), group, details))
    return series


def _first_code(run: Run, runs: list[Run]) -> Config:
    """One source text has other bytecode under another Python, and is still the same pruner."""

    def source_of(other: Run) -> str | None:
        return other.config.get("portable", {}).get("pruner_fingerprint")

    same = (other for other in runs if source_of(run) and source_of(other) == source_of(run))
    return next(({"pruner_fingerprint": other.config["pruner_fingerprint"]} for other in same), {})


def _in_words(method: Config) -> Config:
    return {key: value for key, value in method.items() if not key.endswith("_fingerprint")}


def details_across(panels: list[Panel], series: Series) -> str:
    """As `details`, but the same in all panels. Datasets may differ in schedule and penalties."""

    def kin(panel: Panel) -> list[Config]:
        names = ("pruner", "weight_pruner")
        alike = (s for s in panel.series if all(s.config[k] == series.config[k] for k in names))
        return [_method(kindred.config) for kindred in alike]

    method, everyone = _method(series.config), [_method(s.config) for p in panels for s in p.series]
    by_dataset = ("rounds", *TARGETS, *names_of(Penalties), "weight_pruner")
    across = _differing([kindred for panel in panels for kindred in kin(panel)])
    across += [key for key in _differing(everyone) if key in UNSEEN]
    keys = [key for panel in panels for key in _differing(kin(panel))]
    keys += [key for key in across if key not in by_dataset]
    twins = [other for other in everyone if _in_words(other) == _in_words(method)]
    keys = [key for key in keys if key in _differing(twins) or not key.endswith("_fingerprint")]
    return _describe(method, _named(keys, method))


def _named(keys: list[str], method: Config) -> list[str]:
    usual = [key for key in dict.fromkeys(keys) if key in method and key not in ALWAYS_NAMED]
    return [*usual, *filter(method.get, ALWAYS_NAMED)]


def _edits(runs: Sequence[Run], of_pruners: bool) -> dict[Run, Config]:
    """For each run, the digests of those values in the user's code on which the runs disagree."""
    held = {run: run.config.get("held", {}) for run in runs}
    digests = defaultdict(set)
    for name, digest in (entry for values_of in held.values() for entry in values_of.items()):
        if name.partition(":")[0].endswith("pruner") == of_pruners:
            digests[name].add(digest)
    names = [
        name for name, values_of in digests.items() if len(values_of) > 1 and None not in values_of
    ]

    def digest_of(values_of: Config) -> Config:
        values = repr([values_of.get(name) for name in names]).encode()
        return {"settings_fingerprint": hashlib.sha256(values).hexdigest()} if names else {}

    return {run: digest_of(values_of) for run, values_of in held.items()}


def _setup(config: Config) -> Config:
    options = config.get("model_options", {})
    usual = {key: config.get(key) for key in SETUP if key != "model_options"}
    usual["noise"] = usual["noise"] or None
    return usual | {f"model {key}": value for key, value in options.items()}


def _method(config: Config) -> Config:
    """The settings that shape the pruning or rewiring, with tables of options spread out."""
    method: Config = {}
    for key, value in config.items():
        if key in (*SETUP, *EXTENT, *TARGETS.values(), "rounds_at_init") and key not in WINNER_RULE:
            continue
        if isinstance(value, dict):
            owner = "weight " if key == "weight_pruner_options" else "edge "
            method |= {owner + option: setting for option, setting in value.items()}
        else:
            method[key] = float(f"{value:.12g}") if isinstance(value, float) else value
    if method.get("weight_pruner") == "none":
        del method["weight_rate"]
    return method


def _differing(configs: list[Config]) -> list[str]:
    def differs(key: str) -> bool:
        # That only some weight pruners have a setting follows from their names.
        values = [c.get(key) for c in configs if key in c or not key.startswith("weight")]
        return any(value != values[0] for value in values)

    return list(filter(differs, dict.fromkeys(key for config in configs for key in config)))


def _describe(config: Config, keys: list[str]) -> str:
    def said(key: str, value: Any) -> str:
        key = key.removeprefix("model ")
        if key == "adaptive":
            return key
        if key.endswith("_fingerprint"):
            return f"{key.removesuffix('_fingerprint')} {str(value)[:8]}"
        return (
            f"{key.removeprefix('edge ')}={f'{value:.12g}' if isinstance(value, float) else value}"
        )

    return ", ".join(said(key, config[key]) for key in keys if key in config)


def _with(name: str, details: str) -> str:
    return f"{name} ({details})" if name and details else name or details


def find_runs(sources: Sources) -> list[Run]:
    listed = [sources] if isinstance(sources, Run | str | os.PathLike) else list(sources)
    if not listed:
        raise GltError("No run was given. Name a run's folder or a sweep's.")
    runs: list[Run] = []
    for source in listed:
        runs += (
            [source] if isinstance(source, Run) else map(load, _folders(Path(source).expanduser()))
        )
    return runs


def _folders(path: Path) -> list[Path]:
    if (path / "config.json").exists():
        return [path]
    if not path.is_dir():
        raise GltError(f"There is no folder {path}. Name a run's folder or a sweep's.")
    if folders := sorted(config.parent for config in path.glob("*/config.json")):
        return folders
    raise GltError(f"{path} is neither a run nor a sweep: it and its folders have no config.json.")
