"""`glt report`."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", metavar="RUN", nargs="+", help="a run's folder or a sweep's")
    parser.add_argument("--out", metavar="FILE", help="also write .md, .csv, .tex, .txt or .html")
    for kind in ("graph", "weight"):
        parser.add_argument(
            f"--{kind}-sparsity",
            metavar="S,...",
            type=_numbers,
            action="extend",
            default=[],
            help="give the scores of the rounds nearest these, as in 0.5,0.8 (the last round)",
        )
    parser.add_argument("--baseline", metavar="NAME", help="give paired differences from this one")


def run(args: argparse.Namespace) -> None:
    from glt.reports.report import report

    named = {key: getattr(args, key) for key in ("graph_sparsity", "weight_sparsity", "baseline")}
    print(report(args.runs, args.out, **named), end="")
    if args.out:
        print(f"\nWrote {args.out}")


def _numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.replace(",", " ").split()]
    except ValueError:
        raise argparse.ArgumentTypeError(f"'{text}' is not a list like 0.5,0.8") from None
