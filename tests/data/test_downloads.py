"""Downloads, from HTTPS servers on loopback."""

import hashlib
import io
import os
import socket
import zipfile
from pathlib import Path
from unittest.mock import Mock

import pytest
import trustme
from support.loopback import Proxy, Site, serving
from torch_geometric import datasets

from glt.data import download
from glt.data.download import SHA256, archive_of, folder_of, resolve_root, url_of
from glt.data.named import PUBLISHED
from glt.data.sources import load_dataset
from glt.errors import GltError

AUTHORITY = trustme.CA()
PHOTO, MUTAG = PUBLISHED["Photo"], PUBLISHED["MUTAG"]
PHOTO_PAGE = "/amazon_electronics_photo.npz"


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    look_up = socket.getaddrinfo

    def look_up_loopback(host, *args, **options):
        assert host == "127.0.0.1"
        return look_up(host, *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", look_up_loopback)
    for name in [name for name in os.environ if name.upper().endswith(("_PROXY", "_CA_BUNDLE"))]:
        monkeypatch.delenv(name)


@pytest.fixture
def site(monkeypatch):
    with AUTHORITY.cert_pem.tempfile() as bundle:
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", bundle)
        with serving(Site, AUTHORITY.issue_cert("127.0.0.1")) as server:
            point_at(server.url, monkeypatch)
            server.pages[PHOTO_PAGE] = b"photo"
            yield server


def point_at(url, monkeypatch):
    monkeypatch.setattr(download, "SITES", dict.fromkeys(download.SITES, url))


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def publish(site, dataset, contents):
    if archive := archive_of(dataset):
        inside = {
            f"{archive.inner_folder}/{Path(file).relative_to(archive.becomes).as_posix()}": content
            for file, content in contents.items()
        }
        contents = {dataset.files[0]: zipped(inside)}
    for file, content in contents.items():
        site.pages[url_of(dataset, file).removeprefix(site.url)] = content


def contents_of(folder):
    files = (file for file in folder.rglob("*") if file.is_file())
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def assert_refused(root, cause, dataset=PHOTO):
    with pytest.raises(GltError, match=f"Cannot download {dataset.name} .*{cause}"):
        folder_of(dataset, root)
    assert list(root.iterdir()) == []


@pytest.mark.parametrize("name", [name for name in PUBLISHED if not name.startswith("ogb")])
def test_the_addresses_are_those_that_pyg_asks_for(name, tmp_path, monkeypatch):
    dataset, asked = PUBLISHED[name], []
    kind = getattr(datasets, dataset.family)

    def note(url, *args, **options):
        asked.append(url)
        if archive_of(dataset):
            raise InterruptedError

    monkeypatch.setattr(f"{kind.__module__}.download_url", note, raising=False)
    monkeypatch.setattr("torch_geometric.io.fs.cp", note)
    monkeypatch.setattr(kind, "_process", Mock(side_effect=InterruptedError))
    with pytest.raises(InterruptedError):
        kind(str(tmp_path), *([] if name == "Actor" else [name]))
    assert set(asked) == {url_of(dataset, file) for file in dataset.files}
    if dataset.family == "LRGBDataset":
        assert archive_of(dataset).inner_folder == kind.dwnld_file_name[dataset.folder]


@pytest.mark.parametrize(
    "name", ["Photo", "Texas", "Actor", "Tolokers", "ogbn-arxiv", "MUTAG", "PascalVOC-SP"]
)
def test_each_layout_downloads_once(name, site, tmp_path):
    dataset = PUBLISHED[name]
    contents = {file: file.encode() for file in dataset.files}
    publish(site, dataset, contents)
    root = tmp_path / "new" / "root"
    assert contents_of(folder_of(dataset, root)) == contents
    assert list(root.iterdir()) == [root / dataset.folder]
    site.asked.clear()
    folder_of(dataset, root)
    assert site.asked == []


@pytest.mark.parametrize("name", ["Cora", "MUTAG"])
def test_real_files_load_the_same_after_a_download(name, site, data_root, tmp_path):
    publish(site, PUBLISHED[name], contents_of(data_root / name))
    downloaded = load_dataset(name, data_root=tmp_path)
    assert downloaded.fingerprint == load_dataset(name, data_root=data_root).fingerprint


@pytest.mark.parametrize("name", ["Texas", "MUTAG"])
def test_a_download_completes_the_folder_and_replaces_nothing(name, site, tmp_path):
    dataset = PUBLISHED[name]
    contents = dict.fromkeys(dataset.files, b"theirs")
    publish(site, dataset, contents)
    mine = tmp_path / dataset.folder / dataset.files[1]
    mine.parent.mkdir(parents=True)
    mine.write_bytes(b"mine")
    assert contents_of(folder_of(dataset, tmp_path)) == contents | {dataset.files[1]: b"mine"}


@pytest.mark.parametrize("name", ["Cora", "Texas", "ogbn-arxiv", "MUTAG", "Peptides-func"])
def test_a_failed_download_says_what_to_put_where_and_loses_nothing(name, site, tmp_path):
    dataset = PUBLISHED[name]
    folder = tmp_path / dataset.folder
    *present, missing = dataset.files
    for file in present:
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).write_bytes(b"mine")
    with pytest.raises(GltError, match=f"Cannot download {name} .*404") as error:
        folder_of(dataset, tmp_path)
    advice = f"from {url_of(dataset, missing)} and put these files in {folder}: {missing}."
    assert advice in str(error.value)
    assert contents_of(folder) == dict.fromkeys(present, b"mine")
    assert list(tmp_path.iterdir()) == [folder]


def test_nothing_moves_in_unless_every_file_arrives(site, tmp_path):
    texas = PUBLISHED["Texas"]
    publish(site, texas, dict.fromkeys(texas.files[:-1], b"whole"))
    assert_refused(tmp_path, "404", texas)


def test_a_file_that_is_cut_short(site, tmp_path):
    site.pages[PHOTO_PAGE] = lambda page: page.answer(200, {"Content-Length": 9}, b"half")
    assert_refused(tmp_path, "IncompleteRead")


def test_an_untrusted_certificate(site, tmp_path, monkeypatch):
    monkeypatch.delenv("REQUESTS_CA_BUNDLE")
    assert_refused(tmp_path, "CERTIFICATE_VERIFY_FAILED")
    assert site.asked == []


def test_a_trusted_certificate_for_another_host(site, tmp_path, monkeypatch):
    with serving(Site, AUTHORITY.issue_cert("other.test")) as other:
        point_at(other.url, monkeypatch)
        assert_refused(tmp_path, "mismatch")


@pytest.mark.parametrize("silent", ["in the handshake", "before the headers", "in the body"])
def test_a_silent_server_times_out(silent, site, tmp_path, monkeypatch):
    def stall(page):
        if silent == "in the body":
            page.answer(200, {"Content-Length": 9}, b"half")
        site.closing.wait(10)

    monkeypatch.setattr(download, "TIMEOUT_SECONDS", 0.3)
    site.pages[PHOTO_PAGE] = stall
    with socket.create_server(("127.0.0.1", 0)) as never_accepts:
        if silent == "in the handshake":
            point_at(f"https://127.0.0.1:{never_accepts.getsockname()[1]}", monkeypatch)
        assert_refused(tmp_path, "timed out")


def test_the_proxy_is_used_and_certificates_are_still_verified(site, tmp_path, monkeypatch):
    with serving(Proxy) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", proxy.url)
        assert contents_of(folder_of(PHOTO, tmp_path / "a")) == {PHOTO.files[0]: b"photo"}
        assert proxy.asked == [site.url.removeprefix("https://")]

        with monkeypatch.context() as exempt:
            exempt.setenv("NO_PROXY", "127.0.0.1")
            folder_of(PHOTO, tmp_path / "b")
        assert len(proxy.asked) == 1

        monkeypatch.delenv("REQUESTS_CA_BUNDLE")
        assert_refused(tmp_path / "c", "CERTIFICATE_VERIFY_FAILED")
        assert len(proxy.asked) == 2


def test_redirects_are_followed_only_to_https(site, tmp_path):
    def redirect_to(server):
        server.pages["/moved"] = b"moved"
        site.pages[PHOTO_PAGE] = lambda page: page.answer(302, {"Location": f"{server.url}/moved"})

    redirect_to(site)
    assert contents_of(folder_of(PHOTO, tmp_path / "a")) == {PHOTO.files[0]: b"moved"}
    with serving(Site) as plain:
        redirect_to(plain)
        assert_refused(tmp_path / "b", "not HTTPS")
        assert plain.asked == []


@pytest.mark.parametrize("name", ["Cora", "CiteSeer", "PubMed", "Minesweeper"])
def test_a_wrong_checksum(name, site, tmp_path):
    publish(site, PUBLISHED[name], dict.fromkeys(PUBLISHED[name].files, b"other"))
    assert_refused(tmp_path, "SHA-256", PUBLISHED[name])


def test_the_checksums_are_those_of_the_real_files(data_root):
    pinned = [PUBLISHED[name] for name in ("Cora", "CiteSeer", "PubMed", "Minesweeper")]
    files = [data_root / dataset.folder / file for dataset in pinned for file in dataset.files]
    assert {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in files} == SHA256


def test_zip_paths_cannot_escape(site, tmp_path):
    wanted = {f"MUTAG/{Path(file).name}": b"1" for file in MUTAG.files}
    strays = [f"MUTAG/{'../' * steps}stray" for steps in range(1, 5)] + [str(tmp_path / "stray")]
    site.pages["/MUTAG.zip"] = zipped(wanted | dict.fromkeys(strays, b"stray"))
    folder = folder_of(MUTAG, tmp_path / "root")
    assert {file.parent for file in tmp_path.rglob("*") if file.is_file()} == {folder / "raw"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"<html>", "BadZipFile"), (zipped({"other/x": b""}), "lacks raw/MUTAG_A.txt")],
    ids=["no zip", "another zip"],
)
def test_a_wrong_zip(content, cause, site, tmp_path):
    site.pages["/MUTAG.zip"] = content
    assert_refused(tmp_path, cause, MUTAG)


def test_a_data_root_that_cannot_be_written(site, tmp_path):
    (tmp_path / "file").touch()  # stops root too, as permissions do not
    with pytest.raises(GltError, match="cannot be downloaded there .* a folder that you can write"):
        load_dataset("Photo", data_root=tmp_path / "file" / "root")
    assert site.asked == []


def test_no_home_and_no_data_root(site, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os.path, "expanduser", os.fspath)  # as for a user that the system lacks
    for name in ("GLT_DATA", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(GltError, match="no home folder.*GLT_DATA"):
        folder_of(PHOTO, resolve_root(None))
    assert list(tmp_path.iterdir()) == []
