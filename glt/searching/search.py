"""`glt.search`."""

from pathlib import Path
from typing import Any

from glt.jobs.job import run_job
from glt.runs.run import Run
from glt.searching.plan import plan_search


def search(
    data: Any, *, out: str | Path | None = None, progress: bool = True, **options: Any
) -> Run:
    """Search for graph lottery tickets, or resume the search in `out`.

    `data` is a dataset's name, a path, a PyG `Data` or a list of them. The options are those of
    `glt search`, with underscores; `model`, `pruner` and `weight_pruner` also take objects.
    Without `out` nothing is written.
    """
    return run_job(plan_search, data, options, out, progress)[1]
