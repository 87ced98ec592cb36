"""Every config in experiments/evaluate, for a few steps on small files of the real formats."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from support.graphs import small_graph
from support.small_graphs import small_graphs

import glt
from glt.data.dataset import SPLITS
from glt.data.named import PUBLISHED
from glt.jobs.evaluate import plan_evaluation
from glt.jobs.sweeps.grid import read_grid

CONFIGS = sorted((Path(__file__).parents[2] / "experiments" / "evaluate").glob("*.toml"))
METRIC = {
    "Minesweeper": "roc-auc",
    "Amazon-ratings": "accuracy",
    "Peptides-func": "average-precision",
    "Peptides-struct": "mae",
    "PascalVOC-SP": "macro-f1",
    "PROTEINS": "accuracy",
}


def write_heterophilous(file, classes):
    data = small_graph(nodes=30, edges=60, classes=classes)
    masks = {f"{key}s": data[key].repeat(10, 1) for key in SPLITS}
    np.savez(file, node_features=data.x, node_labels=data.y, edges=data.edge_index.T, **masks)


def write_lrgb(files, task):
    graphs = small_graphs(task, count=12, categories=task != "node")
    for number, file in enumerate(files):
        part = [(g.x, g.edge_attr, g.edge_index, g.y) for g in graphs[4 * number :][:4]]
        file.write_bytes(pickle.dumps(part)) if task == "node" else torch.save(part, file)


@pytest.fixture(scope="module")
def small_root(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")

    def files(name):
        folder = root / PUBLISHED[name].folder
        (folder / "raw").mkdir(parents=True)
        return [folder / file for file in PUBLISHED[name].files]

    write_heterophilous(*files("Minesweeper"), classes=2)
    write_heterophilous(*files("Amazon-ratings"), classes=5)
    write_lrgb(files("Peptides-func"), "multilabel")
    write_lrgb(files("Peptides-struct"), "regression")
    write_lrgb(files("PascalVOC-SP"), "node")
    arcs, graph_of_node, graph_labels, node_labels = files("PROTEINS")
    arcs.write_text("".join(f"{n}, {n + 1}\n{n + 1}, {n}\n" for n in range(1, 40, 2)))
    graph_of_node.write_text("".join(f"{n // 2 + 1}\n" for n in range(40)))
    graph_labels.write_text("1\n2\n" * 10)
    node_labels.write_text("0\n1\n" * 20)
    return root


@pytest.mark.parametrize("config", CONFIGS, ids=lambda path: path.stem)
def test_a_config_trains(config, small_root):
    for options in read_grid(config):
        data = options.pop("data")
        options["data_root"] = small_root
        methods = plan_evaluation(data, options).config["rewire"]
        # The other methods would train the same model again.
        method = "proxy-delete" if methods[1:] else "none"
        few = {
            "epochs": 2,
            "patience": None,
            "seeds": options.get("seeds", [0])[-1:],
            "rewire": method,
        }
        few |= {"hidden": 64} if options.get("hidden") == 512 else {}
        few["edges"] = options.get("edges", [])[:1]
        rows = glt.evaluate(data, progress=False, **options | few).rows()
        assert {row["rewire"] for row in rows} == {"none", method}
        assert all(row["metric"] == METRIC[data] and row["test_score"] >= 0 for row in rows)
