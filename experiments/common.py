"""What the experiments share: their graphs, a stopwatch, where results go, and the tiny mode.

With GLT_TINY=FOLDER a script takes its usual path on tiny inputs, and writes only to that folder.
Its figures then mean nothing.
"""

import io
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import networkx as nx
import torch
from torch_geometric.data import Data
from torch_geometric.utils import to_undirected

import glt
from glt.cli.main import main as glt_main
from glt.data.download import resolve_root
from glt.data.named import PUBLISHED
from glt.data.sources import load_graph
from glt.jobs.sweeps.grid import read_grid
from glt.reports.stats import paired
from glt.system.files import write_atomically

ROOT = Path(__file__).parent.parent
TINY = os.environ.get("GLT_TINY")
OUTPUT = Path(TINY).absolute() if TINY else ROOT
RUNS, PLOTS = OUTPUT / "runs", OUTPUT / "plots"
# The most that an option may be in tiny mode.
LIMITS = {"rounds": 1, "hidden": 64, "epochs": 3, "patience": 2}
LIMITS |= dict.fromkeys(("search_epochs", "dense_epochs", "recovery_epochs", "student_epochs"), 2)
LENGTHS = {"seeds": 2, "rewire": 1}
STAND_INS = dict.fromkeys(PUBLISHED, "demo") | {"PROTEINS": "MUTAG", "Peptides-func": "MUTAG"}
FILES = {
    "Texas": "npz/texas.npz",
    "Chameleon": "npz/chameleon_filtered.npz",
    "Squirrel": "npz/squirrel_filtered.npz",
    "Tolokers": "npz/tolokers.npz",
    "BlogCatalog": "mat/BlogCatalog.mat",
    "web-NotreDame": "snap/web-NotreDame.txt.gz",
}
# The chords of each variant of the 8-cycle.
RINGS = {
    "ring": [],
    "+ {0,3}": [(0, 3)],
    "+ {0,3} + {0,5}": [(0, 3), (0, 5)],
    "+ {0,3} + {4,7}": [(0, 3), (4, 7)],
}


def sized(full, tiny):
    return tiny if TINY else full


def source(data):
    """What glt reads for this data: a name or a file, and in tiny mode a small one of its kind."""
    if not isinstance(data, str):
        return data
    if data in FILES:
        return resolve_root(None) / FILES[sized(data, "Texas")]
    return sized(data, STAND_INS.get(data, data))


def shrunk(options: dict, *defaults: str) -> dict:
    """In tiny mode, the options cut to `LIMITS`. Those in `defaults` are set even if left out.

    No option is dropped, so glt still refuses one that is unknown or out of place.
    """
    if not TINY:
        return options
    keys = ["epochs", *defaults]
    keys += ["hidden"] * (isinstance(model := options.get("model", "gcn"), str) and model != "auto")
    keys += ["student_epochs"] * (options.get("weight_pruner") == "guided")
    small = {key: LIMITS[key] for key in keys} | options
    small |= {key: min(small[key], most) for key, most in LIMITS.items() if small.get(key)}
    return small | {key: list(small[key])[-n:] for key, n in LENGTHS.items() if key in small}


def search(data, model="gcn", **options) -> glt.Run:
    return glt.search(source(data), **shrunk(options | {"model": model}, "rounds"))


def sweep(name: str, out: Path, jobs: int, **tiny: list) -> list[glt.Run]:
    """In tiny mode, only the cells on the file's first data that have the values in `tiny`."""
    file = ROOT / "experiments" / f"{name}.toml"
    if TINY:
        grid, lines = read_grid(file), []
        tiny["data"] = [grid[0]["data"]]
        for cell in grid:
            if all(cell[key] in kept for key, kept in tiny.items() if key in cell):
                cell = shrunk(cell, *["rounds"] * ("rewire" not in cell))
                cell["data"] = source(cell["data"])
                lines += ["[[cell]]", *(f"{key} = {json.dumps(own)}" for key, own in cell.items())]
        file, jobs = OUTPUT / file.name, 1
        write_atomically(file, "\n".join(lines).encode())
    return glt.sweep(file, out, jobs=jobs)


def run_glt(*commands: list, **variables: str) -> float:
    """Run `glt` commands side by side, and return the most gigabytes that one of them held."""
    commands = [list(map(str, words)) for words in commands]
    if TINY:  # in this process, since a new one would spend seconds on its imports
        assert not any(map(glt_main, commands)), commands
        return 0.0
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    started = [
        subprocess.Popen([sys.executable, "-m", "glt", *words], env=os.environ | variables, **quiet)
        for words in commands
    ]
    _, statuses, usages = zip(*(os.wait4(process.pid, 0) for process in started), strict=True)
    assert not any(statuses), commands
    return max(usage.ru_maxrss for usage in usages) / 2**20


def search_command(data: str, out: Path, **options) -> list:
    flags = [
        f"--{key}={value}" for key, value in shrunk({"model": "gcn"} | options, "rounds").items()
    ]
    return ["search", source(data), "--out", out, *flags]


def load(name: str) -> Data:
    return load_graph(source(name))[0]


def ring_with(chords: list[tuple[int, int]]) -> nx.Graph:
    return nx.Graph([*nx.cycle_graph(8).edges, *chords])


def arcs_of(graph: nx.Graph) -> torch.Tensor:
    return to_undirected(torch.tensor(list(graph.edges)).T)


def timed(function, *arguments, repeats: int = 1):
    """The least wall-clock seconds of some calls, and the result."""
    seconds = []
    for _ in range(sized(repeats, 1)):
        start = time.perf_counter()
        result = function(*arguments)
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def table(caption: str, header: list[str], rows: list[list[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return f"{caption}\n\n" + "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def difference(rows, others, column: str = "test_score", factor: int = 100, digits: int = 1) -> str:
    """Paired by seed, with a 95% interval, unless every seed differs by the same."""
    mean, margin, _ = paired(rows, others, column)
    shown = [f"{factor * (mean + sign * (margin or 0)):+.{digits}f}" for sign in (0, -1, 1)]
    return shown[0] if margin is None else "{} [{}, {}]".format(*shown)


def machine() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    name = next((line.split(":")[1].strip() for line in lines if "model name" in line), "CPU")
    return f"{name}, {os.cpu_count()} cores"


def save_tables(name: str, *tables: str) -> None:
    text = "\n".join([f"Made by `python experiments/{name}.py`.\n", *tables])
    print(text)
    write_atomically(OUTPUT / "experiments" / "results" / f"{name}.md", text.encode())


def save_figure(name: str, figure) -> None:
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=130)
    write_atomically(PLOTS / f"{name}.png", content.getvalue())
