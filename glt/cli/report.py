"""`glt report`."""

import argparse
import shlex
from pathlib import Path

from glt.cli.options import named, numbers


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", metavar="RUN", nargs="+", help="a run's folder or a sweep's")
    parser.add_argument("--out", metavar="FILE", help="also write .md, .csv, .tex, .txt or .html")
    for kind in ("graph", "weight"):
        parser.add_argument(
            f"--{kind}-sparsity",
            metavar="S,...",
            type=numbers,
            action="extend",
            default=[],
            help="give the scores of the rounds nearest these, as in 0.5,0.8 (the last round)",
        )
    parser.add_argument("--baseline", metavar="NAME", help="give paired differences from this one")
    parser.add_argument(
        "--label",
        metavar="NAME=TEXT",
        type=named,
        action="append",
        default=[],
        help="rename a pruner, as in proxy=ProxyDelete",
    )
    parser.add_argument(
        "--leaderboard",
        action="store_true",
        help="set methods against datasets: scores at fixed sparsities, and the highest that holds",
    )
    parser.add_argument(
        "--best",
        action="store_true",
        help="rank the settings by validation; write the winner's to best.toml or --out X.toml",
    )


def run(args: argparse.Namespace) -> None:
    from glt.reports.report import report

    given = {key: getattr(args, key) for key in ("graph_sparsity", "weight_sparsity", "baseline")}
    is_config = args.best and (args.out or "").lower().endswith(".toml")
    out = None if is_config else args.out
    given |= {"leaderboard": args.leaderboard, "best": args.best, "labels": dict(args.label)}
    print(report(args.runs, out, **given), end="")
    if out:
        print(f"\nWrote {out}")
    if args.best:
        _give_the_best(args.runs, Path(args.out) if is_config else None)


def _give_the_best(sources: list[str], file: Path | None) -> None:
    from glt.reports.best import as_config_file, best, rankings
    from glt.reports.groups import find_runs, panels_of

    runs = find_runs(sources)
    if not file and len(rankings(panels_of(runs))) > 1:
        return print("\nFor a config file, give the runs of one dataset.")
    is_a_sweep = len(sources) == 1 and not Path(sources[0], "config.json").exists()
    file = file or Path(sources[0] if is_a_sweep else "", "best.toml")
    text = as_config_file(best(runs, file))
    data = "" if "\ndata = " in text else "DATA "
    return print(f"\n{text}\nNext: glt search {data}--config {shlex.quote(str(file))}")
