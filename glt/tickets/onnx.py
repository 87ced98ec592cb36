"""A `torch.export` program as an ONNX file, tuned for ONNX Runtime."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.export import ExportedProgram

from glt.errors import GltError
from glt.tickets.program import first_line, quietly

SUM, MEAN, MAX = range(3)  # the modes of a bag of embeddings


def check_installed() -> None:
    try:
        import onnxruntime  # noqa: F401
        import onnxscript  # noqa: F401
    except ImportError as error:
        raise GltError(
            f"An .onnx export needs {error.name}. Run: pip install 'graph-lottery[onnx]'"
        ) from error


def as_onnx(program: ExportedProgram) -> bytes:
    import onnxruntime

    bags = torch.ops.aten.embedding_bag
    try:
        with quietly():
            program = program.run_decompositions(
                dict.fromkeys([bags.default, bags.padding_idx], _bags)
            )
            converted: Any = torch.onnx.export(program, verbose=False)
            model = converted.model_proto
            for part in (*model.graph.node, *model.graph.value_info, model.graph):
                del part.metadata_props[:]  # they name the user's files
            onnxruntime.InferenceSession(content := model.SerializeToString())
    except Exception as error:  # each of the three steps has its own kinds
        cause = first_line(error.__cause__ or error)
        raise GltError(f"ONNX has no form for this model ({cause}). Export a .pt2.") from error
    return content


def _bags(
    table: Tensor,
    indices: Tensor,
    starts: Tensor,
    scale_grad_by_freq: bool = False,
    mode: int = SUM,
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Any:
    """A bag's sum is a difference of two running sums, taken in 64 bits.

    ONNX Runtime would loop over the bags. Of its scatters, `ScatterElements` takes ten times as
    long, and `ScatterND` adds wrongly on several threads.
    """
    if include_last_offset or padding_idx is not None:
        return NotImplemented
    rows = table.index_select(0, indices)
    rows = rows if per_sample_weights is None else rows * per_sample_weights[:, None]
    ends = torch.cat([starts[1:], starts.new_full((1,), indices.size(0))])
    if mode == MAX:
        marks = starts.new_zeros(indices.size(0) + 1).scatter_add(0, ends, torch.ones_like(ends))
        bag = marks.cumsum(0)[:-1, None].expand_as(rows)
        empty = rows.new_full((starts.size(0), rows.size(1)), -torch.inf)
        found = empty.scatter_reduce(0, bag, rows, "amax").where((ends > starts)[:, None], 0)
    else:
        running = F.pad(rows, (0, 0, 1, 0)).double().cumsum(0)
        found = (running.index_select(0, ends) - running.index_select(0, starts)).to(table.dtype)
        found = found / (ends - starts).clamp(min=1)[:, None] if mode == MEAN else found
    return found, ends, ends, ends  # the others serve only a backward pass
