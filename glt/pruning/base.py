"""What a pruner is."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from glt.errors import GltError
from glt.pruning.state import State
from glt.tasks.base import Task


class Pruner:
    """What edge and weight pruners may declare. A constructor's keywords are the options."""

    #: Set it in a class whose choice depends on `state` alone. For any other, a resumed search
    #: first calls the pruner again on the finished rounds, to rebuild what it remembered.
    stateless = False
    #: It learns from the labels of the graph that it prunes, so it cannot prune held-out graphs.
    needs_labels = False
    #: False makes the pruner's rate 0.
    removes = True
    #: It chooses among all edges or weights of the dense model, so pruned ones may return.
    regrows = False
    #: It trains or differentiates the model for itself, and so reads `lr`, `epochs` or the loss.
    trains = False
    #: It calls `state.learned_masks`, and so reads `s1` and `s2`.
    learns_masks = False

    def refusal(self, task: Task) -> str | None:
        """Why it cannot prune for this task, if it cannot."""
        if self.needs_labels and task.holds_out_graphs:
            return (
                "learns from the labels of the graph that it prunes, but the validation and test "
                f"graphs of {task.dataset.name} are pruned too, and their labels must stay unseen. "
                "Use guided, proxy, eldan, degree or random for the edges"
            )
        return None


class EdgePruner(Pruner, ABC):
    """Chooses edges to remove. To remove the lowest by a score, subclass `ScorePruner`."""

    default_weight_pruner = "ugs"
    #: It scores edges through masks on their messages, so a model with none is refused at once.
    needs_edge_gradients = False

    @abstractmethod
    def select(self, state: State, count: int) -> Tensor:
        """`count` distinct column numbers of `state.edges` to remove.

        If it `regrows`, they are of `state.dense.edges`, and are all that shall be absent.
        """


class ScorePruner(EdgePruner):
    """Removes the edges that score lowest.

    class LowDegreeFirst(glt.ScorePruner):
        def score(self, state):
            degree = state.edges.flatten().bincount(minlength=state.num_nodes)
            return degree[state.edges].sum(0)
    """

    @abstractmethod
    def score(self, state: State) -> Tensor:
        """One value per column of `state.edges`, or if it `regrows`, of `state.dense.edges`."""

    def select(self, state: State, count: int) -> Tensor:
        """The `count` edges that score lowest."""
        edges = (state.dense if self.regrows else state).num_edges
        scores = as_tensor(self, "score()", self.score(state), (edges,))
        if scores.isnan().any():
            raise broke_rule(self, "score() returned NaN. Give every edge a number")
        return lowest(scores, count, state.generator)


class WeightPruner(Pruner, ABC):
    """Scores the weights, of which the lowest are removed."""

    @abstractmethod
    def score(self, state: State) -> dict[str, Tensor]:
        """A tensor like each of `state.weight_masks`. The lowest survivors go, across layers."""


def lowest(scores: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """The indices of exactly `count` lowest scores. The generator breaks ties, not the position."""
    if count == 0:
        return torch.empty(0, dtype=torch.long)
    values = scores.numpy(force=True)
    threshold = np.partition(values, count - 1)[count - 1]
    below = torch.from_numpy(np.flatnonzero(values < threshold))
    tied = torch.from_numpy(np.flatnonzero(values == threshold))
    drawn = torch.randperm(len(tied), generator=generator)[: count - len(below)]
    return torch.cat([below, tied[drawn]])


def broke_rule(pruner: Pruner, what: str) -> GltError:
    return GltError(f"Pruner {type(pruner).__name__}: {what}.")


def as_tensor(pruner: Pruner, source: str, value: Any, shape: tuple[int, ...]) -> Tensor:
    """What a pruner returned, as a CPU tensor of the `shape` that it must have."""
    try:
        tensor = torch.as_tensor(value.copy() if isinstance(value, np.ndarray) else value)
    except (TypeError, ValueError, RuntimeError):
        raise broke_rule(pruner, f"{source} gave {type(value).__name__}, not a tensor") from None
    if tensor.shape != shape:
        raise broke_rule(
            pruner, f"{source} gave shape {list(tensor.shape)}, but must give {list(shape)}"
        )
    return tensor.detach().cpu()
