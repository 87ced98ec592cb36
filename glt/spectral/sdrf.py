"""Stochastic discrete Ricci flow (Topping, Di Giovanni, Chamberlain, Dong, Bronstein, ICLR 2022).

The balanced Forman curvature of an edge {i, j} is 0 at a leaf, and otherwise

    2/d_i + 2/d_j - 2 + 2 T / max(d) + T / min(d) + S / (γ max(d))

T counts its triangles. S counts the neighbours that lie on a square through the edge with no
diagonal, and γ is the most such squares on any one of them.
"""

import numpy as np
from scipy.sparse import csr_array

from glt.spectral.arrays import Floats, Ints, Pairs
from glt.spectral.graph import Graph
from glt.spectral.options import Rewiring
from glt.system.compiling import compiled


def sdrf(graph: Graph, options: Rewiring) -> None:
    rng = np.random.default_rng(options.seed)
    adjacency = adjacency_of(graph)
    curvature = curvatures(adjacency, graph.edges)
    for _ in range(options.edges):
        by_curvature = (graph.edges[row] for row in np.argsort(curvature, kind="stable"))
        draws = (draw_support(adjacency, i, j, options.temperature, rng) for i, j in by_curvature)
        pair = next(filter(None, draws))
        graph.add(np.array([pair], np.uint32))
        curvature = np.append(curvature, 0.0)
        adjacency = _update(graph, curvature)
        # An edge of positive curvature lies on a cycle, so deleting it splits nothing.
        if options.remove_above is not None and curvature.max() > options.remove_above:
            row = np.array([curvature.argmax()])
            graph.delete(row)
            curvature = np.delete(curvature, row)
            adjacency = _update(graph, curvature)


def adjacency_of(graph: Graph) -> csr_array:
    arcs = np.concatenate([graph.edges, graph.edges[:, ::-1]]).T.astype(np.int64)
    return csr_array((np.ones(arcs.shape[1], bool), tuple(arcs)), shape=(graph.num_nodes,) * 2)


def curvatures(adjacency: csr_array, edges: Pairs) -> Floats:
    return _curvatures(adjacency.indptr, adjacency.indices, edges)


def _update(graph: Graph, curvature: Floats) -> csr_array:
    """Recompute the edges that share a node or a square with the last flip."""
    adjacency, (a, b) = adjacency_of(graph), graph.edges.T
    u, v = graph.flips[-1][0]
    near_u, near_v = adjacency[[u, v]].toarray()
    stale = np.isin(graph.edges, (u, v)).any(axis=1) | near_u[a] & near_v[b] | near_u[b] & near_v[a]
    curvature[stale] = curvatures(adjacency, graph.edges[stale])
    return adjacency


@compiled()
def _forman(d_i: int, d_j: int, triangles: int, on_squares: int, most: int) -> float:
    low, high = min(d_i, d_j), max(d_i, d_j)
    if low == 1:
        return 0.0
    squares = on_squares / (most * high) if most else 0.0
    return 2 / d_i + 2 / d_j - 2 + 2 * triangles / high + triangles / low + squares


@compiled()
def _curvatures(starts: Ints, neighbours: Ints, edges: Pairs) -> Floats:
    curvature = np.empty(len(edges))
    side = np.full(len(starts), 0)  # 1 next to i alone, 2 next to j alone, 3 neither's own
    squares = np.full(len(starts), 0)
    for row in range(len(edges)):
        i, j = edges[row, 0], edges[row, 1]
        if starts[i + 1] - starts[i] > starts[j + 1] - starts[j]:
            i, j = j, i
        of_i, of_j = neighbours[starts[i] : starts[i + 1]], neighbours[starts[j] : starts[j + 1]]
        triangles, on_squares, most = 0, 0, 0
        for k in of_i:
            side[k] = 1
        for w in of_j:
            triangles += side[w]
            side[w] += 2
        side[i] = side[j] = 3
        for k in of_i:
            if side[k] == 1:
                for w in neighbours[starts[k] : starts[k + 1]]:
                    if side[w] == 2:
                        squares[k] += 1
                        squares[w] += 1
        for around in (of_i, of_j):
            for k in around:
                on_squares += squares[k] > 0
                most = max(most, squares[k])
                side[k] = squares[k] = 0
        curvature[row] = _forman(len(of_i), len(of_j), triangles, on_squares, most)
    return curvature


def draw_support(
    adjacency: csr_array, i: int, j: int, temperature: float, rng: np.random.Generator
) -> tuple[int, int] | None:
    """A non-edge between the neighbourhoods of i and j, by softmax of the curvature it gives ij."""
    of_i, of_j = adjacency[[i]].indices, adjacency[[j]].indices
    common = np.intersect1d(of_i, of_j)
    left, right = np.setdiff1d(of_i, [j, *common]), np.setdiff1d(of_j, [i, *common])
    links = adjacency[left][:, right]
    squares = np.concatenate([links.sum(axis=1), links.sum(axis=0)])
    on_squares, most = int(np.count_nonzero(squares)), int(squares.max(initial=0))
    d_i, d_j, around = len(of_i), len(of_j), np.concatenate([left, right])

    # Blocks of pairs that give the same curvature: two hubs have too many pairs to list.
    blocks = []
    # Joining a neighbour of one end to the other end makes a triangle, and spoils its squares.
    among_own = adjacency[around][:, around]
    on_left = np.arange(len(around)) < len(left)
    for k in range(len(around)):
        linked = among_own.indices[among_own.indptr[k] : among_own.indptr[k + 1]]
        rest = squares.copy()
        rest[linked[on_left[linked] != on_left[k]]] -= 1
        rest[k] = 0
        end, d = (j, (d_i, d_j + 1)) if on_left[k] else (i, (d_i + 1, d_j))
        value = _forman(*d, len(common) + 1, int(np.count_nonzero(rest)), int(rest.max()))
        blocks.append((around[k : k + 1], np.array([end]), 1, value))
    # Joining a neighbour of each end makes a square.
    r, c = squares[: len(left)], squares[len(left) :]
    rows, columns = links.nonzero()
    for a in np.unique(r).tolist():
        taken = np.bincount(c[columns[r[rows] == a]], minlength=most + 1)
        for b in np.unique(c).tolist():
            us, vs = left[r == a], right[c == b]
            new = (on_squares + (a == 0) + (b == 0), max(most, a + 1, b + 1))
            value = _forman(d_i, d_j, len(common), *new)
            blocks.append((us, vs, len(us) * len(vs) - taken[b], value))
    # Joining a common neighbour to any other changes nothing.
    value = _forman(d_i, d_j, len(common), on_squares, most)
    inside = (len(common) * (len(common) - 1) - adjacency[common][:, common].nnz) // 2
    blocks.append((common, common, inside, value))
    blocks.append(
        (common, around, len(common) * len(around) - adjacency[common][:, around].nnz, value)
    )

    blocks = [block for block in blocks if block[2]]
    if not blocks:
        return None
    free, values = np.array([block[2:] for block in blocks]).T
    weights = free * np.exp((values - values.max()) / temperature)
    us, vs, _, _ = blocks[rng.choice(len(blocks), p=weights / weights.sum())]
    while True:
        u, v = int(rng.choice(us)), int(rng.choice(vs))
        if u != v and not adjacency[u, v]:
            return u, v
