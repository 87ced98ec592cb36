"""The cells of a sweep: checked, named, and each with a run folder."""

import hashlib
import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from glt.data.dataset import Dataset
from glt.data.download import resolve_root
from glt.data.sources import load_dataset
from glt.errors import GltError
from glt.evaluation import plan_evaluation
from glt.plan import plan_search
from glt.plugins import names_a_file
from glt.runs.config import MAY_DIFFER
from glt.runs.folder import check_continues
from glt.settings import Reading, pick
from glt.sweeps.grid import PLUG_INS, Options, read_grid


@dataclass
class Cell:
    path: Path
    source: Options  # the arguments of `load_dataset`
    options: Options
    config: dict[str, Any]


def plan_cells(file: Path, out: Path) -> list[tuple[Cell, Dataset]]:
    """Check the whole file, and that `out` can take it. Nothing is trained or written."""
    grid = read_grid(file)
    datasets: dict[str, Dataset] = {}
    cells: dict[str, tuple[Cell, Dataset]] = {}
    first_in: dict[Path, Cell] = {}
    for given in grid:
        options = dict(given)
        try:
            source = _take_source(options)
            if repr(source) not in datasets:
                datasets[repr(source)] = load_dataset(**source)
            dataset = datasets[repr(source)]
            config = _plan(dataset, options)
        except GltError as error:
            varied = [k for k in given if any(other.get(k) != given[k] for other in grid)]
            where = ", ".join(f"{key} = {given[key]!r}" for key in varied)
            raise GltError(f"In {file}{where and f', with {where}'}: {error}") from error
        cell = Cell(out.absolute() / folder_name(config), source, options, config)
        _check_distinct(first_in.setdefault(cell.path, cell), cell)
        cells.setdefault(json.dumps(config), (cell, dataset))
    _check_out(out, [cell for cell, _ in cells.values()])
    return list(cells.values())


def folder_name(config: dict[str, Any]) -> str:
    """From the cell's own settings alone, so that no change to the rest of the file moves it."""
    fixed = {
        key: f"{value:.12g}" if isinstance(value, float) else value
        for key, value in config.items()
        if key not in MAY_DIFFER
    }
    digest = hashlib.sha256(json.dumps(fixed, sort_keys=True).encode()).hexdigest()[:8]
    words = config["dataset"], config["model"], config.get("pruner", "rewire")
    return "-".join([*(re.sub(r"[^\w-]", "_", word.lower())[:24] for word in words), digest])


def _take_source(options: Options) -> Options:
    """The data root is settled here, so that workers need no GLT_DATA."""
    root = str(resolve_root(options.pop("data_root", None)).absolute())
    reading = asdict(Reading(**pick(Reading, options)))
    return {"source": options.pop("data"), "data_root": root, **reading}


def _plan(dataset: Dataset, options: Options) -> dict[str, Any]:
    if "rewire" in options:
        return plan_evaluation(dataset, options).config
    return plan_search(dataset, options).config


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
    if out.is_file() or (out / "config.json").exists() or (any(out.glob("[!.]*")) and not ours):
        raise GltError(f"{out} holds something other than a sweep. Give a new or empty folder.")
    for cell in cells:
        check_continues(cell.path, cell.config)
