"""Large arrays that lie in files, how much memory there is, and giving back what is free."""

import ctypes
import gc
import math
import mmap
import os
import sys
import warnings
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile, gettempdir
from typing import Any
from weakref import WeakSet

import numpy as np
import psutil
import torch
from torch import Tensor

from glt.errors import GltError

LARGE = 2**28  # bytes, from which an array is never copied in memory
_MAPS: WeakSet[Any] = WeakSet()
MANY_ARCS = 2**18
OF_A_CONTAINER = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def empty_array(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """A large one is in a temporary file, which ends with it."""
    if (size := math.prod(shape) * np.dtype(dtype).itemsize) < LARGE:
        return np.empty(shape, dtype)
    try:
        with TemporaryFile() as file:
            if hasattr(os, "posix_fallocate"):  # or a full disk would kill the process later
                os.posix_fallocate(file.fileno(), 0, size)
            array = np.memmap(file, dtype, "w+", shape=shape)
            _MAPS.add(array.base)
            return np.asarray(array)
    except OSError as error:
        raise GltError(
            f"Cannot keep {size / 1e9:.1f} GB of data in {gettempdir()}: {error.strerror}. Set "
            "TMPDIR to a folder with room."
        ) from error


def let_go_of_maps() -> None:
    """Leave those arrays to the system's file cache, until they are read again."""
    for mapping in tuple(_MAPS) if hasattr(mmap, "MADV_DONTNEED") else ():
        mapping.madvise(mmap.MADV_DONTNEED)


def mapped(path: os.PathLike[str]) -> Tensor:
    """A `.npy` file, which stays as it is. Copying on write needs memory to be promised for all."""
    may_be_written = os.path.getsize(path) < psutil.virtual_memory().total / 4
    with warnings.catch_warnings(action="ignore"):  # "the array is not writable"
        return torch.from_numpy(np.load(path, mmap_mode="c" if may_be_written else "r"))


def memory_limit(device: str) -> int:
    """The most bytes that this process may have, whatever other programs hold right now."""
    if device != "cpu":
        return torch.cuda.get_device_properties(device).total_memory
    limits = [psutil.virtual_memory().total]
    for file in OF_A_CONTAINER:
        with suppress(OSError, ValueError):  # there is none, or it says "max"
            limits.append(int(Path(file).read_text()))
    with suppress(AttributeError):  # only Linux and FreeBSD tell
        limits += [
            psutil.Process().rlimit(kind)[0] for kind in (psutil.RLIMIT_AS, psutil.RLIMIT_DATA)
        ]
    return min(limit for limit in limits if limit > 0)


def release_free_memory() -> None:
    """Batches of changing sizes leave gaps in glibc's heap, which grow to most of a gigabyte."""
    if sys.platform == "linux":
        getattr(ctypes.CDLL(None), "malloc_trim", int)(0)


def make_room(arcs: int) -> None:
    """Between the steps of a large graph's round. A model's hooks hold the last one's arrays."""
    if arcs >= MANY_ARCS:
        gc.collect()
        let_go_of_maps()
        release_free_memory()
