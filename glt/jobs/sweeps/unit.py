"""A unit of work, one seed of one cell, and how any process carries it out.

Workers unpickle this module before they can answer their scheduler, so it imports nothing heavy.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from glt.errors import GltError

# The units of a worker's threads share one cached dataset.
ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class Unit:
    out: Path
    seed: int
    source: dict[str, Any]
    fingerprint: str
    options: dict[str, Any]
    code: dict[str, bytes]  # for each option that names a user's file, its content


def run_unit(unit: Unit) -> str | None:
    """Run it, and return the cause of any failure as text, which can always be pickled."""
    try:
        if not (unit.out / "config.json").is_file():
            raise GltError(
                f"A worker cannot see {unit.out}. Put the sweep's folder on a file system that "
                "all workers share, under the same path."
            )
        with ONE_AT_A_TIME, _plug_ins(unit) as plug_ins:
            dataset = cached_dataset(unit.fingerprint, **unit.source)
            _work_on(dataset, unit.options | plug_ins | {"seeds": [unit.seed]}, unit.out)
    except GltError as error:
        return str(error)
    except (Exception, SystemExit) as error:
        return f"{type(error).__name__}: {error}"
    return None


def _work_on(dataset: Any, options: dict[str, Any], out: Path) -> None:
    """The driver writes the tables and the picture, once, which keeps many seeds linear."""
    from glt.jobs.job import running, work
    from glt.jobs.sweeps.cells import plan_cell
    from glt.runs.folder import open_store

    with running(progress=False):
        job = plan_cell(dataset, options)
        work(job, open_store(out, job.config, job.setup.dataset, in_sweep=True), progress=False)


@lru_cache(maxsize=1)
def cached_dataset(fingerprint: str, **source: Any) -> Any:
    """The fingerprint keeps a long-lived worker from reusing data that has since changed."""
    from glt.data.sources import load_dataset

    return load_dataset(**source)


@contextmanager
def _plug_ins(unit: Unit) -> Iterator[dict[str, str]]:
    """A file is used in place, beside what it imports, unless it is missing here or was edited."""
    with TemporaryDirectory(prefix="glt-") as scratch:
        copies = {}
        for key, content in unit.code.items():
            file, _, attribute = unit.options[key].rpartition(":")
            if not Path(file).is_file() or Path(file).read_bytes() != content:
                copy = Path(scratch, f"{key}.py")
                copy.write_bytes(content)
                copies[key] = f"{copy}:{attribute}"
        yield copies
