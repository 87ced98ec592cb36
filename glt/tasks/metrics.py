"""The scores. Each takes outputs and labels, and skips a label that is NaN."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor


def sign_of(metric: str) -> int:
    """1 where a higher score is better, -1 for an error."""
    return -1 if metric == "mae" else 1


def score(
    metric: str, outputs: Tensor, y: Tensor, positive_class: int = 1, quick: bool = False
) -> Tensor:
    """A float64 scalar. With `quick`, ROC-AUC is scikit-learn's only up to rounding."""
    if metric == "accuracy":
        return (outputs.argmax(dim=1) == y).mean(dtype=torch.float64)
    if metric == "mae":
        missing = y.isnan()
        return (outputs - y).abs().masked_fill(missing, 0).sum(dtype=torch.float64) / (
            ~missing
        ).sum()
    if not outputs.isfinite().all():
        return outputs.new_tensor(torch.nan, dtype=torch.float64)
    if metric == "mrr":
        return _ranks(outputs, y).reciprocal().mean()
    if metric.startswith("hits@"):
        return _hits(outputs, y, int(metric.removeprefix("hits@")))
    value = _sklearn_score(metric, outputs.cpu().double(), y.cpu(), positive_class, quick)
    return outputs.new_tensor(value, dtype=torch.float64)


def _hits(outputs: Tensor, y: Tensor, top: int) -> Tensor:
    """As OGB counts them: a positive that ties with the `top`-th negative is no hit."""
    positives, negatives = outputs[y == 1], outputs[y == 0]
    bar = negatives.topk(top).values[-1] if len(negatives) >= top else -torch.inf
    return (positives > bar).mean(dtype=torch.float64)


def _ranks(outputs: Tensor, y: Tensor) -> Tensor:
    """The rank of each positive among all the negatives, from 1. Ties take their mean rank."""
    positives, negatives = outputs[y == 1], outputs[y == 0].sort().values
    below, not_above = (torch.searchsorted(negatives, positives, right=r) for r in (False, True))
    return 1 + len(negatives) - (below + not_above).double() / 2


def _sklearn_score(
    metric: str, outputs: Tensor, y: Tensor, positive_class: int, quick: bool
) -> float:
    from sklearn import metrics

    if metric == "macro-f1" and y.dim() == 1:
        predicted = outputs.argmax(dim=1).numpy()
        return metrics.f1_score(y.numpy(), predicted, average="macro", zero_division=0)
    if metric == "macro-f1":
        return _mean_over_columns(
            lambda truth, said: metrics.f1_score(truth, said > 0, zero_division=0), outputs, y
        )
    if y.dim() == 1:
        classes = torch.arange(outputs.size(1))
        outputs, y = outputs.log_softmax(dim=1), (y[:, None] == classes).float()
        if len(classes) == 2:
            outputs = outputs[:, [positive_class]] - outputs[:, [1 - positive_class]]
            y = y[:, [positive_class]]
    # A ranking is defined only for labels that occur both on and off.
    defined = (y == 0).any(dim=0) & (y == 1).any(dim=0)
    auc = _quick_auc if quick else metrics.roc_auc_score
    rank_score = auc if metric == "roc-auc" else metrics.average_precision_score
    return _mean_over_columns(rank_score, outputs[:, defined], y[:, defined])


def _quick_auc(truth: np.ndarray, said: np.ndarray) -> float:
    """From the ranks, without the millisecond that scikit-learn spends on checks."""
    ranks = _ranks(torch.from_numpy(said), torch.from_numpy(truth))
    return 1 - float(ranks.mean() - 1) / int((truth == 0).sum())


def _mean_over_columns(measure: Callable[..., float], outputs: Tensor, y: Tensor) -> float:
    columns = zip(y.T.numpy(), outputs.T.numpy(), ~y.T.isnan().numpy(), strict=True)
    scores = [measure(truth[known], said[known]) for truth, said, known in columns if known.any()]
    return float(np.mean(scores)) if scores else np.nan
