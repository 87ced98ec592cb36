"""The cells of a sweep: checked, named, and each with a run folder."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from glt.data.dataset import Dataset
from glt.data.download import resolve_root
from glt.data.sources import load_dataset
from glt.errors import GltError
from glt.jobs.compress_plan import for_a_trained_model, plan_compression
from glt.jobs.evaluate import plan_evaluation
from glt.jobs.job import Job, older_defaults
from glt.jobs.search_plan import plan_search
from glt.jobs.sweeps.grid import PLUG_INS, Options, read_grid
from glt.jobs.unused import Unused, given_in_vain, refusal
from glt.runs.config import RunConfig
from glt.runs.config_file import read_config
from glt.runs.folder import check_continues
from glt.settings import SWITCH, Reading, checked, pick
from glt.system.files import is_clutter
from glt.system.loading import names_a_file


@dataclass
class Cell:
    path: Path
    source: Options  # the arguments of `load_dataset`
    options: Options
    config: RunConfig


def plan_cells(file: Path, out: Path) -> list[tuple[Cell, Dataset]]:
    """Check the whole file, and that `out` can take it. Nothing is trained or written."""
    grid, stored = read_grid(file), _runs_in(out)
    datasets: dict[str, Dataset] = {}
    cells: dict[str, tuple[Cell, Dataset]] = {}
    first_in: dict[Path, Cell] = {}
    used: set[str] = set()  # an option that all cells share may be meant for only some
    unused: Unused = {}
    for given in grid:
        options = for_a_trained_model(given["data"], given)
        try:
            source = _take_source(options)
            if repr(source) not in datasets:
                datasets[repr(source)] = load_dataset(**source)
            dataset = datasets[repr(source)]
            job = plan_cell(dataset, options)
            if older := older_defaults(job, options, stored.values()):
                job = plan_cell(dataset, options := options | older)
        except GltError as error:
            varied = [k for k in given if any(other.get(k) != given[k] for other in grid)]
            where = ", ".join(f"{key} = {given[key]!r}" for key in varied)
            raise GltError(f"In {file}{where and f', with {where}'}: {error}") from error
        in_vain = given_in_vain(given, job.unused)
        used |= given.keys() - {*in_vain}
        unused |= {key: job.unused[key] for key in in_vain}
        cell = Cell(_folder_for(job, out, stored), source, options, job.config)
        _check_distinct(first_in.setdefault(cell.path, cell), cell)
        cells.setdefault(json.dumps(job.config), (cell, job.setup.dataset))
    if in_vain := sorted(unused.keys() - used):
        raise GltError(f"In {file}: {refusal(in_vain[0], unused)}")
    _check_out(out, [cell for cell, _ in cells.values()])
    return list(cells.values())


def _runs_in(out: Path) -> dict[Path, RunConfig]:
    runs = {}
    for file in sorted(out.absolute().glob("*/config.json")):
        with suppress(GltError):  # the cell that it belongs to reports it
            runs[file.parent] = read_config(file.parent)
    return runs


def _folder_for(job: Job, out: Path, stored: dict[Path, RunConfig]) -> Path:
    """The folder that holds this run, or a new one named from the cell's own settings alone."""
    config, words = job.config, job.words
    name = "-".join([*(re.sub(r"[^\w-]", "_", w.lower())[:24] for w in words), config.digest()[:8]])
    same_data = (
        p for p, c in stored.items() if c["data_fingerprint"] == config["data_fingerprint"]
    )
    holding = (path for path in same_data if not stored[path].differences(config))
    return next(holding, out.absolute() / name)


def _take_source(options: Options) -> Options:
    """The data root is settled here, so that workers need no GLT_DATA."""
    root = str(resolve_root(options.pop("data_root", None)).absolute())
    reading = Reading(**pick(Reading, options)).recorded
    return {"source": options.pop("data"), "data_root": root, **reading}


def _check_distinct(a: Cell, b: Cell) -> None:
    """Cells that differ only in seeds, rounds or rewirings share a run. Other code must not."""
    for key in PLUG_INS:
        files = {cell.options[key] for cell in (a, b) if names_a_file(cell.options.get(key, ""))}
        if len(files) > 1:
            raise GltError(
                f"{' and '.join(sorted(files))} have the same name, so their results could not "
                "be told apart. Rename one."
            )


def _check_out(out: Path, cells: list[Cell]) -> None:
    ours = any(cell.path.exists() for cell in cells) or any(out.glob("*/config.json"))
    empty = all(map(is_clutter, out.glob("*")))
    if out.is_file() or (out / "config.json").exists() or not (empty or ours):
        raise GltError(f"{out} holds something other than a sweep. Give a new or empty folder.")
    for cell in cells:
        check_continues(cell.path, cell.config)


def plan_cell(dataset: Dataset, options: dict[str, Any]) -> Job:
    options = dict(options)
    if checked("compress", options.pop("compress", False), SWITCH):
        return plan_compression(dataset, options)
    return (plan_evaluation if "rewire" in options else plan_search)(dataset, options)
