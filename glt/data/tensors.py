"""Checking a graph's tensors, and the limits on their sizes."""

import numpy as np
import scipy.sparse
import torch
from torch import Tensor
from torch_geometric import EdgeIndex, Index
from torch_geometric.data import Data

from glt.errors import GltError
from glt.graphs.edges import sorted_without_repeats
from glt.graphs.features import SPARSE_FROM, blocks, from_scipy, stays_sparse
from glt.system.memory import empty_array

LIMITS = {
    "nodes": 50_000_000,
    "arcs": 500_000_000,
    "features": 10_000_000,
    "feature values": 2_000_000_000,
    "classes": 10_000,
    "categories": 1_000_000,
    "bytes": 20_000_000_000,
}


def check_limit(origin: object, what: str, count: int) -> None:
    if count > LIMITS[what]:
        raise GltError(
            f"{origin}: {count:,} {what} is past the limit of {LIMITS[what]:,}. "
            "Check for a wrong number, or use a part of the data."
        )


def tensor_of(data: Data, key: str, origin: str) -> Tensor:
    """`data[key]` as a plain dense CPU tensor, which may share memory with it."""
    value = data[key] if key in data else None  # noqa: SIM401  (Data has no `get`)
    if not isinstance(value, Tensor) or value.is_complex() or value.is_meta:
        found = "it is missing" if value is None else f"got {type(value).__name__}"
        raise GltError(f"{origin}: {key} must be a tensor of real numbers, but {found}.")
    if value.layout != torch.strided:
        check_limit(f"{origin}, {key}, made dense", "feature values", value.numel())
    return plain(value)


def plain(tensor: Tensor) -> Tensor:
    if isinstance(tensor, EdgeIndex | Index):
        tensor = tensor.as_tensor()
    return tensor.detach().cpu().to_dense()


def in_order(tensor: Tensor) -> Tensor:
    return tensor if tensor.is_sparse_csr else tensor.contiguous()


def refuse_any(bad: Tensor, values: Tensor, origin: str, key: str, problem: str) -> None:
    """Raise, naming the first place where `bad` is true."""
    if bad.any():
        place = [int(i) for i in torch.unravel_index(bad.byte().argmax(), bad.shape)]
        where = ", ".join(f"{axis} {i}" for axis, i in zip(("row", "column"), place, strict=False))
        raise GltError(f"{origin}, {key}, {where}: {values[tuple(place)].item()} {problem}")


def check_finite(values: Tensor, origin: str, key: str) -> None:
    parts = blocks(values) if values.dim() else [values]
    if not all(part.float().sum().isfinite() for part in parts):  # quick; a sum can also overflow
        problem = "is not a finite 32-bit number. Replace or remove it."
        refuse_any(~values.float().isfinite(), values, origin, key, problem)


def check_node_numbers(ends: Tensor, num_nodes: int, origin: str, key: str) -> None:
    is_whole = ends.numel() and not ends.is_floating_point()
    if is_whole and 0 <= int(ends.min()) <= int(ends.max()) < num_nodes:  # which copies nothing
        return
    problem = f"is not a node. The {num_nodes:,} nodes are numbered 0 to {num_nodes - 1}."
    unknown = (ends < 0) | (ends >= num_nodes) | (ends != ends.long())
    refuse_any(unknown, ends, origin, key, problem)


def count_nodes(data: Data, origin: str) -> int:
    """The edges are the last resort, because they miss a last node that has none."""
    if "x" in data:
        count = _rows(data.x) or len(torch.atleast_1d(tensor_of(data, "x", origin)))
    elif "num_nodes" in data:
        count = int(data.num_nodes)
    else:
        arcs = tensor_of(data, "edge_index", origin)
        check_finite(arcs, origin, "edge_index")
        count = int(arcs.max()) + 1 if arcs.numel() else 0
        count = max(count, _rows(data.y), _rows(data.batch), _rows(data.pos))
    check_limit(origin, "nodes", count)
    if count < 1:
        raise GltError(f"{origin}: the graph has no nodes.")
    return count


def _rows(value: object) -> int:
    return len(value) if isinstance(value, Tensor) and value.dim() else 0


def checked_arcs(data: Data, num_nodes: int, origin: str) -> Tensor:
    arcs = tensor_of(data, "edge_index", origin)
    if arcs.dim() != 2 or len(arcs) != 2:
        raise GltError(f"{origin}: edge_index must have shape [2, arcs], got {list(arcs.shape)}.")
    check_limit(origin, "arcs", arcs.size(1))
    check_node_numbers(arcs, num_nodes, origin, "edge_index")
    return arcs.long().contiguous()


def checked_features(data: Data, origin: str, may_be_sparse: bool = False) -> Tensor:
    """`x` as a matrix, still in its own type, so that scaling loses no precision."""
    if isinstance(data.x, Tensor):
        check_limit(origin, "features", data.x.shape[1:].numel())
    if may_be_sparse and (rows := _sparse_rows(data.x)) is not None:
        check_finite(rows.values(), origin, "the non-zeros of x")
        return rows
    x = tensor_of(data, "x", origin)
    if x.dim() not in (1, 2) or x.numel() == 0:
        raise GltError(f"{origin}: x must have shape [nodes, features], got {list(x.shape)}.")
    x = x.reshape(len(x), -1)
    check_finite(x, origin, "x")
    return x


def _sparse_rows(x: object) -> Tensor | None:
    """`x` in CSR form if it is large and mostly zeros, and otherwise None."""
    if not (isinstance(x, Tensor) and x.dim() == 2 and x.numel() >= SPARSE_FROM):
        return None
    x, wide = x.detach().cpu(), torch.double if x.dtype == torch.double else torch.float
    if x.layout != torch.strided:
        entries = x.to_sparse_coo().coalesce().to(wide)
        parts = (entries.values().numpy(), tuple(entries.indices().numpy()))
        matrix = scipy.sparse.csr_array(parts, shape=x.shape)
    elif x.is_floating_point() and stays_sparse(x.numel(), int(x.count_nonzero())):
        matrix = scipy.sparse.vstack([scipy.sparse.csr_array(b.to(wide)) for b in blocks(x)])
    else:
        return None
    return from_scipy(matrix) if stays_sparse(x.numel(), matrix.nnz) else None


def checked_arc_values(data: Data, key: str, num_arcs: int, origin: str) -> Tensor:
    """`edge_weight` or `edge_attr`. Whole-number attributes are categories, and stay so."""
    values = tensor_of(data, key, origin)
    weights = key == "edge_weight"
    if values.shape[:1] != (num_arcs,) or (weights and values.numel() != num_arcs):
        raise GltError(
            f"{origin}: {key} needs one entry for each of the {num_arcs:,} arcs, "
            f"but has shape {list(values.shape)}."
        )
    check_finite(values, origin, key)
    if weights:
        return values.float().flatten()
    return values.float() if values.is_floating_point() else values.long()


def arcs_of_pairs(pairs: Tensor, num_nodes: int, directed: bool) -> Tensor:
    """Sorted arcs without repeats from `[2, pairs]`, in both directions unless `directed`.

    PyG's `to_undirected` gives the same, in five times the memory.
    """
    ends = (pairs.long() if pairs.is_floating_point() else pairs).numpy()
    keys = ends[: 1 if directed else 2].astype(np.int64, order="C")
    keys *= num_nodes
    keys += ends[::-1][: len(keys)]
    keys = sorted_without_repeats(keys.reshape(-1))
    arcs = empty_array((2, len(keys)), np.int64)
    np.divmod(keys, num_nodes, out=tuple(arcs))
    return torch.from_numpy(arcs)
