"""`describe` against networkx and PyG, and its page in a browser."""

import getpass
import html
import json
import re
import shutil
import subprocess

import networkx as nx
import pandas as pd
import pytest
import torch
from support.graphs import small_graph
from support.small_graphs import small_graphs
from support.typed_graphs import films
from torch_geometric.utils import add_self_loops, homophily

import glt
from glt.cli.main import main

QUICK = {"rounds": 2, "edge_rate": 0.4, "epochs": 3, "hidden": 8, "progress": False}
QUICK |= {"pruner": "random", "weight_pruner": "magnitude"}
HOSTILE = "</script><img src=x onerror=alert(1)> $a$ &amp;"


def check_against_networkx(row, data):
    data = (
        data.to_homogeneous(node_attrs=[], edge_attrs=[]) if hasattr(data, "edge_types") else data
    )
    (graph := nx.empty_graph(data.num_nodes)).add_edges_from(data.edge_index.T.tolist())
    graph.remove_edges_from(list(nx.selfloop_edges(graph)))
    degrees = [degree for _, degree in graph.degree]
    assert row.isolated_nodes == nx.number_of_isolates(graph)
    assert row.components == nx.number_connected_components(graph)
    assert (row.max_degree, row.mean_degree) == pytest.approx(
        (max(degrees), sum(degrees) / len(graph))
    )
    return graph


def test_cora(data_root):
    run = glt.search("Cora", data_root=data_root, **QUICK | {"weight_rate": 0.8})
    ticket, row = run.ticket(round=2), glt.describe(run).iloc[2]
    data, whole = ticket.data(), run.ticket(round=0).data()
    graph = check_against_networkx(row, data)
    assert row.homophily == pytest.approx(homophily(data.edge_index, data.y))
    training, dense = (
        data.train_mask.nonzero().flatten().tolist(),
        nx.Graph(whole.edge_index.T.tolist()),
    )
    assert row.kept_at_training_nodes == len(graph.edges(training)) / len(dense.edges(training))
    first = ticket.model().convs[0].lin.weight
    assert row.features_read == first.any(dim=0).sum() < 1433
    assert row["weights_left:convs.0.lin.weight"] == pytest.approx((first != 0).float().mean())
    is_right = ticket.model()(data.x, data.edge_index).argmax(dim=1) == data.y
    degrees = whole.edge_index[0].bincount()
    for group, nodes in (("class 3", data.y == 3), ("degree 2-3", (degrees == 2) | (degrees == 3))):
        expected = is_right[nodes & data.test_mask].float().mean()
        assert row[f"accuracy:{group}"] == pytest.approx(expected)


@pytest.mark.parametrize(
    "make, options",
    [
        (small_graph, {"task": "links", "seeds": [0, 1]}),
        (small_graph, {"arcs": True, "inductive": True}),
        (small_graphs, {"model": "gin", "layers": 1}),
        (films, {"model": "sage"}),
        (lambda: small_graph().update({"y": small_graph().x.sum(dim=1) + 0.5}), {}),
    ],
    ids=["links", "arcs", "graphs", "types", "regression"],
)
def test_other_tasks(make, options, tmp_path):
    run = glt.search(make(), **QUICK | options | {"rounds": 1})
    row = glt.describe(run, tmp_path / "page.html").iloc[-1]
    check_against_networkx(row, run.ticket(row.seed, 1).data())
    assert pd.isna(row.homophily) == ("arcs" not in options) and "overlap:seeds" not in row


def test_random_arcs_look_random_beside_self_loops_and_noise():
    data = small_graph(300, 3000)
    data.edge_index = add_self_loops(data.edge_index)[0]
    first, _, last = glt.describe(glt.search(data, arcs=True, noise=0.5, **QUICK)).itertuples()
    assert last.homophily == pytest.approx(first.homophily, abs=0.03)
    assert last.noise_removed_share == pytest.approx(last.graph_sparsity, abs=0.03)


def test_overlap_is_the_jaccard_index_and_random_edges_overlap_by_chance():
    data = small_graph(300, 3000)
    runs = [glt.search(data, seeds=[0, 1], **QUICK | {"pruner": p}) for p in ("random", "degree")]
    row = glt.describe(runs).query("round == 2 and seed == 0").iloc[0]
    a, b = (run.ticket(0, 2).edge_mask for run in runs)
    assert row["overlap:degree / magnitude"] == pytest.approx((a & b).sum() / (a | b).sum())
    assert row["overlap:seeds"] == pytest.approx(row["chance:seeds"], abs=0.03)


def test_an_older_run_and_a_compression_are_described(request, capsys):
    released = request.config.rootpath / "tests" / "released"
    assert (
        main(["describe", *(str(released / f"format-2/{n}") for n in ("search", "compression"))])
        == 0
    )
    assert capsys.readouterr().out.count("Isolated") == 2
    assert main(["describe", str(released / "format-1/evaluation")]) == 1
    assert "keeps no graphs" in capsys.readouterr().err


# Moves the slider to each round, and leaves what the page then shows in its title.
STEPS = """<script>
const slider = document.querySelector("input"), count = s => document.querySelectorAll(s).length;
const kept = [0, 1, 2].map(round => {
  slider.value = round;
  slider.dispatchEvent(new Event("input"));
  return count("svg line:not(.pruned)");
});
const titles = [...document.querySelectorAll("circle title")].map(title => title.textContent);
const loaded = performance.getEntriesByType("resource").length;
document.title = JSON.stringify({kept, titles, loaded, pictures: count("img")});
</script>"""


def test_the_page_steps_through_the_rounds_and_keeps_names_as_text(tmp_path):
    if not (browser := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs chromium")
    data, ids = small_graph(), [f"{HOSTILE}{number}" for number in range(small_graph().num_nodes)]
    nodes = pd.DataFrame({"id": ids, "label": [f"{HOSTILE}{k}" for k in data.y.tolist()]})
    nodes["size"] = torch.rand(len(ids), generator=torch.Generator().manual_seed(0))
    edges = pd.DataFrame([[ids[a], ids[b]] for a, b in data.edge_index.T], columns=["src", "dst"])
    run = glt.search(edges, nodes=nodes, **QUICK)
    glt.describe(run, page := tmp_path / "page.html")
    page.write_text(page.read_text(encoding="utf-8") + STEPS, encoding="utf-8")
    flags = "headless disable-gpu no-first-run disable-background-networking dump-dom"
    flags += " disable-component-update disable-sync disable-quic"
    flags += " no-sandbox" * (getpass.getuser() == "root")  # Chromium's sandbox refuses root
    command = [
        browser,
        f"--user-data-dir={tmp_path}",
        *(f"--{f}" for f in flags.split()),
        page.as_uri(),
    ]
    shown = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout
    found = json.loads(html.unescape(re.search("<title>(.*?)</title>", shown)[1]))
    assert found["kept"] == list(run.results.edges) and (found["loaded"], found["pictures"]) == (
        0,
        1,
    )
    assert found["titles"][5] == f"{ids[5]}, class {nodes.label[5]}"
