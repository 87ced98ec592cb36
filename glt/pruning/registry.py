"""From a name, a file, a class or an object to a pruner, with its options."""

import inspect
from collections.abc import Mapping
from importlib.metadata import EntryPoint, entry_points
from types import ModuleType
from typing import Any, Generic, TypeVar

from glt.errors import GltError, unknown_name
from glt.pruning.base import EdgePruner, Pruner
from glt.system.fingerprints import recordable
from glt.system.loading import load_from_file, names_a_file

GROUP = "glt.pruners"
ROLES = "Give an edge pruner as --pruner, and a weight pruner as --weight-pruner."
P = TypeVar("P", bound=Pruner)


def installed(kind: type[Pruner]) -> dict[str, str]:
    """Each installed pruner of a kind, with a line about it."""
    found = {}
    for entry in entry_points(group=GROUP):
        try:
            for pruner in _classes(entry, kind):
                found[entry.name] = (pruner.__doc__ or pruner.__name__).strip().splitlines()[0]
        except GltError as error:
            found[entry.name] = str(error)
    return dict(sorted(found.items()))


def _classes(entry: EntryPoint, kind: type[P]) -> list[type[P]]:
    """An entry point names a class, or a module that defines an edge and a weight pruner."""
    try:
        loaded = entry.load()
    except Exception as error:
        raise GltError(f"The plug-in {entry.value} failed to load: {error!r}") from error
    offered = [loaded]
    if isinstance(loaded, ModuleType):
        offered = [v for v in vars(loaded).values() if inspect.getmodule(v) is loaded]
    return [c for c in offered if isinstance(c, type) and issubclass(c, kind)]


class PrunerSource(Generic[P]):
    def __init__(self, given: Any, kind: type[P]) -> None:
        self.role = "edge pruner" if kind is EdgePruner else "weight pruner"
        self.given = given
        if isinstance(given, str):
            self.given = load_from_file(given) if names_a_file(given) else self._named(given, kind)
        self.type: Any = self.given if isinstance(self.given, type) else type(self.given)
        if not issubclass(self.type, kind):
            raise GltError(
                f"The {self.role} {given!r} must be a subclass of glt.{kind.__name__}. {ROLES}"
            )
        has_name = isinstance(given, str) and not names_a_file(given)
        self.name: str = given.lower() if has_name else self.type.__name__

    def _named(self, name: str, kind: type[P]) -> type[P]:
        entries = [e for e in entry_points(group=GROUP) if e.name.lower() == name.lower()]
        found = {pruner for entry in entries for pruner in _classes(entry, kind)}
        if not found and entries:
            raise GltError(f"{name} is no {self.role}, but of the other kind. {ROLES}")
        if not found:
            raise unknown_name(self.role, name, installed(kind))
        if len(found) > 1:
            homes = ", ".join(sorted(f"{c.__module__}.{c.__name__}" for c in found))
            raise GltError(f"'{name}' names several pruners ({homes}). Uninstall or rename one.")
        return found.pop()

    @property
    def option_defaults(self) -> dict[str, Any]:
        """The constructor's keywords. An object that is already built takes none."""
        if self.given is not self.type:
            return {}
        parameters = inspect.signature(self.type).parameters.values()
        return {
            p.name: p.default for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
        }

    def build(self, options: Mapping[str, Any]) -> tuple[P, dict[str, Any]]:
        """The pruner, and its options as the run records them."""
        if self.given is not self.type:
            if options:
                raise GltError(
                    f"{self.name} is already built. Give its options to its constructor."
                )
            return self.given, recordable(vars(self.given))
        try:
            pruner = self.type(**options)
        except (TypeError, ValueError) as error:
            takes = ", ".join(self.option_defaults) or "none"
            raise GltError(f"Cannot build {self.name}: {error} (its options: {takes})") from error
        return pruner, recordable(self.option_defaults | dict(options))
