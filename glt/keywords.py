"""The help of every option, for `help()` and the command line alike."""

import inspect
from collections.abc import Callable
from dataclasses import Field, fields
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from glt.errors import check_known
from glt.settings import Rule

P = ParamSpec("P")
R = TypeVar("R")

# Of the options that are not in a table of `settings.py`.
HELP = {
    "data": "a dataset's name, a path, or in Python a DataFrame, Data, HeteroData or list of Data",
    "out": "the run folder; without it, nothing is written",
    "progress": "say what was read, and show a progress bar (True)",
    "model": "a name, my_file.py:MyModel, or in Python a module or a factory (auto)",
    "model_options": "keywords of your class or factory, or of gnn (glt list gnn)",
    "seeds": "a run is repeated for each, as in 0,1,2 (0)",
    "data_root": "the home of named datasets ($GLT_DATA)",
    "loss": "your own loss(outputs, y)",
    "optimizer": "your own optimizer(parameters), in place of Adam",
    "scheduler": "your own scheduler(optimizer), stepped once an epoch",
    "fit": "your own fit(model, data), in place of glt's training loop",
    "pruner": "for the edges: a name, my_file.py:MyClass, or in Python a class or object (guided)",
    "weight_pruner": "for the weights (the edge pruner's own, if it has one, else ugs)",
    "edges_from": "a run, whose graph each round gets in place of a pruner's",
    "callbacks": "functions that get a glt.Event after each epoch and each round",
    "pruner_options": "keywords of the edge pruner's constructor",
    "weight_pruner_options": "keywords of the weight pruner's constructor",
    "rewire": "the rewiring methods to compare with none, as in proxy-delete,fosr (glt list)",
    "edges": "how many edges to change in each graph; validation chooses among several",
    "graph": "a Data, a Batch or an edge_index",
    "method": "a rewiring method, such as proxy-delete or fosr (glt list)",
    "refresh": "changed edges between refreshes of the eigenpair (1)",
    "scaling": "of the proxy's eigenvector: degree or none (degree to delete, none to add)",
    "stop": "stop once no change should widen the gap",
    "seed": "for random-delete, random-add, fosr and sdrf (0)",
    "temperature": "of sdrf's softmax (0.01)",
    "remove_above": "let sdrf delete edges whose curvature is above this",
}


def help_of(setting: Field[Any]) -> str:
    text = setting.metadata["help"]
    is_plain = setting.default is None or setting.default is False or "by default" in text
    return text if is_plain else f"{text} ({setting.default})"


def documented(*groups: type, **texts: str) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Add each keyword's help to a function's docstring, and suggest a name for a misspelt one."""
    known = HELP | texts
    for setting in (setting for group in groups for setting in fields(group)):
        rule = setting.metadata["rule"]
        known[setting.name] = help_of(setting) + (
            "" if isinstance(rule, Rule) else f"; one of {', '.join(rule)}"
        )

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        parameters = inspect.signature(function).parameters
        names = [
            name for name, p in parameters.items() if p.kind != p.VAR_KEYWORD and name != "self"
        ]
        takes_any = any(p.kind == p.VAR_KEYWORD for p in parameters.values())

        @wraps(function)
        def checked(*args: P.args, **keywords: P.kwargs) -> R:
            check_known("option", () if takes_any else keywords, names)
            return function(*args, **keywords)

        lines = "".join(f"\n    {name}: {known[name]}" for name in names)
        checked.__doc__ = (
            f"{inspect.getdoc(function)}\n\nArgs (None means the default, in brackets):{lines}"
        )
        return checked

    return decorate
