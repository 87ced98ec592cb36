"""Searches on Cora that share two cores, and what sleeping threads cost one that is alone."""

import os
import subprocess
import sys
from tempfile import TemporaryDirectory

from common import machine, run_glt, save_tables, search_command, sized, table, timed

from glt.settings import Pruning

REPEATS, LOAD = 2, sized(8, 1)
POLICIES = [("glt", {}), ("OMP_WAIT_POLICY=passive", {"OMP_WAIT_POLICY": "passive"})]


def searches(count, rounds=Pruning.rounds, **variables):
    """The seconds until all have ended."""

    def run():
        with TemporaryDirectory() as out:
            commands = [search_command("Cora", f"{out}/{n}", rounds=rounds) for n in range(count)]
            run_glt(*commands, **variables)

    return timed(run, repeats=REPEATS)[0]


def main():
    searches(1, rounds=1)  # compiles
    rows = []
    for name, variables in sized(POLICIES, POLICIES[1:]):
        alone, both = searches(1, **variables), searches(2, **variables)
        rows.append([name, f"{alone:.1f}", f"{both:.1f}", f"{both / (2 * alone):.2f}"])
    idle = searches(1, rounds=2)
    load = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(LOAD)]
    try:
        busy = searches(1, rounds=2)
    finally:
        for process in load:
            process.kill()
            process.wait()
    save_tables(
        "busy_machine",
        table(
            f"`glt search Cora`, in seconds; the best of {REPEATS} ({machine()}).",
            ["", "alone", "two at once", "two at once / two in turn"],
            rows,
        ),
        table(
            f"Two rounds beside {LOAD} programs that each want a whole core.",
            ["idle", "busy", "times slower", "an even share would be"],
            [[f"{idle:.1f}", f"{busy:.1f}", f"{busy / idle:.1f}", (LOAD + 2) / os.cpu_count()]],
        ),
    )


if __name__ == "__main__":
    main()
