"""From the options of a compression to a checked `Compression`."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from torch.nn import Module

from glt.compressing.checkpoint import fitted, read_checkpoint
from glt.compressing.loop import Compression
from glt.data.dataset import digest_of
from glt.data.name_or_path import dataset_named
from glt.errors import GltError, unknown_name
from glt.jobs.setup import SETUP_OPTIONS, set_up
from glt.jobs.unused import OF_ADAM, unused_beside
from glt.plugins.fingerprints import code_fingerprint, is_code
from glt.pruning.base import EdgePruner
from glt.pruning.registry import PrunerSource
from glt.pruning.rule import rule_of
from glt.settings import OWN_PARTS, Compressing, names_of, pick

OF_TRAINING = (*OF_ADAM, "epochs", "patience", "class_weight", *OWN_PARTS)
COMPRESS_OPTIONS = [*SETUP_OPTIONS, *names_of(Compressing), "pruner", "pruner_options"]


def for_a_trained_model(data: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options, with the data left as a model that comes trained has known it."""
    given = {key: value for key, value in options.items() if value is not None}
    if not (isinstance(given.get("model"), Module) or "checkpoint" in given):
        return given
    is_named = isinstance(data, str) and dataset_named(data)
    return {"target_scaling": "off", "features": "auto" if is_named else "raw"} | given


def plan_compression(data: Any, options: Mapping[str, Any]) -> Compression:
    options = for_a_trained_model(data, options)
    for key in options.keys() - COMPRESS_OPTIONS:
        raise unknown_name("option", key, COMPRESS_OPTIONS)
    if options.get("inductive") is False:
        raise GltError("compress is always inductive, since its promise is about new nodes.")
    how = Compressing(**pick(Compressing, options))
    edges: PrunerSource[Any] = PrunerSource(options.get("pruner", "degree"), EdgePruner)
    pruner, pruner_options = edges.build(options.get("pruner_options", {}))
    saved = read_checkpoint(how.checkpoint) if how.checkpoint else None
    setup = set_up(data, options | {"inductive": True})
    if pruner.removes:
        setup.check_reads_graph()
        if not rule_of(pruner, 0, setup.probe.batch.graph):
            raise GltError(
                f"{edges.name} needs labels or a trained model, so it could not prune tomorrow's "
                "graph. Use degree, proxy, eldan, random or none."
            )
    reference = dict(setup.module.state_dict()) if isinstance(setup.model.given, Module) else None
    if saved is not None:
        reference = fitted(saved, setup.module, str(how.checkpoint), setup.model.name)
    if reference is not None and not (setup.dataset.own_split or "split_seed" in options):
        raise GltError(
            "The model comes trained and the data has no split, so it would be judged on what it "
            "was trained on. Give the split that it was trained with. If glt drew that split, or "
            "the model has seen none of this data, say so with --split-seed 0 (split_seed=0)."
        )
    if setup.call.more_outputs:
        raise GltError(
            f"{setup.model.name} returns several outputs, and a compression keeps only one right. "
            "Choose it: let forward return that tensor alone, in eval mode at least."
        )
    config = {
        "kind": "compress",
        **setup.config,
        "pruner": edges.name,
        "pruner_options": pruner_options,
        **asdict(how),
        "checkpoint": reference and saved and f"weights {digest_of(reference)[:16]}",
        "pruner_fingerprint": code_fingerprint(edges.type),
    }
    parts = setup.users_parts | ({"pruner": pruner} if is_code(type(pruner)) else {})
    unused = setup.unused | unused_beside(setup.own)
    unused.pop("inductive", None)  # which is not the user's choice here
    if reference is not None and not how.controls:
        unused |= dict.fromkeys(
            OF_TRAINING, "the model comes trained, and there is no control to train"
        )
    return Compression(setup, config, parts, unused, how, pruner, reference)
