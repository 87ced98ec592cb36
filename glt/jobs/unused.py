"""Options that would have no effect in a job, which are refused rather than ignored."""

from collections.abc import Mapping
from typing import Any

from glt.errors import GltError
from glt.settings import Training
from glt.tasks.base import Task
from glt.training.user_training import UserTraining

# For each such option, why.
Unused = dict[str, str]
OF_ADAM = ("lr", "weight_decay")
# These ask for nothing, so nothing is lost.
NEUTRAL = {"edge_rate": 0, "weight_rate": 0, "graph_sparsity": 0, "weight_sparsity": 0}
NEUTRAL_WORDS = ("off", "none")


def unused_for(task: Task, training: Training) -> Unused:
    """Whatever the job."""
    dataset, unused = task.dataset, {}
    if not (training.fanout or task.holds_out_graphs):
        unused["batch_size"] = "a step takes the whole graph, unless fanout samples it"
    is_of_two = dataset.target == "class" and dataset.num_outputs == 2
    if not (is_of_two and training.metric == "average-precision"):
        unused["positive_class"] = "only the average-precision of two classes has one"
    if dataset.target != "regression":
        unused["target_scaling"] = "the task is not regression"
    if dataset.level == "link":
        unused["inductive"] = "held-out links are always absent"
        unused["unlabelled"] = "links need no labels"
    else:
        unused["embedding"] = "the task is not links"
        unused |= {"split_seed": "the data has its own split"} if dataset.own_split else {}
    if training.patience and training.patience >= training.epochs:
        unused["patience"] = f"a training has only {training.epochs} epochs"
    return unused


def unused_beside(user: UserTraining) -> Unused:
    """The options that the user's `fit` or optimiser replaces, unless a pruner trains too."""
    if user.fit:
        return dict.fromkeys(
            (*OF_ADAM, "epochs", "loss", "class_weight"), "fit does all the training"
        )
    return dict.fromkeys(OF_ADAM if user.optimizer else (), "your optimizer replaces Adam")


def given_in_vain(options: Mapping[str, Any], unused: Unused) -> list[str]:
    given = (key for key in unused if options.get(key) is not None and options[key] is not False)
    return [k for k in given if options[k] != NEUTRAL.get(k) and options[k] not in NEUTRAL_WORDS]


def refusal(option: str, unused: Unused) -> GltError:
    return GltError(f"{option} would have no effect, since {unused[option]}. Leave it out.")
