"""What searches, compressions and evaluations share: seeds worked through, one record at a time."""

import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol, TextIO, TypeVar

import torch
from tqdm import tqdm

from glt.accel.optional import available
from glt.jobs.choice import choose_model
from glt.jobs.setup import Setup
from glt.jobs.unused import Unused, given_in_vain, refusal
from glt.runs.config import RunConfig
from glt.runs.config_file import read_config, with_format_1_classes
from glt.runs.folder import Folder, open_store, unless_held_open
from glt.runs.run import Run
from glt.runs.store import Store
from glt.system.compiling import Stopwatch
from glt.system.held_values import held_values, logs_among
from glt.system.threads import sharing_the_cores
from glt.tasks.choice import describe, task_for


class Progress(Protocol):
    def __call__(self, status: str, remark: str | None = None) -> None:
        """A record was computed. The user still sees the `remark` once the bar has moved on."""


@dataclass(frozen=True)
class Job(ABC):
    """A command with every option resolved and checked. Making one trains and writes nothing."""

    setup: Setup
    config: RunConfig
    users_parts: dict[str, Any]  # their own model, pruners and functions, by role
    unused: Unused

    def __post_init__(self) -> None:
        self.config["unused"] = sorted(self.unused)
        if held := held_values(self.users_parts):
            self.config["held"] = held

    @property
    @abstractmethod
    def words(self) -> list[str]:
        """What it is called, in a progress bar and a folder's name."""

    @property
    def knows_its_length(self) -> bool:
        return True

    @abstractmethod
    def run_seed(self, seed: int, store: Store, done: Progress) -> None:
        """Compute the records that `store` lacks."""


J = TypeVar("J", bound=Job)


@contextmanager
def running(progress: bool) -> Iterator[None]:
    """The context in which a job is planned and run."""
    Stopwatch.announces = available("compile_time") and progress
    try:
        with torch.inference_mode(False), sharing_the_cores():
            yield
    finally:
        Stopwatch.announces = False


def run_job(
    plan: Callable[[Any, Any], J],
    data: Any,
    options: Mapping[str, Any],
    out: str | Path | None | Callable[..., Path],
    progress: bool,
    say: TextIO | None = None,
) -> tuple[J, Run]:
    """Plan a job, and start or resume it. `out` may be a function of the job's `words`."""
    with running(progress):
        job = plan(data, options)
        if in_vain := given_in_vain(options, job.unused):
            raise refusal(in_vain[0], job.unused)
        if older := older_defaults(job, options, _older_runs(job, out)):
            job = plan(data, options := {**options, **older})
        out = out(*job.words) if callable(out) else out
        if out is not None and (folder := Path(out).expanduser()).joinpath("config.json").is_file():
            job = _as_an_older_run(job, plan, options, read_config(folder))
        store = open_store(out, job.config, job.setup.dataset)
        if progress:
            first = task_for(job.setup.dataset, job.config.seeds[0])
            print(describe(first), file=say or sys.stderr, flush=True)
        store.write_tables()
        work(job, store, progress, say)
        return job, finish(store)


def _as_an_older_run(
    job: J, plan: Callable[[Any, Any], J], options: Mapping[str, Any], stored: RunConfig
) -> J:
    """Format 1 did not renumber classes, and before format 3 a factory's sizes went by position."""
    source, dataset = job.setup.spec.source, with_format_1_classes(job.setup.dataset, stored)
    is_a_factory = not (source.built_in or isinstance(source.given, torch.nn.Module))
    changed = stored.differences(job.config)
    if is_a_factory and stored["format_version"] < 3 and "model_fingerprint" in changed:
        source.by_position, options = True, {**options, "model": source}
    return plan(dataset or job.setup.dataset, options) if dataset or source.by_position else job


def _older_runs(job: Job, out: Any) -> list[RunConfig]:
    if callable(out):
        out = out(job.words[0], "gcn" if job.setup.is_auto else job.words[1], *job.words[2:])
    is_a_run = out and Path(out, "config.json").expanduser().is_file()
    return [read_config(Path(out).expanduser())] if is_a_run else []


def older_defaults(
    job: Job, options: Mapping[str, Any], stored: Iterable[RunConfig]
) -> dict[str, str]:
    """What a command that leaves them out meant before format 3. Its run goes on with that."""
    before = {"model": "gcn"} if job.setup.is_auto else {}
    before |= {"pruner": "degree"} if job.config["kind"] == "compress" else {}
    older = [c for c in stored if c["format_version"] < 3 and c["kind"] == job.config["kind"]]
    left_out = {key: value for key, value in before.items() if options.get(key) is None}
    return {key: value for key, value in left_out.items() if any(c[key] == value for c in older)}


def work(job: Job, store: Store, progress: bool, say: TextIO | None = None) -> None:
    keys = [key for seed in job.config.seeds for key in job.config.required_keys(seed)]
    total, initial = len(keys) if job.knows_its_length else None, sum(key in store for key in keys)
    bar = tqdm(
        desc=" ".join(job.words), total=total, initial=initial, unit="step", disable=not progress
    )
    compiled = Stopwatch.seconds

    def pause(seconds: float) -> None:
        """The time left does not count compiling or choosing."""
        nonlocal compiled
        bar.start_t, bar.last_print_t = bar.start_t + seconds, bar.last_print_t + seconds
        compiled = Stopwatch.seconds

    def done(seed: int, status: str, remark: str | None = None) -> None:
        if remark and progress:
            bar.write(f"Seed {seed}, {status}: {remark}", file=sys.stderr)
        if progress:
            pause(Stopwatch.seconds - compiled)
        bar.set_postfix_str(f"seed {seed}, {status}", refresh=False)
        bar.update()

    with _noting_logs(job, store), bar:
        for seed in store.claim_each(job.config.seeds):
            if store.has_work(seed, job.config):
                if job.setup.is_auto:
                    began = time.time()
                    said = choose_model(job.setup, seed, store, progress)
                    if progress:
                        pause(time.time() - began)
                        bar.write(said, file=say or sys.stderr)
                job.run_seed(seed, store, partial(done, seed))


@contextmanager
def _noting_logs(job: Job, store: Store) -> Iterator[None]:
    """A value that the user's code changes while it trains is a log, and no setting."""
    try:
        yield
    finally:
        if logs := logs_among(job.config.get("held", {}), job.users_parts):
            store.amend("held", dict.fromkeys(logs))


def finish(store: Store) -> Run:
    """Bring a folder's tables and picture up to date."""
    store.write_tables()
    run = Run(store)
    if isinstance(store, Folder):
        picture = store.path / "curves.png"
        sources = [store.path / name for name in ("config.json", "results.csv", "controls.csv")]
        with store.locked(), unless_held_open(picture):
            newest = max(source.stat().st_mtime_ns for source in sources if source.exists())
            if not picture.exists() or picture.stat().st_mtime_ns <= newest:
                from glt.reports.plot import save_plot  # matplotlib is slow to import

                save_plot([run], picture)
    return run
