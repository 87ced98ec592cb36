"""`glt plot`."""

import argparse
from typing import Any

from glt.cli.options import named, numbers, parse_value

LIMITS = {
    "score": "70,85, as the axis shows it",
    "graph": "0,0.9",
    "weight": "0.5,0.99",
    "macs": "1e6,1e9",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", metavar="RUN", nargs="+", help="a run's folder or a sweep's")
    parser.add_argument(
        "--out", metavar="FILE", default="curves.png", help=".png, .svg or .pdf (curves.png)"
    )
    for flag, metavar, about in (
        ("label", "NAME=TEXT", "rename a line, as in proxy=ProxyDelete"),
        ("color", "NAME=COLOUR", "colour a line, as in proxy=red"),
    ):
        how: dict[str, Any] = {"type": named, "action": "append", "default": []}
        parser.add_argument(f"--{flag}", metavar=metavar, help=about, **how)
    parser.add_argument("--order", metavar="NAME,...", default="", help="the lines that come first")
    parser.add_argument(
        "--panels", metavar="graph,weight,macs,history", default="", help="which to draw"
    )
    parser.add_argument(
        "--width", metavar="column|page|INCHES", type=parse_value, help="for a paper"
    )
    for axis, example in LIMITS.items():
        parser.add_argument(
            f"--{axis}-limits", metavar="LOW,HIGH", type=numbers, help=f"as in {example}"
        )


def run(args: argparse.Namespace) -> None:
    from glt.reports.plot import plot

    limits = {axis: ends for axis in LIMITS if (ends := getattr(args, f"{axis}_limits"))}
    order = [name.strip() for name in args.order.split(",") if name.strip()]
    lines: dict[str, Any] = {"labels": dict(args.label), "colors": dict(args.color), "order": order}
    plot(args.runs, args.out, panels=args.panels, limits=limits, width=args.width, **lines)
    print(f"Wrote {args.out}")
