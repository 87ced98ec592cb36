"""`glt export`."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run folder")
    parser.add_argument("--seed", type=int, metavar="N", help="by default the first")
    parser.add_argument("--round", type=int, metavar="N", help="by default the winning ticket")
    parser.add_argument(
        "--out",
        required=True,
        metavar="FILE",
        help="FILE.pt2, FILE.onnx: the model; FILE.pt: all; FILE.csv: edges",
    )
    parser.add_argument("--model", metavar="FILE.py:NAME", help="for a program of your own model")
    parser.add_argument("--overwrite", action="store_true", help="replace files that exist")


def run(args: argparse.Namespace) -> None:
    from glt.runs.run import load

    ticket = load(args.run).ticket(args.seed, args.round)
    written = " and ".join(map(str, ticket.export(args.out, args.overwrite, args.model)))
    print(
        f"Wrote round {ticket.round} of seed {ticket.seed} ({ticket.result['edges']:,} edges, "
        f"{ticket.result['weights']:,} weights) to {written}"
    )
