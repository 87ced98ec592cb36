"""Reading ten million edges: glt, beside pandas alone, which checks nothing.

A folder as an argument holds another version of glt, which is measured too.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import machine, save_tables, sized, table

EDGES = sized(10_000_000, 1000)
GLT = "from glt.data.sources import load_graph as read"
PANDAS = """
import pandas as pd, torch
from torch_geometric.utils import to_undirected

def read(path):
    frame = pd.read_csv(path)
    pairs = pd.factorize(frame[["source", "target"]].to_numpy().ravel())[0].reshape(-1, 2)
    return to_undirected(torch.from_numpy(pairs).T)
"""
TIMED = """
import resource, sys, time
start = time.perf_counter()
read(sys.argv[1])
print(f"{time.perf_counter() - start:.1f} s,", end=" ")
print(f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB")
"""


def measured(code: str, path: Path, **variables: str) -> str:
    command = [sys.executable, "-P", "-c", code + TIMED, path]
    return subprocess.check_output(command, env=os.environ | variables, text=True).strip()


def main() -> None:
    pairs = np.random.default_rng(0).integers(EDGES // 10, size=(EDGES, 2))
    numbers = pd.DataFrame(pairs, columns=["source", "target"])
    forms = {"numbers": numbers, "names": "user" + numbers.astype(str)}
    rows, others = [], sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        for name, frame in sized(forms, {"numbers": numbers}).items():
            frame.to_csv(path := Path(folder, "edges.csv"), index=False)
            rows.append([name, *(measured(code, path) for code in sized((GLT, PANDAS), (GLT,)))])
            rows[-1] += [measured(GLT, path, PYTHONPATH=other) for other in others]
    caption = f"A CSV of {EDGES:,} edges: seconds, and the process's peak memory ({machine()})."
    header = [
        "Ids",
        "glt",
        *sized(["pandas alone"], []),
        *(f"glt at {Path(other).name}" for other in others),
    ]
    save_tables("reading_speed", table(caption, header, rows))


if __name__ == "__main__":
    main()
