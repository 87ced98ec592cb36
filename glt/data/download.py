"""Finding a named dataset's raw files, and fetching them when they are missing."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

from torch_geometric import datasets
from torch_geometric.data import download_url, extract_zip

from glt.data.named import Published
from glt.errors import GltError

ARXIV_URL = "https://snap.stanford.edu/ogb/data/nodeproppred/arxiv.zip"


def resolve_root(data_root: str | os.PathLike[str] | None) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "glt"
    return Path(data_root or os.environ.get("GLT_DATA") or cache).expanduser()


def folder_of(dataset: Published, root: Path) -> Path:
    """The dataset's folder, with all its files. If they are there already, nothing is written."""
    # PyG names some folders as the user typed the name, so an existing one may be `cora`.
    for folder in (root / dataset.folder, *root.glob("*")):
        if folder.name.lower() == dataset.folder.lower() and not _missing(dataset, folder):
            return folder

    folder = root / dataset.folder
    try:
        root.mkdir(parents=True, exist_ok=True)
        # PyG leaves half-written files when a download fails, and for LRGB deletes raw/ first.
        # So it works in a folder of its own, and only whole files that we lack move in.
        with TemporaryDirectory(prefix=".download-", dir=root) as staging:
            fetched = _fetch(dataset, Path(staging))
            for file in [*fetched.glob("raw/*"), *fetched.glob("split/*/*")]:
                target = folder / file.relative_to(fetched)
                if not target.exists():
                    target.parent.mkdir(parents=True, exist_ok=True)
                    file.replace(target)
    except Exception as error:  # urllib, aiohttp, fsspec and zipfile share no base class
        raise GltError(
            f"Cannot download {dataset.name} ({type(error).__name__}: {error}). Get it from "
            f"{_address(dataset)} and put these files in {folder}: "
            f"{', '.join(_missing(dataset, folder))}. "
            "Or point --data-root or GLT_DATA at a folder that has them."
        ) from error
    return folder


def _missing(dataset: Published, folder: Path) -> list[str]:
    return [file for file in dataset.files if not os.path.isfile(folder / file)]


def _fetch(dataset: Published, staging: Path) -> Path:
    if dataset.family == "OGB":
        extract_zip(download_url(ARXIV_URL, str(staging)), str(staging))
        return staging / "arxiv"
    if dataset.family == "Actor":
        datasets.Actor(str(staging / dataset.folder))
    else:
        getattr(datasets, dataset.family)(str(staging), dataset.name)
    return staging / dataset.folder


def _address(dataset: Published) -> str:
    if dataset.family == "OGB":
        return ARXIV_URL
    if dataset.family == "LRGBDataset":
        return datasets.LRGBDataset.urls[dataset.folder]
    return getattr(datasets, dataset.family).url
