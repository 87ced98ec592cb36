"""Finding a named dataset's raw files, and fetching them when they are missing."""

import hashlib
import os
import sys
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, NoReturn

import requests
from requests.adapters import HTTPAdapter

from glt.data.named import Published
from glt.errors import GltError

TIMEOUT_SECONDS = 30.0  # to connect, and then for each read
SITES = {
    "Planetoid": "https://github.com/kimiyoung/planetoid/raw/master/data",
    "Amazon": "https://github.com/shchur/gnn-benchmark/raw/master/data/npz",
    "Coauthor": "https://github.com/shchur/gnn-benchmark/raw/master/data/npz",
    "WebKB": "https://raw.githubusercontent.com/graphdml-uiuc-jlu/geom-gcn/master",
    "Actor": "https://raw.githubusercontent.com/graphdml-uiuc-jlu/geom-gcn/master",
    "HeterophilousGraphDataset": (
        "https://github.com/yandex-research/heterophilous-graphs/raw/main/data"
    ),
    "OGB": "https://snap.stanford.edu/ogb/data/nodeproppred",
    "OGB links": "https://snap.stanford.edu/ogb/data/linkproppred",
    "IMDB": "https://www.dropbox.com/s/g0btk9ctr1es39x",
    "TUDataset": "https://www.chrsmrrs.com/graphkerneldatasets",
    "LRGBDataset": "https://www.dropbox.com/s",
}
LRGB_ZIPS = {  # the path on the site, and the folder in the zip
    "Peptides-func": ("ycsq37q8sxs1ou8/peptidesfunc.zip", "peptidesfunc"),
    "Peptides-struct": ("zgv4z8fcpmknhs8/peptidesstruct.zip", "peptidesstruct"),
    "PascalVOC-SP": ("8x722ai272wqwl4/pascalvocsp.zip", "voc_superpixels_edge_wt_region_boundary"),
}
SHA256 = {
    "ind.cora.allx": "9419ba2f26f5c35243db64aba110e0f35a04851609e0dc5433450676ca6b8543",
    "ind.cora.ally": "2b998f5cc7fedc86e7f97ca2498f47a1ffc1462c29e2d578b23bf3f62b6e7d71",
    "ind.cora.graph": "58f13302f39dde8852dad6fe6d15b89b077b6d7f837626bce671ef80344b383d",
    "ind.cora.test.index": "297ce89af2b51a6a194181c7dbe1796c6a1cf9cd9349a88383b1b1e227867875",
    "ind.cora.tx": "b9afbaa4a400df991f6f02ef677e1e44da55ffc04801fd02f9e673987829226a",
    "ind.cora.ty": "41f5ac76596a1699cc33f53084a2419e92961c42bb75f36fc38e616d348532ad",
    "ind.cora.x": "23cfa55d91c6f624233f5eb7b6e3f141f1bd2b2ae39608a63cf5d084bb27baab",
    "ind.cora.y": "94465c14eb53e04ca262198dcbb2521ee8af60fb3f3d546cd6ca24a511b0e7d1",
    "ind.citeseer.allx": "2ac30345d95c9ec933a817ee0bdd6a5f077f8c184a20e696910192d534414668",
    "ind.citeseer.ally": "f704b2d986dde6c2669934de1f3ae5696a6cf9455c0f6b2646a2d135ea0a1c95",
    "ind.citeseer.graph": "d79a4ef9d3e7169aee8946145f6b7306e35bc79bffad26346cfb94e10e9912a7",
    "ind.citeseer.test.index": "2af990671580b6b2df5d158d1038f8292e30c9cd821b5453f399659b25b723d4",
    "ind.citeseer.tx": "539a8906a2da97628d212f2fdd668c109a8b3f0d36574b59e5d3fd5b5303da21",
    "ind.citeseer.ty": "55e5bd1ba1e733a04598753ad1a8d57957f4b8f89e74519f41f4f4938767e4ce",
    "ind.citeseer.x": "d20de19150741e555de0ed037195630fc194114ebc7fd72ced62810148aa22f6",
    "ind.citeseer.y": "8ba87e515d8e3ee3cf52f6d2c5b86aa73f11ecad825a808455209ec26cd54924",
    "ind.pubmed.allx": "508e538e2abdccdd54c4d3e9f49d638b4af7107d85845f66ddea5a5152658b7e",
    "ind.pubmed.ally": "0c37bbe3b5014ec365e9d393cf4791925e5ed94fb194305d74f064a8d7b50f0e",
    "ind.pubmed.graph": "5b89f0036ca22909471f1e6558eb42fa06e0c730a577bde5b058b40638f81dc9",
    "ind.pubmed.test.index": "b101d421688bbaecbd82e8a18f1e282378d6830f3a37666f28ebc47f844341b5",
    "ind.pubmed.tx": "4eb5f5d0f30f26497eb0ac6ac9719d09c67e284f1ed0385c93f3ef27a671da3d",
    "ind.pubmed.ty": "ee2e0d4819d9fbcc403689c3bf2e49face401b605932f093bc58ab6461130fdd",
    "ind.pubmed.x": "fbe9cb5c47200d1b7769a26e579be3b7130b556831f9d850e77c4c74f2599b33",
    "ind.pubmed.y": "e6c807633307a07ed659249006536a147c7999c797f11a2560752990181b41b3",
    "minesweeper.npz": "e664c8dacf1e8ac466c2c09ed4b237bd2c5541f47a6eae9c6092cb87f16412b3",
}


def resolve_root(data_root: str | os.PathLike[str] | None) -> Path:
    """With no home folder the `~` stays, which matters only when something must be downloaded."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "glt"
    return Path(os.path.expanduser(data_root or os.environ.get("GLT_DATA") or cache))


def folder_of(dataset: Published, root: Path) -> Path:
    """The dataset's folder, with all its files. If they are there already, nothing is written."""
    # PyG names some folders as the user typed the name, so an existing one may be `cora`.
    neighbours = root.glob("*") if os.path.isdir(root) else ()
    for folder in (root / dataset.folder, *neighbours):
        if folder.name.lower() == dataset.folder.lower() and not _missing(dataset, folder):
            return folder

    folder = root / dataset.folder
    missing = _missing(dataset, folder)
    # Nothing moves in until every file is whole, and no file that is there is replaced.
    with _staging_folder(dataset, root) as staging:
        try:
            fetched = _fetch(dataset, missing, Path(staging))
            _move_in(fetched, folder, last=missing)
        except Exception as error:  # requests, zipfile and zlib share no base class
            raise _download_error(dataset, folder, error) from error
    return folder


def _missing(dataset: Published, folder: Path) -> list[str]:
    return [file for file in dataset.files if not os.path.isfile(folder / file)]


def _staging_folder(dataset: Published, root: Path) -> TemporaryDirectory[str]:
    try:
        if "~" in root.parts and not os.path.isdir(root):
            raise OSError("there is no home folder")
        root.mkdir(parents=True, exist_ok=True)
        return TemporaryDirectory(prefix=".download-", dir=root)
    except OSError as error:
        raise GltError(
            f"{dataset.name} is not in {root}, and cannot be downloaded there "
            f"({error.strerror or error}). Point --data-root or GLT_DATA at a folder that you can "
            f"write, or at one that has {dataset.folder}/raw."
        ) from error


def _fetch(dataset: Published, missing: list[str], staging: Path) -> Path:
    """A folder laid out as the dataset's, with at least the `missing` files."""

    fetched = staging / "dataset"
    if archive := archive_of(dataset):
        fetch(archive.url, staging / "archive.zip")
        with zipfile.ZipFile(staging / "archive.zip") as zipped:
            zipped.extractall(staging / "unpacked")  # drops `..` and roots, and makes no links
        inner = staging / "unpacked" / archive.inner_folder
        if inner.is_dir():
            os.renames(inner, fetched / archive.becomes)
        if absent := _missing(dataset, fetched):
            raise GltError(f"the zip lacks {', '.join(absent)}")
    else:
        for file in missing:
            fetch(url_of(dataset, file), fetched / file, SHA256.get(Path(file).name))
    return fetched


def _move_in(fetched: Path, folder: Path, last: list[str]) -> None:
    """Optional files, such as edge labels, go first: the folder never looks whole before it is."""
    files = [*fetched.glob("raw/*"), *fetched.glob("split/*/*")]
    for file in sorted(files, key=lambda file: file.relative_to(fetched).as_posix() in last):
        target = folder / file.relative_to(fetched)
        if not os.path.isfile(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            file.replace(target)


def _download_error(dataset: Published, folder: Path, error: Exception) -> GltError:
    missing = _missing(dataset, folder)
    urls = dict.fromkeys(url_of(dataset, file) for file in missing)
    if len(urls) > 1:  # their folders on the site say enough
        urls = dict.fromkeys(url.rpartition("/")[0] for url in urls)
    cause = error if isinstance(error, GltError) else f"{type(error).__name__}: {error}"
    return GltError(
        f"Cannot download {dataset.name} ({cause}). Get it from {' and '.join(urls)} and put "
        f"these files in {folder}: {', '.join(missing)}. "
        "Or point --data-root or GLT_DATA at a folder that has them. Behind a proxy, set "
        "HTTPS_PROXY, and REQUESTS_CA_BUNDLE if it has a certificate of its own."
    )


class _RefusePlainHttp(HTTPAdapter):
    def send(self, request: requests.PreparedRequest, *args: Any, **options: Any) -> NoReturn:
        raise GltError(f"the server redirects to {request.url}, which is not HTTPS")


def fetch(url: str, target: Path, sha256: str | None = None) -> None:
    """Download one file. After an error, `target` may hold anything."""
    print(f"Downloading {url}", file=sys.stderr)
    target.parent.mkdir(parents=True, exist_ok=True)
    digest = hashlib.sha256()
    with requests.Session() as session, target.open("wb") as file:
        session.mount("http://", _RefusePlainHttp())
        with session.get(url, stream=True, timeout=TIMEOUT_SECONDS) as response:
            response.raise_for_status()
            for chunk in response.iter_content(1 << 16):
                file.write(chunk)
                digest.update(chunk)
    if sha256 and digest.hexdigest() != sha256:
        raise GltError(f"{target.name} has SHA-256 {digest.hexdigest()}, not the known {sha256}")


class Archive(NamedTuple):
    url: str
    inner_folder: str
    becomes: str  # under the dataset's folder


def archive_of(dataset: Published) -> Archive | None:
    """The dataset's zip, or None if its files are published one by one."""
    site = SITES[dataset.family]
    match dataset.family:
        case "OGB" | "OGB links":
            word = dataset.name.partition("-")[2]
            return Archive(f"{site}/{word}.zip", word, ".")
        case "IMDB":
            return Archive(f"{site}/IMDB_processed.zip?dl=1", ".", "raw")
        case "TUDataset":
            return Archive(f"{site}/{dataset.name}.zip", dataset.name, "raw")
        case "LRGBDataset":
            path, inner_folder = LRGB_ZIPS[dataset.name]
            return Archive(f"{site}/{path}?dl=1", inner_folder, "raw")
    return None


def url_of(dataset: Published, file: str) -> str:
    """The address of one of `dataset.files`, or of the zip that holds it."""
    if archive := archive_of(dataset):
        return archive.url
    site, name = SITES[dataset.family], file.removeprefix("raw/")
    if dataset.family not in ("WebKB", "Actor"):
        return f"{site}/{name}"
    if name.endswith(".npz"):
        return f"{site}/splits/{name}"
    return f"{site}/new_data/{'film' if dataset.family == 'Actor' else dataset.folder}/{name}"
