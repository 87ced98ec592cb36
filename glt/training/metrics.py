"""Scores, and which tasks each one fits."""

import torch
from torch import Tensor

from glt.data.dataset import SPLITS, Dataset
from glt.errors import GltError

FITTING = {
    "class": ("accuracy", "roc-auc", "macro-f1", "average-precision"),
    "multilabel": ("average-precision", "roc-auc", "macro-f1"),
    "regression": ("mae",),
}
SKEWED_ABOVE = 0.8  # the larger class's share of the graphs


def default_metric(dataset: Dataset) -> str:
    if dataset.target == "class" and dataset.many_graphs:  # as TUDataset and LRGB are scored
        if dataset.level == "node":
            return "macro-f1"
        labels = dataset.data.y[dataset.data.train_mask[:, 0]]
        if labels.bincount().max() <= SKEWED_ABOVE * len(labels):
            return "accuracy"
    if dataset.target == "class" and dataset.num_outputs == 2:
        return "roc-auc"
    return FITTING[dataset.target][0]


def check_metric(metric: str, dataset: Dataset, seeds: list[int]) -> None:
    if metric not in FITTING[dataset.target]:
        raise GltError(
            f"The metric {metric} does not fit {dataset.name}, which has {dataset.target} "
            f"targets. Choose from: {', '.join(FITTING[dataset.target])}."
        )
    if dataset.target == "regression":
        return
    for seed in seeds:
        data = dataset.split(seed)
        for split in SPLITS:
            labels = data.y[data[split]]
            if (labels == labels[0]).all():
                raise GltError(
                    f"{split} of {dataset.name} (seed {seed}) holds one class only, so {metric} "
                    "would mean nothing. Give each split at least two classes."
                )


def sign_of(metric: str) -> int:
    """1 where a higher score is better, -1 for an error."""
    return -1 if metric == "mae" else 1


def score(metric: str, outputs: Tensor, y: Tensor) -> Tensor:
    """A float64 scalar. Accuracy and MAE stay on the outputs' device."""
    if metric == "accuracy":
        return (outputs.argmax(dim=1) == y).mean(dtype=torch.float64)
    if metric == "mae":
        return (outputs - y).abs().mean(dtype=torch.float64)
    if not outputs.isfinite().all():
        return outputs.new_tensor(torch.nan, dtype=torch.float64)
    value = _sklearn_score(metric, outputs.cpu().double(), y.cpu())
    return outputs.new_tensor(value, dtype=torch.float64)


def _sklearn_score(metric: str, outputs: Tensor, y: Tensor) -> float:
    from sklearn import metrics

    if metric == "macro-f1":
        predicted = outputs.argmax(dim=1) if y.dim() == 1 else outputs > 0
        return metrics.f1_score(y.numpy(), predicted.numpy(), average="macro", zero_division=0)
    if y.dim() == 1:
        classes = torch.arange(outputs.size(1))
        outputs, y = outputs.log_softmax(dim=1), y[:, None] == classes
        if len(classes) == 2:
            outputs, y = outputs[:, 1:] - outputs[:, :1], y[:, 1:]
    # A ranking is defined only for labels that occur both on and off.
    defined = (y != y[0]).any(dim=0)
    rank_score = metrics.roc_auc_score if metric == "roc-auc" else metrics.average_precision_score
    return rank_score(y[:, defined].numpy(), outputs[:, defined].numpy())
