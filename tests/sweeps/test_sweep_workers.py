"""Real processes, really killed. Each way of running must end with the serial sweep's tickets."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import pytest
import torch
from filelock import FileLock

import glt
from glt.jobs.sweeps import cluster, local

GRID = """
data = "demo"
pruner = ["trap.py:Trap", "ugs", "proxy"]
seeds = [0, 1]
rounds = 3
hidden = 16
epochs = 10
"""
TRAP = """
import os, signal, time
from pathlib import Path
import glt

class Trap(glt.ScorePruner):
    def score(self, state):
        if state.round == 2:
            try:
                os.unlink(Path(__file__).with_name("kill-worker"))
                os.kill(os.getpid(), signal.SIGKILL)
            except FileNotFoundError:
                pass
            if Path(__file__).with_name("hang").exists():
                Path(__file__).with_name("hanging").touch()
                time.sleep(600)
        return state.edges.sum(0).float()

class Fatal(glt.ScorePruner):
    def score(self, state):
        os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    (folder / "grid.toml").write_text(GRID)
    (folder / "trap.py").write_text(TRAP)
    glt.sweep(folder / "grid.toml", folder / "serial")
    return folder


def assert_same_as_serial(study, out):
    cells = list((study / "serial").iterdir())
    assert len(cells) == 3
    for cell in cells:
        serial, run = glt.load(cell), glt.load(out / cell.name)
        assert run.results.drop(columns="seconds").equals(serial.results.drop(columns="seconds"))
        assert len((run.path / "results.csv").read_text().splitlines()) == 1 + 2 * 4
        for row in serial.rows():
            a, b = (r.ticket(row["seed"], row["round"]) for r in (serial, run))
            assert torch.equal(a.edge_index, b.edge_index)
            assert all(torch.equal(b.trained_state[k], v) for k, v in a.trained_state.items())


@contextmanager
def running(*words, cwd):
    process = subprocess.Popen([sys.executable, "-m", *map(str, words)], cwd=cwd)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def wait_for(condition, process):
    deadline = time.monotonic() + 180
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.05)


def test_jobs_survive_a_killed_worker_and_a_fatal_cell(study, tmp_path, monkeypatch):
    monkeypatch.setattr(local, "ATTEMPTS", 2)
    (study / "kill-worker").touch()
    fatal = '[[cell]]\n[[cell]]\npruner = "trap.py:Fatal"\nseeds = [0]'
    (study / "fatal.toml").write_text(GRID + fatal)
    with pytest.raises(glt.GltError, match=r"1 of 4 cells failed:\n.*fatal.*died 2 times"):
        glt.sweep(study / "fatal.toml", tmp_path, jobs=2)
    assert not (study / "kill-worker").exists()
    assert_same_as_serial(study, tmp_path)


def test_a_killed_driver_takes_its_workers_along_and_resumes(study, tmp_path):
    (study / "hang").touch()
    try:
        with running(
            "glt", "sweep", "grid.toml", "--out", tmp_path, "--jobs", 2, cwd=study
        ) as driver:
            wait_for((study / "hanging").exists, driver)
    finally:
        (study / "hang").unlink()
    for lock in tmp_path.glob("*/.locks/seed-*"):
        with FileLock(lock, timeout=30):  # a worker that lived on would hold it
            pass
    glt.sweep(study / "grid.toml", tmp_path)
    assert_same_as_serial(study, tmp_path)


def test_a_dask_cluster_survives_a_killed_worker(study, tmp_path, monkeypatch):
    pytest.importorskip("distributed")
    private = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    about = tmp_path / "scheduler.json"
    with ExitStack() as stack:
        words = ["dask", "scheduler", *private, "--port", 0, "--scheduler-file", about]
        scheduler = stack.enter_context(running(*words, cwd=tmp_path))
        wait_for(lambda: about.exists() and about.read_text().endswith("}"), scheduler)
        address = json.loads(about.read_text())["address"]
        words = ["dask", "worker", address, *private, "--nthreads", 2, "--no-nanny"]
        workers = [stack.enter_context(running(*words, cwd=tmp_path)) for _ in range(2)]
        (study / "kill-worker").touch()
        monkeypatch.chdir(study)  # the workers are elsewhere
        glt.sweep("grid.toml", os.path.relpath(tmp_path / "out"), scheduler=address)
        assert {worker.poll() for worker in workers} == {None, -9}
    assert_same_as_serial(study, tmp_path / "out")


@pytest.mark.parametrize("listening", [False, True])
def test_an_unreachable_scheduler_is_a_clear_error(study, tmp_path, monkeypatch, listening):
    pytest.importorskip("distributed")
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 1)
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        if listening:
            unanswered.listen()
        address = f"tcp://127.0.0.1:{unanswered.getsockname()[1]}"
        with pytest.raises(glt.GltError, match="Cannot reach a Dask scheduler"):
            glt.sweep(study / "grid.toml", tmp_path / "out", scheduler=address)
    assert not (tmp_path / "out").exists()
