"""Private APIs are used in one package, and a search survives the loss of each."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PRIVATE = [
    "torch._C.DisableTorchFunction",
    "torch._C.DisableTorchFunctionSubclass",
    "torch.Tensor._make_wrapper_subclass",
    "torch.embedding_bag",
    "torch._check",
    "torch.autograd.graph._engine_run_backward",
    "torch.utils._pytree.tree_map_only",
    "torch.utils._pytree.tree_leaves",
    "torch.utils._python_dispatch.TorchDispatchMode",
    "torch_geometric.utils._scatter",
    "torch_geometric.nn.MessagePassing._index_select",
    "numba.core.event",
    "numba.core.cgutils",
    "numba.core.cpu.CPUTargetOptions",
    "numba.cpython.unsafe.numbers.trailing_zeros",
]
# A real release would mend its own uses of a name, so the name is hidden from glt alone.
SCRIPT = """
import builtins, json, os, pkgutil, sys, warnings
import torch, torch_geometric
from torch_geometric.nn import GCN
import glt, glt.api

def gone(*_, **__):
    raise AttributeError(name)

def from_glt(depth=2):
    return sys._getframe(depth).f_globals.get("__name__", "").startswith("glt.")

def hiding(module, globals=None, locals=None, fromlist=(), level=0, usual=builtins.__import__):
    if from_glt() and name in [f"{module}.{one}" for one in fromlist or ()]:
        raise ImportError(name)
    return usual(module, globals, locals, fromlist, level)

class Hidden:
    def __init__(self, usual):
        self.usual = usual
    def __get__(self, instance, owner):
        return gone() if from_glt() else self.usual.__get__(instance, owner)
    def __call__(self, *args, **keywords):
        return gone() if from_glt() else self.usual(*args, **keywords)

def lose():
    builtins.__import__ = hiding
    path, _, attribute = name.rpartition(".")
    if isinstance(owner := pkgutil.resolve_name(path), type) or name == "torch.embedding_bag":
        setattr(owner, attribute, Hidden(getattr(owner, attribute)))

def search(**options):
    run = glt.search("demo", rounds=1, epochs=8, pruner="ugs", progress=False, **options)
    ticket = run.ticket(round=1)
    data = ticket.data()
    right = ticket.compact(options.get("model"))(data.x, data.edge_index).argmax(1) == data.y
    return ticket.result["test_score"], float(right[data.test_mask].double().mean())

mine = lambda inputs, outputs: GCN(inputs, 16, 2, outputs, dropout=0.1)
run = glt.search("demo", model=mine, rounds=1, epochs=2, as_written=True, out="run", progress=False)
glt.report(glt.load("run")), glt.load("run").ticket(round=1).model(mine)
print(json.dumps([module for module in sys.modules if module.startswith("glt.accel.")]), flush=True)
del sys.modules["glt.accel.compile_time"]
glt.accel.optional.available.cache_clear()
for name in sys.argv[1:]:
    if os.fork():
        os.wait()
        continue
    lose()
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        scores = [search(hidden=16), search(model=mine, lr=0.05)]
        glt.accel.optional.available("export")
    lost = [str(one.message) for one in said if "lacks something" in str(one.message)]
    print(json.dumps([name, scores, lost]), flush=True)
    os._exit(0)
"""


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("private")
    command = [sys.executable, "-c", SCRIPT, *PRIVATE]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    imported, *lines = map(json.loads, done.stdout.splitlines())
    assert len(lines) == len(PRIVATE), done.stderr
    return imported, {name: rest for name, *rest in lines}


def test_as_written_load_and_report_need_none(outputs):
    assert sorted(outputs[0]) == ["glt.accel.compile_time", "glt.accel.optional"]


@pytest.mark.parametrize("name", PRIVATE)
def test_a_search_is_right_without_it_and_says_so_once(name, outputs):
    scores, lost = outputs[1][name]
    assert lost and len(lost) == len(set(lost))
    for recorded, recomputed in scores:
        assert recorded == pytest.approx(recomputed) and recorded > 0.6


def test_no_other_package_names_one():
    private = re.compile(
        r"\b(torch|torch_geometric|numba)[\w.]*(\._[a-zA-Z]| import _[a-z])|numba\.(core|cpython)"
        r"|llvmlite|\._version\b|_orig_mod"
    )
    for path in [*ROOT.glob("glt/**/*.py"), *ROOT.glob("pruners/*.py")]:
        if "accel" not in path.parts and path.name != "pickles.py":  # which lists a format's names
            assert not private.search(path.read_text(encoding="utf-8")), path
