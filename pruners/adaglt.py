"""Zhang et al., "Graph Lottery Ticket Automated" (AdaGLT), ICLR 2024.

Thresholds climb through one training, once a seed. Ours ranks each edge and weight by the last
step at which it was above its threshold, which gives a ticket of any sparsity. The authors thin
the graph more in deeper layers, which a ticket's one graph cannot show. Their edge scorer is 2,048
wide and ours 32, and ours has one score for both directions.
"""

import torch
from glt.pruners.joint import Joint, JointEdges, JointWeights, Scores, prunes_edges, prunes_weights
from glt.pruners.options import amount, whole
from torch import Tensor

import glt

SCORER_WIDTH = 32
SPREAD = 0.1  # of the edge scores, which is also the width of their soft step


class AdaGlt(Joint):
    def __init__(
        self,
        search_epochs: int = 400,
        climb: float = 0.01,
        edge_penalty: float = 5e-5,
        weight_penalty: float = 1e-3,
    ) -> None:
        self.search_epochs, self.climb = (
            whole("search_epochs", search_epochs),
            amount("climb", climb),
        )
        self.edge_penalty = amount("edge_penalty", edge_penalty)
        self.weight_penalty = amount("weight_penalty", weight_penalty)

    def find(self, state: glt.State) -> Scores:
        parts = prunes_edges(state), prunes_weights(state)

        def lifetimes(dense: glt.State) -> Scores:
            climbing = _Climbing(self, dense, *parts)
            dense.train(
                epochs=self.search_epochs, validate=False, on_step=climbing, soft_edges=parts[0]
            )
            return Scores(climbing.last.pop("", torch.empty(0)), climbing.last)

        return state.dense.once(("adaglt", parts, *vars(self).items()), lifetimes)


class _Climbing:
    """It learns the weights itself, and gives the model those that pass. "" names the edges."""

    def __init__(self, how: AdaGlt, dense: glt.State, edges: bool, weights: bool) -> None:
        self.how, self.steps = how, 0
        self.weights = dense.initial_weights if weights else {}
        self.scorer = _Scorer(dense) if edges else None
        self.thresholds = {
            k: torch.zeros(len(w), *[1] * (w.dim() - 1)) for k, w in self.weights.items()
        }
        learned = [*self.weights.values()]
        if self.scorer:
            self.thresholds[""] = torch.full((dense.num_nodes,), -1.5 * SPREAD)
            learned += self.scorer.parameters
        groups = (learned, dense.lr), ([*self.thresholds.values()], how.climb)
        self.adam = torch.optim.Adam(
            [{"params": [p.requires_grad_() for p in tensors], "lr": lr} for tensors, lr in groups],
            fused=True,
        )
        self.last: dict[str, Tensor] = {}
        self.passed = self._passing()

    def __call__(self, step: glt.TrainingStep) -> None:
        self.adam.zero_grad()
        for name, passed in self.passed.items():
            penalty = self.how.weight_penalty if name else self.how.edge_penalty
            (penalty * (-self.thresholds[name]).exp().sum()).backward()
            passed.backward(step.gradients[name] if name else step.edge_gradients)
        self.adam.step()
        self.passed = self._passing()
        for name, passed in self.passed.items():
            (step.weights[name] if name else step.edges).copy_(passed.detach())  # type: ignore[union-attr]

    @torch.enable_grad()
    def _passing(self) -> dict[str, Tensor]:
        self.steps += 1
        passed = {}
        for name, weight in self.weights.items():
            margin = weight.abs() - self.thresholds[name]
            slope = (2 - 4 * margin.detach().abs()).clamp_(min=0.4)
            passed[name] = weight * self._gate(name, margin, slope * margin)
        if self.scorer:
            score = self.scorer()
            margin = score - self.thresholds[""][self.scorer.edges].sum(dim=0)
            passed[""] = (1 + SPREAD * score) * self._gate("", margin, (margin / SPREAD).sigmoid())
        return passed

    def _gate(self, name: str, margin: Tensor, soft: Tensor) -> Tensor:
        """A step at 0, with the gradient of `soft`."""
        is_open, now = margin > 0, self.steps + margin.detach().clamp(-1, 1) / 2
        self.last[name] = now.where(is_open, self.last.get(name, now))
        return soft - soft.detach() + is_open


class _Scorer:
    """An MLP on the sum of an edge's two ends. Nodes of several types get a free vector each."""

    def __init__(self, dense: glt.State) -> None:
        x, self.edges = getattr(dense.data, "x", None), dense.edges
        x = (
            torch.sparse.spdiags(
                torch.ones(dense.num_nodes), torch.tensor([0]), (dense.num_nodes,) * 2
            )
            if x is None
            else x
        )
        self.x = x.float().reshape(len(x), -1) if x.layout == torch.strided else x
        if self.x.layout == torch.strided and self.x.count_nonzero() < self.x.numel() / 20:
            self.x = self.x.to_sparse()
        shapes = (self.x.size(1), SCORER_WIDTH), (SCORER_WIDTH,)
        self.parameters = [torch.randn(s, generator=dense.generator) / s[0] ** 0.5 for s in shapes]

    def __call__(self) -> Tensor:
        hidden = self.x @ self.parameters[0]
        ends = (hidden.index_select(0, mask) for mask in self.edges)
        score = torch.add(*ends).relu() @ self.parameters[1]
        return SPREAD * (score - score.mean()) / (score.var(correction=0) + 1e-12).sqrt()


class AdaGltEdges(AdaGlt, JointEdges):
    """The first to fall under learned thresholds, by an MLP's score of their ends."""

    stateless = True
    default_weight_pruner = "adaglt"


class AdaGltWeights(AdaGlt, JointWeights):
    """The first to fall under learned thresholds, one for each row."""

    stateless = True
