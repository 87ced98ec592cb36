"""From the options of a compression to a checked `Compression`."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor
from torch.nn import Module

from glt.data.dataset import digest_of
from glt.data.named import dataset_named
from glt.data.tensor_files import load_tensors
from glt.errors import GltError, check_known
from glt.graphs.attributes import counted_by_arcs
from glt.graphs.masks import Tensors
from glt.graphs.typed import schema_of
from glt.jobs.compress import Compression, check_can_be_served
from glt.jobs.setup import SETUP_OPTIONS, Setup, set_up
from glt.jobs.unused import unused_beside
from glt.pruning.base import EdgePruner
from glt.pruning.local_rule import LOCAL
from glt.pruning.registry import PrunerSource
from glt.pruning.rule import rule_of
from glt.runs.config import CompressConfig
from glt.settings import Compressing, names_of, pick
from glt.system.fingerprints import code_fingerprint, is_code
from glt.training.model_checks import check_reads_graph

COMPRESS_OPTIONS = [*SETUP_OPTIONS, *names_of(Compressing), "pruner", "pruner_options"]
WRAPPERS = ("state_dict", "model_state_dict", "model_state", "model")


def for_a_trained_model(data: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options, with the data left as a model that comes trained has known it."""
    given = {key: value for key, value in options.items() if value is not None}
    if not (isinstance(given.get("model"), Module) or "checkpoint" in given):
        return given
    is_named = isinstance(data, str) and dataset_named(data)
    return {"target_scaling": "off", "features": "auto" if is_named else "raw"} | given


def plan_compression(data: Any, options: Mapping[str, Any]) -> Compression:
    options = for_a_trained_model(data, options)
    check_known("option", options, COMPRESS_OPTIONS)
    if options.get("inductive") is False:
        raise GltError("compress is always inductive, since its promise is about new nodes.")
    how = Compressing(**pick(Compressing, options))
    asked = options.get("pruner")
    is_local = asked is None or (isinstance(asked, str) and asked.lower() == LOCAL)
    edges: PrunerSource[Any] = PrunerSource("none" if is_local else asked, EdgePruner)
    pruner, pruner_options = edges.build(options.get("pruner_options", {}))
    saved = read_checkpoint(how.checkpoint) if how.checkpoint else None
    setup = set_up(data, options | {"inductive": True})
    if how.serve == "nodes" and not _labels_one_plain_graphs_nodes(setup):
        raise GltError(
            "--serve nodes is for the nodes of one graph with one type of node. Use --serve graph."
        )
    if is_local and not _suits_the_local_rule(setup):
        if asked:
            raise GltError(
                "The local rule ranks neighbours by their features, for a model that scores the "
                "nodes of one graph with one type of node. Use another --pruner, or none."
            )
        is_local = False
    if is_local:  # which keeps each direction of an edge on its own
        setup = replace(
            setup, dataset=replace(setup.dataset, data=counted_by_arcs(setup.dataset.data))
        )
    if pruner.removes or is_local:
        check_reads_graph(setup.spec)
    if pruner.removes and not rule_of(pruner, 0, setup.spec.probe.batch.graph):
        raise GltError(
            f"{edges.name} needs labels or a trained model, so it could not prune tomorrow's "
            "graph. Use local, degree, proxy, eldan, random or none."
        )
    reference = (
        dict(setup.spec.module.state_dict())
        if isinstance(setup.spec.source.given, Module)
        else None
    )
    if saved is not None:
        reference = fitted(saved, setup.spec.module, str(how.checkpoint), setup.spec.source.name)
    if reference is not None and not (setup.dataset.own_split or "split_seed" in options):
        raise GltError(
            "The model comes trained and the data has no split, so it would be judged on what it "
            "was trained on. Give the split that it was trained with. If glt drew that split, or "
            "the model has seen none of this data, say so with --split-seed 0 (split_seed=0)."
        )
    if setup.spec.call.more_outputs:
        raise GltError(
            f"{setup.spec.source.name} returns several outputs, and a compression keeps only one "
            "right. Choose it: let forward return that tensor alone, in eval mode at least."
        )
    if not setup.is_auto:
        check_can_be_served(setup.spec, how)
    config = {
        "kind": "compress",
        **setup.config,
        "pruner": LOCAL if is_local else edges.name,
        "pruner_options": pruner_options,
        **asdict(how),
        "checkpoint": reference and saved and f"weights {digest_of(reference)[:16]}",
        "pruner_fingerprint": code_fingerprint(edges.type),
    }
    parts = setup.users_parts | ({"pruner": pruner} if is_code(type(pruner)) else {})
    unused = setup.unused | unused_beside(setup.user)
    unused.pop("inductive", None)  # which is not the user's choice here
    return Compression(
        setup, CompressConfig(config), parts, unused, None if is_local else pruner, reference
    )


def _labels_one_plain_graphs_nodes(setup: Setup) -> bool:
    dataset = setup.dataset
    return dataset.level == "node" and not (dataset.many_graphs or schema_of(dataset.data))


def _suits_the_local_rule(setup: Setup) -> bool:
    has_features = not (setup.dataset.featureless or setup.spec.call.x_as_given)
    return _labels_one_plain_graphs_nodes(setup) and has_features and setup.config["model"] != "mlp"


def read_checkpoint(file: str) -> Tensors:
    path = Path(file).expanduser()
    if not path.is_file():
        raise GltError(f"There is no checkpoint {path}. Check the path.")
    cure = "Save the weights alone, with torch.save(model.state_dict(), 'weights.pt')."
    try:
        saved = (
            safetensors.torch.load_file(path)
            if path.suffix == ".safetensors"
            else load_tensors(path)
        )
    except (GltError, safetensors.SafetensorError) as error:
        raise GltError(f"{path} is damaged, or holds more than weights. {cure}") from error
    if isinstance(saved, Mapping):
        saved = next((saved[k] for k in WRAPPERS if isinstance(saved.get(k), Mapping)), saved)
    if not isinstance(saved, Mapping) or not all(isinstance(t, Tensor) for t in saved.values()):
        raise GltError(f"{path} holds no state_dict. {cure}")
    return dict(saved)


def fitted(state: Tensors, module: Module, file: str, name: str) -> Tensors:
    """The checkpoint checked against the module, without a wrapper's prefix on its names."""
    ours = module.state_dict()
    prefixes = {key.partition(".")[0] + "." for key in state}
    if len(prefixes) == 1 and state.keys() != ours.keys():
        bare = {key.removeprefix(*prefixes): tensor for key, tensor in state.items()}
        state = bare if bare.keys() == ours.keys() else state
    problems = [f"it lacks {key}" for key in ours if key not in state]
    problems += [f"the model has no {key}" for key in state if key not in ours]
    problems += [
        f"{key} is {list(state[key].shape)} there and {list(wanted.shape)} in the model"
        for key, wanted in ours.items()
        if key in state and state[key].shape != wanted.shape
    ]
    if problems:
        raise GltError(
            f"The checkpoint {file} does not fit {name}: {'; '.join(problems[:3])}"
            f"{'; and more' * (len(problems) > 3)}. Give the --model that it was saved from, and "
            "its --hidden, --layers or --model-option."
        )
    return {key: state[key].to(wanted.dtype) for key, wanted in ours.items()}
