"""`glt.compress`."""

from pathlib import Path
from typing import Any

from glt.compressing.plan import plan_compression
from glt.jobs.job import run_job
from glt.runs.run import Run


def compress(
    data: Any, *, out: str | Path | None = None, progress: bool = True, **options: Any
) -> Run:
    """Make a trained model narrower and its graph sparser, or resume the compression in `out`.

    `model` is a trained module. A name or a factory is loaded from `checkpoint`, or else trained
    first. The options are those of `glt compress`, with underscores.
    """
    return run_job(plan_compression, data, options, out, progress)[1]
