"""The parts of a training that a user may bring: a loss, a metric, an optimiser, or all of it."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from glt.errors import GltError
from glt.system.fingerprints import callable_fingerprint, source_fingerprint
from glt.system.loading import load_from_file, names_a_file

SHAPES = {
    "loss": "(outputs, y) -> loss",
    "metric": "(outputs, y) -> score",
    "optimizer": "(parameters) -> optimizer",
    "scheduler": "(optimizer) -> scheduler",
    "fit": "(model, data) that trains the model",
}
# What the first would leave unused.
REPLACES = {
    "fit": ("optimizer", "scheduler", "patience", "rewind_epoch", "distil"),
    "loss": ("class_weight",),
}


class UserTraining(NamedTuple):
    loss: Callable[..., Any] | None = None
    metric: Callable[..., Any] | None = None
    optimizer: Callable[..., Any] | None = None
    scheduler: Callable[..., Any] | None = None
    fit: Callable[..., Any] | None = None

    @property
    def config(self) -> dict[str, Any]:
        """A name and a digest of each part that was given."""
        config: dict[str, Any] = {}
        for role, part in self._asdict().items():
            if part is not None:
                name = getattr(part, "__name__", type(part).__name__)
                config[role] = f"{name if name.isidentifier() else role}()"
                config[f"{role}_fingerprint"] = callable_fingerprint(part)
        return config

    @property
    def portable(self) -> dict[str, str | None]:
        parts = ((role, part) for role, part in self._asdict().items() if part is not None)
        return {f"{r}_fingerprint": callable_fingerprint(p, source_fingerprint) for r, p in parts}


def user_training(options: Mapping[str, Any]) -> UserTraining:
    parts = {}
    for role, shape in SHAPES.items():
        part = options.get(role)
        if isinstance(part, str) and names_a_file(part):
            part = load_from_file(part)
        if part is None or (role == "metric" and isinstance(part, str)):
            continue
        if role in ("loss", "metric") and isinstance(part, type):
            raise GltError(f"{role} is a class. Give an object of it: {part.__name__}().")
        if not callable(part):
            raise GltError(
                f"{role} is {type(part).__name__}, but must be a function {shape}, or name one as "
                "my_file.py:name."
            )
        if other := next((key for key in REPLACES.get(role, ()) if options.get(key)), None):
            raise GltError(
                f"With a {role} of your own, {other} would do nothing. Put it in {role}."
            )
        parts[role] = part
    return UserTraining(**parts)
