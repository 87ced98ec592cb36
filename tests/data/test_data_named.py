"""Named datasets against PyG's own loaders."""

import gzip
import json
import pickle
import runpy
import shutil
import socket
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
import torch
from torch_geometric import datasets
from torch_geometric.data import Batch
from torch_geometric.transforms import NormalizeFeatures

import glt
from glt.data.dataset import SPLITS
from glt.data.named import NAMES, PUBLISHED, canonical_name
from glt.data.sources import load_dataset
from glt.errors import GltError
from glt.settings import read_toml

NODE = np.arange(12)
MASKS = {key: part == NODE // 4 for part, key in enumerate(SPLITS)}


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    def refuse(*args, **kwargs):
        raise OSError("no network")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)


def listing(root):
    return {path: path.stat().st_mtime_ns for path in (root, *root.rglob("*"))}


def load_untouched(name, root, **options):
    before = listing(root)
    dataset = load_dataset(name, data_root=root, **options)
    assert listing(root) == before
    return dataset


def copy_raw(name, data_root, root):
    raw = Path(PUBLISHED[name].folder, "raw")
    (root / raw).mkdir(parents=True)
    for file in (data_root / raw).iterdir():
        shutil.copyfile(file, root / raw / file.name)


def files_of(name, root):
    files = [root / PUBLISHED[name].folder / file for file in PUBLISHED[name].files]
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
    return files


def assert_same(ours, theirs, keys):
    for key in keys:
        assert torch.equal(ours[key], theirs[key]), key


def test_names_in_any_spelling():
    assert [canonical_name(name.swapcase().replace("-", "_")) for name in NAMES] == list(NAMES)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["Cora", "CiteSeer", "PubMed"])
def test_planetoid(name, data_root, tmp_path):
    copy_raw(name, data_root, tmp_path)
    dataset = load_untouched(name.lower(), tmp_path)
    theirs = datasets.Planetoid(tmp_path, name, transform=NormalizeFeatures())[0]
    assert dataset.name == name
    assert_same(dataset.split(3), theirs, theirs.keys())


def test_minesweeper_from_the_environment(data_root, tmp_path, monkeypatch):
    copy_raw("Minesweeper", data_root, tmp_path)
    monkeypatch.setenv("GLT_DATA", str(tmp_path))
    ours = load_dataset("minesweeper").data
    theirs = datasets.HeterophilousGraphDataset(tmp_path, "Minesweeper")[0]
    assert_same(ours, theirs, theirs.keys())


@pytest.mark.parametrize("name", ["MUTAG", "PROTEINS"])
def test_tu_datasets(name, data_root, tmp_path):
    copy_raw(name, data_root, tmp_path)
    dataset = load_untouched(name, tmp_path)
    theirs = Batch.from_data_list(list(datasets.TUDataset(tmp_path, name)))
    assert dataset.level == "graph"
    assert_same(dataset.data, theirs, set(theirs.keys()) - {"ptr"})
    assert dataset.data.train_mask.float().mean() == pytest.approx(0.8, abs=0.01)


def test_a_tu_dataset_with_no_features_and_a_last_graph_with_no_edges(tmp_path):
    arcs, graph_of_node, labels = files_of("IMDB-BINARY", tmp_path)
    arcs.write_text("".join(f"{n}, {n + 1}\n{n + 1}, {n}\n" for n in range(1, 11, 2)))
    graph_of_node.write_text("".join(f"{node // 2 + 1}\n" for node in NODE))
    labels.write_text("-1\n1\n" * 3)
    data = load_untouched("imdb-binary", tmp_path).data
    assert data.x.argmax(dim=1).tolist() == [1] * 10 + [0] * 2
    assert data.edge_index[0].tolist() == list(range(10))
    assert data.y.tolist() == [0, 1] * 3


@pytest.mark.parametrize("name", ["Computers", "Photo", "CS", "Physics"])
def test_amazon_and_coauthor(name, tmp_path):
    arrays = {"labels": NODE % 2}
    for prefix, matrix in {"attr": np.eye(12, 5), "adj": np.eye(12, k=1)}.items():
        sparse = scipy.sparse.csr_matrix(matrix)
        for part in ("data", "indices", "indptr", "shape"):
            arrays[f"{prefix}_{part}"] = getattr(sparse, part)
    np.savez(files_of(name, tmp_path)[0], **arrays)
    ours = load_untouched(name, tmp_path).data
    theirs = getattr(datasets, PUBLISHED[name].family)(tmp_path, name)[0]
    assert_same(ours, theirs, theirs.keys())


def write_geom_gcn(name, root):
    nodes, edges, *splits = files_of(name, root)
    nodes.write_text("node\tfeature\tlabel\n" + "".join(f"{n}\t1,{n % 3}\t{n % 2}\n" for n in NODE))
    edges.write_text("node\tnode\n0\t1\n2\t1\n")
    for split in splits:
        np.savez(split, **MASKS)


@pytest.mark.parametrize("name", ["Texas", "Actor"])
def test_webkb_and_actor(name, tmp_path):
    write_geom_gcn(name, tmp_path)
    assert load_untouched(name, tmp_path).data.num_edges == 4
    ours = load_untouched(name, tmp_path, directed=True).data
    pyg = datasets.Actor(tmp_path / name) if name == "Actor" else datasets.WebKB(tmp_path, name)
    assert_same(ours, pyg[0], pyg[0].keys())


def write_ogb_nodes(name, root):
    tables = ["0,1\n2,1\n", "0.5,-0.25\n" * 12, "0\n1\n" * 6]
    tables += ["\n".join(map(str, NODE[mask])) for mask in MASKS.values()]
    for file, table in zip(files_of(name, root), tables, strict=True):
        file.write_bytes(gzip.compress(table.encode()))


@pytest.mark.parametrize("name", ["ogbn-arxiv", "ogbn-products"])
def test_ogb_nodes(name, tmp_path):
    write_ogb_nodes(name, tmp_path)
    data = load_untouched(name, tmp_path).split(0)
    assert (data.num_edges, data.x[3].tolist()) == (4, [0.5, -0.25])
    assert all(data[key].tolist() == MASKS[key].tolist() for key in SPLITS)


def test_the_config_of_the_28_layer_network(tmp_path):
    write_ogb_nodes("ogbn-arxiv", tmp_path)
    config = read_toml(Path(__file__).parents[2] / "experiments/tickets/arxiv-28-layers.toml")
    small = {"pruner": "ugs", "device": "cpu", "seeds": [0], "rounds": 1, "epochs": 1, "hidden": 4}
    run = glt.search(config.pop("data"), data_root=tmp_path, **config | small)
    assert len(run.ticket(round=1).model().convs) == 28


def test_ogbl_collab(tmp_path):
    """Two authors may write together again in a later year."""
    features, *parts = files_of("ogbl-collab", tmp_path)
    np.savetxt(features, np.random.default_rng(0).normal(size=(60, 3)), delimiter=",")
    ring = np.stack([np.arange(60), np.roll(np.arange(60), 1)], axis=1)
    later, others = np.array([[0, 59], [0, 7], [3, 9]]), (ring + [0, 20]) % 60
    for file, links in zip(
        parts, (np.vstack([ring, ring[:5]]), later, later + [1, -5]), strict=True
    ):
        dated = {"edge": links, "weight": np.ones(len(links), int), "year": 2000 + links[:, 0]}
        torch.save(dated | ({} if file.stem == "train" else {"edge_neg": others}), file)
    run = glt.search("ogbl-collab", data_root=tmp_path, fanout="3,3", layers=2, rounds=1, epochs=1)
    data = run.ticket(round=0).data()
    assert (run.config["metric"], data.num_edges) == ("hits@50", 120)
    validated = data.edge_label_index[:, data.val_mask & (data.edge_label.flatten() == 1)]
    assert sorted(map(sorted, validated.T.tolist())) == sorted(later.tolist())


def lrgb_in_pyg(name, root):
    parts = [datasets.LRGBDataset(root, name, split) for split in ("train", "val", "test")]
    return Batch.from_data_list([graph for part in parts for graph in part])


@pytest.mark.parametrize(
    ("name", "level", "target"),
    [
        ("Peptides-func", "graph", "multilabel"),
        ("Peptides-struct", "graph", "regression"),
        ("PascalVOC-SP", "node", "class"),
    ],
)
def test_lrgb(name, level, target, tmp_path):
    torch.manual_seed(0)
    arcs = torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
    for file, count in zip(files_of(name, tmp_path), (4, 2, 3), strict=True):
        if level == "node":
            graph = (255 * torch.rand(3, 14).double(), torch.rand(4, 2), arcs, [0, 1, 0])
            file.write_bytes(pickle.dumps([graph] * count))
        else:
            y = torch.randn(1, 11) if target == "regression" else torch.ones(1, 10)
            torch.save(
                [(torch.randint(50, (3, 9)), torch.randint(4, (4, 3)), arcs, y)] * count, file
            )
    dataset = load_untouched(name, tmp_path, features="raw")
    assert (dataset.level, dataset.target) == (level, target)
    assert (load_untouched(name, tmp_path).scaling is not None) == (level == "node")
    rows = 3 if level == "node" else 1
    assert [int(dataset.data[key].sum()) for key in SPLITS] == [4 * rows, 2 * rows, 3 * rows]
    theirs = lrgb_in_pyg(name, tmp_path)
    assert_same(dataset.data, theirs, set(theirs.keys()) - {"ptr"})
    assert dataset.data.x.dtype == theirs.x.dtype


def test_peptides_are_built_from_smiles(tmp_path):
    pytest.importorskip("rdkit")
    table = 'smiles,labels\nC[C@H](N)C=O,"[1, 1]"\nc1ccccc1,"[0, 1]"\n[NH4+],"[1, 0]"\n'
    (tmp_path / "peptide_multi_class_dataset.csv.gz").write_bytes(gzip.compress(table.encode()))
    (tmp_path / "splits.json").write_text(json.dumps({"train": [1], "val": [0], "test": [2]}))
    script = Path(__file__).parents[2] / "experiments" / "peptides_graphs.py"
    runpy.run_path(str(script))["build"](tmp_path, tmp_path)
    data = load_dataset("Peptides-func", data_root=tmp_path).data
    assert data.batch.bincount().tolist() == [6, 5, 1]
    assert data.y.tolist() == [[0, 1], [1, 1], [1, 0]]
    assert data.x[0].tolist() == [5, 0, 3, 5, 1, 0, 1, 1, 1]  # an aromatic carbon
    assert data.x[-1].tolist() == [6, 0, 4, 6, 4, 0, 2, 0, 0]  # ammonium
    assert data.edge_attr[0].tolist() == [3, 0, 1]
    assert data.is_undirected() and data.num_edges == 2 * (6 + 4)


def test_damaged_raw_files(tmp_path):
    for file in files_of("Cora", tmp_path):
        file.write_text("<html>")
    with pytest.raises(GltError, match="Cannot read Cora from"):
        load_dataset("Cora", data_root=tmp_path)
