"""`glt list`."""

import argparse
import inspect
import textwrap
from dataclasses import asdict, fields
from itertools import groupby
from typing import Any

from glt.errors import unknown_name
from glt.settings import Penalties, Pruning, Training, names_of
from glt.spectral.options import METHODS, USED_BY, Rewiring

FAMILIES = {
    "Planetoid": "papers and their citations; predict a paper's topic",
    "Amazon": "products that are bought together; predict a product's category",
    "Coauthor": "authors who wrote together; predict an author's field",
    "WebKB": "a university's web pages; neighbours often differ in class",
    "Actor": "actors who share a Wikipedia page; neighbours often differ in class",
    "HeterophilousGraphDataset": "larger graphs whose neighbours often differ in class",
    "OGB": "the Open Graph Benchmark's large graphs; predict a node's class",
    "OGB links": "authors who wrote together; predict who will next",
    "IMDB": "films, directors and actors, as a HeteroData; predict a film's genre",
    "TUDataset": "many small molecules or social networks; predict a graph's class",
    "LRGBDataset": "many graphs whose labels depend on distant nodes",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="show this one, with its options")


def run(args: argparse.Namespace) -> None:
    from glt.data.named import PUBLISHED
    from glt.models.builtin import MODELS
    from glt.pruning.base import EdgePruner, WeightPruner
    from glt.pruning.registry import installed

    datasets = {"demo": "a small made-up citation graph, which needs no download"}
    for family, members in groupby(PUBLISHED.values(), lambda dataset: dataset.family):
        datasets[", ".join(dataset.name for dataset in members)] = FAMILIES[family]
    lists = {
        "Datasets": datasets,
        "Models": {"auto": "Races a dozen of these on validation, and takes the best."}
        | {name: str(model.build.__doc__) for name, model in MODELS.items()},
        "Edge pruners": installed(EdgePruner),
        "Weight pruners": installed(WeightPruner),
        "Rewiring methods": {
            name: f"{does[0].upper()}{does[1:]}." for name, does in METHODS.items()
        },
    }
    if args.name:
        return _show(args.name, lists)
    for title, entries in lists.items():
        print(title)
        for names, about in entries.items():
            lines = textwrap.wrap(names, 96, break_on_hyphens=False)
            if len(lines[-1]) > 13:
                lines.append("")
            for line in (*lines[:-1], f"{lines[-1]:14}{about}"):
                print(f"  {line}")
    return print("For a pruner's or a model's options: glt list NAME")


def _show(wanted: str, lists: dict[str, dict[str, str]]) -> None:
    entries = [
        (title, name, about)
        for title, listed in lists.items()
        for names, about in listed.items()
        for name in names.split(", ")
    ]
    if not (found := [entry for entry in entries if entry[1].lower() == wanted.lower()]):
        raise unknown_name("name", wanted, [name for _, name, _ in entries])
    for title, name, about in found:
        print(f"{name} ({title.lower().removesuffix('s')}): {about}")
        for option, default in _options(title, name).items():
            shown = "required" if default is inspect.Parameter.empty else default
            print(f"  --{option.replace('_', '-'):{0 if '=' in option else 16}}{shown}")


def _options(title: str, name: str) -> dict[str, Any]:
    """Each option with its default. A model's defaults are those for node classification."""
    from glt.models.builtin import MODELS
    from glt.pruning.base import EdgePruner, WeightPruner
    from glt.pruning.registry import PrunerSource

    if title == "Models" and name in MODELS:
        keys = ["hidden", "layers", "dropout", *["delay_beyond"] * (name == "drew-gcn")]
        usual = {key: getattr(Training, key) for key in (*keys, "lr", "weight_decay")}
        own = fields(table) if (table := MODELS[name].options) else ()
        choices = {f.name: f.metadata["rule"] for f in own if type(f.metadata["rule"]) is tuple}
        return (usual | MODELS[name].defaults) | {
            f"model_option {f.name}=": "|".join(choices.get(f.name, [str(f.default)])) for f in own
        }
    if title.endswith("pruners"):
        kind: Any = EdgePruner if title == "Edge pruners" else WeightPruner
        source = PrunerSource(name, kind)
        flag = "pruner_option" if kind is EdgePruner else "weight_pruner_option"
        return {  # the search's own options take their flags first
            f"{flag} {key}=" if key in names_of(Pruning, Training) else key: default
            for key, default in source.option_defaults.items()
        } | (asdict(Penalties()) if source.type.learns_masks else {})
    return {key: getattr(Rewiring, key) for key, methods in USED_BY.items() if name in methods}
