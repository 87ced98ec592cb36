"""Run folders: resuming, refusing, and surviving crashes."""

import errno
import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
import torch
from support.graphs import same_tickets, small_graph
from torch_geometric.nn.models import GCN

import glt
from glt.data.sources import load_dataset
from glt.runs.config import RunConfig
from glt.runs.folder import Folder
from glt.system.files import write_atomically

QUICK = {"pruner": "ugs", "rounds": 3, "epochs": 6, "hidden": 16, "progress": False}


def search(out=None, data=None, **options):
    return glt.search(data or small_graph(), out=out, **QUICK | options)


def contents(folder):
    return {p: (p.read_bytes(), p.stat().st_mtime_ns) for p in folder.rglob("*.*") if p.is_file()}


@pytest.fixture
def finished(tmp_path):
    search(tmp_path / "run")
    return tmp_path / "run"


def test_a_folder_holds_what_memory_would(finished):
    assert same_tickets(glt.load(finished), search())
    table = pd.read_csv(finished / "results.csv")
    assert " ".join(table.columns) == (
        "dataset model pruner seed round graph_sparsity weight_sparsity edges weights metric "
        "val_score test_score spectral_gap macs seconds weight_pruner gap_nodes val_error"
    )
    pd.testing.assert_frame_equal(table, glt.load(finished).results)
    assert (finished / "curves.png").exists()


def test_a_finished_run_is_left_alone(finished):
    before = contents(finished)
    search(finished)
    search(finished, rounds=2)
    assert contents(finished) == before


def test_more_rounds_seeds_and_controls_extend_a_run(finished):
    more = {"rounds": 4, "seeds": [0, 2], "controls": True}
    extended, whole = search(finished, **more), search(**more)
    assert same_tickets(extended, whole)
    assert extended.rows("controls") == whole.rows("controls")
    assert {key: glt.load(finished).config[key] for key in more} == more


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"lr": 0.02}, "lr is 0.01 there and 0.02 here"),
        ({"pruner": "random"}, "pruner is 'ugs' there"),
        ({"graph_sparsity": 0.5}, "edge_rate"),
        ({"engine": "torch"}, "engine"),
        ({"data": small_graph(seed=1)}, "the data is different"),
    ],
)
def test_other_settings_are_refused(finished, change, message):
    before = contents(finished)
    with pytest.raises(glt.GltError, match=message):
        search(finished, **change)
    assert contents(finished) == before


def test_a_folder_that_holds_something_else_is_refused(tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    for out in (tmp_path, tmp_path / "thesis.tex", tmp_path / "thesis.tex" / "run"):
        with pytest.raises(glt.GltError, match="something else|is a file|Cannot write"):
            search(out)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("config.json", lambda b: b[:40], "damaged"),
        (
            "config.json",
            lambda b: json.dumps(json.loads(b) | {"format_version": 99}).encode(),
            "Upgrade",
        ),
        ("seed-0/round-01.safetensors", lambda b: b[:-9], "damaged.*round-01"),
        ("seed-0/round-03.safetensors", lambda b: b[:-1] + bytes([b[-1] ^ 1]), "checksum"),
    ],
)
def test_damage_is_reported_and_nothing_is_touched(finished, file, damage, message):
    path = finished / file
    path.write_bytes(damage(path.read_bytes()))
    before = contents(finished)
    for attempt in (lambda: search(finished, rounds=5), lambda: glt.load(finished)):
        with pytest.raises(glt.GltError, match=message):
            attempt()
    assert contents(finished) == before


@pytest.mark.parametrize("lost", ["data", "seed-0/initial", "seed-0/round-00", "seed-0/round-02"])
def test_a_lost_record_is_rebuilt(finished, lost):
    (finished / f"{lost}.safetensors").unlink()
    with pytest.raises(glt.GltError, match=f"{lost}.* is missing.* rebuilt"):
        glt.load(finished)
    search(finished)
    assert same_tickets(glt.load(finished), search())
    assert list(pd.read_csv(finished / "results.csv")["round"]) == [0, 1, 2, 3]


def test_a_rebuilt_round_must_fit_the_later_ones(finished, monkeypatch):
    (finished / "seed-0/round-02.safetensors").unlink()
    monkeypatch.setattr("glt.pruners.ugs.UGSEdges.score", lambda _, state: state.edges[0])
    with pytest.raises(glt.GltError, match="round-02 comes out differently"):
        search(finished)
    assert not (finished / "seed-0/round-02.safetensors").exists()


def test_stray_copies_are_never_read(finished):
    seed = finished / "seed-0"
    for name in ("round-02 (1)", "round-02 - Copy", "round-02-1", "round-2", "._round-02"):
        shutil.copy(seed / "round-02.safetensors", seed / f"{name}.safetensors")
    shutil.copytree(seed, finished / "seed-0 copy")
    assert same_tickets(glt.load(finished), search())
    shutil.copy(seed / "round-02.safetensors", seed / "round-03.safetensors")
    with pytest.raises(glt.GltError, match="round-03.*a copy of another record"):
        glt.load(finished)


def test_a_seed_from_another_run_is_never_averaged_in(finished, tmp_path):
    search(tmp_path / "other", seeds=[0, 1], lr=0.5)
    shutil.copytree(tmp_path / "other/seed-1", finished / "seed-1")
    with pytest.warns(UserWarning, match="seed-1 is left out"):
        assert set(glt.load(finished).results.seed) == {0}
    before = contents(finished)
    with pytest.raises(glt.GltError, match="seed-1.* comes from another run"):
        search(finished, seeds=[0, 1])
    assert contents(finished) == before
    shutil.copytree(tmp_path / "other/seed-0", finished / "seed-0", dirs_exist_ok=True)
    with pytest.raises(glt.GltError, match="seed-0.* comes from another run"):
        glt.load(finished)


def test_a_seed_made_elsewhere_with_the_same_settings_joins(finished, tmp_path):
    search(tmp_path / "other", seeds=[1])
    shutil.copytree(tmp_path / "other/seed-1", finished / "seed-1")
    copied = contents(finished / "seed-1")
    assert set(search(finished, seeds=[0, 1]).results.seed) == {0, 1}
    assert contents(finished / "seed-1") == copied


def test_a_file_managers_leavings_stop_nothing(tmp_path):
    for name in (".DS_Store", "Thumbs.db", "desktop.ini"):
        (tmp_path / name).write_text("view")
    assert len(search(tmp_path).results) == 4


def test_a_table_that_is_open_on_windows_stops_nothing(finished, monkeypatch):
    def denied(method, place):
        def call(*args, **keywords):
            if Path(args[place]).name in ("results.csv", "curves.png"):
                raise PermissionError(errno.EACCES, "in use by another process")
            return method(*args, **keywords)

        return call

    with monkeypatch.context() as windows, pytest.warns(UserWarning, match="csv is out of date"):
        windows.setattr(Path, "replace", denied(Path.replace, 1))
        windows.setattr(Path, "open", denied(Path.open, 0))
        windows.setattr("glt.reports.plot.save_plot", lambda _, out: write_atomically(out, b""))
        assert len(search(finished, rounds=5).results) == 6
    assert len(pd.read_csv(finished / "results.csv")) == 4
    search(finished, rounds=5)
    assert len(pd.read_csv(finished / "results.csv")) == 6


def test_data_in_other_units_is_other_data(tmp_path):
    metres, halves = (small_graph().update({"x": small_graph().x * unit}) for unit in (64, 128))
    assert torch.equal(load_dataset(metres).data.x, load_dataset(halves).data.x)
    search(tmp_path, metres)
    with pytest.raises(glt.GltError, match="the data is different"):
        search(tmp_path, halves)


def test_ids_beyond_the_size_of_a_header_are_stored(tmp_path):
    ids = [f"{node}".ljust(1_200_000, "x") for node in range(90)]  # a header holds 100 MB
    search(tmp_path, replace(load_dataset(small_graph()), node_ids=ids), rounds=0)
    assert glt.load(tmp_path).dataset.node_ids == ids


def test_saving_grows_linearly_with_the_seeds(tmp_path, monkeypatch):
    looks, info = [], Folder.info
    monkeypatch.setattr(Folder, "info", lambda *args: looks.append(1) or info(*args))
    counts = []
    for seeds in (3, 12):
        search(tmp_path / str(seeds), seeds=range(seeds), pruner="random", epochs=1)
        counts.append(len(looks) - sum(counts))
    assert 0 < counts[1] <= 4 * counts[0]


def test_a_new_setting_leaves_stored_runs_as_they_are(finished):
    stored = json.loads((finished / "config.json").read_text())
    older = {k: v for k, v in stored.items() if k not in ("rewind_epoch", "tolerance", "task")}
    assert (
        RunConfig.of(older).digest()
        == RunConfig.of(stored).digest()
        != RunConfig.of(stored | {"rewind_epoch": 1}).digest()
    )
    (finished / "config.json").write_text(json.dumps(older))
    assert len(search(finished, rounds=4).results) == 5
    with pytest.raises(glt.GltError, match="rewind_epoch is 0 there and 1 here"):
        search(finished, rewind_epoch=1)


def test_own_code_resumes_on_another_python_or_cpu_unless_it_was_edited(tmp_path):
    code = tmp_path / "mine.py"
    code.write_text((Path(__file__).parents[1] / "released/mine.py").read_text())
    own = {"model": f"{code}:Net", "pruner": f"{code}:LowNumbersFirst", "hidden": None}
    search(tmp_path / "run", **own)
    config = json.loads((tmp_path / "run/config.json").read_text())
    config |= {"model_fingerprint": "other weights", "pruner_fingerprint": "other bytecode"}
    config["portable"]["machine"] = "another"
    (tmp_path / "run/config.json").write_text(json.dumps(config))
    assert len(search(tmp_path / "run", rounds=4, **own).results) == 5
    code.write_text(code.read_text().replace(".relu()", ".sigmoid()"))
    with pytest.raises(glt.GltError, match="the model is different [^;]*Repeat"):
        search(tmp_path / "run", rounds=5, **own)


def test_a_disk_that_fills_at_any_write_loses_nothing(tmp_path, monkeypatch):
    options = {"rounds": 2, "controls": True}
    whole = search(**options)
    for room in itertools.count():
        out, writes = tmp_path / str(room), iter(range(room))

        def fsync(_, writes=writes):
            if next(writes, None) is None:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        with monkeypatch.context() as disk:
            disk.setattr(os, "fsync", fsync)
            try:
                search(out, **options)
                break
            except glt.GltError as error:
                assert "No space left" in str(error)
        saved = {path: value for path, value in contents(out).items() if "seed-" in str(path)}
        assert same_tickets(search(out, **options), whole)
        assert saved.items() <= contents(out).items()
        assert len(pd.read_csv(out / "results.csv")) == 3
        assert len(pd.read_csv(out / "controls.csv")) == 12
    assert room >= 8


def test_a_killed_search_resumes_to_the_same_tickets(tmp_path):
    options = {"rounds": 12, "epochs": 100, "hidden": 64}
    flags = [f"--{key}={value}" for key, value in options.items()]
    command = [sys.executable, "-m", "glt", "search", "demo", "--out", tmp_path, *flags]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while not (tmp_path / "seed-0/round-02.safetensors").exists() and process.poll() is None:
            time.sleep(0.003)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert len(glt.load(tmp_path).results) < 13
    assert same_tickets(glt.search("demo", out=tmp_path, **options), glt.search("demo", **options))


def test_a_seed_that_is_taken_is_waited_for(finished, capsys):
    options = {"seeds": [1, 2], "engine": "sparse"}
    with Folder(finished, {}).locked("seed-1"):
        other = threading.Thread(target=search, args=(finished,), kwargs=options)
        other.start()
        while "Waiting" not in capsys.readouterr().err and other.is_alive():
            time.sleep(0.01)
        assert set(glt.load(finished).results.seed) == {0, 2}
    other.join()
    assert set(glt.load(finished).results.seed) == {0, 1, 2}


def test_an_export_needs_only_torch_and_pyg(finished, tmp_path):
    data, ticket = small_graph(), glt.load(finished).ticket(round=3)
    model_file, edge_file = ticket.export(tmp_path / "ticket.pt")
    saved = torch.load(model_file, weights_only=True)
    model = GCN(saved["in_channels"], 16, 2, saved["out_channels"], bias=False).eval()
    model.load_state_dict(saved["trained_state"])
    right = model(data.x, saved["edge_index"]).argmax(1) == data.y
    assert right[data.test_mask].double().mean() == saved["result"]["test_score"]
    pairs = pd.read_csv(edge_file).to_numpy().tolist()
    assert pairs == [[u, v] for u, v in ticket.edge_index.T.tolist() if u < v]
    with pytest.raises(glt.GltError, match="exists"):
        ticket.export(edge_file)


@pytest.mark.parametrize("awkward", [False, True])
def test_the_compact_form_gives_the_models_logits(awkward):
    run = search(data=small_graph(awkward=awkward), hidden=100, weight_sparsity=0.97)
    ticket = run.ticket(round=3)
    data, compact = ticket.data(), ticket.compact()
    for x in (data.x, data.x.to_sparse(), torch.rand(data.x.shape)):
        expected = ticket.model()(x.to_dense(), data.edge_index, data.get("edge_weight"))
        torch.testing.assert_close(compact(x), expected)
    assert torch.equal(compact(data.x.numpy()), compact(data.x))
