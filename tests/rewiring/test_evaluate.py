"""`glt.evaluate` and `glt evaluate`."""

import csv
import warnings

import numpy as np
import pytest
import torch
from support.graphs import small_graph
from support.small_graphs import small_graphs
from torch_geometric.data import Batch

import glt
from glt.cli.main import main
from glt.data.sources import load_dataset
from glt.jobs import evaluate as rewired
from glt.jobs.evaluate import RANDOMISED, Variant, find_flips, rewired_dataset
from glt.reports.report import report_tables
from glt.spectral.options import METHODS

QUICK = {"model": "sage", "hidden": 8, "epochs": 5, "progress": False}
SCORES = ("val_score", "test_score")


def untimed(run):
    return [{key: row[key] for key in row if key != "seconds"} for row in run.rows()]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def rewirings(monkeypatch):
    """The (method, edges, seed) of each rewiring that is computed."""
    calls = []

    def noting(data, method, edges, seed):
        calls.append((method, edges, seed))
        return glt.rewire_with_report(data, method, edges, seed=seed)

    monkeypatch.setattr(rewired, "rewire_with_report", noting)
    return calls


@pytest.mark.parametrize("awkward", [False, True])
@pytest.mark.parametrize("model", ["gcn", "res-gcn"])
def test_each_row_is_a_dense_run_on_what_rewire_returns(awkward, model):
    data = small_graph(awkward=awkward)
    given, options = data.clone(), QUICK | {"model": model, "layers": 2, "seeds": [1]}
    rows = glt.evaluate(data, rewire=["random-delete", "proxy-add"], edges=30, **options).rows()
    assert [(row["rewire"], row["edges"], row["edges_changed"]) for row in rows] == [
        ("none", 0, 0),
        ("proxy-add", 30, 30),
        ("random-delete", 30, 30),
    ]
    for row in rows:
        graph = glt.rewire(data, row["rewire"], 30, seed=1) if row["edges"] else data
        dense = glt.search(graph, rounds=0, **options).rows()[0]
        assert [row[key] for key in SCORES] == [dense[key] for key in SCORES]
        assert row["spectral_gap"] == pytest.approx(glt.spectral_gap(graph))
        assert row["gap_before"] == pytest.approx(glt.spectral_gap(data))
    assert all(torch.equal(data[key], tensor) for key, tensor in given.items())


def test_rewiring_no_edge_changes_nothing():
    run = glt.evaluate(small_graph(), rewire="FoSR", edges=0, **QUICK | {"metric": "roc-auc"})
    fosr, none = untimed(run)
    assert fosr | {"rewire": "none"} == pytest.approx(none)


@pytest.mark.parametrize("method", METHODS)
def test_each_of_many_graphs_is_rewired_on_its_own(method):
    graphs = small_graphs(count=20)
    dataset = load_dataset(graphs)
    flips = find_flips(dataset.data, Variant(method, 2), seed=3)
    with warnings.catch_warnings(action="ignore"):  # trees, and graphs with no edges
        stock = Batch.from_data_list([glt.Rewire(method, 2, seed=3)(graph) for graph in graphs])
    ours = rewired_dataset(dataset, flips).data
    for key in ("edge_index", "edge_weight", "edge_attr"):
        assert ours[key].tolist() == stock[key].tolist()
    assert ours.num_edges != dataset.data.num_edges


@pytest.mark.parametrize("method", [name for name in METHODS if name not in RANDOMISED])
def test_a_rewiring_that_seeds_share_ignores_the_seed(method):
    data = small_graphs()[6]
    a, b = (find_flips(data, Variant(method, 2), seed) for seed in (0, 1))
    assert torch.equal(a.added, b.added) and torch.equal(a.deleted, b.deleted)


def test_many_graphs_report_their_shortfall_and_mean_gap(capsys):
    graphs = small_graphs("regression")
    run = glt.evaluate(graphs, rewire="proxy-delete", edges=9, **QUICK | {"progress": True})
    none, deleted = run.rows()
    assert deleted["edges_changed"] == 2 * 32 + 2  # the cycles of the rings, and of two squares
    gaps = [glt.spectral_gap(graph) if graph.num_edges else 0 for graph in graphs]
    assert none["spectral_gap"] == pytest.approx(sum(gaps) / 40)
    assert deleted["gap_before"] == pytest.approx(none["spectral_gap"])
    assert "In 40 of 40 graphs, fewer than 9 edges were deleted" in capsys.readouterr().err


def test_a_run_grows_and_each_graph_is_rewired_once(tmp_path, rewirings):
    data = small_graph()
    glt.evaluate(data, rewire="proxy-delete", edges=5, out=tmp_path, **QUICK)
    whole = QUICK | {"rewire": "random-add,proxy-delete", "edges": [10, 5], "seeds": [0, 1]}
    grown = glt.evaluate(data, out=tmp_path, **whole)
    assert sorted(rewirings) == [
        *(("proxy-delete", edges, 0) for edges in (5, 10)),
        *(("random-add", edges, seed) for edges in (5, 10) for seed in (0, 1)),
    ]
    assert untimed(grown) == untimed(glt.evaluate(data, **whole))
    assert grown.config["rewire"] == ["none", "proxy-delete", "random-add"]
    assert grown.config["edges"] == [5, 10]

    before = contents(tmp_path)
    glt.evaluate(data, rewire="random-add", edges=10, out=tmp_path, **QUICK)
    with pytest.raises(glt.GltError, match="lr is 0.01 there and 0.1 here"):
        glt.evaluate(data, out=tmp_path, lr=0.1, **whole)
    with pytest.raises(glt.GltError, match="kind is 'evaluate' there"):
        glt.search(data, out=tmp_path, **QUICK)
    assert contents(tmp_path) == before


def test_an_interrupted_run_resumes_without_rewiring_again(tmp_path, monkeypatch, rewirings):
    data, options = small_graph(), QUICK | {"rewire": "proxy-add", "edges": 5}
    train = glt.training.trial.Trial.train

    def only_unrewired(trial, masks):
        if trial.data.num_edges > data.num_edges:
            raise KeyboardInterrupt
        return train(trial, masks)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(glt.training.trial.Trial, "train", only_unrewired)
        glt.evaluate(data, out=tmp_path, **options)
    assert [row["rewire"] for row in glt.load(tmp_path).rows()] == ["none"]
    resumed = glt.evaluate(data, out=tmp_path, **options)
    assert len(rewirings) == 1
    assert untimed(resumed) == untimed(glt.evaluate(data, **options))


@pytest.mark.draws
def test_the_command_prints_the_comparison(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    command = "evaluate demo --rewire none,proxy-delete --edges 2,4 --seeds 0,1 --epochs 3"
    assert main([*command.split(), "--model", "gin"]) == 0
    printed, out = capsys.readouterr().out, tmp_path / "runs" / "demo-gin-rewire"
    assert "Difference from none" in printed and "chose among 2, 4 edges" in printed
    rows = list(csv.DictReader((out / "results.csv").read_text().splitlines()))
    assert [row["edges"] for row in rows] == ["0", "2", "4"] * 2
    assert (out / "curves.png").exists()


def with_one_class_to_validate():
    data = small_graph()
    data.val_mask &= data.y == 0
    return data


def without_edges():
    data = small_graph()
    data.edge_index = data.edge_index[:, :0]
    return data


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (small_graph, {"rewire": None}, "which methods"),
        (small_graph, {"rewire": "proxy"}, "proxy-delete"),
        (small_graph, {"edges": None}, "how many edges"),
        (small_graph, {"edges": [5, -1]}, "edges is -1"),
        (small_graph, {"edges": 0.5}, "edges is 0.5"),
        (small_graph, {"rounds": 3}, "rounds"),
        (small_graph, {"metric": "mae"}, "mae does not fit"),
        (lambda: small_graphs("multilabel"), {"metric": "accuracy"}, "accuracy does not fit"),
        (lambda: small_graphs("regression"), {"metric": "roc-auc"}, "roc-auc does not fit"),
        (with_one_class_to_validate, {}, "one class only"),
        (without_edges, {}, "no edges"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(make, options, message, tmp_path):
    with pytest.raises(glt.GltError, match=message):
        glt.evaluate(make(), out=tmp_path / "run", **{"rewire": "fosr", "edges": 5} | options)
    assert not (tmp_path / "run").exists()


def test_rewiring_options_go_to_the_methods_that_have_them(tmp_path):
    options = {"rewire": ["proxy-delete", "fosr"], "edges": 20, "epochs": 2, "hidden": 4}
    run = glt.evaluate("demo", scaling="none", refresh=2, out=tmp_path, **options)
    data = run.dataset.data
    gaps = [
        glt.rewire_with_report(data.edge_index, "proxy-delete", 20, **how)[1].gap_after
        for how in ({"scaling": "none", "refresh": 2}, {})
    ]
    found = run.results.set_index("rewire").spectral_gap["proxy-delete"]
    assert found == pytest.approx(gaps[0]) and found != pytest.approx(gaps[1])
    with pytest.raises(glt.GltError, match="scaling is 'none' there"):
        glt.evaluate("demo", refresh=2, out=tmp_path, **options)
    with pytest.raises(glt.GltError, match="None of these methods has temperature"):
        glt.evaluate("demo", temperature=1.0, **options)


def test_an_evaluation_takes_a_schedule_and_stops_early():
    made = []

    def scheduler(optimizer):
        made.append(torch.optim.lr_scheduler.ExponentialLR(optimizer, 1e-9))
        return made[-1]

    glt.evaluate("demo", rewire="random-add", edges=5, hidden=4, scheduler=scheduler, patience=3)
    assert [own.last_epoch for own in made] == [4, 4]


def test_a_report_names_an_option_beside_the_methods_that_have_it():
    options = {"rewire": "random-add,proxy-add", "edges": 2, "epochs": 2, "hidden": 8}
    runs = [glt.evaluate("demo", refresh=np.int64(n), **options) for n in (1, 2)]
    (table,) = report_tables(runs)
    labels = [row["rewire"] for row in table.rows]
    assert sorted(labels) == ["none", "proxy-add", "proxy-add (refresh=2)", "random-add"]
    for baseline in ("proxy-add", "proxy-add (refresh=2)"):
        for order in (runs, runs[::-1]):
            assert report_tables(order, baseline=baseline)[0].rows[0]["rewire"] == baseline
    assert f"{200 * 8 + 8 * 4:,} parameters" in table.note


def test_a_run_takes_a_new_method_with_options_of_its_own(tmp_path):
    options = {"edges": 5, "epochs": 2, "hidden": 4}
    glt.evaluate("demo", rewire="proxy-delete", scaling="none", out=tmp_path, **options)
    grown = glt.evaluate("demo", rewire="sdrf", temperature=9.0, out=tmp_path, **options)
    options |= {"rewire": "proxy-delete,sdrf", "scaling": "none"}
    at_once = glt.evaluate("demo", temperature=9.0, **options)
    assert list(grown.results.spectral_gap) == list(at_once.results.spectral_gap)
    with pytest.raises(glt.GltError, match=r"temperature is 9\.0 there"):
        glt.evaluate("demo", out=tmp_path, **options)


def test_an_evaluation_at_chance_says_so():
    data = small_graph().update({"x": torch.zeros(90, 2)})
    options = {"rewire": "random-delete", "edges": 3, "seeds": [0, 1], "epochs": 2, "model": "gcn"}
    with pytest.warns(UserWarning, match="In 2 of 2 seeds the unrewired model does not beat"):
        run = glt.evaluate(data, progress=False, **options)
    assert "constant guess" in " ".join(glt.report(run).split())
    learned = glt.evaluate("demo", progress=False, **options | {"epochs": 20})
    assert "guess" not in glt.report(learned) and set(learned.results.gap_nodes) == {800}
