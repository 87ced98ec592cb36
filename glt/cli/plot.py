"""`glt plot`."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", metavar="RUN", nargs="+", help="a run's folder or a sweep's")
    parser.add_argument(
        "--out", metavar="FILE", default="curves.png", help=".png, .svg or .pdf (curves.png)"
    )


def run(args: argparse.Namespace) -> None:
    from glt.reports.plot import plot

    plot(args.runs, args.out)
    print(f"Wrote {args.out}")
