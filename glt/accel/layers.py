"""Quicker stand-ins for a few steps of PyG's layers, set on the layers of one copy of a model.

They are objects, not closures, so that such a model can still be copied and pickled.
"""

from contextlib import suppress
from functools import cached_property, partial
from types import FunctionType
from typing import Any

import torch
from torch import Tensor
from torch._C import DisableTorchFunction
from torch._subclasses import FakeTensor
from torch.nn import EmbeddingBag, Module
from torch_geometric import nn
from torch_geometric.nn import MessagePassing
from torch_geometric.nn.aggr import MaxAggregation, MeanAggregation, SumAggregation
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import add_remaining_self_loops, add_self_loops, remove_self_loops
from torch_geometric.utils import softmax as stock_softmax

from glt.accel import attention  # noqa: F401, for its rules
from glt.accel.deferred import made
from glt.accel.memo import Memo
from glt.accel.messages import Gathered, largest, sum_over, summed
from glt.accel.optional import GRAPH_ONCE, PRODUCTS
from glt.accel.pattern import Pattern, first_order, unobserved
from glt.graphs import kernels
from glt.graphs.operations import array, check_bounds, fits_kernels

OF_THE_GRAPH = [gcn_norm, add_self_loops, add_remaining_self_loops, remove_self_loops]
# Their message is x_j, times any edge_weight, which spares them PyG's general bookkeeping.
WEIGHTED_COPIES: tuple[type, ...] = (
    nn.GCNConv,
    nn.GCN2Conv,
    nn.APPNP,
    nn.SGConv,
    nn.TAGConv,
    nn.LGConv,
)
WEIGHTED_COPIES += (nn.ARMAConv, nn.SAGEConv, nn.GINConv, nn.GraphConv, nn.ChebConv)
HOOKS = [
    f"_{step}_forward_{when}hooks"
    for step in ("propagate", "message", "aggregate")
    for when in ("pre_", "")
]
PLAIN = (Tensor, FakeTensor)  # which stands for one in torch.export
KNOWN_CODE = ("torch_geometric.nn.conv.", "glt.models.")


class Shared:
    """What the stand-ins of one model have in common."""

    def __init__(self, allowed: tuple[str, ...], traced_memo: Any = None) -> None:
        self.allowed, self.is_traced = allowed, traced_memo is not None
        self.memo: Memo = traced_memo or Memo()
        self.used: set[str] = set()

    @property
    def is_off(self) -> bool:
        """A compiler can follow only the traced forms, and they serve nothing else."""
        return torch.compiler.is_compiling() != self.is_traced


def stand_in(layer: Module, shared: Shared) -> None:
    attributes, kind = vars(layer), type(layer)
    if attributes.keys() & {"forward", "aggregate", "edge_update", "message"}:
        return
    if isinstance(layer, MessagePassing) or kind.__module__.startswith(KNOWN_CODE):
        attributes["forward"] = _Method(layer, "forward", shared)
    if kind is EmbeddingBag and PRODUCTS in shared.allowed:
        attributes["forward"] = partial(_sum_bags, layer, shared)
    if isinstance(layer, MessagePassing) and PRODUCTS in shared.allowed:
        attributes["_index_select"] = partial(_gather, layer, shared)
        attributes |= {name: _Method(layer, name, shared) for name in ("message", "edge_update")}
        is_usual = layer.aggregate.__func__ is MessagePassing.aggregate
        sums = type(layer.aggr_module) in (SumAggregation, MeanAggregation)
        if type(layer.aggr_module) is MaxAggregation and is_usual:
            attributes["aggregate"] = partial(_maximum, layer, shared)
        if sums and is_usual:
            attributes["aggregate"] = partial(_aggregate, layer, shared)
            if kind in WEIGHTED_COPIES and "propagate" not in attributes:
                attributes["propagate"] = partial(_propagate, layer, shared)


class _Method:
    """A layer's method. In PyG's code or ours, some functions that it calls are replaced."""

    def __init__(self, layer: Module, name: str, shared: Shared) -> None:
        self.layer, self.name, self.shared = layer, name, shared

    def __getstate__(self) -> dict[str, Any]:
        return {key: vars(self)[key] for key in ("layer", "name", "shared")}

    @property
    def __wrapped__(self) -> Any:  # for whoever asks for its signature
        return getattr(type(self.layer), self.name).__get__(self.layer)

    @cached_property
    def function(self) -> Any:
        stock, allowed = getattr(type(self.layer), self.name), self.shared.allowed
        if not (isinstance(stock, FunctionType) and stock.__module__.startswith(KNOWN_CODE)):
            return stock
        called = {name: stock.__globals__.get(name) for name in stock.__code__.co_names}
        equals: dict[Any, Any] = {stock_softmax: softmax} if PRODUCTS in allowed else {}
        if GRAPH_ONCE in allowed:
            marked = (f for f in called.values() if getattr(f, "of_the_graph", None) is True)
            equals |= {f: partial(_once, f, self.shared) for f in (*OF_THE_GRAPH, *marked)}
        names = {
            n: equals[f] for n, f in called.items() if isinstance(f, FunctionType) and f in equals
        }
        patched = FunctionType(
            stock.__code__, stock.__globals__ | names, None, stock.__defaults__, stock.__closure__
        )
        patched.__kwdefaults__ = stock.__kwdefaults__
        return patched

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        if self.shared.is_off:
            return getattr(type(self.layer), self.name)(self.layer, *args, **keywords)
        if self.name == "forward":
            self.shared.memo.enter(self.layer)
        result = self.function(self.layer, *args, **keywords)
        return result if self.name == "message" else made(result)


def _once(function: Any, shared: Shared, *args: Any, **keywords: Any) -> Any:
    tensors = [value for value in (*args, *keywords.values()) if isinstance(value, Tensor)]
    if not all(map(_is_fixed, tensors)) or not isinstance(args[0], Tensor):
        return function(*args, **keywords)
    shared.used.add(GRAPH_ONCE)
    return shared.memo(function, *args, **keywords)


def _is_fixed(tensor: Tensor) -> bool:
    """Arcs, or weights for them that are not being learned."""
    if type(tensor) not in PLAIN or tensor.layout != torch.strided or tensor.requires_grad:
        return False
    return tensor.dim() == 1 or not tensor.is_floating_point()


@unobserved
def _has_rows(layer: MessagePassing, values: Any, index: Any) -> bool:
    if type(index) not in PLAIN or not isinstance(values, Tensor):
        return False
    usual = values.dtype in (torch.float32, torch.float64) and values.layout == torch.strided
    return usual and values.dim() in (2, 3) and layer.node_dim % values.dim() == 0


def _gather(layer: MessagePassing, shared: Shared, rows: Tensor, index: Tensor) -> Tensor:
    if shared.is_off or not _has_rows(layer, rows, index):
        return MessagePassing._index_select(layer, rows, index)
    return Gathered(rows, index, None, shared.memo)


def _propagate(layer: Any, shared: Shared, edge_index: Any, **given: Any) -> Tensor:
    if shared.is_off or shared.is_traced:
        return type(layer).propagate(layer, edge_index, **given)
    x, weight = given["x"], given.get("edge_weight", given.get("norm"))
    x = x[0] if type(x) is tuple and x[0] is x[1] else x
    if (
        type(layer) is nn.ARMAConv and isinstance(x, Tensor) and x.dim() == 3
    ):  # a matrix for each of its stacks
        return torch.stack(
            [made(_propagate(layer, shared, edge_index, **given | {"x": m})) for m in x]
        )
    with DisableTorchFunction():
        plain = type(edge_index) is Tensor and edge_index.layout == torch.strided
        usual = plain and _has_rows(layer, x, edge_index) and x.dim() == 2 and not given.get("size")
        usual = usual and (
            weight is None or (weight.shape, weight.dtype) == (edge_index.shape[1:], x.dtype)
        )
        if usual and not (layer._explain or any(getattr(layer, hooks) for hooks in HOOKS)):
            pattern = shared.memo(_pattern, edge_index, x.size(0), layer.flow)
        else:
            pattern = None
    if pattern is None:
        return type(layer).propagate(layer, edge_index, **given)
    shared.used.add(PRODUCTS)
    return sum_over(x, pattern, weight, type(layer.aggr_module) is MeanAggregation)


def _pattern(arcs: Tensor, nodes: int, flow: str) -> Pattern:
    source, target = arcs if flow == "source_to_target" else arcs.flip(0)
    return Pattern(target, source, (nodes, nodes))


def _aggregate(
    layer: MessagePassing,
    shared: Shared,
    inputs: Tensor,
    index: Tensor,
    ptr: Any = None,
    dim_size: Any = None,
) -> Tensor:
    if shared.is_off or dim_size is None or not _has_rows(layer, inputs, index):
        return MessagePassing.aggregate(layer, made(inputs), index, ptr, dim_size)
    shared.used.add(PRODUCTS)
    mean = type(layer.aggr_module) is MeanAggregation
    return summed(inputs, index, dim_size, mean, shared.memo)


def _maximum(
    layer: MessagePassing,
    shared: Shared,
    inputs: Tensor,
    index: Tensor,
    ptr: Any = None,
    dim_size: Any = None,
) -> Tensor:
    is_usual = not shared.is_off and dim_size is not None and _has_rows(layer, inputs, index)
    if is_usual and (found := largest(inputs, index, dim_size, shared.memo)) is not None:
        shared.used.add(PRODUCTS)
        return found
    return MessagePassing.aggregate(layer, made(inputs), index, ptr, dim_size)


def _sum_bags(layer: Any, shared: Shared, *args: Any, **keywords: Any) -> Tensor:
    """torch's own backward pass sorts every index, and adds one row at a time."""
    options = layer.mode, layer.max_norm, layer.padding_idx, layer.scale_grad_by_freq, layer.sparse
    plain = options == ("sum", None, None, False, False) and len(args) == 1 and not keywords
    if shared.is_off or shared.is_traced or not (plain and args[0].dim() == 2):
        return EmbeddingBag.forward(layer, *args, **keywords)
    shared.used.add(PRODUCTS)
    (bags,) = args
    starts = torch.arange(len(bags) + 1, device=bags.device) * bags.size(1)
    with suppress(IndexError):  # torch says better which index is out of range
        return Pattern.of_csr(starts, bags.flatten(), len(layer.weight)).times(None, layer.weight)
    return EmbeddingBag.forward(layer, bags)


def softmax(
    src: Tensor, index: Any = None, ptr: Any = None, num_nodes: Any = None, dim: int = 0
) -> Tensor:
    src = made(src)
    plain = type(index) is Tensor and index.shape == src.shape[:1] and ptr is None and dim == 0
    if not (plain and num_nodes and src.numel() and fits_kernels(src)):
        return stock_softmax(src, index, ptr, num_nodes, dim)
    check_bounds(index, num_nodes)
    return _Softmax.apply(src.reshape(len(src), -1).squeeze(1), index, num_nodes).view_as(src)


class _Softmax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, index: Tensor, count: int) -> Tensor:
        ctx.size = count * logits.shape[1:].numel()
        y, groups = logits.new_empty(logits.shape), logits.new_full((ctx.size,), -torch.inf)
        kernels.less_the_largest(*map(array, (index, logits, groups, y)))
        kernels.divide_by_totals(*map(array, (index, y.exp_(), groups.zero_())))
        ctx.save_for_backward(index, y)
        return y

    @staticmethod
    @first_order
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        index, y = ctx.saved_tensors
        totals, out = y.new_zeros(ctx.size), torch.empty_like(y)
        kernels.softmax_gradient(*map(array, (index, y, gradient, totals, out)))
        return out, None, None
