"""The data's large arrays, kept beside its record as `.npy` files that are named by their digest.

They are written and checked as streams and opened as maps, and a sweep's cells share them.
"""

import hashlib
import os
from pathlib import Path

import numpy as np
from filelock import FileLock
from torch import Tensor

from glt.errors import GltError
from glt.runs.record_file import damaged
from glt.runs.store import Record
from glt.system.files import remove_partials, writing_atomically
from glt.system.memory import mapped

FOLDER = "arrays"
APART_FROM = 2**22  # bytes


def put_apart(record: Record, run: Path, folder: Path) -> Record:
    """The record without its large tensors, and with where they are as seen from the `run`."""
    large = {name: t for name, t in record.tensors.items() if t.nbytes >= APART_FROM}
    paths = {name: os.path.relpath(_written(t, folder), run) for name, t in large.items()}
    small = {name: t for name, t in record.tensors.items() if name not in large}
    where = {name: Path(path).as_posix() for name, path in paths.items()}
    return Record(record.info | ({"apart": where} if where else {}), small)


def files_of(info: dict[str, dict[str, str]], run: Path) -> dict[str, Path]:
    return {
        name: Path(os.path.normpath(run.resolve() / path))
        for name, path in info.get("apart", {}).items()
    }


def put_together(record: Record, run: Path) -> Record:
    files = files_of(record.info, run)
    return Record(
        record.info, record.tensors | {k: _opened(path, run) for k, path in files.items()}
    )


def _written(tensor: Tensor, folder: Path) -> Path:
    array = tensor.contiguous().numpy()
    digest = hashlib.sha256(f"{array.shape}{array.dtype}".encode())
    digest.update(array.data)
    path = folder / f"{digest.hexdigest()[:24]}.npy"
    with FileLock(folder / ".lock"):  # a sweep's cells may all come at once
        remove_partials(folder)
        try:
            _opened(path, folder)
        except GltError:  # it is missing or damaged
            with writing_atomically(path) as file:
                np.save(file, array)
    return path


def _opened(path: Path, run: Path) -> Tensor:
    if not path.is_file():
        raise GltError(
            f"{run} has lost its data: {path} is missing. Put that file back, or run the command "
            "that made the run again, which writes it anew. A sweep's cell that is moved needs the "
            f"sweep's {FOLDER} folder beside it."
        )
    try:
        tensor = mapped(path)
        with path.open("rb") as file:  # and not through the map, which would then count as memory
            file.seek(-tensor.nbytes, os.SEEK_END)
            about = f"{tuple(tensor.shape)}{tensor.numpy().dtype}".encode()
            digest = hashlib.file_digest(file, lambda: hashlib.sha256(about))
    except (OSError, ValueError, EOFError) as error:
        raise damaged(path, error) from error
    if digest.hexdigest()[:24] != path.stem:
        raise damaged(path, "its checksum does not match")
    return tensor
