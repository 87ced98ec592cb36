"""How many edges and weights each round of a search leaves."""

from collections.abc import Sequence
from typing import NamedTuple

from glt.graphs.masks import Masks
from glt.runs.config import Row
from glt.settings import Pruning

# A step of 1 removes half of what is left, and one of 1/8 removes 8%.
FIRST_STEP, LEAST_STEP = 1.0, 1 / 8


class FixedRates(NamedTuple):
    pruning: Pruning
    edges: int
    weights: int
    is_over: bool = False
    edges_by_round: Sequence[int] = ()  # in place of their rate

    def goal(self, round_: int) -> tuple[int, int]:
        edge_steps = self.pruning.rounds if self.pruning.prune_at_init else round_
        edges = round(self.edges * (1 - self.pruning.edge_rate) ** edge_steps)
        weights = round(self.weights * (1 - self.pruning.weight_rate) ** round_)
        return self.edges_by_round[round_] if self.edges_by_round else edges, weights

    def after(self, row: Row) -> "FixedRates":
        return self


class Adaptive:
    """Weights and edges take turns. A step that is not kept is taken back, and halved."""

    def __init__(self, left: dict[str, int], steps: list[tuple[str, float]]) -> None:
        self.left = left
        self.steps = [
            (axis, step)
            for axis, step in steps
            if step >= LEAST_STEP and self._after(axis, step) != left
        ]
        self.is_over = not self.steps

    def goal(self, round_: int) -> tuple[int, int]:
        left = self._after(*self.steps[0])
        return left["edges"], left["weights"]

    def after(self, row: Row) -> "Adaptive":
        (axis, step), *others = self.steps
        if row["kept"]:
            return Adaptive(self._after(axis, step), [*others, (axis, step)])
        return Adaptive(self.left, [*others, (axis, step / 2)])

    def _after(self, axis: str, step: float) -> dict[str, int]:
        return self.left | {axis: round(self.left[axis] * 0.5**step)}


def schedule_for(
    pruning: Pruning, dense: Masks, edges: Sequence[int] = ()
) -> FixedRates | Adaptive:
    if not pruning.adaptive:
        return FixedRates(pruning, dense.num_edges, dense.num_weights, edges_by_round=edges)
    rates = {"weights": pruning.weight_rate, "edges": pruning.edge_rate}
    steps = [(axis, FIRST_STEP) for axis, rate in rates.items() if rate]
    return Adaptive({"edges": dense.num_edges, "weights": dense.num_weights}, steps)
