"""The data, model, training settings and seeds that searches and evaluations both start from."""

import copy
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from os import PathLike
from typing import Any

from torch.nn import Module

from glt.data.dataset import Dataset, digest_of
from glt.data.rescaling import as_scaled
from glt.data.sources import load_dataset
from glt.engines.base import Model
from glt.engines.choice import ENGINES, choose_engine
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
from glt.jobs.sampling_defaults import sampling_defaults
from glt.jobs.unused import Unused, unused_for
from glt.models.builtin import MODELS
from glt.models.calling import DATA, Call
from glt.models.messages import UnscorableEdges
from glt.plugins.callables import names_in
from glt.plugins.fingerprints import machine, module_fingerprint, portable_module_fingerprint
from glt.plugins.own_training import OwnTraining, own_training
from glt.sampling.whole import WholeGraph
from glt.settings import OWN_PARTS, Reading, Training, checked_seeds, names_of, pick
from glt.shortcuts.quickened import SHORTCUTS
from glt.tasks.base import Task
from glt.tasks.choice import task_for
from glt.training.cost import Cost, measure
from glt.training.fit_check import checked_fit
from glt.training.inductive import InductiveTrial
from glt.training.layer_check import safe_layer_shortcuts
from glt.training.model_checks import (
    check_reads_graph,
    check_repeats,
    check_takes_other_numbers,
    why_unscorable,
)
from glt.training.model_source import ModelSource
from glt.training.probe import Probe
from glt.training.room import check_fits
from glt.training.shortcut_check import safe_shortcuts
from glt.training.trial import Trial

SETUP_OPTIONS = ["model", "seeds", "data_root", *OWN_PARTS, *names_of(Reading, Training)]


@dataclass(frozen=True)
class Setup:
    dataset: Dataset
    model: ModelSource
    training: Training
    own: OwnTraining
    seeds: list[int]
    config: dict[str, Any]
    # Of seed 0, for what all seeds have in common.
    probe: Probe
    module: Module
    call: Call
    cost: Cost

    @property
    def task(self) -> Task:
        return self.probe.whole

    def trial(self, seed: int, run: Mapping[str, Any], dataset: Dataset | None = None) -> Trial:
        """With the shortcuts of the `run` that it continues, so that all its seeds draw alike."""
        shortcuts = tuple(s for s in self.config["shortcuts"] if s in run.get("shortcuts", ()))
        kind = InductiveTrial if self.training.inductive else Trial
        dataset, own = as_scaled(dataset or self.dataset, run, seed), self.own
        if own.fit:
            own = own._replace(fit=checked_fit(own.fit, self._as_the_user_has_it))
        return kind(self.model, dataset, self.training, seed, own, shortcuts)

    def _as_the_user_has_it(self) -> Any:
        own_x = self.dataset.own_x
        return as_pyg(copy.copy(self.dataset.data).update({} if own_x is None else {"x": own_x}))

    @property
    def unused(self) -> Unused:
        return unused_for(self.task, self.training)

    @property
    def users_parts(self) -> dict[str, Any]:
        """By role. The model is a copy, which holds what a factory gave it."""
        parts = {role: part for role, part in self.own._asdict().items() if part is not None}
        return parts if self.model.built_in else parts | {"model": self.module}

    def check_reads_graph(self) -> None:
        if not self.model.built_in:
            check_reads_graph(self.module, self.call, self.probe)

    def why_unscorable(self) -> UnscorableEdges | None:
        return None if self.model.built_in else why_unscorable(self.module, self.call, self.probe)


def set_up(data: Any, options: Mapping[str, Any]) -> Setup:
    """Check the options first, since loading the data may take a while."""
    reading, own = Reading(**pick(Reading, options)), own_training(options)
    given = pick(Training, {**options, "metric": None} if own.metric else options)
    seeds = checked_seeds(options.get("seeds", [0]))
    model = ModelSource(options.get("model", "gcn"))
    model.check_options(given)
    if isinstance(data, Dataset):
        dataset = data
    else:
        # A user's model was written for the user's tensors, so those stay as they are.
        as_given = not model.built_in and not isinstance(data, str | PathLike)
        how = replace(reading, features="raw") if as_given else reading
        dataset = load_dataset(data, data_root=options.get("data_root"), **asdict(how))
    if options.get("arcs"):
        dataset = replace(dataset, data=counted_by_arcs(dataset.data))
    task = task_for(dataset, seed=0)
    training = _resolve_training(given, model, own, task, seeds)
    module = model.build(task, training, seed=0)
    probe, call = model.called(module, task, training)
    _check_features(task, call)
    if not model.built_in:
        check_repeats(module, call, probe)
    loses_nodes = training.inductive and isinstance(probe.sampler, WholeGraph)
    if (loses_nodes or training.fanout) and not model.built_in:
        check_takes_other_numbers(module, call, probe)
    config = {
        "dataset": dataset.name,
        "data_fingerprint": dataset.fingerprint,
        **asdict(reading),
        "model": model.name,
        "model_fingerprint": None if model.built_in else module_fingerprint(module),
        **asdict(training),
        "seeds": seeds,
    }
    config |= own.config | _inputs(dataset, call)
    if (
        dataset.scalable
        and dataset.level != "link"
        and (training.inductive or task.holds_out_graphs)
    ):
        config["scaled_without_held_out"] = True
    if own.fit and dataset.level == "link":
        dataset = _with_non_edges_for(own.fit, dataset, task)
        config |= {"fit_non_edges": dataset.fit_non_edges} if dataset.fit_non_edges else {}
    runnable, engine = Model(module, model.built_in, call), ENGINES[training.engine]
    found = () if training.as_written else _shortcuts(runnable, probe, training)
    config["shortcuts"] = list(found if engine.runs_the_module else ())
    if not (training.fanout or own.fit or task.holds_out_graphs):
        check_fits(runnable._replace(shortcuts=found), probe, training)
    portable = own.portable
    if not model.built_in:
        portable["model_fingerprint"] = portable_module_fingerprint(module, model.given)
    if portable:
        config["portable"] = {"machine": machine(), **portable}
    cost = measure(module, call, probe)
    return Setup(dataset, model, training, own, seeds, config, probe, module, call, cost)


def _shortcuts(model: Model, probe: Probe, training: Training) -> tuple[str, ...]:
    if not ENGINES[training.engine].runs_the_module:
        return SHORTCUTS
    found = safe_shortcuts(model, probe)
    if not training.fanout:
        return found
    return found + safe_layer_shortcuts(model._replace(shortcuts=found), probe, training)


def _with_non_edges_for(fit: Any, dataset: Dataset, task: Task) -> Dataset:
    """Where glt draws the split, only a `fit` that reads `edge_label` can tell them from links."""
    if dataset.own_split or not {"edge_label", "neg_edge_label_index"} & names_in(fit):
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
    given: dict[str, Any], model: ModelSource, own: OwnTraining, task: Task, seeds: list[int]
) -> Training:
    """The settings given, over the defaults for this task and model, with `auto` decided."""
    defaults = task.objective.defaults(task.dataset, given) | task.training_defaults(model.built_in)
    if own.loss or own.fit:  # which were written for the targets as they are
        defaults["target_scaling"] = "off"
    if "fanout" in given:
        defaults |= sampling_defaults(given, model, task, defaults.get("epochs", Training.epochs))
    settings = Training(**pick(Training, defaults | given))
    if own.fit and settings.target_scaling == "on":
        raise GltError("fit trains on the targets as they are. Scale them in the data instead.")
    task.objective.check(task.dataset, settings, seeds)
    negative = "edge_weight" in task.data and (task.data.edge_weight < 0).any()
    if negative and model.built_in and MODELS[model.built_in].normalises:
        raise GltError(
            f"{model.name} takes the root of each node's total edge_weight, and some are negative. "
            "Make them 0 or more, or use another model."
        )
    return replace(settings, engine=choose_engine(model.built_in, task, settings, own))
