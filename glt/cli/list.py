"""`glt list`."""

import argparse
import textwrap


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has none."""


def run(args: argparse.Namespace) -> None:
    from glt.data.named import NAMES
    from glt.models.builtin import MODELS
    from glt.pruning.base import EdgePruner, WeightPruner
    from glt.pruning.registry import installed
    from glt.spectral.options import METHODS

    for title, names in (("Datasets", NAMES), ("Models", MODELS), ("Rewiring methods", METHODS)):
        lines = textwrap.wrap(", ".join(names), 96, break_on_hyphens=False)
        print(title, *lines, sep="\n  ")
    for title, kind in (("Edge pruners", EdgePruner), ("Weight pruners", WeightPruner)):
        lines = [f"{name:11} {about}" for name, about in installed(kind).items()]
        print(title, *lines, sep="\n  ")
