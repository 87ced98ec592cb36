"""What the commands that train do with their options."""

import sys
from collections.abc import Callable, Mapping
from typing import Any

from glt.cli.garbage import collect_as_usual
from glt.cli.options import default_out
from glt.jobs.job import J, run_job
from glt.runs.run import Run


def plan_and_run(plan: Callable[[Any, Any], J], options: Mapping[str, Any]) -> tuple[J, Run]:
    collect_as_usual()
    options = dict(options)
    data, out = options.pop("data"), options.pop("out", None)
    return run_job(plan, data, options, out or default_out, progress=True, say=sys.stdout)
