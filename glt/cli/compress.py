"""`glt compress`."""

import argparse

from glt.cli.options import collect, training_flags
from glt.settings import Compressing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags = training_flags(parser)
    flags.add("pruner", help="the rule for the edges; none keeps them all (local)")
    flags.add_settings(Compressing)


def run(args: argparse.Namespace) -> None:
    options = collect(args)

    from glt.cli.job import plan_and_run
    from glt.jobs.compress_plan import plan_compression
    from glt.jobs.compress_summary import summarise

    plan, finished = plan_and_run(plan_compression, options)
    print(*summarise(plan, finished), sep="\n")
