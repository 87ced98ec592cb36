"""The baselines of the rewiring benchmarks, in stock SciPy. Edges are [2, m], each given once."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import LinearOperator, eigsh, splu

SHIFT = -1e-6


def _one_way(edges: np.ndarray, nodes: int) -> sparse.csr_array:
    return sparse.csr_array((np.ones(edges.shape[1]), edges), shape=(nodes, nodes))


def _normalised(edges: np.ndarray, nodes: int) -> sparse.csr_array:
    arcs = np.hstack([edges, edges[::-1]])
    root = np.sqrt(np.bincount(arcs[0]))
    return sparse.csr_array((1 / root[arcs].prod(0), arcs), shape=(nodes, nodes))


def proxy_delete(edges: np.ndarray, count: int) -> np.ndarray:
    """The paper's ProxyDelete on the largest component, with one Lanczos solve a deletion."""
    labels = connected_components(_one_way(edges, edges.max() + 1), directed=False)[1]
    inside = labels == np.bincount(labels).argmax()
    edges, nodes = (np.cumsum(inside) - 1)[edges[:, inside[edges[0]]]], inside.sum()
    start = np.random.default_rng(0).normal(size=nodes)
    known_bridge = np.zeros(edges.shape[1], bool)
    for _ in range(count):
        (second, _), vectors = eigsh(_normalised(edges, nodes), 2, which="LA", v0=start)
        ends = vectors[edges, 0]
        order = np.argsort((ends[0] - ends[1]) ** 2 - (1 - second) * (ends**2).sum(0))
        for column in order[~known_bridge[order]]:
            rest = np.delete(edges, column, axis=1)
            if connected_components(_one_way(rest, nodes), False, return_labels=False) == 1:
                edges, known_bridge = rest, np.delete(known_bridge, column)
                break
            known_bridge[column] = True
    return edges


def shift_invert_gap(edges: np.ndarray, nodes: int, tuned: bool) -> float:
    """One cold solve. `tuned` tells the LU factorisation that the matrix is symmetric."""
    laplacian = (sparse.eye_array(nodes) - _normalised(edges, nodes)).tocsc()
    inverse = None
    if tuned:
        shifted = (laplacian - SHIFT * sparse.eye_array(nodes)).tocsc()
        factor = splu(shifted, "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
        inverse = LinearOperator(laplacian.shape, factor.solve)
    return eigsh(laplacian, 2, sigma=SHIFT, OPinv=inverse)[0].max()
