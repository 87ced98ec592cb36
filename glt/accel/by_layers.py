"""Running each message-passing layer for only some targets, while the model runs as written.

On a sampled batch a layer skips the nodes that no later layer reads, and makes up for the
neighbours that were not drawn. On the whole graph it goes a chunk of targets at a time.
"""

import inspect
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Module
from torch_geometric import nn
from torch_geometric.data import Data
from torch_geometric.nn import MessagePassing

from glt.accel.deferred import is_pending, made, projected
from glt.accel.memo import Memo
from glt.accel.pattern import Pattern
from glt.accel.sparse_rows import SparseRows, take_rows
from glt.graphs.incoming import Blocks, Incoming

CHUNK = 2**17  # arcs whose messages may be made at once; a sparse product takes eight times that
ROW_COST = 16  # a target's share of a chunk, in arcs
PLAIN_SUMS = (nn.GINConv, nn.GINEConv, nn.GraphConv, nn.SAGEConv)
SUMS = ("add", "sum")

Rows = Callable[[int, int, Incoming], Tensor]  # a layer's outputs for a range of targets


class ByLayers:
    def __init__(self, model: Module, trims: bool, memo: Memo) -> None:
        self.trims, self.memo, self.chunk, self.calls = trims, memo, CHUNK, 0
        self.blocks: Blocks = cast(Blocks, None)
        for layer in model.modules():
            if isinstance(layer, MessagePassing):
                signature = inspect.signature(layer.forward)
                vars(layer)["forward"] = partial(self._forward, layer, layer.forward, signature)

    def begin(self, graph: Data, blocks: Any, factors: Callable[[Tensor], Tensor] | None) -> None:
        """`factors` gives the soft masks of some arcs."""
        self.graph, self.blocks, self.factors, self.calls = graph, blocks, factors, 0

    def _forward(self, layer: Any, forward: Any, signature: Any, *args: Any, **more: Any) -> Any:
        given: Any = signature.bind(*args, **more).arguments if self.blocks else {}
        x, arcs = (list(given.values()) + [None, None])[:2]
        if not (self.blocks and arcs is self.graph.edge_index and isinstance(x, Tensor)):
            return forward(*args, **more)
        self.calls += 1
        others, targets = dict(list(given.items())[2:]), self._targets(len(x))
        if _is_plain_gcn(layer, others, self.graph):
            return self._in_chunks(self._gcn(layer, x, others, targets), targets, 8 * self.chunk)
        if _is_plain_sage(layer, others):
            return self._in_chunks(self._sage(layer, x, targets), targets, 8 * self.chunk)
        takes_pairs = "tuple" in str(next(iter(signature.parameters.values()))).lower()
        rows = partial(self._as_written, layer, forward, takes_pairs, x, others)
        return self._in_chunks(rows, targets, self.chunk)

    def _targets(self, sources: int) -> int:
        """One hop less than the layer before gave."""
        reach = self.blocks.reach
        if not (self.trims and reach):
            return sources
        return reach[max(hop for hop, count in enumerate(reach) if hop and count == sources) - 1]

    def _in_chunks(self, rows: Rows, targets: int, arcs: int) -> Tensor:
        if self.blocks.nodes is not None:
            return rows(0, targets, self.blocks.incoming.of(0, targets))
        out = None
        for first, end in _chunks(self.blocks.incoming.starts, arcs):
            chunk = rows(first, end, self.blocks.incoming.of(first, end))
            out = chunk.new_empty(targets, *chunk.shape[1:]) if out is None else out
            out[first:end] = chunk
            self.memo.next_pass()
        return cast(Tensor, out)

    def _gcn(self, layer: Any, x: Tensor, others: dict[str, Any], targets: int) -> Rows:
        """Normalised by the whole pruned graph's degrees, which a batch does not show."""
        whole, weights = self.blocks.whole, others.get("edge_weight")
        known = whole.loops_and_roots if weights is None else whole.weighted_loops_and_roots
        loops, roots = (self._of_batch(part).to(layer.lin.weight) for part in known)
        inputs, project = _in_the_cheaper_order(x, layer.lin.weight, targets)

        def rows(first: int, end: int, block: Incoming) -> Tensor:
            values = roots[block.sources] * (block.sources != block.targets + first)
            values = values if weights is None else values * weights[block.arcs]
            total = self._sum(block, inputs, values) * self._undrawn(first, end, block)
            part = (loops[first:end] * roots[first:end])[:, None] * inputs[first:end]
            out = project(roots[first:end, None] * (total + part))
            return out if layer.bias is None else out + layer.bias

        return rows

    def _sage(self, layer: Any, x: Tensor, targets: int) -> Rows:
        inputs, project = _in_the_cheaper_order(x, layer.lin_l.weight, targets)

        def rows(first: int, end: int, block: Incoming) -> Tensor:
            out = project(
                self._sum(block, inputs, None) / block.starts.diff().clamp(min=1)[:, None]
            )
            out = out if layer.lin_l.bias is None else out + layer.lin_l.bias
            out = out + layer.lin_r(take_rows(x, slice(first, end))) if layer.root_weight else out
            return F.normalize(out) if layer.normalize else out

        return rows

    def _as_written(
        self,
        layer: Any,
        forward: Any,
        takes_pairs: bool,
        x: Tensor,
        others: dict[str, Any],
        first: int,
        end: int,
        block: Incoming,
    ) -> Tensor:
        """The layer itself, on the targets and their neighbours."""
        sources, count = block.sources, end - first
        if self.blocks.nodes is None:
            nodes, sources = self.blocks.whole.numbering.extend(torch.arange(first, end), sources)
            x = take_rows(x, nodes)
        per_arc = {
            name: value[block.arcs] if _has_rows(value, self.graph.num_edges) else value
            for name, value in others.items()
        }
        inputs = (x, take_rows(x, slice(count))) if takes_pairs else x
        share = self._undrawn(first, end, block)
        adds = type(layer) in PLAIN_SUMS and layer.aggr in SUMS and self.blocks.nodes is not None
        with layer.register_aggregate_forward_hook(
            lambda _, __, total: total * share if adds else None
        ):
            return made(forward(inputs, torch.stack([sources, block.targets]), **per_arc))[:count]

    def _sum(self, block: Incoming, rows: Tensor, values: Tensor | None) -> Tensor:
        if self.factors:
            values = self.factors(block.arcs) * (1 if values is None else values)
        return Pattern.of_csr(block.starts, block.sources, len(rows)).times(values, rows)

    def _undrawn(self, first: int, end: int, block: Incoming) -> Tensor:
        """What makes a sum over the drawn arcs an unbiased one over all."""
        degrees = self._of_batch(self.blocks.whole.degrees)[first:end].to(block.starts.device)
        return (degrees / block.starts.diff().clamp(min=1))[:, None]

    def _of_batch(self, of_whole: Tensor) -> Tensor:
        return of_whole if self.blocks.nodes is None else of_whole[self.blocks.nodes]


def _is_plain_gcn(layer: Any, others: dict[str, Any], graph: Data) -> bool:
    if type(layer) is not nn.GCNConv or layer.flow != "source_to_target":
        return False
    usual = layer.normalize and layer.add_self_loops and not layer.improved and layer.aggr in SUMS
    weights = others.get("edge_weight")
    return usual and (weights is None or weights is graph.get("edge_weight"))


def _is_plain_sage(layer: Any, others: dict[str, Any]) -> bool:
    if type(layer) is not nn.SAGEConv or layer.flow != "source_to_target":
        return False
    return layer.aggr == "mean" and not layer.project and not others.get("size")


def _in_the_cheaper_order(x: Tensor, weight: Tensor, targets: int) -> tuple[Tensor, Any]:
    """The rows to sum, and what is then left to do of `x @ weight.T`."""
    narrows = len(weight) < weight.size(1) and targets == len(x)
    if narrows or is_pending(x, SparseRows):
        return projected(x, weight.T), lambda total: total
    return made(x), lambda total: total @ weight.T


def _chunks(starts: Tensor, arcs: int) -> Iterator[tuple[int, int]]:
    cost = starts + ROW_COST * torch.arange(len(starts))
    firsts = torch.searchsorted(cost, torch.arange(0, int(cost[-1]), arcs))
    return pairwise(sorted({*firsts.tolist(), len(starts) - 1}))


def _has_rows(value: Any, count: int) -> bool:
    return isinstance(value, Tensor) and value.shape[:1] == (count,)
