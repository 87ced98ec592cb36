"""Units on a Dask cluster, whose scheduler places them and repeats those of a dead worker."""

import asyncio
import logging
import sys
from collections.abc import Iterator
from concurrent.futures import CancelledError
from typing import Any

from tqdm import tqdm

from glt.errors import GltError
from glt.jobs.sweeps.unit import Unit, run_unit

CONNECT_SECONDS = 8


def connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError as error:
        raise GltError("A scheduler needs Dask: pip install 'graph-lottery[dask]'.") from error

    class ImpatientClient(Client):
        def start(self, **options: Any) -> None:
            # Dask's own timeout misses a port that accepts the connection and then says nothing.
            super().start(callback_timeout=CONNECT_SECONDS + 1, **options)

    try:
        return ImpatientClient(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise GltError(
            f"Cannot reach a Dask scheduler at {address} ({error}). Check that `dask scheduler` "
            "is running, and give the address that it prints, as in tcp://HOST:8786."
        ) from error


def run_on_cluster(units: list[Unit], client: Any) -> Iterator[tuple[Unit, str | None]]:
    from distributed import KilledWorker, as_completed

    if units and not client.nthreads():
        waiting = f"Waiting for workers. Start one with: dask worker {client.scheduler.address}"
        tqdm.write(f"{waiting} --nthreads 1", file=sys.stderr)
    futures = {client.submit(run_unit, unit, pure=False): unit for unit in units}
    for future in as_completed(futures, loop=client.loop):
        try:
            cause = future.result()
        except KilledWorker as error:
            cause = f"{error.allowed_failures + 1} workers died on it. Their logs may say why."
        except CancelledError as error:
            # Closing the client cancels its attempts to reconnect, which it logs as a crash.
            logging.getLogger("distributed.client").addFilter(_not_a_cancellation)
            raise GltError(
                "The Dask scheduler was lost, or cancelled the sweep. Finished work is saved: "
                "run the same command again to resume."
            ) from error
        except Exception as error:
            cause = f"A worker could not start it: {error!r}. Is the same glt installed there?"
        yield futures[future], cause


def _not_a_cancellation(record: logging.LogRecord) -> bool:
    return not (record.exc_info and record.exc_info[0] is asyncio.CancelledError)
