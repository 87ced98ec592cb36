"""Spielman and Srivastava, "Graph Sparsification by Effective Resistances", STOC 2008.

The resistances come from their random projections, with conjugate gradients as the solver. Ours
draws without replacement, once a seed, and does not reweight what it drew.
"""

import numpy as np
import scipy.sparse as sp
import torch
from glt.pruners.options import whole
from glt.pruners.pairs import adjacency, distinct_pairs, drawn_by
from scipy.sparse.csgraph import laplacian
from scipy.sparse.linalg import cg
from torch import Tensor

import glt

ACCURACY, MOST_ITERATIONS = 1e-3, 1000


def resistances(state: glt.State, projections: int) -> Tensor:
    """The mean squared voltage across each edge, under a random ±1 current along every edge."""
    pairs, pair = distinct_pairs(state)
    (u, v), nodes = pairs.numpy(), state.num_nodes
    matrix = sp.csr_array(laplacian(adjacency(state).astype(float)))
    preconditioner, total = sp.diags_array(1 / matrix.diagonal().clip(min=1)), np.zeros(len(u))
    for _ in range(projections):
        signs = 2.0 * torch.randint(2, (len(u),), generator=state.generator).numpy() - 1
        current = np.bincount(u, signs, nodes) - np.bincount(v, signs, nodes)
        voltage, _ = cg(matrix, current, rtol=ACCURACY, maxiter=MOST_ITERATIONS, M=preconditioner)
        total += (voltage[u] - voltage[v]) ** 2
    return torch.from_numpy(total / projections)[pair]


class Resistance(glt.ScorePruner):
    """Keeps a sample of the edges, drawn by their effective resistance."""

    stateless = True

    def __init__(self, projections: int = 32) -> None:
        self.projections = whole("projections", projections)

    def score(self, state: glt.State) -> Tensor:
        scores = state.dense.once(
            "resistance", lambda dense: drawn_by(resistances(dense, self.projections), dense)
        )
        return scores[state.edge_mask]
