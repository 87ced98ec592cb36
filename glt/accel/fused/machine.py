"""How kernels are compiled, and the processor state that they need."""

import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from glt.system.compiling import compiled
from glt.system.threads import is_forked, one_at_a_time

Array = NDArray[Any]

# Called by other kernels only. They allocate nothing, so arrays need no reference counts.
inner = numba.njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False)
inline = numba.njit(error_model="numpy", no_cpython_wrapper=True, forceinline=True, _nrt=False)
kernel = compiled(error_model="numpy", nogil=True)


def parallel_kernel(function: Any) -> Callable[..., Any]:
    """In a forked child it runs on one thread, since numba would end the process."""
    parallel = compiled(error_model="numpy", nogil=True, parallel=True)(function)
    twin = FunctionType(function.__code__, function.__globals__)
    twin.__qualname__ += "_serial"  # the cache goes by the name
    serial = kernel(twin)
    return lambda *args: (serial if is_forked() else parallel)(*args)


# Weight decay makes denormal floats, which are slow on x86. These MXCSR bits treat them as zero.
FLUSH_DENORMALS = 0x9FC0

# Work on independent nodes is cut into this many pieces, which threads share out.
PIECES = 64


@inline
def piece_of(count: int, piece: int) -> slice:
    first, end = np.int64(piece), np.int64(piece) + 1
    return slice(count * first // PIECES, count * end // PIECES)


@intrinsic
def swap_float_mode(_: Any, mode: Any) -> Any:
    """Set this thread's floating-point mode, and return the one it had."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if platform.machine().lower() not in ("x86_64", "amd64"):
            return args[0]
        old, new = (cgutils.alloca_once_value(builder, args[0]) for _ in range(2))
        call = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t])
        for name, cell in (("stmxcsr", old), ("ldmxcsr", new)):
            function = cgutils.get_or_insert_function(builder.module, call, f"llvm.x86.sse.{name}")
            builder.call(function, [builder.bitcast(cell, cgutils.voidptr_t)])
        return builder.load(old)

    return numba.uint32(numba.uint32), codegen


def aligned_zeros(*shape: int) -> Array:
    """float32 zeros that start on a cache line, so that no vector load straddles two."""
    size = int(np.prod(shape))
    padded = np.zeros(size + 16, np.float32)
    skip = -padded.ctypes.data % 64 // 4
    return padded[skip : skip + size].reshape(shape)


def thread_count() -> int:
    return min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)


@contextmanager
def torch_threads() -> Iterator[None]:
    """Run kernels on as many threads as torch has, and leave both libraries as they were."""
    with one_at_a_time():
        torch_before, wanted = torch.get_num_threads(), thread_count()
        numba_before = numba.get_num_threads()  # starts numba's pool, which resets OpenMP's count
        numba.set_num_threads(wanted)
        try:
            yield
        finally:
            numba.set_num_threads(numba_before)
            if torch.get_num_threads() != torch_before:
                torch.set_num_threads(torch_before)
