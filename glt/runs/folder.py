"""A run's store on disk, which several processes may share and any of them may die in."""

import csv
import io
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from glt.data.dataset import Dataset
from glt.data.edge_csv import escape_id
from glt.errors import GltError
from glt.files import PARTIAL, write_atomically
from glt.runs.config import extended, read_config, stamped
from glt.runs.record_file import SUFFIX, damaged, read_info, read_record, write_record
from glt.runs.records import DATA_KEY, data_record, initial_key, round_key
from glt.runs.store import TABLES, Record, Store

LOCKS = ".locks"


class Folder(Store):
    path: Path

    def __init__(self, path: Path, config: dict[str, Any]) -> None:
        self.path, self.config = path, config
        self._infos: dict[str, dict[str, Any]] = {}

    def __contains__(self, key: str) -> bool:
        return self._file(key).exists()

    def keys(self) -> list[str]:
        files = self.path.glob(f"seed-*/[!.]*{SUFFIX}")
        return [f"{file.parent.name}/{file.stem}" for file in files]

    def put(self, key: str, record: Record) -> None:
        write_record(self._file(key), record)
        self.write_tables()

    def get(self, key: str) -> Record:
        return read_record(self._file(key))

    def info(self, key: str) -> dict[str, Any]:
        if key not in self._infos:
            self._infos[key] = read_info(self._file(key))
        return self._infos[key]

    def claim_each(self, seeds: list[int]) -> Iterator[int]:
        """Free seeds first; then wait for the ones that other processes hold."""
        busy = []
        for seed in seeds:
            try:
                with self.locked(f"seed-{seed}", timeout=0):
                    yield self._swept(seed)
            except Timeout:
                busy.append(seed)
        for seed in busy:
            print(f"Waiting for another process that works on seed {seed}.", file=sys.stderr)
            with self.locked(f"seed-{seed}"):
                yield self._swept(seed)

    @contextmanager
    def locked(self, name: str = "folder", timeout: float = -1) -> Iterator[None]:
        lock = FileLock(self.path / LOCKS / name, timeout)
        try:
            lock.acquire()
        except Timeout:
            raise
        except OSError as error:
            raise GltError(
                f"Cannot write in {self.path}: {error.strerror}. Free some space or fix the path, "
                "then run the same command again."
            ) from error
        try:
            yield
        finally:
            lock.release()

    def write_tables(self) -> None:
        """The CSV files are views of the records, so a crash between the two loses nothing."""
        with self.locked():
            for table in TABLES:
                if rows := self.rows(table):
                    text = io.StringIO()
                    writer = csv.writer(text, lineterminator="\n")
                    writer.writerow(rows[0])
                    for row in rows:
                        writer.writerow(
                            escape_id(v) if isinstance(v, str) else v for v in row.values()
                        )
                    _write_if_changed(self.path / f"{table}.csv", text.getvalue().encode())

    def check(self) -> None:
        """Raise if a record is corrupt, or missing from under later ones."""
        keys = self.keys()
        needed = {DATA_KEY, *keys} if keys else set()
        for row in self.rows("results"):
            if "round" in row:
                needed |= {
                    initial_key(row["seed"]),
                    round_key(row["seed"], max(row["round"] - 1, 0)),
                }
        for key in sorted(needed):
            if key not in self:
                raise damaged(self._file(key), "it is missing")
            self.get(key)

    def _file(self, key: str) -> Path:
        return self.path / f"{key}{SUFFIX}"

    def _swept(self, seed: int) -> int:
        _remove_partials(self.path / f"seed-{seed}")
        return seed


def open_store(out: str | Path | None, config: dict[str, Any], dataset: Dataset) -> Store:
    """Start a run or continue one. A folder that is refused is left as it was."""
    config = stamped(config)
    if out is None:
        store = Store(config)
        store.put(DATA_KEY, data_record(dataset))
        return store
    folder = Folder(Path(out).expanduser(), config)
    if check_continues(folder.path, config):
        folder.check()
    with folder.locked():
        if check_continues(folder.path, config):  # another process may have just begun it
            folder.config = extended(read_config(folder.path), config, folder.path)
        _remove_partials(folder.path)
        text = json.dumps(folder.config, indent=2) + "\n"
        _write_if_changed(folder.path / "config.json", text.encode())
        if DATA_KEY not in folder:
            write_record(folder._file(DATA_KEY), data_record(dataset))
    folder.write_tables()
    return folder


def check_continues(path: Path, config: dict[str, Any]) -> bool:
    """True if `path` holds this run, False if it is free, and an error for anything else."""
    if path.is_file():
        raise GltError(f"{path} is a file. Give a new or empty folder as out.")
    names = [p.name for p in path.glob("*") if p.name != LOCKS and p.suffix != PARTIAL]
    if (path / "config.json").exists():
        extended(read_config(path), config, path)
        return True
    if names:
        raise GltError(
            f"{path} holds something else ({names[0]}, and no config.json of a run). "
            "Give a new or empty folder as out."
        )
    return False


def _remove_partials(folder: Path) -> None:
    for leftover in folder.glob(f".*{PARTIAL}"):
        leftover.unlink()


def _write_if_changed(path: Path, content: bytes) -> None:
    if not path.exists() or path.read_bytes() != content:
        write_atomically(path, content)
