"""Where a compressed model decides otherwise than the reference, on the test items."""

from typing import Any

from torch import Tensor

from glt.tasks.base import Task
from glt.tickets.calibration import TOPS, count_alerts, thresholds_of

TOP_PAIRS = 100


def scores_in(task: Task, predictions: Tensor) -> Tensor | None:
    """What a user would put thresholds on: a column for each yes/no decision."""
    if task.takes_one_logit() and predictions.size(1) == 2:
        return predictions.diff()
    return predictions if task.dataset.target == "multilabel" else None


def agreement(task: Task, ours: Tensor, theirs: Tensor, their_val: Tensor) -> dict[str, Any]:
    """Pairs are the reference's figure and then ours. Thresholds are set on its validation."""
    y, found = task.labels("test_mask"), dict[str, Any]()
    if task.dataset.level == "link":
        top = max(1, min(TOP_PAIRS, len(y) // 10))
        best = [set(own.flatten().topk(top).indices.tolist()) for own in (ours, theirs)]
        return {"top": top, "top_shared": len(best[0] & best[1])}
    if task.dataset.target == "class":
        said = [own.argmax(dim=1) for own in (theirs, ours)]
        classes, counts = y.unique(return_counts=True)
        rarest, names = int(classes[counts.argmin()]), task.dataset.class_names
        found["flips"] = float((said[0] != said[1]).float().mean())
        found["rarest"] = names[rarest] if names else str(rarest)
        found["recalls"] = [float((own[y == rarest] == rarest).float().mean()) for own in said]
    elif task.dataset.target == "multilabel":
        found["flips"] = float(((ours > 0) != (theirs > 0)).float().mean())
    if (val := scores_in(task, their_val)) is not None:
        tests: list[Any] = [scores_in(task, own) for own in (theirs, ours)]
        alerts = [count_alerts(own, thresholds_of(val)).sum(dim=1).long().tolist() for own in tests]
        found["alerts"] = list(map(list, zip(TOPS, *alerts, strict=True)))
    return found
