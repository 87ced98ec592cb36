"""Seeds. Each piece of work has its own, so a resumed run draws what an unbroken one would."""

import hashlib
import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from glt.system.threads import one_at_a_time


def derive_seed(*labels: int | str) -> int:
    return int.from_bytes(hashlib.sha256(repr(labels).encode()).digest()[:4])


def generator_for(*labels: int | str) -> torch.Generator:
    return torch.Generator().manual_seed(derive_seed(*labels))


@contextmanager
def undisturbed() -> Iterator[None]:
    """Restore the global generators, which models and pruners draw from, afterwards."""
    with torch.random.fork_rng(devices=_gpus(), device_type="cuda"):
        python_state, numpy_state = random.getstate(), np.random.get_state()
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    with one_at_a_time(), undisturbed():
        random.seed(seed)
        np.random.seed(seed % 2**32)
        torch.default_generator.manual_seed(seed)
        if _gpus():
            torch.cuda.manual_seed_all(seed)
        yield


def _gpus() -> range:
    return range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
