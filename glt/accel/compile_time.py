"""Timing and announcing numba's compilations. Loading a cached kernel is no such event."""

import sys
import time
from typing import Any

from numba.core import event
from tqdm import tqdm

from glt.system.compiling import Stopwatch


class _Listener(event.Listener):
    depth, began = 0, 0.0

    def on_start(self, compiling: Any) -> None:
        self.depth += 1
        if self.depth == 1:
            self.began = time.perf_counter()
            if Stopwatch.announces and compiling.data["dispatcher"].__module__[:4] == "glt.":
                Stopwatch.announces = False
                tqdm.write("Compiling kernels, which is done once for each install.", sys.stderr)

    def on_end(self, _: Any) -> None:
        self.depth -= 1
        if self.depth == 0:
            Stopwatch.seconds += time.perf_counter() - self.began


event.register("numba:compile", _Listener())
