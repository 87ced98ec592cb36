"""A search beside forks, other threads and a busy machine."""

import os
import subprocess
import sys
import threading
import time

import pytest
import torch
from support.graphs import same_tickets, small_graph

import glt
from glt.accel.optional import available
from glt.system import compiling, threads

FORKS = """
import multiprocessing, sys, torch, glt
from concurrent.futures import ThreadPoolExecutor

def score(seed):
    torch.ones(10**6).exp().sum()
    run = glt.search("demo", rounds=0, epochs=5, seeds=[seed], progress=False)
    return run.rows()[0]["val_score"]

torch.set_num_threads(2)
with ThreadPoolExecutor(2) as both:
    expected = list(both.map(score, [0, 1]))
assert score(0) == expected[0]
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert pool.map_async(score, [0, 1]).get(timeout=200) == expected
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("layer", ["default", "workqueue"])
def test_two_threads_and_then_a_forked_pool_can_search(layer):
    variables = {k: v for k, v in os.environ.items() if "NUM_THREADS" not in k}
    variables["NUMBA_THREADING_LAYER"] = layer
    done = subprocess.run(
        [sys.executable, "-c", FORKS], env=variables, capture_output=True, timeout=250
    )
    assert done.returncode == 0, done.stderr.decode()


def test_two_threads_get_the_tickets_that_each_would_alone():
    def search(seed):
        return glt.search(
            small_graph(), model="gat", seeds=[seed], rounds=1, epochs=9, progress=False
        )

    found = {}
    both = [threading.Thread(target=lambda s=s: found.update({s: search(s)})) for s in (0, 1)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, both))
    assert all(same_tickets(found[seed], search(seed)) for seed in (0, 1))


def test_threads_are_held_to_a_containers_quota_for_the_search_only(monkeypatch, two_threads):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # joblib reads it as it reads a quota
    before, seen = torch.get_num_threads(), set()
    metric = lambda *_: seen.add(torch.get_num_threads()) or 0  # noqa: E731
    glt.search(small_graph(), metric=metric, rounds=0, epochs=1, progress=False)
    assert seen == {1} and torch.get_num_threads() == before


@pytest.mark.skipif(sys.platform != "linux" or threads.usable_cores() < 2, reason="needs libgomp")
def test_an_idle_team_stands_by_while_the_cores_are_contended(monkeypatch, two_threads):
    def wait_for(condition):
        deadline = time.monotonic() + 20
        while not condition(len(os.listdir("/proc/self/task"))):
            assert time.monotonic() < deadline
            time.sleep(0.01)

    contended = threading.Event()
    monkeypatch.setattr(threads, "_seconds_waited", lambda _: time.monotonic() * contended.is_set())
    with threads.sharing_the_cores():
        calm = len(os.listdir("/proc/self/task"))
        contended.set()
        wait_for(lambda count: count >= calm + len(os.sched_getaffinity(0)))
        if not all(hasattr(each, "omp_pause_resource_all") for each in threads._Turns.runtimes):
            pytest.skip("a libgomp from before GCC 9, as in scikit-learn 1.5, cannot end a team")
        contended.clear()
        wait_for(lambda count: count <= calm)


def test_compiling_is_announced_once_and_stops_the_clock(capsys):
    def fresh(x):
        return x + 1

    fresh.__module__ = "glt.example"
    kernel, before, spent = (
        compiling.numba.njit(fresh),
        compiling.clock(),
        compiling.Stopwatch.seconds,
    )
    began = time.perf_counter()
    compiling.Stopwatch.announces = available("compile_time")
    kernel(1), kernel(1.0)
    passed, spent = time.perf_counter() - began, compiling.Stopwatch.seconds - spent
    assert capsys.readouterr().err.count("Compiling kernels") == 1
    assert spent > 0 and compiling.clock() - before == pytest.approx(
        passed - spent, abs=0.5 * spent
    )
