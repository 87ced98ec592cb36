"""`torch.export` for any number of graphs, and of nodes from one."""

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, _check
from torch_geometric.utils import _scatter

from glt.system.threads import one_at_a_time


def export(*args: Any, **keywords: Any) -> Any:
    with _symbolic_counts():
        program = torch.export.export(*args, **keywords)
    _allow_single_items(program)
    return program


@contextmanager
def _symbolic_counts() -> Iterator[None]:
    """PyG counts graphs by `int(batch.max())`, which would fix their number in the program."""

    def largest(value: Any) -> Any:
        if not (isinstance(value, Tensor) and torch.compiler.is_compiling()):
            return int(value)
        _check((number := value.item()) >= 0)
        return number

    with one_at_a_time(), patch.object(_scatter, "int", largest, create=True):
        yield


def _allow_single_items(program: Any) -> None:
    """To trace, torch takes every varying size for 2 or more, and may leave a check of that."""
    for check in program.graph.find_nodes(
        op="call_function", target=torch.ops.aten._assert_scalar.default
    ):
        if check.args[0].target is operator.ge and check.args[0].args[1] == 2:
            program.graph.erase_node(check)
    program.graph_module.recompile()
