"""The datasets known by name, and where PyG keeps their raw files. Imports nothing heavy."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from glt.errors import GltError


class Published(NamedTuple):
    name: str
    family: str  # the PyG class that has the same files
    folder: str  # under the data root
    files: tuple[str, ...]  # under `folder`


def _raw(*files: str) -> tuple[str, ...]:
    return tuple(f"raw/{file}" for file in files)


def _geom_gcn_files(prefix: str) -> tuple[str, ...]:
    splits = (f"{prefix}_split_0.6_0.2_{number}.npz" for number in range(10))
    return _raw("out1_node_feature_label.txt", "out1_graph_edges.txt", *splits)


def _catalogue() -> Iterator[Published]:
    for name in ("Cora", "CiteSeer", "PubMed"):
        parts = ("x", "tx", "allx", "y", "ty", "ally", "graph", "test.index")
        files = _raw(*(f"ind.{name.lower()}.{part}" for part in parts))
        yield Published(name, "Planetoid", name, files)
    for name in ("Computers", "Photo"):
        yield Published(name, "Amazon", name, _raw(f"amazon_electronics_{name.lower()}.npz"))
    for name in ("CS", "Physics"):
        yield Published(name, "Coauthor", name, _raw(f"ms_academic_{name[:3].lower()}.npz"))
    for name in ("Cornell", "Texas", "Wisconsin"):
        yield Published(name, "WebKB", name.lower(), _geom_gcn_files(name.lower()))
    yield Published("Actor", "Actor", "Actor", _geom_gcn_files("film"))
    for name in ("Roman-empire", "Amazon-ratings", "Minesweeper", "Tolokers", "Questions"):
        folder = name.lower().replace("-", "_")
        yield Published(name, "HeterophilousGraphDataset", folder, _raw(f"{folder}.npz"))

    for name, split in (("ogbn-arxiv", "time"), ("ogbn-products", "sales_ranking")):
        files = _raw("edge.csv.gz", "node-feat.csv.gz", "node-label.csv.gz")
        files += tuple(f"split/{split}/{part}.csv.gz" for part in ("train", "valid", "test"))
        yield Published(name, "OGB", name.replace("-", "_"), files)
    files = tuple(f"split/time/{part}.pt" for part in ("train", "valid", "test"))
    yield Published("ogbl-collab", "OGB links", "ogbl_collab", _raw("node-feat.csv.gz") + files)

    files = _raw("adjM.npz", *(f"features_{number}.npz" for number in range(3)))
    yield Published("IMDB", "IMDB", "IMDB", files + _raw("labels.npy", "train_val_test_idx.npz"))

    molecules = ("MUTAG", "PROTEINS", "ENZYMES", "DD", "NCI1", "NCI109", "PTC_MR", "Mutagenicity")
    social = ("COLLAB", "IMDB-BINARY", "IMDB-MULTI", "REDDIT-BINARY", "REDDIT-MULTI-5K")
    for name in molecules + social:
        tables = ["A", "graph_indicator", "graph_labels"] + ["node_labels"] * (name in molecules)
        yield Published(name, "TUDataset", name, _raw(*(f"{name}_{t}.txt" for t in tables)))
    for name in ("Peptides-func", "Peptides-struct", "PascalVOC-SP"):
        ending = "pickle" if name.endswith("-SP") else "pt"
        files = _raw(*(f"{part}.{ending}" for part in ("train", "val", "test")))
        yield Published(name, "LRGBDataset", name.lower(), files)


PUBLISHED = {dataset.name: dataset for dataset in _catalogue()}
NAMES = ("demo", *PUBLISHED)


def canonical_name(text: str) -> str | None:
    """The name that `text` spells in any letter case, with `_` or `-`."""
    by_spelling = {name.lower().replace("_", "-"): name for name in NAMES}
    return by_spelling.get(text.lower().replace("_", "-"))


def dataset_named(text: str, home: Path = Path()) -> str | None:
    """The dataset that `text` names, unless it is a file or a graph's folder in `home`."""
    name, path = canonical_name(text), home / text
    if name is None or not path.exists():
        return name
    if not path.is_dir() or table_in(path, "nodes") or table_in(path, "edges"):
        return None
    own_files = PUBLISHED[name].files if name in PUBLISHED else ()
    if (path / "config.json").is_file() or any((path / file).is_file() for file in own_files):
        return name  # a run that was named after its data, or the dataset's own download
    if tu_prefix(path):
        return None
    raise GltError(
        f"'{text}' is both a dataset's name and a folder, {path.absolute()}, which has no "
        "nodes.csv. For the dataset, rename the folder or work in another one. For your own graph, "
        "give the path of its file."
    )


def table_in(folder: Path, stem: str) -> Path | None:
    """The folder's `stem`.csv, in any letter case, or else that table in another format."""
    files = {file.name.lower(): file for file in sorted(folder.glob("*")) if file.is_file()}
    endings = (".csv", ".csv.gz", ".tsv", ".parquet", ".xlsx", ".csv.zip", "")  # a sheet has none
    return next((files[stem + ending] for ending in endings if stem + ending in files), None)


def tu_prefix(folder: Path) -> Path | None:
    """How the paths of a TUDataset's files start, if the folder or its raw/ holds one."""
    ending = "_graph_indicator.txt"
    found = [*folder.glob(f"*{ending}"), *folder.glob(f"raw/*{ending}")]
    return Path(str(found[0]).removesuffix(ending)) if len(found) == 1 else None
