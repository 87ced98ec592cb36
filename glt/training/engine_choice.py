"""Choosing the engine and checking the device."""

from importlib import import_module

import torch

from glt.accel.optional import available
from glt.errors import GltError
from glt.graphs.features import count_non_zeros
from glt.settings import Training
from glt.tasks.base import Task
from glt.training.engine import Engine
from glt.training.user_training import UserTraining

# By module and class, so that an engine is imported only when it is used.
ENGINES = {"sparse": "fused_engine.FusedEngine", "torch": "torch_engine.TorchEngine"}


def engine_named(name: str) -> type[Engine]:
    module, _, engine = ENGINES[name].partition(".")
    return getattr(import_module(f"glt.training.{module}"), engine)


def choose_engine(built_in: str | None, task: Task, settings: Training, user: UserTraining) -> str:
    _check_device(settings.device)
    is_the_gcn = built_in in ("gcn", "ugs-gcn") and (settings.layers, settings.device) == (2, "cpu")
    is_usual = user == UserTraining() and not (
        settings.as_written or settings.inductive or settings.fanout
    )
    fits = is_the_gcn and is_usual and task.classifies_nodes
    if settings.engine == "auto":
        return (
            "sparse"
            if fits and _sparse_is_quick(task, settings) and available("fused.network")
            else "torch"
        )
    if settings.engine == "sparse" and not fits:
        raise GltError(
            "The sparse engine runs only the built-in two-layer gcn or ugs-gcn, with glt's own "
            "training, on the CPU, to classify the nodes of one whole graph. Use engine auto or "
            "torch."
        )
    return settings.engine if settings.engine == "torch" or available("fused.network") else "torch"


def _sparse_is_quick(task: Task, settings: Training) -> bool:
    """A rough cost model, which favours torch. On wide, dense features BLAS wins.

    A sparse multiply-add costs three dense ones, and a narrow model still pays for two blocks.
    What else the torch engine does for a hidden unit costs as much as 1,000 features.
    """
    x, hidden = task.data.x, settings.hidden
    per_node = count_non_zeros(x) / len(x)
    return per_node <= 64 or 3 * per_node * max(hidden, 128) <= (x.size(1) + 1000) * hidden


def _check_device(name: str) -> None:
    kind, _, index = name.partition(":")
    if name != "cpu" and (kind != "cuda" or not (index or "0").isdigit()):
        raise GltError(f"Unknown device '{name}'. Use cpu, cuda or cuda:N.")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise GltError(
            f"Device {name} is not available: torch {torch.__version__} sees "
            f"{torch.cuda.device_count()} CUDA GPUs. Use device cpu, or a CUDA build on a GPU."
        )
