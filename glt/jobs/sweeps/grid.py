"""A sweep file, spread into the options of each search or evaluation."""

import itertools
from pathlib import Path
from typing import Any

from glt.data.named import dataset_named
from glt.errors import GltError, unknown_name
from glt.runs.config import GROWING
from glt.settings import OWN_PARTS, read_toml
from glt.system.loading import names_a_file

Options = dict[str, Any]
# A run holds all of these itself, so a list of them is one cell.
ONE_VALUE = (*GROWING, "ignore_columns", "keep_columns", "edge_columns", "target")
PLUG_INS = ("model", "pruner", "weight_pruner", "metric", *OWN_PARTS)


def read_grid(file: Path) -> list[Options]:
    """Every combination of the lists, once for each [[cell]] table. Paths become absolute."""
    shared = read_toml(file)
    tables = shared.pop("cell", [{}])
    tables = tables if isinstance(tables, list) else [tables]
    if not tables or not all(isinstance(table, dict) for table in tables):
        raise GltError(f"In {file}, cell must be a table: write [[cell]] above its keys.")
    grid = []
    for table in tables:
        options = shared | {key.lower().replace("-", "_"): value for key, value in table.items()}
        _check_shape(options, file)
        if "model_options" in options:
            options["model_options"] = _spread(options["model_options"])
        each = [value if _is_an_axis(key, value) else [value] for key, value in options.items()]
        grid += [dict(zip(options, values, strict=True)) for values in itertools.product(*each)]
    return [_with_absolute_paths(options, file.parent) for options in grid]


def _spread(tables: Any) -> list[Any]:
    """A list among the model's options gives a cell for each value too."""
    if not isinstance(tables, dict):
        return (
            [t for table in tables for t in _spread(table)]
            if isinstance(tables, list)
            else [tables]
        )
    each = [value if isinstance(value, list) else [value] for value in tables.values()]
    return [dict(zip(tables, values, strict=True)) for values in itertools.product(*each)]


def _is_an_axis(key: str, value: object) -> bool:
    if not isinstance(value, list) or key in ONE_VALUE:
        return False
    return key != "fanout" or not isinstance(value[0], int)  # [10, 5] is one fan-out


def _check_shape(options: Options, file: Path) -> None:
    for key, value in options.items():
        if value == []:
            raise GltError(f"In {file}, {key} is an empty list. Give it a value, or remove it.")
        first = value[0] if isinstance(value, list) else value
        if isinstance(first, dict) and not key.endswith("_options"):
            raise unknown_name(
                "table", key, ["cell", "model_options", "pruner_options", "weight_pruner_options"]
            )
        is_dasks = key == "scheduler" and not names_a_file(str(first))
        if key in ("out", "jobs") or is_dasks:
            raise GltError(f"{key} does not belong in {file}. Give it to the command: --{key}.")
        if key.startswith("data") and key not in ("data", "data_root"):
            raise unknown_name("option", key, ["data", "data_root"])
    if "data" not in options:
        keys = ", ".join(options) or "no keys"
        raise GltError(f'{file} does not say which data to use (it has {keys}). Add data = "Cora".')


def _with_absolute_paths(options: Options, home: Path) -> Options:
    options = dict(options)
    for key in ("data", "nodes", "checkpoint", "edges_from", "data_root", *PLUG_INS):
        value = options.get(key)
        if value is None:
            continue
        if key == "nodes" and isinstance(value, list):  # tables to join
            options[key] = [_find(str(path), home) for path in value]
            continue
        if not isinstance(value, str) or not value:
            raise GltError(f"{key} is {value!r}, but must be a name or a path, in quotes.")
        if key in PLUG_INS and names_a_file(value):
            stem, colon, attribute = value.rpartition(".py:")
            options[key] = f"{_find(stem + '.py', home)}:{attribute}" if colon else value
        elif key == "data_root":
            options[key] = str((home / Path(_find(value, home)).expanduser()).resolve())
        elif key in ("nodes", "checkpoint"):
            options[key] = _find(value, home)
        elif key == "data":
            places = [place for place in (home, Path()) if not dataset_named(value, place)]
            if len(places) == 1:  # the other place has nothing of that name, or only a run
                options[key] = str((places[0] / value).absolute())
            elif places:
                options[key] = _find(value, home)
    return options


def _find(text: str, home: Path) -> str:
    """Beside the sweep file or in the working directory. Whoever reads it reports a missing one."""
    path = Path(text).expanduser()
    found = {place.resolve(): place for place in (path, home / path) if place.exists()}
    if len(found) > 1:
        raise GltError(
            f"'{text}' is both {' and '.join(map(str, found))}. Write the one you mean in full."
        )
    return str(found.popitem()[1].absolute()) if found else text
