"""Handing a masked model to the user's `fit`, so that whatever it does, it trains this ticket."""

import copy
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from torch import Tensor
from torch.nn import Module
from torch.optim.optimizer import register_optimizer_step_post_hook

from glt.errors import GltError
from glt.graphs.masks import Tensors


def run_user_fit(fit: Callable[..., Any], model: Module, masks: Tensors, data: Any) -> Tensors:
    """The state that `fit` returns, or else leaves, on the CPU. `model` is used up."""
    start = copy.deepcopy(model.state_dict())
    pruned = {id(model.get_parameter(name)): ~m for name, m in masks.items() if not m.all()}
    for part in model.modules():
        of_part = {name: pruned[id(p)] for name, p in part.named_parameters() if id(p) in pruned}
        if of_part:
            part.register_forward_pre_hook(partial(_zero, of_part), prepend=True)
        # Many a script begins by drawing new weights, which would make it another ticket.
        rewind = partial(part.load_state_dict, copy.deepcopy(part.state_dict()))
        vars(part)["reset_parameters"] = rewind
    everywhere = {name: ~mask for name, mask in masks.items() if not mask.all()}
    for name, gone in everywhere.items():
        if (weight := model.get_parameter(name)).requires_grad:
            weight.register_hook(partial(_without, gone))
    with register_optimizer_step_post_hook(lambda *_: _zero(everywhere, model)):
        returned = fit(model, data)
    if (best := _state_in(returned, start)) is not None:
        model.load_state_dict(best)
    _zero(everywhere, model)
    state = {name: tensor.detach().cpu() for name, tensor in model.state_dict().items()}
    if {k: t.shape for k, t in state.items()} != {k: t.shape for k, t in start.items()}:
        raise GltError("fit(model, data) changed the model's layers. It may only train them.")
    unchanged = all(state[name].equal(tensor.cpu()) for name, tensor in start.items())
    if unchanged and all(map(Tensor.all, masks.values())):
        warnings.warn(
            "fit(model, data) left the model as it was. Train the model that it is given, or "
            "return the one that it trained.",
            stacklevel=1,
        )
    return state


def _state_in(returned: Any, like: Tensors) -> Any:
    """The `state_dict` in what `fit` returned, alone or among other things, or None."""
    content = returned.state_dict() if isinstance(returned, Module) else returned
    if isinstance(content, Mapping) and content.keys() == like.keys():
        return content
    if isinstance(returned, Module):
        inner = (part for part in returned.modules() if part.state_dict().keys() == like.keys())
        return _state_in(next(inner, None), like)  # of a wrapper, such as torch.compile's
    parts = (
        content.values()
        if isinstance(content, Mapping)
        else content
        if isinstance(content, tuple | list)
        else ()
    )
    found = [state for part in parts if (state := _state_in(part, like)) is not None]
    if any(not state[k].equal(found[0][k]) for state in found for k in like):
        raise GltError("fit(model, data) returned several models. Return only the one to score.")
    return found[0] if found else None


def _zero(gone: Tensors, module: Module, *_: Any) -> None:
    """Zero the pruned weights, by name, so that it also serves a copy that `fit` makes."""
    for name, mask in gone.items():
        weight = module.get_parameter(name)
        weight.data.masked_fill_(mask.to(weight.device), 0)


def _without(gone: Tensor, gradient: Tensor) -> Tensor:
    return gradient if gradient.is_sparse else gradient.masked_fill(gone.to(gradient.device), 0)
