"""The guided pruners' teacher: a class distribution for every node, better than the dense run's.

Validation labels only choose between candidates (a graph, a smoothing, an epoch).
"""

from contextlib import suppress

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.nn.functional import one_hot

import glt

SMOOTHINGS = (0.0, 0.5, 0.8)  # 0 is for graphs whose neighbours differ in class
SMOOTHING_STEPS, SAMPLED_SMOOTHING_STEPS = 10, 3
GENERATIONS, GENERATION_EPOCHS = 4, 25
LOGIT_SPREAD = 2.0
SAMPLED_NODES = 3000


def standardised(logits: Tensor) -> Tensor:
    """Logits at a fixed spread. An early best epoch leaves them flat, and a late one saturated."""
    # In NumPy, whose sums do not depend on the number of threads.
    values = logits.numpy(force=True)
    spread = float((values - values.mean(axis=1, keepdims=True)).std())
    return logits * (LOGIT_SPREAD / max(spread, 1e-12))


def sampled(targets: Tensor, state: glt.State) -> Tensor:
    """Targets on a sample of a large graph's nodes, which tells as much and costs less."""
    size = max(SAMPLED_NODES, int((state.labels.train_mask | state.labels.val_mask).sum()))
    left_out = torch.randperm(len(targets), generator=state.generator)[size:]
    return targets.index_fill(0, left_out, 0)


def teach(dense: glt.State) -> Tensor:
    """[nodes, classes]: start from the dense run, smooth, and self-train on the result.

    A graph that is trained on samples has labels enough, and is spared the self-training.
    """
    keep, beliefs = _first_beliefs(dense)
    smoother = _Smoother(dense)
    candidates, pupils = [smoother.best(beliefs)], []
    epochs = min(GENERATION_EPOCHS, dense.epochs)
    for _ in range(0 if dense.sampled else GENERATIONS):
        targets = one_hot(candidates[-1].argmax(dim=1), beliefs.size(1)).float()
        pupil = dense.train(sampled(targets, dense), keep=keep, epochs=epochs)
        pupils.append(_beliefs(dense.predict(pupil, keep=keep)))
        candidates.append(smoother.best(sum(pupils[1:], pupils[0]) / len(pupils)))
    sharpened = max(reversed(candidates), key=smoother.quality).square_()
    return sharpened.div_(sharpened.sum(dim=1, keepdim=True))


def _beliefs(logits: Tensor) -> Tensor:
    return standardised(logits).softmax(dim=1)


def _first_beliefs(dense: glt.State) -> tuple[Tensor, Tensor]:
    """Of the dense run or of one with no edges, whichever validates better, and its edges."""
    every_edge = torch.ones(dense.num_edges, dtype=torch.bool)
    graphs = [(every_edge, dense.predict())]
    with suppress(glt.GltError):  # a model may be unable to run without edges
        graphs.append((~every_edge, dense.predict(dense.train(keep=~every_edge), keep=~every_edge)))
    keep, logits = max(graphs, key=lambda candidate: dense.val_score(candidate[1]))
    return keep, _beliefs(logits)


class _Smoother:
    def __init__(self, dense: glt.State) -> None:
        self.dense, self.is_train = dense, dense.labels.train_mask
        self.adjacency = _normalised_adjacency(dense)
        self.steps = SAMPLED_SMOOTHING_STEPS if dense.sampled else SMOOTHING_STEPS

    def best(self, beliefs: Tensor) -> Tensor:
        return max((self._smoothed(beliefs, alpha) for alpha in SMOOTHINGS), key=self.quality)

    def quality(self, beliefs: Tensor) -> float:
        return self.dense.val_score(beliefs.clamp(min=1e-30).log_())

    def _smoothed(self, beliefs: Tensor, alpha: float) -> Tensor:
        """Z ← α·ÂZ + (1 − α)·P, with the training nodes held at their labels."""
        truth = one_hot(self.dense.labels.y[self.is_train], beliefs.size(1)).float()
        z = beliefs.index_put((self.is_train,), truth)
        for _ in range(self.steps if alpha else 0):
            z = torch.from_numpy(self.adjacency @ z.numpy()).mul_(alpha)
            z += (1 - alpha) * beliefs
            z[self.is_train] = truth
        return z.div_(z.sum(dim=1, keepdim=True))


def _normalised_adjacency(state: glt.State) -> sp.csr_array:
    """In 32 bits throughout, for a large graph's sake."""
    nodes, (u, v) = state.num_nodes, state.dense.edges.int().numpy()
    sizes = np.bincount(u, minlength=nodes)
    roots = (sizes + np.bincount(v, minlength=nodes) + 1.0) ** -0.5
    values = np.multiply(roots[u], roots[v], out=np.empty(len(u), np.float32))
    half = sp.csr_array((values, v, np.append(0, sizes.cumsum()).astype(np.int32)), (nodes, nodes))
    return half + (half.T + sp.diags_array((roots * roots).astype(np.float32)))
