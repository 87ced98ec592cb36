"""Telling the user's callbacks how a search goes."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from glt.errors import GltError


class Event(NamedTuple):
    """What a callback gets after each epoch of a ticket's training, and after each round."""

    kind: str  #: "epoch" or "round"
    seed: int
    round: int
    val_score: float
    epoch: int | None = None  #: from 1; only for an epoch
    loss: float | None = None  #: the training loss; only for an epoch
    result: dict[str, Any] | None = None  #: its row of results.csv; only for a round


Callback = Callable[[Event], object]


def checked_callbacks(given: Any) -> list[Callback]:
    callbacks = list(given) if isinstance(given, Sequence) else [given]
    if not all(map(callable, callbacks)):
        raise GltError(f"callbacks is {given!r}, but must be a list of functions of one event.")
    return callbacks


def tell(callbacks: list[Callback], event: Event, is_saved: bool) -> None:
    """An error ends the search only if its finished rounds are saved. Else it ends the callback."""
    for callback in list(callbacks):
        try:
            callback(event)
        except Exception as error:
            if is_saved:
                error.add_note("The finished rounds are saved. The same call resumes the search.")
                raise
            callbacks.remove(callback)
            warnings.warn(
                f"A callback raised {error!r}, and is not called again. The search goes on, since "
                "with no out its rounds would be lost.",
                stacklevel=1,
            )
