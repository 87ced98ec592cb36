"""Letting `torch.export` trace PyG's pooling for any number of graphs."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, _check
from torch_geometric.utils import _scatter

from glt.system.threads import one_at_a_time


@contextmanager
def symbolic_counts() -> Iterator[None]:
    """PyG counts graphs by `int(batch.max())`, which would fix their number in the program."""

    def largest(value: Any) -> Any:
        if not (isinstance(value, Tensor) and torch.compiler.is_compiling()):
            return int(value)
        _check((number := value.item()) >= 0)
        return number

    with one_at_a_time(), patch.object(_scatter, "int", largest, create=True):
        yield
