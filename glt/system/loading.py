"""Loading `my_file.py:MyClass`."""

import hashlib
import importlib.util
import sys
from pathlib import Path
from typing import Any

from glt.errors import GltError, unknown_name


def names_a_file(name: str) -> bool:
    return name.endswith(".py") or ".py:" in name


def load_from_file(reference: str) -> Any:
    file, separator, attribute = reference.rpartition(".py:")
    if not separator:
        raise GltError(
            f"Say which class or function of {reference} to use, as in {reference}:MyClass."
        )
    path = Path(f"{file}.py").expanduser()
    if not path.is_file():
        raise GltError(f"There is no file {path}. Check the path in '{reference}'.")
    name = "glt_plugin_" + hashlib.sha256(str(path.resolve()).encode()).hexdigest()[:12]
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    folder = str(path.resolve().parent)
    sys.path.insert(0, folder)  # as for a script, so that it can import its neighbours
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        raise GltError(f"Importing {path} failed: {type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(folder)
    if not hasattr(module, attribute):
        defined = [k for k, v in vars(module).items() if getattr(v, "__module__", None) == name]
        raise unknown_name(f"name in {path}", attribute, defined)
    return getattr(module, attribute)
