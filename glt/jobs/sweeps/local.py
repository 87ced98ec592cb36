"""Units on this machine's cores."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from multiprocessing.connection import Connection
from queue import SimpleQueue

from tqdm import tqdm

from glt.jobs.sweeps.unit import Unit, run_unit

ATTEMPTS = 3
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def run_locally(units: list[Unit], jobs: int, threads: int) -> Iterator[tuple[Unit, str | None]]:
    """Each process is a pool of its own, so that one's death neither stops nor blames another."""
    context = multiprocessing.get_context("spawn")  # OpenMP and CUDA do not survive a fork
    lifeline, held = context.Pipe(duplex=False)
    idle: SimpleQueue[ProcessPoolExecutor] = SimpleQueue()

    def new_process() -> ProcessPoolExecutor:
        return ProcessPoolExecutor(1, context, _prepare_worker, (lifeline, threads))

    def attempt(unit: Unit) -> tuple[Unit, str | None]:
        process = idle.get()
        try:
            for _ in range(ATTEMPTS):
                try:
                    return unit, None if held.closed else process.submit(run_unit, unit).result()
                except BrokenProcessPool:
                    process.shutdown()
                    process = new_process()
            return unit, f"Its process died {ATTEMPTS} times. If memory ran out, use fewer jobs."
        finally:
            idle.put(process)

    for _ in range(jobs):
        idle.put(new_process())
    waiters = ThreadPoolExecutor(jobs)
    try:
        for future in as_completed([waiters.submit(attempt, unit) for unit in units]):
            yield future.result()
    finally:
        held.close()
        waiters.shutdown(cancel_futures=True)
        while not idle.empty():
            idle.get().shutdown()
        lifeline.close()


def _prepare_worker(lifeline: Connection, threads: int) -> None:
    """The worker ends when the driver lets go of the lifeline, as it does even if killed."""

    def end_with_driver() -> None:
        lifeline.poll(None)
        sys.stdout.flush()
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_driver, daemon=True).start()
    tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a sudden end would leak
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(threads)))

    # A user's main script is imported before this point, and may have loaded the libraries.
    import torch
    from threadpoolctl import threadpool_limits

    torch.set_num_threads(threads)
    threadpool_limits(threads)
