"""`glt rewire`."""

import argparse
import os
from dataclasses import fields
from pathlib import Path

from glt.cli.options import Flags
from glt.errors import GltError
from glt.settings import Reading, names_of
from glt.spectral.options import Rewiring
from glt.system.files import write_atomically

FOR_TRAINING = ("task", "target", "time_column", "split_seed", "features")
READING = [name for name in names_of(Reading) if name not in FOR_TRAINING]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help="a dataset's name, or a path")
    flags = Flags(parser)
    parser.usage = "%(prog)s DATA --method NAME --edges N --out FILE [options]"
    flags.add(
        "out", required=True, metavar="FILE", help="FILE.csv for the edges, FILE.pt for a Data"
    )
    flags.add("overwrite", action="store_true", help="replace an --out that exists, but never DATA")
    flags.add("method", required=True, metavar="NAME")
    flags.add("edges", required=True, type=int, metavar="N", help="how many edges to delete or add")
    flags.add_rewiring_options()
    flags.add("seed", type=int, metavar="N")
    flags.add("data_root", metavar="DIR")
    flags.add_settings(Reading, only=READING)


def run(args: argparse.Namespace) -> None:
    given = {field.name: getattr(args, field.name) for field in fields(Rewiring)}
    options = {name: value for name, value in given.items() if value is not None}
    Rewiring(**options)  # refuse bad options before torch is imported
    out = Path(os.path.expanduser(args.out))
    sources = [Path(os.path.expanduser(text)) for text in (args.data, *(args.nodes or ()))]
    _check_out(out, sources, args.overwrite)

    from glt.data.sources import load_graph
    from glt.spectral.gap import gap_nodes
    from glt.spectral.rewire import as_csv, as_pt, rewire_with_report

    unread: list[str] = []
    reading = {name: getattr(args, name) for name in READING}
    data, node_ids = load_graph(args.data, data_root=args.data_root, left_out=unread, **reading)
    rewired, report = rewire_with_report(data, **options)
    if out.suffix.lower() == ".csv":
        content, left_out = as_csv(rewired, node_ids, args.directed)
    else:
        content, left_out = as_pt(rewired, node_ids), []
    write_atomically(out, content)

    gap = "Mean spectral gap" if "batch" in data else "Spectral gap"
    print(f"Deleted {report.deleted.size(1):,} edges and added {report.added.size(1):,}.")
    if report.shortfall:
        print(report.shortfall)
    print(
        f"{gap}: {report.gap_before:.6g} before, {report.gap_after:.6g} after, in a largest "
        f"component of {gap_nodes(data):,.0f} nodes."
    )
    print(f"Wrote {out}")
    if left_out:
        print(f"It leaves out {', '.join(left_out)}. An --out that ends in .pt keeps them.")
    if unread:
        print(f"Not read: {'; '.join(unread)}.")


def _check_out(out: Path, sources: list[Path], overwrite: bool) -> None:
    inputs = [file for path in sources for file in (path.iterdir() if path.is_dir() else [path])]
    if out.exists() and any(path.exists() and out.samefile(path) for path in inputs):
        raise GltError(f"{out} is the input, which is never overwritten. Choose another --out.")
    if out.suffix.lower() not in (".csv", ".pt") or out.is_dir():
        raise GltError(f"--out must be a file that ends in .csv or .pt, not {out}.")
    if out.exists() and not overwrite:
        raise GltError(f"{out} exists. Choose another --out, or add --overwrite.")
