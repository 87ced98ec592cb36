"""Sharing the cores with other programs, other Python threads and forked children.

Between two parallel loops, OpenMP's threads spin. That is quickest on an idle machine. On a busy
one they spin through the time that the thread they wait for needs.
"""

import ctypes
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import joblib
import torch
from threadpoolctl import ThreadpoolController

LOOK_EVERY, CALM_AFTER = 0.05, 1.0  # seconds
CONTENDED = 0.15  # the share of its time that a thread waits for a core
RELEASE_ALL = 2  # OpenMP's omp_pause_hard


class _Turns:
    """Seeds are set on the process's own generators, and numba's fallback pool takes one caller."""

    lock = threading.RLock()
    runtimes: list[Any] = []
    forked = False


def one_at_a_time() -> Any:
    return _Turns.lock


def is_forked() -> bool:
    return _Turns.forked


def usable_cores() -> int:
    """Within the process's affinity and its container's quota."""
    return int(joblib.cpu_count())


@contextmanager
def sharing_the_cores() -> Iterator[None]:
    before, done = torch.get_num_threads(), threading.Event()
    _find_runtimes()
    if before > usable_cores():
        torch.set_num_threads(usable_cores())
    watcher = threading.Thread(target=_watch, args=(threading.get_native_id(), done), daemon=True)
    if torch.get_num_threads() > 1:
        watcher.start()
    try:
        yield
    finally:
        done.set()
        if watcher.is_alive():
            watcher.join()
        _find_runtimes()
        if torch.get_num_threads() != before:
            torch.set_num_threads(before)


def _find_runtimes() -> None:
    """GNU's only. The others neither spin for long nor fail in a forked child."""
    found = ThreadpoolController().select(prefix="libgomp").lib_controllers
    _Turns.runtimes = [library.dynlib for library in found]


def _watch(worker: int, done: threading.Event) -> None:
    """While the worker has to wait for a core, make OpenMP's threads sleep and not spin.

    OMP_WAIT_POLICY is read once, when torch is imported. But the runtime also stops spinning while
    it has more threads than there are cores, so this thread keeps an idle team of that size.
    """
    record, calm_from = Path(f"/proc/self/task/{worker}/schedstat"), None
    with suppress(OSError):  # only Linux tells
        waited, then = _seconds_waited(record), time.monotonic()
        while not done.wait(LOOK_EVERY):
            total, now = _seconds_waited(record), time.monotonic()
            if total - waited > CONTENDED * (now - then):
                if calm_from is None:
                    _keep_idle_teams()
                calm_from = now + CALM_AFTER
            elif calm_from is not None and now > calm_from:
                _release_teams()
                calm_from = None
            waited, then = total, now


def _seconds_waited(record: Path) -> float:
    return int(record.read_text().split()[1]) / 1e9


def _keep_idle_teams() -> None:
    """Start more idle OpenMP threads than there are cores. They end with the calling thread."""
    for runtime in _Turns.runtimes:
        nothing = ctypes.cast(runtime.omp_get_thread_num, ctypes.c_void_p)
        runtime.GOMP_parallel(nothing, None, len(os.sched_getaffinity(0)) + 1, 0)


def _release_teams() -> None:
    """End this thread's OpenMP threads, which a forked child would wait for in vain."""
    for runtime in _Turns.runtimes:
        with suppress(AttributeError):  # before GCC 9
            runtime.omp_pause_resource_all(RELEASE_ALL)


def _in_the_child() -> None:
    _Turns.lock, _Turns.forked = threading.RLock(), True


if hasattr(os, "register_at_fork"):
    _find_runtimes()
    os.register_at_fork(before=_release_teams, after_in_child=_in_the_child)
