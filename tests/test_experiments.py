"""Every script in experiments/, in its tiny mode."""

import gzip
import json
import os
import re
import runpy
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import torch
from matplotlib.image import imread

from glt.data.sources import load_dataset

ROOT = Path(__file__).parents[1]
FOLDER = ROOT / "experiments"
SOURCES = {file.stem: file.read_text(encoding="utf-8") for file in sorted(FOLDER.glob("*.py"))}
IMPORTED = set(re.findall(r"^(?:from|import) (\w+)", "\n".join(SOURCES.values()), re.MULTILINE))
SCRIPTS = [name for name, text in SOURCES.items() if "__main__" in text or name not in IMPORTED]
# These are as large as the input that they are given, and each has a test of its own.
TAKE_INPUT = ("peptides_graphs", "pyg_examples", "stock_sampled")
ALWAYS_TINY = ("braess_ring",)
NEED_REAL_GRAPHS = (
    *("evaluate_results", "models", "peptides_rewiring_time", "rewiring_scale", "rewiring_speed"),
    *("smoothing", "strong_tickets", "task_results", "ticket_results", "typed_results"),
)
EXAMPLE = """
import torch
from torch_geometric.nn import GCNConv

class {name}(torch.nn.Module):
    def __init__(self, *sizes):
        super().__init__()
        self.conv = GCNConv(8, 3)

    def forward(self, x, edge_index):
        return self.conv(x, {edges})

raise SystemExit("Only the definitions may be run.")
"""


def published():
    folders = (FOLDER / "results", ROOT / "plots")
    return {file: file.stat().st_mtime_ns for folder in folders for file in folder.iterdir()}


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a script in this process, since a new one would spend seconds on its imports."""
    monkeypatch.syspath_prepend(FOLDER)
    monkeypatch.chdir(tmp_path)

    def run_script(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        with patch.dict(os.environ, GLT_TINY=str(tmp_path)), torch.random.fork_rng([]):
            runpy.run_path(str(FOLDER / f"{name}.py"), run_name="__main__")

    before, threads = published(), torch.get_num_threads()
    yield run_script
    torch.set_num_threads(threads)
    for name in SOURCES:  # they have read GLT_TINY
        sys.modules.pop(name, None)
    assert published() == before


def rows_in(folder, name):
    """The rows of all the script's tables, each of which must have one."""
    text = (folder / "experiments" / "results" / f"{name}.md").read_text(encoding="utf-8")
    tables = [block.splitlines() for block in re.findall(r"(?:^\|.*\n)+", text, re.MULTILINE)]
    assert tables
    for lines in tables:
        assert len(lines) > 2 and len({line.count("|") for line in lines}) == 1, lines
    return [row for lines in tables for row in lines[2:]]


@pytest.mark.parametrize("name", [name for name in SCRIPTS if name not in TAKE_INPUT])
def test_a_script_writes_its_tables_and_pictures(name, run, tmp_path, request, monkeypatch):
    # Checked first, since a run at full size may take hours.
    assert name in ALWAYS_TINY or "sized(" in SOURCES[name], "No tiny mode: see common.py."
    root = request.getfixturevalue("data_root") if name in NEED_REAL_GRAPHS else tmp_path / "data"
    monkeypatch.setenv("GLT_DATA", str(ROOT / root))
    run(name)
    assert any(re.search(r"\d\.\d", row) for row in rows_in(tmp_path, name))
    pictures = list(tmp_path.glob("plots/*.png"))
    assert bool(pictures) == bool(re.search(r"save_figure|PLOTS", SOURCES[name]))
    assert all(imread(picture)[..., :3].std() > 0 for picture in pictures)


def test_pyg_examples(run, tmp_path):
    (tmp_path / "hetero").mkdir()
    (tmp_path / "gcn.py").write_text(EXAMPLE.format(name="GCN", edges="edge_index"))
    (tmp_path / "sgc.py").write_text(EXAMPLE.format(name="Net", edges="data.edge_index"))
    run("pyg_examples", tmp_path)
    *_, gcn, sgc = rows_in(tmp_path, "pyg_examples")
    assert "| runs |" in gcn and "| refused rightly |" in sgc


def test_peptides_graphs(run, tmp_path):
    pytest.importorskip("rdkit")
    table = b'smiles,labels\nCCO,"[1, 1]"\nCN,"[0, 1]"\nCCCC,"[1, 0]"\n'
    (tmp_path / "peptide_multi_class_dataset.csv.gz").write_bytes(gzip.compress(table))
    (tmp_path / "splits.json").write_text(json.dumps({"train": [0], "val": [1], "test": [2]}))
    run("peptides_graphs", tmp_path, tmp_path)
    data = load_dataset("Peptides-func", data_root=tmp_path).data
    assert data.batch.bincount().tolist() == [3, 2, 4]


def test_stock_sampled(run, tmp_path, capsys):
    node = np.arange(20)
    np.savez(
        tmp_path / "ring.npz",
        node_features=np.eye(20, dtype=np.float32),
        node_labels=node % 2,
        edges=np.stack([node, np.roll(node, 1)], axis=1),
        train_masks=[node < 10],
        val_masks=[node >= 10],
    )
    run("stock_sampled", tmp_path / "ring.npz")
    seconds, accuracy = map(float, capsys.readouterr().out.split())
    assert seconds > 0 and 0 <= accuracy <= 1


@pytest.mark.filterwarnings("ignore:subprocess .* is still running")  # wait4 has seen it end
def test_at_full_size_commands_get_processes_and_nothing_shrinks(monkeypatch):
    monkeypatch.delenv("GLT_TINY", raising=False)
    common = runpy.run_path(str(FOLDER / "common.py"))
    assert common["search_command"]("Cora", "o", rounds=9)[1:] == [
        "Cora",
        "--out",
        "o",
        "--model=gcn",
        "--rounds=9",
    ]
    assert common["run_glt"](["--version"]) > 0
    with pytest.raises(AssertionError, match="no-such-command"):
        common["run_glt"](["--version"], ["no-such-command"])
