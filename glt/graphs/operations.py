"""Quick differentiable operations on those kernels: dot products of pairs of nodes, and dropout."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from glt.graphs import kernels

Draw = tuple[int, int, float]  # a dropout's two keys, and its share


def pair_dots(z: Tensor, pairs: Tensor) -> Tensor:
    """z[u] · z[v] for each pair, without copying the rows."""
    if torch.compiler.is_compiling() or not fits_kernels(z) or z.dim() != 2:
        return (z.index_select(0, pairs[0]) * z.index_select(0, pairs[1])).sum(dim=1)
    check_bounds(pairs.flatten(), len(z))
    # A copy, since a reversible layer cannot free memory that NumPy has seen.
    return _PairDots.apply(z[:, None].clone(), pairs[0], pairs[1])[:, 0]


class _PairDots(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, z: Tensor, first: Tensor, second: Tensor) -> Tensor:
        ctx.save_for_backward(z, first, second)
        dots = z.new_empty(len(first), 1)
        kernels.dot_by_heads(*map(array, (first, second, z, z, dots)))
        return dots

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        z, first, second = ctx.saved_tensors
        total = z.new_zeros(z.shape)
        for ends in ((first, second), (second, first)):
            if torch.is_grad_enabled():  # for a second derivative
                total = total.index_add(0, ends[1], gradient[:, :, None] * z[ends[0]])
            else:
                kernels.add_by_heads(*map(array, (*ends, gradient, z, total)))
        return total, None, None


def fits_kernels(tensor: Tensor) -> bool:
    return tensor.is_cpu and tensor.dtype == torch.float32 and not torch.compiler.is_compiling()


def array(tensor: Tensor) -> kernels.Array:
    return tensor.detach().contiguous().numpy()


def check_bounds(index: Tensor, count: int) -> None:
    if index.is_cpu and not kernels.all_below(array(index), count):
        raise IndexError(f"edge_index names a node outside 0 to {count - 1}.")


def quick_dropout(x: Tensor, share: float) -> Tensor:
    """Dropout whose mask comes from a hash. torch's own draws take most of an epoch on a CPU."""
    if not (0 < share < 1 and fits_kernels(x) and x.layout == torch.strided and x.numel() < 2**32):
        return F.dropout(x, share)
    return _Dropout.apply(x, dropout_draw(share))


def dropout_draw(share: float) -> Draw:
    """From torch's generator, which a checkpoint rewinds when it recomputes."""
    first, second = torch.randint(2**32, (2,)).tolist()
    return first, second, float(share)


class _Dropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, draw: Draw) -> Tensor:
        ctx.draw, out = draw, x.new_empty(x.shape)
        kernels.drop(array(x).reshape(-1), *draw, out.numpy().reshape(-1))
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _Dropout.apply(gradient, ctx.draw), None
