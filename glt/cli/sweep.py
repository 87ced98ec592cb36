"""`glt sweep`."""

import argparse
from pathlib import Path

from glt.cli.garbage import collect_as_usual


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE.toml", type=Path, help="options of glt search; a list is each of them"
    )
    parser.add_argument("--out", metavar="DIR", type=Path, help="gets a run a cell (runs/FILE)")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--jobs", metavar="N", type=int, default=1, help="local processes (1)")
    where.add_argument("--scheduler", metavar="ADDRESS", help="a Dask scheduler's tcp://HOST:PORT")


def run(args: argparse.Namespace) -> None:
    from glt.jobs.sweeps.driver import sweep

    collect_as_usual()
    out = args.out or Path("runs", args.file.stem)
    runs = sweep(args.file, out, jobs=args.jobs, scheduler=args.scheduler)
    cells = f"All {len(runs)} cells are" if len(runs) > 1 else "The one cell is"
    print(f"{cells} finished. Compare with: glt report {out}")
    ours = {run.path.name for run in runs if run.path}
    if others := sorted({file.parent.name for file in out.glob("*/config.json")} - ours):
        print(f"Reports of {out} include runs that are not in {args.file}: {', '.join(others)}")
