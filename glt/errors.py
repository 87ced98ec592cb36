"""The one exception that users are meant to see."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches


class GltError(ValueError):
    """A problem the user can fix. The message names the cause and the cure."""


def unknown_name(kind: str, name: object, known: Iterable[str]) -> GltError:
    """The error for a name that is not in `known`, suggesting the nearest one."""
    by_lower_case = {choice.lower(): choice for choice in known}
    near = get_close_matches(str(name).lower(), by_lower_case, n=1)
    hint = f" Did you mean '{by_lower_case[near[0]]}'?" if near else ""
    return GltError(f"Unknown {kind} '{name}'.{hint} Known: {', '.join(by_lower_case.values())}.")


def check_known(kind: str, names: Iterable[str], known: Collection[str]) -> None:
    if unknown := [name for name in names if name not in known]:
        raise unknown_name(kind, unknown[0], known)
