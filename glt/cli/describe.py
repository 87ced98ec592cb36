"""`glt describe`."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", metavar="RUN", nargs="+", help="a run's folder or a sweep's")
    parser.add_argument("--out", metavar="FILE.html", help="also write a page that draws the graph")


def run(args: argparse.Namespace) -> None:
    from glt.reports.describe import describe_and_write, description_text

    print(description_text(describe_and_write(args.runs, args.out)), end="")
    if args.out:
        print(f"\nWrote {args.out}")
