"""The speed-up of `glt sweep --jobs 2` over `--jobs 1`, one thread each, on eight cells.

    python experiments/sweep_speed.py [--rounds 8] [--epochs 200]

Each time is that of a whole command, start-up included. The two sweeps must agree in every result.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from common import machine, save_tables, table

import glt
from glt.jobs.sweeps.local import THREAD_VARIABLES

GRID = 'data = ["CiteSeer", "Cora"]\npruner = ["ugs", "proxy", "degree", "random"]\n'


def timed_sweep(text: str, out: Path, jobs: int) -> float:
    file = out.with_suffix(".toml")
    file.write_text(text)
    command = [sys.executable, "-m", "glt", "sweep", file, "--out", out, "--jobs", str(jobs)]
    start = time.perf_counter()
    subprocess.run(command, env=os.environ | dict.fromkeys(THREAD_VARIABLES, "1"), check=True)
    return time.perf_counter() - start


def results(out: Path) -> list[dict[str, object]]:
    rows = [row for cell in sorted(out.iterdir()) for row in glt.load(cell).rows()]
    return [row | {"seconds": None} for row in rows]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=8)
    parser.add_argument("--epochs", type=int, default=200)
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
