"""Tables in any format, and the zip files and workbooks that hold several."""

import csv
import json
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from glt.data.files.layout import Recogniser
from glt.data.files.request import Request
from glt.data.files.table import Table
from glt.data.files.text import parse_table, read_text, stem_and_suffix
from glt.data.tensors import check_limit
from glt.errors import GltError

CONTAINERS = (".zip", ".xlsx", ".xlsm")


def read_table(
    source: Path | pd.DataFrame,
    request: Request,
    recognise: Recogniser,
    prefix: str = "",
    of_edges: bool = False,
) -> Table:
    if isinstance(source, pd.DataFrame):
        frame, origin = source, f"The DataFrame of {'edges' if of_edges else 'nodes'}"
    elif (suffix := stem_and_suffix(source)[1]) in (".parquet", ".pq"):
        with reading_as("Parquet", origin := str(source)):
            about = _optional("pyarrow.parquet", "parquet").read_metadata(source)
            check_limit(source, "feature values", about.num_rows * about.num_columns)
            frame = pd.read_parquet(source)
    elif suffix == ".json" and not of_edges:
        with reading_as("JSON with a list of numbers for each node's id", origin := str(source)):
            lists = json.loads(read_text(source, request.reading.encoding))
            frame = pd.DataFrame({"id": lists.keys(), "feature": [[*v] for v in lists.values()]})
    else:
        return parse_table(source, request, recognise, prefix, of_edges)
    if any(frame.index.names) or not (of_edges or frame.index.equals(pd.RangeIndex(len(frame)))):
        names = [name or "" for name in frame.index.names]
        frame = frame.reset_index(names=names, drop=names[0] in frame, allow_duplicates=True)
    return Table.of(frame, origin, prefix)


@contextmanager
def reading_as(kind: str, path: object) -> Iterator[None]:
    try:
        yield
    except GltError:
        raise
    except Exception as error:  # the libraries' errors share no base class
        raise GltError(f"Cannot read {path} as {kind}: {error}") from error


def _optional(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        command = f"pip install 'graph-lottery[{extra}]'"
        raise GltError(f"This file needs {module.split('.')[0]}. Run: {command}") from error


def container_of(path: Path) -> Path | None:
    """The zip file or workbook that `path` is, or is in."""
    is_one = (p for p in (path, *path.parents) if p.suffix.lower() in CONTAINERS)
    return next(filter(os.path.isfile, is_one), None)


@contextmanager
def unpacked(path: Path, encoding: str | None) -> Iterator[Path]:
    """A zip file or a workbook is a folder, or the one table in it."""
    if not (packed := container_of(path)):
        yield path
        return
    with TemporaryDirectory() as scratch:
        with reading_as(f"a {packed.suffix} file", packed), zipfile.ZipFile(packed) as archive:
            check_limit(packed, "bytes", sum(member.file_size for member in archive.infolist()))
            if packed.suffix.lower() == ".zip":
                archive.extractall(scratch)
            else:
                _sheets_to_text(packed, Path(scratch), encoding)
        found = Path(scratch, path.relative_to(packed))
        while found.is_dir() and len(inside := list(found.glob("[!._]*"))) == 1:
            (found,) = inside
        try:
            yield found
        except GltError as error:
            raise GltError(str(error).replace(scratch, str(packed))) from error


def _sheets_to_text(path: Path, folder: Path, encoding: str | None) -> None:
    """A sheet has titles and margins as a text file has, so it takes the same way."""
    with path.open("rb") as book:
        for sheet in _optional("openpyxl", "excel").load_workbook(book, True, data_only=True):
            sheet.reset_dimensions()  # which some programs state wrongly
            file = folder / Path(sheet.title).name
            with file.open("w", encoding=encoding or "utf-8", newline="") as text:
                csv.writer(text, delimiter="\t").writerows(sheet.values)
            if not file.stat().st_size:
                file.unlink()
