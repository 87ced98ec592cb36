"""`glt.sweep`."""

import sys
import threading
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from glt.errors import GltError
from glt.jobs.job import finish
from glt.jobs.sweeps.cells import Cell, plan_cells
from glt.jobs.sweeps.cluster import connect, run_on_cluster
from glt.jobs.sweeps.grid import PLUG_INS
from glt.jobs.sweeps.local import run_locally
from glt.jobs.sweeps.unit import Unit, cached_dataset, run_unit
from glt.reports.groups import group_by
from glt.runs.config import RunConfig
from glt.runs.config_file import read_config
from glt.runs.folder import Folder, open_store
from glt.runs.run import Run
from glt.settings import COUNT, checked
from glt.system.loading import names_a_file
from glt.system.threads import usable_cores

Failure = tuple[Path, int | None, str]  # the cell, the seed if only one is at fault, the cause
POLL_SECONDS = 1.0


class Tally:
    """Counts the records that a cell has."""

    def __init__(self, cell: Cell, stored: RunConfig) -> None:
        self.cell = cell
        self._folder = Folder(cell.path, stored)
        self._missing = {seed: cell.config.required_keys(seed) for seed in cell.config.seeds}
        self.total = sum(map(len, self._missing.values()))
        self.update()

    def update(self) -> None:
        for seed, keys in self._missing.items():
            required = keys and self._folder.required_keys(seed, self.cell.config)
            self._missing[seed] = [k for k in keys if k in required and k not in self._folder]

    @property
    def done(self) -> int:
        return self.total - sum(map(len, self._missing.values()))

    @property
    def unfinished(self) -> list[int]:
        return [seed for seed, keys in self._missing.items() if keys]


def sweep(
    file: str | Path,
    out: str | Path,
    *,
    jobs: int = 1,
    scheduler: str | None = None,
    progress: bool = True,
) -> list[Run]:
    """Run what the sweep in `out` lacks of the grid in `file`, and return a run for each cell.

    If cells fail, the others are finished first, and then a GltError names each with its cause.

    Args:
        file: a TOML file of `glt.search`'s options, in which a list gives a cell for each value
        out: the folder that gets a run for each cell
        jobs: how many local processes work at once
        scheduler: or the address of a Dask scheduler, as in tcp://HOST:8786
        progress: show a progress bar
    """
    jobs = checked("jobs", jobs, COUNT)
    if scheduler is not None and jobs > 1:
        raise GltError("Give jobs or a scheduler, not both: a cluster has its own workers.")
    failures: list[Failure] = []
    with nullcontext() if scheduler is None else connect(scheduler) as client:
        tallies, units = _open_cells(Path(file), Path(out), failures)
        with progress_bar(tallies, progress), closing(_run(units, jobs, client)) as outcomes:
            failures += [(unit.out, unit.seed, why) for unit, why in outcomes if why is not None]
    paths = list(dict.fromkeys(tally.cell.path for tally in tallies))
    failed = {path for path, _, _ in failures}
    runs = [finish(Folder(path, read_config(path))) for path in paths if path not in failed]
    if failures:
        raise GltError(_summary(failures, paths))
    return runs


def _open_cells(file: Path, out: Path, failures: list[Failure]) -> tuple[list[Tally], list[Unit]]:
    """Write each cell's config, so that its folder can refuse a worker whose data differs."""
    tallies, units = [], []
    for cell, dataset in plan_cells(file, out):
        try:
            store = open_store(cell.path, cell.config, dataset, in_sweep=True)
            store.write_tables()
            tallies.append(Tally(cell, store.config))
            seeds = [seed for seed in cell.config.seeds if store.has_work(seed, cell.config)]
            units += _units(cell, seeds)
        except GltError as error:
            failures.append((cell.path, None, str(error)))
    return tallies, units


def _units(cell: Cell, seeds: list[int]) -> list[Unit]:
    files = {k: cell.options[k] for k in PLUG_INS if names_a_file(cell.options.get(k, ""))}
    code = {key: Path(name.rpartition(":")[0]).read_bytes() for key, name in files.items()}
    fingerprint = cell.config["data_fingerprint"]
    return [Unit(cell.path, seed, cell.source, fingerprint, cell.options, code) for seed in seeds]


def _run(
    units: list[Unit], jobs: int, client: Any
) -> Generator[tuple[Unit, str | None], None, None]:
    cores = usable_cores()
    if client is not None:
        yield from run_on_cluster(units, client)
    elif jobs > 1 and units:
        if jobs > cores:
            print(f"Running {cores} jobs, not {jobs}: there are no more cores.", file=sys.stderr)
        jobs = min(jobs, cores, len(units))
        yield from run_locally(units, jobs, max(1, min(torch.get_num_threads(), cores) // jobs))
    else:
        yield from ((unit, run_unit(unit)) for unit in units)
        cached_dataset.cache_clear()


def _summary(failures: list[Failure], opened: list[Path]) -> str:
    lines = []
    for same in group_by(sorted(failures, key=str), lambda failure: (str(failure[0]), failure[2])):
        path, seed, cause = same[0]
        seeds = "" if seed is None else f", seed {', '.join(str(failure[1]) for failure in same)}"
        lines.append(f"  {path.name}{seeds}: {cause}")
    failed = {path for path, _, _ in failures}
    heading = f"{len(failed)} of {len(failed.union(opened))} cells failed:"
    advice = "All other work is saved. Fix the cause and run the same command again."
    return "\n".join([heading, *lines, advice])


@contextmanager
def progress_bar(tallies: list[Tally], shown: bool) -> Iterator[None]:
    def done() -> int:
        return sum(tally.done for tally in tallies)

    def follow() -> None:
        stopping = False
        while shown and not stopping:
            stopping = stop.wait(POLL_SECONDS)
            for tally in tallies:
                tally.update()
            finished = sum(not tally.unfinished for tally in tallies)
            bar.set_postfix_str(f"{finished} of {len(tallies)} cells", refresh=False)
            bar.update(done() - bar.n)

    stop, total = threading.Event(), sum(tally.total for tally in tallies)
    with tqdm(desc="sweep", total=total, initial=done(), unit="step", disable=not shown) as bar:
        follower = threading.Thread(target=follow, daemon=True)
        follower.start()
        try:
            yield
        finally:
            stop.set()
            follower.join()
