"""Settings as command-line flags and as a TOML file."""

import argparse
import re
import tomllib
from collections.abc import Collection
from dataclasses import fields
from pathlib import Path
from typing import Any

from glt.errors import GltError
from glt.keywords import HELP, help_of
from glt.settings import OWN_PARTS, TARGETS, Reading, Rule, Training, read_toml
from glt.spectral.options import SCALINGS

SECTIONS = {
    "the run": "out seeds config overwrite",
    "pruning": "pruner weight_pruner rounds edge_rate graph_sparsity weight_rate weight_sparsity "
    "adaptive distil rewind_epoch prune_at_init arcs pruner_options weight_pruner_options s1 s2 "
    "recovery_epochs edges_from noise",
    "rewiring": "method rewire edges refresh scaling stop seed temperature remove_above",
    "judging the result": "tolerance confidence controls metric positive_class inductive",
    "serving": "serve speed_up max_bytes",
    "the model": "model model_options checkpoint hidden layers dropout embedding delay_beyond",
    "training": "epochs lr weight_decay patience class_weight target_scaling",
    "your own training": "loss optimizer scheduler fit",
    "large graphs and speed": "fanout batch_size engine as_written device",
    "reading the data": "data_root task target unlabelled directed split_seed features",
    "tables": "nodes id_column label_column ignore_columns keep_columns edge_columns sides "
    "time_column header edge_layout encoding decimal spelling drop_bad_rows",
}


class KeyValues(argparse.Action):
    """Gathers a repeated KEY=VALUE into a table."""

    def __call__(self, _: Any, args: argparse.Namespace, pair: Any, __: Any = None) -> None:
        key, has_value, value = pair.partition("=")
        entry = {key.replace("-", "_"): parse_value(value) if has_value else True}
        setattr(args, self.dest, (getattr(args, self.dest) or {}) | entry)


class Flags:
    """Adds each option to the parser under its section of the help."""

    def __init__(self, parser: argparse.ArgumentParser) -> None:
        parser.usage = "%(prog)s DATA [options]"
        groups = {title: parser.add_argument_group(title) for title in SECTIONS}
        self._groups = {
            name: groups[title] for title, names in SECTIONS.items() for name in names.split()
        }

    def add(self, name: str, flag: str | None = None, **how: Any) -> None:
        flag = flag or f"--{name.replace('_', '-')}"
        how.setdefault("help", HELP.get(name))
        self._groups[name].add_argument(flag, dest=name, **how)

    def add_settings(self, *groups: type, only: Collection[str] = ()) -> None:
        for setting in (setting for group in groups for setting in fields(group)):
            if only and setting.name not in only:
                continue
            rule, how = setting.metadata["rule"], {"help": help_of(setting)}
            if not isinstance(rule, Rule):
                self.add(setting.name, metavar="|".join(rule), **how)
            elif rule.kind is tuple:
                self.add(setting.name, action="append", metavar="FILE", **how)
            elif rule.kind is bool:
                self.add(setting.name, action="store_true", default=None, **how)
            else:
                self.add(
                    setting.name,
                    type=rule.kind,
                    metavar={int: "N", float: "X"}.get(rule.kind),
                    **how,
                )

    def add_rewiring_options(self) -> None:
        self.add("refresh", type=int, metavar="M")
        self.add("scaling", metavar="|".join(SCALINGS))
        self.add("stop", action="store_true", default=None)
        self.add("temperature", type=float, metavar="T")
        self.add("remove_above", type=float, metavar="C")


def training_flags(parser: argparse.ArgumentParser) -> Flags:
    """Add the options that every command that trains takes."""
    parser.add_argument("data", metavar="DATA", nargs="?", help="a dataset's name, or a path")
    flags = Flags(parser)
    flags.add("out", metavar="RUN", help="the run folder; by default one under runs/")
    flags.add("seeds", type=whole_numbers)
    flags.add("config", metavar="FILE.toml", help="options in a file; flags win")
    flags.add("model")
    flags.add("model_options", "--model-option", action=KeyValues, metavar="KEY=VALUE")
    flags.add("data_root", metavar="DIR")
    flags.add_settings(Training, Reading)
    for role in OWN_PARTS:
        flags.add(role, metavar="FILE.py:NAME")
    return flags


def default_out(*words: str) -> Path:
    return Path("runs", re.sub(r"[^\w.-]", "_", "-".join(words).lower()))


def whole_numbers(text: str) -> list[int]:
    try:
        return [int(part) for part in text.replace(",", " ").split()]
    except ValueError:
        raise argparse.ArgumentTypeError(f"'{text}' is not a list like 0,1,2") from None


def named(text: str) -> tuple[str, str]:
    name, _, value = text.rpartition("=")
    if not name:
        raise argparse.ArgumentTypeError(f"'{text}' is not a pair like proxy=ProxyDelete")
    return name, value


def numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.replace(",", " ").split()]
    except ValueError:
        raise argparse.ArgumentTypeError(f"'{text}' is not a list like 0.5,0.8") from None


def parse_value(text: str) -> Any:
    """A number, true or false, or a list, as TOML writes them; anything else is text."""
    try:
        spelled = text.lower() if text in ("True", "False") else text
        return tomllib.loads(f"value = {spelled}")["value"]
    except tomllib.TOMLDecodeError:
        try:
            return float(text)  # TOML has no ".5"
        except ValueError:
            return text


def collect(args: argparse.Namespace) -> dict[str, Any]:
    """The options given, by keyword: the config file's, then the flags over them."""
    flags = {key: value for key, value in vars(args).items() if value is not None}
    del flags["typed"]
    options = read_toml(flags.pop("config")) if "config" in flags else {}
    for rate_and_target in TARGETS.items():
        if flags.keys() & rate_and_target:
            options = {key: value for key, value in options.items() if key not in rate_and_target}
    if flags.get("model", options.get("model")) != options.get("model", flags.get("model")):
        options.pop("model_options", None)  # which were the file's model's
    for key, value in flags.items():
        both_tables = isinstance(value, dict) and isinstance(options.get(key), dict)
        options[key] = options[key] | value if both_tables else value
    if further := options.pop("further", []):
        raise GltError(f"Unknown option {further[0]}. See --help.")
    if "data" not in options:
        raise GltError("Say which data to use, as in: glt search Cora. `glt list` has the names.")
    return options
