import gc
import os
import sys
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path

import pytest
import torch


def pytest_collection_finish():
    gc.freeze()  # or each full collection scans the million objects of the imports


@pytest.fixture(scope="session")
def data_root():
    root = os.environ.get("GLT_DATA")
    if not root or not (Path(root) / "Cora" / "raw").is_dir():
        pytest.skip("needs the real graphs: set GLT_DATA to a folder that holds them")
    return Path(root)


@pytest.fixture
def two_threads():
    """`make test` gives each worker one. The count is put back, whatever the test sets."""
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


@pytest.fixture(autouse=True)
def timed_briefly(monkeypatch, request):
    """A compression makes no choice by a time, and only if `exported` does it make programs."""
    monkeypatch.setattr("glt.tickets.latency.SECONDS", 0)
    monkeypatch.setattr("glt.jobs.serving.CLEARLY", 0)
    if not request.node.get_closest_marker("timed_as_exported"):
        monkeypatch.setattr("glt.jobs.serving.Serving.times_programs", False)
    if not any(map(request.node.get_closest_marker, ("exported", "timed_as_exported"))):
        monkeypatch.setattr("glt.jobs.serving.as_program", lambda _: b"none")


@cache
def plug_ins(path, group):
    return entry_points(group=group)


@pytest.fixture(autouse=True)
def spared_repeats(monkeypatch, request):
    """Hundreds of searches would each look for the plug-ins, and draw their curves.png."""
    monkeypatch.setattr(
        "glt.pruning.registry.entry_points", lambda group: plug_ins(tuple(sys.path), group)
    )
    if not request.node.get_closest_marker("draws"):
        monkeypatch.setattr("glt.reports.plot.save_plot", lambda _, out: out.write_text("plot"))
