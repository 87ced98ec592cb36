"""A run's store on disk, which several processes may share and any of them may die in."""

import csv
import io
import json
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from glt.data.dataset import Dataset
from glt.data.edge_csv import escape_id
from glt.errors import GltError
from glt.runs import arrays
from glt.runs.config import DATA_KEY, Row, RunConfig, needed_by
from glt.runs.config_file import as_written, extension, read_config, stamped
from glt.runs.record_file import SUFFIX, damaged, read_info, read_record, write_record
from glt.runs.records import data_record
from glt.runs.store import TABLES, Record, Store
from glt.system.files import is_clutter, remove_partials, write_atomically, write_if_changed

LOCKS, SHARED = ".locks", ".shared"
NAMED_IN_ROWS = ("dataset", "model", "pruner", "metric")


class Folder(Store):
    path: Path

    def __init__(self, path: Path, config: RunConfig, in_sweep: bool = False) -> None:
        self.path, self.config, self.in_sweep = path, config, in_sweep
        self._infos: dict[str, dict[str, Any]] = {}

    def __contains__(self, key: str) -> bool:
        return self._file(key).exists()

    def keys(self) -> list[str]:
        """The stored records that the config calls for, so a stray copy of one is never read."""
        wanted = (key for seed in self.config.seeds for key in self.config.possible_keys(seed))
        return [key for key in wanted if key in self]

    def put(self, key: str, record: Record) -> None:
        info = record.info | {"run_id": self.config.get("run_id"), "key": key}
        write_record(self._file(key), Record(info, record.tensors))
        for table in record.info.keys() & TABLES:
            with self.locked():
                rows = [self.completed(table, row) for row in record.info[table]]
                append_to_table(self.path / f"{table}.csv", rows)

    def get(self, key: str) -> Record:
        record = read_record(self._file(key))
        self._infos[key] = self._ours(key, record.info)
        return arrays.put_together(Record(self._infos[key], record.tensors), self.path)

    def info(self, key: str) -> dict[str, Any]:
        if key not in self._infos:
            self._infos[key] = self._ours(key, read_info(self._file(key)))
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

    def amend(self, table: str, entries: Mapping[str, Any]) -> None:
        with self.locked():
            written = as_written(self.path)  # another process may have amended it too
            _write_config(self.path, written | {table: written.get(table, {}) | dict(entries)})
            self.config = read_config(self.path)

    def shared(self, name: str, compute: Callable[[], Any]) -> Any:
        home = self.path.parent if self.in_sweep else self.path
        file = home / SHARED / f"{name}.json"
        with Folder(home, self.config).locked(name):
            with suppress(OSError, ValueError):  # it only saves time
                return json.loads(file.read_bytes())
            write_atomically(file, json.dumps(value := compute()).encode())
            return value

    def write_tables(self) -> None:
        with self.locked():
            self.config = read_config(self.path)  # another process may have added seeds
            for table in TABLES:
                if rows := self.rows(table):
                    write_table(self.path / f"{table}.csv", rows)
                elif self.config.get(table):  # a compression's controls, for an earlier goal
                    (self.path / f"{table}.csv").unlink(missing_ok=True)

    def check(self, seeds: list[int]) -> None:
        """Raise if a record of these seeds is corrupt, or comes from somewhere else."""
        for key in (key for seed in seeds for key in self.config.possible_keys(seed)):
            if key in self:
                self.get(key)

    def has_its_data(self) -> bool:
        """Raise if that is there, and corrupt."""
        files = arrays.files_of(self.info(DATA_KEY), self.path) if DATA_KEY in self else None
        return (
            files is not None
            and all(map(Path.is_file, files.values()))
            and bool(self.get(DATA_KEY))
        )

    def check_whole(self) -> None:
        """Raise if a record is missing from under later ones. Warn of seeds that are left out."""
        for key in sorted(set().union(*map(needed_by, self.keys()))):
            if key not in self:
                raise GltError(
                    f"{self._file(key)} is missing. Run the command that made {self.path} again, "
                    "and it is rebuilt."
                )
        if DATA_KEY in self:
            self.get(DATA_KEY)
        for seed in self.unlisted_seeds():
            warnings.warn(
                f"{self.path / f'seed-{seed}'} is left out: it is not among this run's seeds.",
                stacklevel=1,
            )

    def unlisted_seeds(self) -> list[int]:
        numbers = (folder.parent.name[5:] for folder in self.path.glob(f"seed-*/*{SUFFIX}"))
        present = {int(number) for number in numbers if number.isdecimal()}
        return sorted(present - set(read_config(self.path).seeds))

    def _ours(self, key: str, info: dict[str, Any]) -> dict[str, Any]:
        """Check that a record belongs here. Format 1 has no `run_id`, so its rows must tell."""
        rows = [(table, row) for table in TABLES for row in info.get(table, [])]
        agrees = all(
            row.get(name) == self.config.get(name) for _, row in rows for name in NAMED_IN_ROWS
        )
        if not agrees or info.get("run_id") != self.config.get("run_id"):
            raise _from_elsewhere(self._file(key))
        if {info.get("key", key), *(self.config.key_of_row(table, row) for table, row in rows)} != {
            key
        }:
            raise damaged(self._file(key), "it is a copy of another record")
        return {name: value for name, value in info.items() if name not in ("run_id", "key")}

    def _file(self, key: str) -> Path:
        return self.path / f"{key}{SUFFIX}"

    def _swept(self, seed: int) -> int:
        remove_partials(self.path / f"seed-{seed}")
        return seed


def open_store(
    out: str | Path | None, config: RunConfig, dataset: Dataset, in_sweep: bool = False
) -> Store:
    """Start a run or continue one. A folder that is refused is left as it was."""
    config = stamped(config)
    if out is None:
        store = Store(config)
        store.dataset = dataset
        return store
    path = Path(out).expanduser()
    has_data = False
    if stored := check_continues(path, config):
        before = Folder(path, RunConfig.of(stored | extension(stored, config, path)))
        _check_records(before, config.seeds)
        has_data = before.has_its_data()
    folder = Folder(path, config, in_sweep)
    with folder.locked():
        remove_partials(path)
        if not (stored := check_continues(path, config)):  # another process may have just begun it
            _write_config(path, config)
        elif added := extension(stored, config, path):
            _write_config(path, as_written(path) | added)
        folder.config = read_config(path)
        if not has_data:
            shared = (path.resolve().parent if in_sweep else path.resolve()) / arrays.FOLDER
            folder.put(DATA_KEY, arrays.put_apart(data_record(dataset), path.resolve(), shared))
    folder.dataset = dataset
    return folder


def check_continues(path: Path, config: RunConfig) -> RunConfig | None:
    """The stored settings if `path` holds this run, None if it is free, and otherwise an error."""
    if path.is_file():
        raise GltError(f"{path} is a file. Give a new or empty folder as out.")
    names = [entry.name for entry in path.glob("*") if not is_clutter(entry)]
    if (path / "config.json").exists():
        extension(stored := read_config(path), config, path)
        return stored
    if names:
        raise GltError(
            f"{path} holds something else ({names[0]}, and no config.json of a run). "
            "Give a new or empty folder as out."
        )
    return None


def _check_records(folder: Folder, seeds: list[int]) -> None:
    folder.check(seeds)
    if "run_id" not in folder.config:  # so nothing can show that a copied seed belongs
        copied = set(folder.unlisted_seeds()).intersection(seeds)
        if copied:
            raise _from_elsewhere(folder.path / f"seed-{min(copied)}")


def _from_elsewhere(path: Path) -> GltError:
    return GltError(
        f"{path} comes from another run. Move it away, and run the command again to make this "
        "run's own. To compare or pool runs, give each one's folder to glt report."
    )


def _write_config(folder: Path, config: Mapping[str, Any]) -> None:
    write_atomically(folder / "config.json", (json.dumps(config, indent=2) + "\n").encode())


def write_table(path: Path, rows: list[Row]) -> None:
    with unless_held_open(path):
        write_if_changed(path, _lines(rows, header=True))


def append_to_table(path: Path, rows: list[Row]) -> None:
    """To follow a run while it goes on. It ends with `write_table`, which reports any failure."""
    with suppress(OSError), path.open("ab") as file:
        file.write(_lines(rows, header=file.tell() == 0))


@contextmanager
def unless_held_open(view: Path) -> Iterator[None]:
    """Windows lets nobody replace a file that a spreadsheet or a viewer has open."""
    try:
        yield
    except (GltError, PermissionError) as error:
        if not isinstance(error.__cause__ or error, PermissionError):
            raise
        warnings.warn(
            f"{view} is out of date: it is read-only, or open in another program. The results are "
            "saved. Close it and run the same command again.",
            stacklevel=1,
        )


def _lines(rows: list[Row], header: bool) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    if header:
        writer.writerow(rows[0])
    writer.writerows([escape_id(v) if isinstance(v, str) else v for v in r.values()] for r in rows)
    return text.getvalue().encode()
