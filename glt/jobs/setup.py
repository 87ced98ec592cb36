"""The data, model, training settings and seeds that searches and evaluations both start from."""

import copy
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

from glt.accel.optional import SHORTCUTS, available
from glt.data.dataset import Dataset, digest_of
from glt.data.features import as_scaled
from glt.data.noise import with_noise
from glt.data.sources import is_read_by_glt, load_dataset
from glt.errors import GltError
from glt.graphs.attributes import (
    ARC,
    GIVEN_X,
    GRAPH,
    NODE,
    NUMBER,
    WHOLE,
    counted_by_arcs,
    keys_under,
)
from glt.graphs.typed import as_pyg
from glt.jobs.model_options import auto_chooses, recipes_for, with_sizes_as_settings
from glt.jobs.unused import Unused, unused_for
from glt.models.builtin import AUTO
from glt.models.calling import DATA, Call
from glt.models.recipes import YARDSTICK, Recipe
from glt.settings import OWN_PARTS, Reading, Training, checked_seeds, names_of, pick
from glt.system.fingerprints import (
    machine,
    module_fingerprint,
    names_in,
    portable_module_fingerprint,
)
from glt.tasks.base import Task
from glt.tasks.choice import task_for
from glt.tasks.samplers import WholeGraph
from glt.training.engine_choice import choose_engine, engine_named
from glt.training.fit_check import checked_fit
from glt.training.model_checks import check_fits_in_memory, check_node_order_is_free, check_repeats
from glt.training.model_source import WHO_TAKES_OPTIONS, ModelSource
from glt.training.model_spec import ModelSpec
from glt.training.shortcut_checks import safe_inside_fit, safe_layer_shortcuts, safe_shortcuts
from glt.training.trial import Trial
from glt.training.user_training import UserTraining, user_training

SETUP_OPTIONS = ["model", "model_options", "seeds", "data_root", *OWN_PARTS]
SETUP_OPTIONS += names_of(Reading, Training)
OF_A_RECIPE = ("hidden", "layers", "dropout", "embedding", "epochs", "lr", "weight_decay", "engine")
BATCH_SIZE, STEPS, FEWEST_EPOCHS = 1024, 500, 10


@dataclass(frozen=True)
class Setup:
    dataset: Dataset
    spec: ModelSpec  # of seed 0
    user: UserTraining
    config: dict[str, Any]  # the entries that every kind of job has
    options: Mapping[str, Any]  # as they were given

    @property
    def is_auto(self) -> bool:
        """Then `spec` only stands in for the models that will be chosen."""
        return self.config["model"] == AUTO

    @property
    def recipes(self) -> list[Recipe]:
        return recipes_for(self.task, self.options)

    def with_recipe(self, recipe: Recipe) -> "Setup":
        return set_up(self.dataset, {**self.options, **recipe})

    def for_seed(self, seed: int, run: Mapping[str, Any]) -> "Setup":
        """With the model that the `run` has chosen for this seed."""
        return self.with_recipe(run["chosen"][str(seed)]["recipe"]) if self.is_auto else self

    @property
    def task(self) -> Task:
        return self.spec.probe.whole

    @property
    def training(self) -> Training:
        return self.spec.settings

    @property
    def unused(self) -> Unused:
        return unused_for(self.task, self.training)

    @property
    def users_parts(self) -> dict[str, Any]:
        """The user's model and functions, by role."""
        parts = {role: part for role, part in self.user._asdict().items() if part is not None}
        return parts if self.spec.built_in else parts | {"model": self.spec.module}

    def trial(self, seed: int, run: Mapping[str, Any], dataset: Dataset | None = None) -> Trial:
        """One seed's trial, with the shortcuts and scaling of the `run` that it continues."""
        if self.is_auto:
            chosen = self.for_seed(seed, run)
            return chosen.trial(seed, chosen.config, dataset)
        task, user = task_for(as_scaled(dataset or self.dataset, run, seed), seed), self.user
        shortcuts = tuple(name for name in self.spec.shortcuts if name in run.get("shortcuts", ()))
        if user.fit:
            fit = checked_fit(user.fit, self._unpruned_graph)
            is_older = run.get("format_version", 3) < 3  # whose rounds ignored what `fit` returns
            user = user._replace(fit=partial(_without_result, fit) if is_older else fit)
        return Trial(self.spec.for_seed(task, seed).with_shortcuts(shortcuts), task, user)

    def _unpruned_graph(self) -> Any:
        raw_x = self.dataset.raw_x
        return as_pyg(copy.copy(self.dataset.data).update({} if raw_x is None else {"x": raw_x}))


def set_up(data: Any, options: Mapping[str, Any]) -> Setup:
    """Check the options first, since loading the data may take a while."""
    options = with_sizes_as_settings({k: v for k, v in options.items() if v is not None})
    reading, user = Reading(**pick(Reading, options)), user_training(options)
    given = pick(Training, {**options, "metric": None} if user.metric else options)
    seeds = checked_seeds(options.get("seeds", [0]))
    name = options.get("model", AUTO)
    is_auto = isinstance(name, str) and name.lower() == AUTO
    if is_auto and options.get("model_options"):
        raise GltError(f"auto takes no model_options. {WHO_TAKES_OPTIONS}")
    model = name
    if not isinstance(model, ModelSource):
        model = ModelSource("gcn" if is_auto else name, options.get("model_options"))
    model.check_options(given)
    if isinstance(data, Dataset):
        dataset = data
    else:
        # A user's model was written for the user's tensors, so those stay as they are.
        as_given = not model.built_in and not is_read_by_glt(data)
        how = replace(reading, features="raw") if as_given else reading
        dataset = load_dataset(data, data_root=options.get("data_root"), **vars(how))
    if options.get("noise") and dataset.false_edges is None:
        dataset = with_noise(dataset, options["noise"])
    if options.get("arcs"):
        dataset = replace(dataset, data=counted_by_arcs(dataset.data))
    task = task_for(dataset, seed=0)
    if is_auto and auto_chooses(dataset, options):
        return _set_up_auto(dataset, task, options)
    training = _resolve_training(given, model, user, task, seeds)
    if user.fit and dataset.level == "link":
        dataset = _with_non_edges_for(user.fit, dataset, task)
    spec = _checked_spec(model, task, training, user)
    config = {
        "dataset": dataset.name,
        "data_fingerprint": dataset.fingerprint,
        **reading.recorded,
        "model": model.name,
        **model.config,
        "model_fingerprint": None if model.built_in else module_fingerprint(spec.module),
        **asdict(training),
        "seeds": seeds,
        **user.config,
        **_inputs(dataset, spec.call),
        "shortcuts": list(spec.shortcuts),
    }
    has_new_nodes = training.inductive or task.holds_out_graphs
    if dataset.scalable and has_new_nodes and dataset.level != "link":
        config["scaled_without_held_out"] = True
    if user.fit and dataset.fit_non_edges:
        config["fit_non_edges"] = dataset.fit_non_edges
    portable = user.portable
    if not model.built_in:
        portable["model_fingerprint"] = portable_module_fingerprint(spec.module, model.given)
    if portable:
        config["portable"] = {"machine": machine(), **portable}
    return Setup(dataset, spec, user, config, options)


def _set_up_auto(dataset: Dataset, task: Task, options: Mapping[str, Any]) -> Setup:
    errors = []
    for recipe in recipes_for(task, options):
        try:
            setup = set_up(dataset, {**options, **recipe})
        except GltError as error:
            errors.append(error)
            continue
        if recipe != YARDSTICK:
            unsettled = {k: None for k in OF_A_RECIPE if options.get(k, AUTO) == AUTO}
            config = setup.config | unsettled | {"model": AUTO, "shortcuts": []}
            config.pop("model_options", None)
            return replace(setup, config=config, options=options)
    raise errors[0]


def _checked_spec(
    model: ModelSource, task: Task, training: Training, user: UserTraining
) -> ModelSpec:
    """Built, probed and checked, with the shortcuts that are safe for it."""
    spec = ModelSpec.create(model, task, training)
    _check_features(task, spec.call)
    if not model.built_in:
        check_repeats(spec)
        if training.fanout or (training.inductive and isinstance(spec.probe.sampler, WholeGraph)):
            check_node_order_is_free(spec)
    is_fused = not engine_named(training.engine).runs_the_module
    if not (training.as_written or is_fused):
        spec = spec.with_shortcuts(safe_shortcuts(spec))
        if user.fit:
            spec = spec.with_shortcuts(spec.shortcuts + safe_inside_fit(spec))
        if training.fanout:
            spec = spec.with_shortcuts(spec.shortcuts + safe_layer_shortcuts(spec))
    if not (training.fanout or user.fit or task.holds_out_graphs):
        # The fused engine holds about as much as the torch engine does with all the shortcuts.
        check_fits_in_memory(
            spec.with_shortcuts(SHORTCUTS) if is_fused and available("shortcuts") else spec
        )
    return spec


def _without_result(fit: Any, *args: Any) -> None:
    fit(*args)


def _with_non_edges_for(fit: Any, dataset: Dataset, task: Task) -> Dataset:
    """Give `fit` negatives on a drawn split if it reads their labels, and draws none itself."""
    names = names_in(fit)
    draws_its_own = {"negative_sampling", "neg_sampling", "neg_sampling_ratio"} & names
    if dataset.own_split or draws_its_own or not {"edge_label", "neg_edge_label_index"} & names:
        return dataset
    return replace(dataset, fit_non_edges=int(task.data.train_mask.sum()))


def _check_features(task: Task, call: Call) -> None:
    if task.dataset.featureless and "x" in call.inputs:
        for key in keys_under(task.data, NODE):
            name = key.removeprefix(NODE)
            if task.data[key].dim() == 2 and name not in call.inputs:
                raise GltError(
                    f"The data has no x, but its {name} could be the features. Name it x, or "
                    "remove it to train without features."
                )


def _inputs(dataset: Dataset, call: Call) -> dict[str, Any]:
    """What the model takes beyond what the data's own fingerprint covers."""
    taken = {
        key: value
        for key, value in dataset.data.to_dict().items()
        if key.startswith((ARC, NODE, GRAPH, WHOLE, NUMBER))
        and key != GIVEN_X
        and (DATA in call.inputs or key.partition(":")[2] in call.inputs)
    }
    config = {"inputs_fingerprint": digest_of(taken)} if taken else {}
    return config | ({"x_as_given": True} if call.x_as_given else {})


def _resolve_training(
    given: dict[str, Any], model: ModelSource, user: UserTraining, task: Task, seeds: list[int]
) -> Training:
    """The settings given, over the defaults for this task and model, with `auto` decided."""
    defaults = task.objective.defaults(task.dataset, given) | task.training_defaults(model.built_in)
    if user.loss or user.fit:  # which were written for the targets as they are
        defaults["target_scaling"] = "off"
    if "fanout" in given:
        defaults |= sampling_defaults(given, model, task, defaults.get("epochs", Training.epochs))
    settings = Training(**pick(Training, defaults | given))
    if user.fit and settings.target_scaling == "on":
        raise GltError("fit trains on the targets as they are. Scale them in the data instead.")
    task.objective.check(task.dataset, settings, seeds)
    negative = "edge_weight" in task.data and (task.data.edge_weight < 0).any()
    if negative and model.normalises:
        raise GltError(
            f"{model.name} takes the root of each node's total edge_weight, and some are negative. "
            "Make them 0 or more, or use another model."
        )
    return replace(settings, engine=choose_engine(model.built_in, task, settings, user))


def sampling_defaults(
    given: dict[str, Any], model: ModelSource, task: Task, epochs: int
) -> dict[str, Any]:
    """An epoch has many steps here, so fewer than the usual `epochs` are needed."""
    task.sampler_for(asked := Training(**given))
    hops, batch_size = len(asked.fanouts), given.get("batch_size", BATCH_SIZE)
    if given.get("layers", hops) != hops:
        raise GltError(
            f"fanout is {asked.fanout}, but needs a number for each of the {asked.layers} layers."
        )
    steps = math.ceil(int(task.data.train_mask.sum()) / batch_size)
    fewer = min(epochs, max(FEWEST_EPOCHS, math.ceil(STEPS / steps)))
    return {"batch_size": batch_size, "epochs": fewer, "layers": hops if model.built_in else None}
