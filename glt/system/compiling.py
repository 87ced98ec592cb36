"""numba's `njit`, cached on disk wherever there is a folder to cache in, and timed."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba


def compiled(**options: Any) -> Any:
    """`numba.njit` with a disk cache. With nowhere to cache, each process compiles anew.

    The shared temporary folder is no fallback: numba's cache is pickles, which can run code.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        if not _would_cache_in_the_working_folder(function):
            with suppress(RuntimeError):  # numba found no folder that it can write
                return numba.njit(cache=True, **options)(function)
        return numba.njit(**options)(function)

    return decorate


def _would_cache_in_the_working_folder(function: Callable[..., Any]) -> bool:
    """For a user with no home at all, numba's last resort is a folder named `~`."""
    user_cache = os.environ.get("XDG_CACHE_HOME", os.path.expanduser("~"))
    if numba.config.CACHE_DIR or os.path.isabs(user_cache):
        return False
    source = os.path.dirname(function.__code__.co_filename)
    beside_source = os.path.join(source, "__pycache__")
    folder = beside_source if os.path.exists(beside_source) else source
    return not (os.path.isdir(folder) and os.access(folder, os.W_OK))


class Stopwatch:
    """The time spent compiling kernels, which `accel.compile_time` measures."""

    seconds = 0.0
    announces = False  # the next compilation


def clock() -> float:
    """Seconds, without those spent compiling."""
    return time.perf_counter() - Stopwatch.seconds
