"""The speed-up of `glt sweep --jobs 2` over `--jobs 1`, one thread each, on eight cells.

    python experiments/sweep_speed.py [--rounds 8] [--epochs 200]

Each time is that of a whole command, start-up included. The two sweeps must agree in every result.
"""

import argparse
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from common import machine, run_glt, save_tables, sized, table, timed

import glt
from glt.jobs.sweeps.local import THREAD_VARIABLES

DATA = sized(["CiteSeer", "Cora"], ["demo"])
PRUNERS = sized(["ugs", "proxy", "degree", "random"], ["degree"])
GRID = f"data = {DATA}\npruner = {PRUNERS}\n"


def timed_sweep(text: str, out: Path, jobs: int) -> float:
    file = out.with_suffix(".toml")
    file.write_text(text)
    command = ["sweep", file, "--out", out, "--jobs", sized(jobs, 1)]  # workers are slow to start
    return timed(partial(run_glt, command, **dict.fromkeys(THREAD_VARIABLES, "1")))[0]


def results(out: Path) -> list[dict[str, object]]:
    rows = [row for cell in sorted(out.iterdir()) for row in glt.load(cell).rows()]
    return [row | {"seconds": None} for row in rows]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=sized(8, 1))
    parser.add_argument("--epochs", type=int, default=sized(200, 2))
    args = parser.parse_args()
    with TemporaryDirectory() as scratch:
        # Neither side should pay for compiling the kernels, which happens once an install.
        timed_sweep(GRID + "rounds = 1\nepochs = 2", Path(scratch, "warm-up"), 1)
        text = GRID + f"rounds = {args.rounds}\nepochs = {args.epochs}"
        seconds = {jobs: timed_sweep(text, Path(scratch, str(jobs)), jobs) for jobs in (1, 2)}
        if results(Path(scratch, "1")) != results(Path(scratch, "2")):
            sys.exit("The two sweeps gave different results.")
    caption = (
        f"Cora and CiteSeer with ugs, proxy, degree and random: eight cells of {args.rounds} "
        f"rounds and {args.epochs} epochs, one seed, one thread a process, start-up included. "
        f"Both sweeps gave the same results. {machine()}."
    )
    rows = [[jobs, f"{took:.1f}", f"{seconds[1] / took:.2f}"] for jobs, took in seconds.items()]
    save_tables("sweep_speed", table(caption, ["Jobs", "Seconds", "Speed-up"], rows))


if __name__ == "__main__":
    main()
