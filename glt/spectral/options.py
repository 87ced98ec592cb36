"""The rewiring methods and their options. Light to import, for the command line's sake."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from glt.errors import GltError, unknown_name

METHODS = {
    "proxy-delete": "delete the edge that the first-order proxy expects to widen the gap most",
    "proxy-add": "add the edge that the first-order proxy expects to widen the gap most",
    "eldan-delete": "delete by Eldan's criterion, checked on the graph without the edge",
    "eldan-add": "add the edge that is furthest from Eldan's criterion",
    "exact-delete": "try every deletion and keep the best; small graphs only",
    "exact-add": "try every addition and keep the best; small graphs only",
    "random-delete": "delete edges at random",
    "random-add": "add edges at random",
    "fosr": "add edges by first-order spectral rewiring (Karhadkar et al. 2023)",
    "sdrf": "add edges around the most negative curvature (Topping et al. 2022)",
}

# The proxy's y is D^-½ f ("degree"), as perturbation theory has it, or f ("none"), as published.
SCALINGS = ("degree", "none")

USED_BY = {
    "refresh": ("proxy-delete", "proxy-add", "eldan-delete", "eldan-add"),
    "scaling": ("proxy-delete", "proxy-add"),
    "stop": tuple(name for name in METHODS if name.startswith(("proxy", "eldan", "exact"))),
    "temperature": ("sdrf",),
    "remove_above": ("sdrf",),
}


@dataclass(frozen=True)
class Rewiring:
    """A checked request to rewire. docs/rewiring.md describes each option."""

    method: str
    edges: int
    refresh: int = 1
    scaling: str | None = None
    stop: bool = False
    seed: int = 0
    temperature: float = 0.01
    remove_above: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "method", str(self.method).lower())
        if self.method not in METHODS:
            raise unknown_name("rewiring method", self.method, METHODS)
        check_count("edges", self.edges, least=0)
        check_count("refresh", self.refresh, least=1)
        check_count("seed", self.seed, least=0)
        if self.scaling is not None:
            check_scaling(self.scaling)
        if not self.temperature > 0:
            raise GltError(f"temperature must be above 0, not {self.temperature!r}.")
        if self.remove_above is not None and not self.remove_above >= 0:
            raise GltError(f"remove_above must be 0 or more, not {self.remove_above!r}.")
        if self.method == "eldan-delete" and self.stop and self.refresh > 1:
            raise GltError("Eldan's proof covers one deletion at a time. With stop, use refresh 1.")
        for option, methods in USED_BY.items():
            if self.method not in methods and getattr(self, option) != getattr(Rewiring, option):
                raise GltError(
                    f"{self.method} has no option '{option}'; leave it out, or use "
                    f"{' or '.join(methods)}."
                )

    @property
    def adds(self) -> bool:
        return not self.method.endswith("delete")

    def batches(self) -> Iterator[int]:
        """How many edges to flip after each refresh of the eigenpair."""
        return (min(self.refresh, left) for left in range(self.edges, 0, -self.refresh))


def options_for(method: str, config: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: config[key] for key, methods in USED_BY.items() if method in methods and key in config
    }


def check_count(name: str, value: object, *, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise GltError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    return int(value)


def check_scaling(scaling: str) -> str:
    if scaling not in SCALINGS:
        raise unknown_name("scaling", scaling, SCALINGS)
    return scaling
