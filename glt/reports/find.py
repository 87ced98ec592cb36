"""From what a user names, runs or the folders of runs and sweeps, to runs."""

import os
from collections.abc import Sequence
from pathlib import Path

from glt.errors import GltError
from glt.runs.run import Run, load

Source = Run | str | os.PathLike[str]
Sources = Source | Sequence[Source]


def find_runs(sources: Sources) -> list[Run]:
    listed = [sources] if isinstance(sources, Run | str | os.PathLike) else list(sources)
    if not listed:
        raise GltError("No run was given. Name a run's folder or a sweep's.")
    runs: list[Run] = []
    for source in listed:
        runs += [source] if isinstance(source, Run) else map(load, _folders(Path(source)))
    return runs


def _folders(path: Path) -> list[Path]:
    if (path / "config.json").exists():
        return [path]
    if not path.is_dir():
        raise GltError(f"There is no folder {path}. Name a run's folder or a sweep's.")
    if folders := sorted(config.parent for config in path.glob("*/config.json")):
        return folders
    raise GltError(f"{path} is neither a run nor a sweep: it and its folders have no config.json.")
