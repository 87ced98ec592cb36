"""Every setting, once: its default, its range and its help text."""

import math
import re
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from pathlib import Path
from typing import Any, NamedTuple

from glt.errors import GltError, unknown_name

TASKS = ("classes", "multi-label", "regression", "links")
OWN_PARTS = ("loss", "optimizer", "scheduler", "fit")  # with `metric`, what may be a function
LAYOUTS = ("list", "rows", "matrix")
ENGINES = ("auto", "torch", "sparse")
METRICS = ("accuracy", "roc-auc", "macro-f1", "average-precision", "mae", "mrr", "hits@K")


class Rule(NamedTuple):
    kind: type
    wanted: str
    holds: Callable[[Any], bool] = lambda _: True


COUNT = Rule(int, "a whole number of 1 or more", lambda n: n >= 1)
WHOLE = Rule(int, "a whole number of 0 or more", lambda n: n >= 0)
BIT = Rule(int, "0 or 1", lambda n: n in (0, 1))
POSITIVE = Rule(float, "a number above 0", lambda x: 0 < x < math.inf)
NOT_NEGATIVE = Rule(float, "a number of 0 or more", lambda x: 0 <= x < math.inf)
FRACTION = Rule(float, "a fraction from 0 to below 1, as in 0.8 for 80%", lambda x: 0 <= x < 1)
PROBABILITY = Rule(float, "a number from 0.5 to below 1, as in 0.9", lambda x: 0.5 <= x < 1)
SWITCH = Rule(bool, "true or false")
TEXT = Rule(str, "text")
NAMES = Rule(str, "names separated by commas, or a list of them", bool)
SIDES = Rule(int, "1 or 2", lambda n: n in (1, 2))
TABLES = Rule(
    tuple,
    "a path or a DataFrame, or a list of them",
    lambda tables: all(isinstance(t, str) or hasattr(t, "iloc") for t in tables),
)
HOPS = Rule(
    str,
    "a number of neighbours, or all, for each hop, as in 10,5",
    lambda text: bool(re.fullmatch(r"(-1|[1-9]\d{0,8})(,(-1|[1-9]\d{0,8}))*", text)),
)


def option(default: Any, rule: Rule | tuple[str, ...], help: str) -> Any:
    return field(default=default, metadata={"rule": rule, "help": help})


@dataclass(frozen=True)
class Reading:
    """How the data is read."""

    task: str | None = option(None, TASKS, "what to predict; by default, what the labels show")
    target: str | None = option(None, NAMES, "in a HeteroData: movie, or user,rates,movie")
    nodes: tuple[Any, ...] | None = option(None, TABLES, "a table of nodes; several are joined")
    id_column: str | None = option(None, NAMES, "the nodes' ids (id), or from-0 or from-1 by row")
    label_column: str | None = option(None, NAMES, "the column or columns to predict (label)")
    ignore_columns: str | None = option(None, NAMES, "columns to leave out, as in name,notes")
    keep_columns: str | None = option(None, NAMES, "features that look like ids or a drawing")
    edge_columns: str | None = option(None, NAMES, "the edges' ends, as in src,dst or 1,3,WEIGHT")
    sides: int | None = option(None, SIDES, "2 if the ends count separately, as users and items do")
    time_column: str | None = option(None, TEXT, "the links' times, by which they are split")
    header: str | None = option(None, ("yes", "no"), "is the edges' first row a header?")
    edge_layout: str | None = option(None, LAYOUTS, "an edge a row, an edge_index, or a matrix")
    encoding: str | None = option(None, TEXT, "of text files, as in cp1252 (utf-8)")
    decimal: str | None = option(None, ("point", "comma"), "the other mark separates thousands")
    spelling: str | None = option(None, ("exact", "loose"), "are Ann and ann two, or one?")
    drop_bad_rows: bool = option(False, SWITCH, "leave out rows such as an edge to no known node")
    unlabelled: str | None = option(None, NAMES, "labels that mean no label, or none (-1, NA, ...)")
    directed: bool = option(False, SWITCH, "read a file's pairs as one-way arcs")
    split_seed: int = option(0, WHOLE, "seed of the split made for data that has none")
    features: str = option("auto", ("auto", "raw"), "auto rescales badly scaled columns")

    @property
    def recorded(self) -> dict[str, Any]:
        """For config.json, which names one table of nodes by itself."""
        names = [table if isinstance(table, str) else "DataFrame" for table in self.nodes or ()]
        return vars(self) | {"nodes": names if names[1:] else "".join(names) or None}


@dataclass(frozen=True)
class Training:
    """How one model is trained. A model or a published dataset may change these defaults."""

    hidden: int = option(512, COUNT, "width of a built-in model")
    layers: int = option(2, COUNT, "depth of a built-in model")
    dropout: float = option(0.5, FRACTION, "dropout of a built-in model")
    embedding: int = option(64, COUNT, "the outputs for each node, from which links are scored")
    delay_beyond: int = option(1, COUNT, "drew-gcn reads older states from further hops than this")
    epochs: int = option(200, COUNT, "epochs of each training")
    lr: float = option(0.01, POSITIVE, "Adam's learning rate")
    weight_decay: float = option(5e-4, NOT_NEGATIVE, "Adam's weight decay")
    patience: int | None = option(None, COUNT, "stop after so many epochs with no better score")
    class_weight: str | None = option(None, ("balanced",), "let rare classes count as much")
    fanout: str | None = option(None, HOPS, "train on so many neighbours at each hop, as in 10,5")
    batch_size: int = option(
        128, COUNT, "a step's items; by default 128 graphs, or 1,024 with fanout"
    )
    metric: str = option("accuracy", METRICS, "the score; by default, the usual one for the task")
    positive_class: int = option(1, BIT, "for average-precision of two; by default, the rarer")
    target_scaling: str = option("off", ("on", "off"), "by default on, for targets far from 0 ± 1")
    engine: str = option("auto", ENGINES, "sparse is the tuned CPU path for the two-layer gcn")
    inductive: bool = option(False, SWITCH, "held-out nodes are absent until they are scored")
    as_written: bool = option(False, SWITCH, "run the model on torch with none of the shortcuts")
    device: str = option("cpu", TEXT, "cpu, cuda or cuda:N")

    @property
    def fanouts(self) -> tuple[int, ...]:
        """The neighbours to sample at each hop, with -1 for all."""
        return tuple(map(int, self.fanout.split(","))) if self.fanout else ()


@dataclass(frozen=True)
class Pruning:
    """What a search removes, and when."""

    rounds: int = option(20, WHOLE, "pruning rounds after the dense run")
    edge_rate: float = option(0.05, FRACTION, "share of the remaining edges removed each round")
    graph_sparsity: float | None = option(None, FRACTION, "share of edges gone by the last round")
    weight_rate: float = option(0.2, FRACTION, "share of the remaining weights removed each round")
    weight_sparsity: float | None = option(None, FRACTION, "share of weights gone by then")
    rewind_epoch: int = option(0, WHOLE, "rewind to the weights after this many dense epochs")
    prune_at_init: bool = option(False, SWITCH, "prune the graph to its target in round 1")
    adaptive: bool = option(False, SWITCH, "let validation set each step; rounds is the most")
    distil: float = option(0.0, NOT_NEGATIVE, "weight of a loss towards the dense model's outputs")
    arcs: bool = option(False, SWITCH, "count and prune each direction of an edge on its own")
    noise: float = option(0.0, NOT_NEGATIVE, "first add this share of false, random edges")
    controls: bool = option(False, SWITCH, "also train controls for each ticket")
    tolerance: float = option(0.01, FRACTION, "how far below dense a winner may validate")
    confidence: float = option(0.85, PROBABILITY, "how sure of that it must be; 0.5 ignores noise")


@dataclass(frozen=True)
class Compressing:
    """What is compressed, and how far."""

    checkpoint: str | None = option(None, TEXT, "the model's trained weights; by default it trains")
    tolerance: float = option(0.01, FRACTION, "how much of its score the model may lose")
    serve: str = option("graph", ("graph", "nodes"), "a whole new graph on each call, or one node")
    speed_up: float | None = option(
        None, POSITIVE, "a budget: the best model so many times as fast"
    )
    max_bytes: int | None = option(None, COUNT, "a budget: the best model whose weights fit in it")
    recovery_epochs: int = option(150, COUNT, "epochs of imitating the reference after each cut")
    controls: bool = option(False, SWITCH, "set simpler ways to a small model beside the result")

    @property
    def has_budget(self) -> bool:
        return bool(self.speed_up or self.max_bytes)


TARGETS = {"edge_rate": "graph_sparsity", "weight_rate": "weight_sparsity"}


def names_of(*groups: type) -> list[str]:
    return [setting.name for group in groups for setting in fields(group)]


def pick(group: type, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that belong to `group`, checked. None means "not given"."""
    return {
        setting.name: checked(setting.name, options[setting.name], setting.metadata["rule"])
        for setting in fields(group)
        if options.get(setting.name) is not None
    }


def training_of(config: Mapping[str, Any]) -> Training:
    """A stored run's. It keeps only the name of a metric of the user's own."""
    user_metric = config.get("metric_fingerprint")
    return Training(**pick(Training, {**config, "metric": None} if user_metric else config))


def checked(name: str, value: Any, rule: Rule | tuple[str, ...]) -> Any:
    if not isinstance(rule, Rule):
        value = ("no", "yes")[value] if isinstance(value, bool) and "yes" in rule else value
        spelled = str(value).lower().replace("_", "-")
        if re.sub(r"@[1-9]\d*$", "@K", spelled) not in rule:
            raise unknown_name(name, value, rule)
        return spelled
    if rule in (NAMES, HOPS) and isinstance(value, list | tuple):
        value = ",".join(map(str, value))
    if rule is TABLES:
        tables = value if isinstance(value, list | tuple) else [value]
        value = tuple(str(table) if isinstance(table, Path) else table for table in tables)
    if rule is HOPS:
        value = ",".join(str(value).lower().replace("all", "-1").replace(",", " ").split())
    accepted: Any = {int: Integral, float: Real, str: object}.get(rule.kind, rule.kind)
    right_kind = isinstance(value, accepted) and isinstance(value, bool) == (rule.kind is bool)
    if not (right_kind and rule.holds(value)):
        raise GltError(f"{name} is {value!r}, but must be {rule.wanted}.")
    return rule.kind(value)


def checked_seeds(seeds: Any) -> list[int]:
    listed = [seeds] if isinstance(seeds, Real | str) else list(seeds)
    if not listed:
        raise GltError("seeds is empty. Give at least one, as in [0].")
    return list(dict.fromkeys(checked("seed", seed, WHOLE) for seed in listed))


def read_toml(path: str | Path) -> dict[str, Any]:
    """Keys may be spelled as flags are, with dashes."""
    try:
        table = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise GltError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except ValueError as error:
        raise GltError(f"{path} is not valid TOML in UTF-8: {error}") from error
    return {key.lower().replace("-", "_"): value for key, value in table.items()}


@dataclass(frozen=True)
class Penalties:
    """For ugs, and any pruner that learns masks as it does."""

    s1: float = option(1e-4, NOT_NEGATIVE, "UGS's L1 penalty on the edge mask")
    s2: float = option(1e-4, NOT_NEGATIVE, "UGS's L1 penalty on the weight masks")


# Chen et al., "A Unified Lottery Ticket Hypothesis for Graph Neural Networks".
PUBLISHED: dict[str | None, Penalties] = {
    "Cora": Penalties(1e-2, 1e-2),
    "CiteSeer": Penalties(1e-2, 1e-2),
    "PubMed": Penalties(1e-6, 1e-3),
}
