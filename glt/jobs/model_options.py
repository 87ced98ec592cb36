"""What the options say of the model: whether `auto` chooses it, and among which recipes."""

from collections.abc import Mapping
from typing import Any

from glt.data.dataset import Dataset
from glt.errors import GltError
from glt.models.builtin import MODELS
from glt.models.recipes import DEEP, LABELS_FOR_DEPTH, Recipe
from glt.tasks.base import Task

KEEP_THE_GCN = ("demo", "Cora", "CiteSeer", "PubMed")  # by name, as UGS has them


def with_sizes_as_settings(options: dict[str, Any]) -> dict[str, Any]:
    """For gnn, `--model-option hidden=32` is `--hidden 32`."""
    own = options.get("model_options", {})
    if not isinstance(own, Mapping):
        raise GltError(f"model_options is {own!r}, but must map option names to values.")
    if not (isinstance(options.get("model"), str) and options["model"].lower() in MODELS):
        return options
    sizes = {key: own[key] for key in ("hidden", "layers", "dropout") if key in own}
    if twice := [key for key in sizes if options.get(key, sizes[key]) != sizes[key]]:
        raise GltError(f"{twice[0]} has one value, and another in model_options. Give only one.")
    return options | sizes | {"model_options": {k: v for k, v in own.items() if k not in sizes}}


def auto_chooses(dataset: Dataset, options: Mapping[str, Any]) -> bool:
    """Some options mean `gcn` where no model is named, and cannot go with `auto`."""
    of_gcn = [key for key in ("hidden", "layers", "fit", "checkpoint") if key in options]
    of_gcn += ["engine"] * (options.get("engine") == "sparse")
    if of_gcn and "model" in options:
        raise GltError(
            f"auto chooses a model and how to train it, so it cannot take {of_gcn[0]}. Leave that "
            "out, or name a model, such as gnn."
        )
    return "model" in options or not (of_gcn or dataset.published and dataset.name in KEEP_THE_GCN)


def recipes_for(task: Task, options: Mapping[str, Any]) -> list[Recipe]:
    """Without what the user has set. A sample has its own depth, and skews a batch norm."""
    bound, recipes = {*options, *("layers", "epochs") * ("fanout" in options)} - {"model"}, []
    has_few_labels = int(task.data.train_mask.sum()) < LABELS_FOR_DEPTH
    for recipe in (r for r in task.recipes if not (has_few_labels and r.get("layers", 0) >= DEEP)):
        recipe = {k: v for k, v in recipe.items() if k not in bound or k == "model_options"}
        if "fanout" in options and "model_options" in recipe:
            recipe["model_options"] = {"norm": "layer"} | recipe["model_options"]
        recipes += [recipe] * (recipe not in recipes)
    return recipes
