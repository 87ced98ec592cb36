"""A connected graph that changes, and follows its eigenpair from flip to flip."""

import copy
from typing import Self

import numpy as np

from glt.spectral import solver
from glt.spectral.arrays import Floats, Ints, Pairs, degrees, without_rows
from glt.spectral.subspace import CAPACITY, Subspace, empty_subspace, record_flip

# Enough to choose a flip; reported gaps are solved precisely. The first makes the choices that an
# exact eigenvector would. The second makes nearly as good ones in about half the steps.
TOLERANCE, LARGE_TOLERANCE = 1e-3, 1e-2
LARGE = 100_000  # edges
FACTOR_LIFE = 60  # solver steps, about what a few factorisations cost


class Graph:
    """Keeps the solver's subspace and factor between flips, so a refresh takes a few steps."""

    def __init__(self, edges: Pairs, num_nodes: int) -> None:
        self.edges, self.num_nodes = edges, num_nodes
        self.degree = degrees(edges, num_nodes)
        self.flips: list[Pairs] = []
        self._space, self._size = empty_subspace(num_nodes), 0
        self._factor, self._age = solver.degree_factor(self.degree), 0
        self._push = solver.random_push(num_nodes, 0)
        self._eigenpair: tuple[float, Floats] | None = None

    @property
    def non_edges(self) -> int:
        return self.num_nodes * (self.num_nodes - 1) // 2 - len(self.edges)

    def add(self, pairs: Pairs) -> None:
        self.edges = np.concatenate([self.edges, pairs])
        self._record(pairs, 1.0)

    def delete(self, rows: Ints) -> None:
        """Delete rows of `edges` that leave the graph connected."""
        pairs = self.edges[rows]
        self.edges = without_rows(self.edges, rows)
        self._record(pairs, -1.0)

    def without(self, row: int) -> Self:
        """A copy with one edge deleted, which starts from all that is known of this graph."""
        trial = copy.copy(self)
        trial.degree, trial.flips, trial._push = self.degree.copy(), [], self._push.copy()
        trial._space = Subspace(*(array.copy() for array in self._space))
        trial.delete(np.array([row]))
        return trial

    def eigenpair(self) -> tuple[float, Floats]:
        """The gap, and y = D^-½ f for its unit eigenvector f."""
        tolerance = LARGE_TOLERANCE if len(self.edges) > LARGE else TOLERANCE
        return self._eigenpair or self._solve(tolerance)

    def precise_eigenpair(self) -> tuple[float, Floats]:
        """The same from a fresh start, as an old subspace may lack the new eigenvector."""
        self._forget()
        self._renew_factor()
        return self._solve(solver.PRECISE)

    def _record(self, pairs: Pairs, sign: float) -> None:
        self.flips.append(pairs)
        # At a wide gap eigenvalues crowd, and a flip can bring in one that the subspace lacks.
        crowded = self._eigenpair is not None and self._eigenpair[0] > solver.WIDE_GAP
        self._eigenpair = None
        if self._size == 0 or crowded or len(pairs) > CAPACITY:
            np.add.at(self.degree, pairs.ravel(), sign)
            self._forget()
            return
        for u, v in pairs.tolist():
            record_flip(self._space, self._size, self.degree, u, v, sign)
            # To first order, a flip moves every eigenvector along L⁺(e_u - e_v).
            self._push[u] += 1
            self._push[v] -= 1

    def _forget(self) -> None:
        self._size, self._push = 0, solver.random_push(self.num_nodes, 0)

    def _renew_factor(self) -> None:
        self._factor, self._age = solver.degree_factor(self.degree), 0

    def _solve(self, tolerance: float) -> tuple[float, Floats]:
        if self._age > FACTOR_LIFE:
            self._renew_factor()
        # A factor of an earlier graph gets one life to converge; then a new one takes over.
        for max_steps in (FACTOR_LIFE, solver.MAX_STEPS) if self._age else (solver.MAX_STEPS,):
            known = (self._space, self._size, self._factor, self._push)
            found = solver.iterate(self.edges, self.degree, *known, tolerance, max_steps)
            self._size, self._factor = found.size, found.factor
            if found.converged:
                break
            self._renew_factor()
        solver.require_convergence(found.converged)
        self._age += found.steps
        self._push = np.zeros(self.num_nodes)
        self._eigenpair = found.gap, found.y
        return self._eigenpair
