"""`glt search`."""

import argparse
from typing import Any

from glt.cli.options import KeyValues, collect, parse_value, training_flags
from glt.errors import GltError
from glt.settings import Penalties, Pruning


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags = training_flags(parser)
    flags.add("pruner")
    flags.add("weight_pruner")
    flags.add("edges_from", metavar="RUN")
    flags.add_settings(Pruning, Penalties)
    for role in ("pruner", "weight_pruner"):
        about = "a keyword of its constructor (glt list NAME); --KEY VALUE after DATA works too"
        flag = f"--{role.replace('_', '-')}-option"
        flags.add(f"{role}_options", flag, action=KeyValues, metavar="KEY=VALUE", help=about)
    parser.set_defaults(further=[])


def run(args: argparse.Namespace) -> None:
    further, args.further = _keywords(args.further), []
    options = collect(args) | further

    from glt.cli.job import plan_and_run
    from glt.jobs.search_plan import plan_search
    from glt.jobs.search_summary import summarise

    plan, finished = plan_and_run(plan_search, options)
    print(*summarise(plan, finished, args.typed), sep="\n")


def _keywords(words: list[str]) -> dict[str, Any]:
    """`--key value`, `--key=value` and a bare `--switch`."""
    keywords: dict[str, Any] = {}
    waiting = None
    for word in words:
        if word.startswith("--"):
            key, has_value, value = word[2:].partition("=")
            key = key.replace("-", "_")
            keywords[key] = parse_value(value) if has_value else True
            waiting = None if has_value else key
        elif waiting:
            keywords[waiting], waiting = parse_value(word), None
        else:
            raise GltError(f"Unexpected argument '{word}'. See glt search --help.")
    return keywords
