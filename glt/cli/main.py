"""The `glt` command. A subcommand is a module here, with `add_arguments` and `run`."""

import argparse
import os
import re
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version
from typing import NoReturn

from glt.cli.garbage import collecting_seldom
from glt.errors import GltError, unknown_name

COMMANDS = {
    "search": "find lottery tickets on a dataset",
    "compress": "make a trained model smaller and faster",
    "plot": "draw score against sparsity for runs",
    "report": "compare runs in a table or a page",
    "describe": "show what runs pruned, and whom it hurt",
    "export": "write one ticket for use without glt",
    "rewire": "delete or add edges to widen the spectral gap",
    "evaluate": "train one model on several rewirings of a graph",
    "sweep": "run a grid of searches from a TOML file",
    "list": "show the datasets, models, pruners and rewiring methods, or one's options",
}
USAGE = "usage: glt COMMAND [--help]\n       glt --version"
RESUMABLE = ("search", "compress", "evaluate", "sweep")


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See {self.prog} --help.\n")


def _with_values_attached(words: list[str]) -> list[str]:
    """argparse would take the value in `--fanout -1,-1` for a flag."""
    return re.sub(r"(--[\w-]+)\0(-\d+,)", r"\1=\2", "\0".join(words)).split("\0") if words else []


def command_line() -> int:
    """`main` for a process of its own."""
    try:
        with collecting_seldom():
            status = main()
        sys.stdout.flush()
    except BrokenPipeError:  # the reader has had enough, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at exit
        return 141
    return status


def main(argv: Sequence[str] | None = None) -> int:
    name, *rest = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if name in ("-h", "--help"):
        listing = "\n".join(f"  {command:10}{about}" for command, about in COMMANDS.items())
        print(f"{USAGE}\n\nGraph lottery tickets on PyG.\n\n{listing}")
        return 0
    if name == "--version":
        print(f"glt {version('graph-lottery')}")
        return 0
    try:
        if name not in COMMANDS:
            raise unknown_name("command", name, COMMANDS)
        command = import_module(f"glt.cli.{name}")
        parser = Parser(f"glt {name}", description=COMMANDS[name], allow_abbrev=False)
        command.add_arguments(parser)
        args, unknown = parser.parse_known_args(_with_values_attached(rest))
        if unknown and "further" not in args:
            parser.error(f"unrecognized arguments: {' '.join(unknown)}")
        args.further, args.typed = unknown, ["glt", name, *rest]
        with warnings.catch_warnings():
            warnings.showwarning = lambda text, *_, **__: print(f"glt: {text}", file=sys.stderr)
            command.run(args)
    except GltError as error:
        print(f"glt: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        resume = " Finished work is saved: run the same command again to resume."
        print(f"\nglt: interrupted.{resume if name in RESUMABLE else ''}", file=sys.stderr)
        return 130
    return 0
