"""Guided pruning: a teacher labels every node, so every edge and weight gets a signal.

With few labels, most edges get no gradient from the training loss, and UGS ranks them by noise.
With many, or where the outputs are not one graph's classes, the dense model's own output teaches.
"""

import math
import warnings
from collections.abc import Callable
from typing import NamedTuple

import torch
from glt.pruners.dspar import DSpar
from glt.pruners.student import survivors
from glt.pruners.teacher import sampled, standardised, teach
from scipy.stats import rankdata
from torch import Tensor

import glt

DOUBTED_SHARE, DOUBTED_WEIGHT = 1.5, 0.2
GROUPS = 3
FEW_LABELS, TRIAL_SPARSITY = 0.2, 0.8  # shares of the nodes, and of the edges
FEW_WEIGHTS, LONGER, LESS_DECAY = 0.05, 2.5, 0.1
CLEARLY_BETTER = 0.01
LR, DECAY = 0.05, 5e-5

Gradient = Callable[[Tensor], Tensor]


class Ranking(NamedTuple):
    by_labels: bool  # the teacher's; or else by the dense model's outputs
    with_degrees: bool = False


def _relies_on_a_teacher(state: glt.State) -> bool:
    """With few labels it knows more than the dense model. A sampled graph can afford no trials."""
    if not state.classifies_nodes:
        return False
    return state.sampled or bool(state.labels.train_mask.float().mean() < FEW_LABELS)


def _targets(state: glt.State) -> Tensor:
    return state.dense.once("teacher", teach)


def _distance(state: glt.State) -> Callable[..., Tensor]:
    return state.distance_to(state.dense.once("dense outputs", glt.State.predict))


class GuidedEdges(glt.EdgePruner):
    """The edges that least help the ticket to agree with a teacher.

    An edge that already makes its nodes right has little gradient left. So each step turns the
    weakest edges down, and scores all again: those that are missed earn their way back.
    """

    stateless = trains = True
    needs_edge_gradients = True
    default_weight_pruner = "guided"

    def __init__(self, steps: int = 18, anchor: float = 10.0) -> None:
        if not (isinstance(steps, int) and steps >= 1 and anchor >= 0):
            raise ValueError("steps must be a whole number of 1 or more, and anchor 0 or more")
        self.steps, self.anchor = steps, anchor

    def select(self, state: glt.State, count: int) -> Tensor:
        ranking = state.dense.once(("guided ranking", self.steps, self.anchor), self._best_ranking)
        score = self._score(state, count, ranking.by_labels)
        return _lowest(state, score, count, ranking.with_degrees)

    def _best_ranking(self, dense: glt.State) -> Ranking:
        """With many labels, each ranking gets one trial, and validation chooses."""
        if not dense.classifies_nodes:
            return Ranking(by_labels=False)
        if _relies_on_a_teacher(dense):
            return Ranking(_labels_guide_edges(dense))
        count, val_scores = int(TRIAL_SPARSITY * dense.num_edges), {}
        for by_labels in (False, True) if dense.labels.y.max() > 1 else (False,):
            score = self._score(dense, count, by_labels)
            for with_degrees in (False, True):
                gone = _lowest(dense, score, count, with_degrees)
                keep = dense.edge_mask.index_fill(0, gone, False)
                outputs = dense.predict(dense.train(keep=keep), keep=keep)
                val_scores[Ranking(by_labels, with_degrees)] = dense.val_score(outputs)
        return max(val_scores, key=lambda ranking: dense.sign * val_scores[ranking])

    def _score(self, state: glt.State, count: int, by_labels: bool) -> Tensor:
        # While most edges remain there is slack, and a few steps are enough.
        sparsity = 1 - (state.num_edges - count) / state.dense.num_edges
        # Sampled batches already leave most edges out, and more steps validate no better there.
        steps = 1 if state.sampled else math.ceil(self.steps * max(sparsity, 0.25))
        if by_labels:
            gradient_at, score = _by_the_teachers_labels(state, self.anchor * steps)
        else:
            gradient_at, score = _by_the_dense_outputs(state)
        doubts = min(state.num_edges, round(DOUBTED_SHARE * count))
        for _ in range(steps - 1):
            doubted = glt.lowest(score, doubts, state.generator)
            score -= gradient_at(torch.ones(len(score)).index_fill_(0, doubted, DOUBTED_WEIGHT))
        return score


def _lowest(state: glt.State, score: Tensor, count: int, with_degrees: bool) -> Tensor:
    """A gradient weighs one edge at a time. DSpar's draw also keeps what a node's degree tells."""
    if with_degrees:
        score = torch.from_numpy(rankdata(score.numpy()) + rankdata(DSpar().score(state).numpy()))
    return glt.lowest(score, count, state.generator)


def _labels_guide_edges(dense: glt.State) -> bool:
    """Two classes are judged by a ranking, which labels lose, so they must be clearly better."""
    targets = _targets(dense)
    if targets.size(1) > 2:
        return True
    gain = dense.val_score(targets.clamp(min=1e-30).log()) - dense.val_score(dense.predict())
    return gain > CLEARLY_BETTER


def _by_the_teachers_labels(state: glt.State, anchor: float) -> tuple[Gradient, Tensor]:
    targets = _targets(state)

    def loss(logits: Tensor, rows: Tensor) -> Tensor:
        return -(targets[rows] * standardised(logits).log_softmax(dim=1)).sum()

    teaches = state.once("edges that teach", _teaches)
    gradient_at = state.edge_gradients(loss, by_rows=True)
    score = gradient_at(torch.ones(state.num_edges)).neg_()
    return gradient_at, score.add_(teaches * (anchor * float(score.abs().numpy().mean())))


def _teaches(state: glt.State) -> Tensor:
    """Gradients miss one use of an edge: joining a training node to another of its class gives
    the ticket, which sees only the training labels, one more example to learn from.
    """
    classes = _targets(state).argmax(dim=1).short()[state.edges]
    return state.labels.train_mask[state.edges].any(dim=0) & (classes[0] == classes[1])


def _by_the_dense_outputs(state: glt.State) -> tuple[Gradient, Tensor]:
    """A model that agrees with its teacher has no gradient, so each edge is first doubted once."""
    gradient_at = state.edge_gradients(_distance(state), by_rows=True)
    group = torch.randperm(state.num_edges, generator=state.generator) % GROUPS
    each = (group == number for number in range(GROUPS))
    missed = [-gradient_at(torch.where(doubted, DOUBTED_WEIGHT, 1.0)) * doubted for doubted in each]
    return gradient_at, GROUPS * torch.stack(missed).sum(dim=0)


class GuidedWeights(glt.WeightPruner):
    """The weights that a student, tuned from the ticket to follow a teacher, needs least."""

    stateless = trains = True

    def __init__(
        self, student_epochs: int = 16, student_lr: float = LR, student_decay: float = DECAY
    ) -> None:
        whole = isinstance(student_epochs, int) and student_epochs >= 1
        if not (whole and student_lr > 0 and student_decay >= 0):
            raise ValueError(
                "the student needs 1 or more epochs, lr above 0 and decay of 0 or more"
            )
        self.epochs, self.lr, self.decay = student_epochs, student_lr, student_decay

    def score(self, state: glt.State) -> dict[str, Tensor]:
        if not _relies_on_a_teacher(state):
            if (self.lr, self.decay) != (LR, DECAY):
                message = "student_lr and student_decay act only on nodes with few labels."
                warnings.warn(f"{message} Here the student has the search's own.", stacklevel=1)
            epochs = min(round(self.epochs * LONGER), state.epochs)
            alive = survivors(state, _distance(state), epochs)
            return {name: mask.float() for name, mask in alive.items()}
        # Few weights are quick to tune, and the choice among them matters most.
        few = state.weights_left < FEW_WEIGHTS * state.dense.weights_left
        student = self._student(state.with_masks(state.next_edge_mask) if few else state, few)
        scores = {}
        for name, weight in state.weights.items():
            # The ticket will learn its own sign again, so a weight that is flipped does harm.
            worth = student[name] * weight.sign()
            if few:  # and one that the labels hardly move will stay small
                usual = (
                    weight[state.weight_masks[name]].abs().median().nan_to_num().clamp(min=1e-12)
                )
                worth *= (weight.abs() / usual).clamp(max=1).sqrt()
            scores[name] = _discounted(worth)
        return scores

    def _student(self, state: glt.State, few: bool) -> dict[str, Tensor]:
        return state.train(
            sampled(_targets(state), state),
            lr=state.lr if state.sampled else self.lr,
            start=state.weights,
            epochs=round(self.epochs * LONGER) if few else self.epochs,
            weight_decay=self.decay * LESS_DECAY if few else self.decay,
            validate=False,
        )


def _discounted(worth: Tensor) -> Tensor:
    """worth·√(its share among the larger weights that read the same input), after LAMP.

    A feature's best weight then outranks the tenth copy of a stronger feature's.
    """
    ranked, order = worth.sort(dim=0, descending=True, stable=True)
    share = ranked.abs() / (ranked.clamp(min=0).cumsum(dim=0) + 1e-9)
    return torch.empty_like(worth).scatter_(0, order, ranked * share.sqrt())
