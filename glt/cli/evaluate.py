"""`glt evaluate`."""

import argparse

from glt.cli.options import collect, training_flags, whole_numbers


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags = training_flags(parser)
    flags.add("rewire", metavar="NAME,...")
    flags.add("edges", type=whole_numbers, metavar="N,...")
    flags.add_rewiring_options()


def run(args: argparse.Namespace) -> None:
    options = collect(args)

    from glt.cli.job import plan_and_run
    from glt.jobs.evaluate import plan_evaluation

    _, finished = plan_and_run(plan_evaluation, options)

    from glt.reports.report import report_text

    print(report_text([finished]))
    print(f"results.csv and curves.png are in {finished.path}")
