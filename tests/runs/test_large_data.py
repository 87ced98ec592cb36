"""Sparse and mapped features, and arrays that are stored apart, with the thresholds made small."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse
import torch
from support.graphs import same_tickets, small_graph
from torch.testing import assert_close

import glt
from glt.data.sources import load_dataset

QUICK = {"rounds": 1, "epochs": 3, "hidden": 8}


def keep_sparse(monkeypatch):
    for module in ("graphs.features", "data.tensors"):
        monkeypatch.setattr(f"glt.{module}.SPARSE_FROM", 1000)


@pytest.fixture
def small_arrays_apart(monkeypatch):
    monkeypatch.setattr("glt.runs.arrays.APART_FROM", 500)


@pytest.mark.parametrize("form", [torch.clone, torch.Tensor.to_sparse, torch.Tensor.to_sparse_csr])
@pytest.mark.parametrize("scale", [1, 1000])
def test_sparse_features_are_read_as_dense_ones_are(form, scale, monkeypatch):
    data = small_graph()
    data.x *= scale
    data.x[:, 3] = scale * torch.linspace(1, 2, 90)
    dense = load_dataset(data)
    keep_sparse(monkeypatch)
    sparse = load_dataset(data.update({"x": form(data.x)}))
    assert sparse.data.x.is_sparse_csr and (sparse.scaling is None) == (scale == 1)
    assert_close(sparse.data.x.to_dense(), dense.data.x)
    assert replace(sparse, name="copy").fingerprint == dense.fingerprint


@pytest.mark.parametrize("options", [{}, {"model": "sage"}, {"model": "gat", "fanout": "3,3"}])
def test_sparse_features_go_from_a_file_to_a_stored_ticket(options, monkeypatch, tmp_path):
    data = small_graph()
    adjacency = scipy.sparse.csr_array((np.ones(data.num_edges), data.edge_index.numpy()), (90, 90))
    matrices = {"adj": adjacency, "attr": scipy.sparse.csr_array(data.x.numpy())}
    parts = ("data", "indices", "indptr", "shape")
    arrays = {f"{name}_{p}": getattr(m, p) for name, m in matrices.items() for p in parts}
    np.savez(file := tmp_path / "graph.npz", labels=data.y, **arrays)
    keep_sparse(monkeypatch)
    glt.search(file, out=tmp_path / "run", **QUICK, **options)
    ticket = glt.load(tmp_path / "run").ticket(round=1)
    assert ticket.dataset.data.x.is_sparse_csr
    pruned = ticket.data()
    assert pruned.x.equal(data.x)
    right = ticket.model()(pruned.x, pruned.edge_index).argmax(dim=1) == pruned.y
    assert ticket.result["test_score"] == pytest.approx(
        float(right[pruned.test_mask].float().mean())
    )


@pytest.mark.filterwarnings("ignore:The given NumPy array is not writable")
def test_mapped_features_are_neither_copied_nor_written_to(monkeypatch, tmp_path):
    data, options = small_graph(), QUICK | {"fanout": "3,3"}
    data.x += torch.randn_like(data.x)
    expected = glt.search(data, **options)
    np.save(tmp_path / "x.npy", data.x)
    data.x = torch.from_numpy(np.load(tmp_path / "x.npy", mmap_mode="r"))  # a write would crash
    monkeypatch.setattr("glt.data.sources.LARGE", 1000)
    run = glt.search(data, **options)
    assert same_tickets(run, expected)
    assert run.ticket(round=1).dataset.data.x.data_ptr() == data.x.data_ptr()


def test_large_features_of_an_npz_are_mapped(monkeypatch, tmp_path):
    data, x = small_graph(), 100 * torch.randn(90, 70)
    file = tmp_path / "graph.npz"
    np.savez_compressed(file, node_features=x, node_labels=data.y, edges=data.edge_index.T)
    expected, maps, memmap = load_dataset(file), [], np.memmap
    for module in ("system.memory", "data.tensor_files"):
        monkeypatch.setattr(f"glt.{module}.LARGE", 10_000)
    monkeypatch.setattr(np, "memmap", lambda *a, **k: maps.append(memmap(*a, **k)) or maps[-1])
    dataset = load_dataset(file)
    assert dataset.data.x.equal(expected.data.x) and dataset.raw_x.equal(x)
    assert {dataset.data.x.data_ptr(), dataset.raw_x.data_ptr()} <= {m.ctypes.data for m in maps}


@pytest.mark.usefixtures("small_arrays_apart")
def test_a_sweep_stores_its_graph_once_and_a_run_that_lost_it_says_so(tmp_path):
    (file := tmp_path / "sweep.toml").write_text(
        'data = "demo"\npruner = ["random", "degree"]\nfanout = [3, 2]\nrounds = 1\nepochs = 2'
    )
    out = tmp_path / "out"
    runs, cells = glt.sweep(file, out), sorted(out.glob("demo-*"))
    arrays = list(out.rglob("*.npy"))
    assert len(runs) == 2 and {path.parent for path in arrays} == {out / "arrays"}
    assert len({path.read_bytes() for path in arrays}) == len(arrays)
    edges = glt.load(cells[0]).ticket(round=1).edge_index

    shutil.move(out, moved := tmp_path / "moved")
    cell = moved / cells[0].name
    assert glt.load(cell).ticket(round=1).edge_index.equal(edges)
    shutil.rmtree(moved / "arrays")
    with pytest.raises(glt.GltError, match="has lost its data"):
        glt.load(cell)
    glt.sweep(file, moved)
    assert glt.load(cell).ticket(round=1).edge_index.equal(edges)


@pytest.mark.usefixtures("small_arrays_apart")
def test_a_changed_array_is_noticed(tmp_path):
    glt.search(small_graph(), out=tmp_path, **QUICK)
    path = max(tmp_path.glob("arrays/*.npy"), key=lambda path: path.stat().st_size)
    path.write_bytes(path.read_bytes()[:-1] + b"\7")
    with pytest.raises(glt.GltError, match="checksum"):
        glt.load(tmp_path).ticket(round=1)
