"""The `gnn` family, `--model-option`, and `--model auto`."""

import json
import re
import shlex
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from support.graphs import same_ticket, small_graph
from support.small_graphs import small_graphs
from support.typed_graphs import films
from torch.nn import Linear, Module
from torch_geometric.nn import GCN

import glt
from glt.cli.main import main
from glt.jobs import choice, race
from glt.jobs.search_plan import plan_search
from glt.models import recipes
from glt.tasks.base import Task
from glt.tasks.graphs import Graphs
from glt.tasks.links import Links
from glt.training.model_source import ModelSource

QUICK = {"rounds": 0, "epochs": 25, "progress": False}


@pytest.fixture
def few(monkeypatch):
    for task in (Task, Links, Graphs):
        monkeypatch.setattr(task, "recipes", task.recipes[:4])


@pytest.fixture
def races(monkeypatch):
    held = []
    monkeypatch.setattr(choice, "race", lambda *how: held.append(1) or race.race(*how))
    return held


def opposites():
    """A node's features and its neighbours' must be told apart, which a GCN's sum cannot do."""
    generator = torch.Generator().manual_seed(0)
    x, node = torch.randn(400, 2, generator=generator), torch.arange(400)
    data = small_graph(400).update({"x": x, "edge_index": torch.stack([node, node ^ 1])})
    return data.update(
        {"y": (x[:, 0] > x[node ^ 1, 0]).long(), "train_mask": ~(data.val_mask | data.test_mask)}
    )


def test_a_layer_is_the_formula():
    options = {"conv": "gcn", "norm": "layer", "residual": "linear", "hidden": 8, "layers": 1}
    data = small_graph()
    model = glt.search(data, model="gnn", model_options=options, **QUICK).ticket(round=0).model()
    loops = torch.eye(90).index_put((*data.edge_index,), torch.tensor(1.0))
    root, (layer,) = loops.sum(1).rsqrt(), model.layers
    h = model.first[1](data.x).relu()
    summed = (root[:, None] * loops * root) @ layer.conv.lin(h) + layer.conv.bias + layer.skip(h)
    expected = model.head(F.layer_norm(summed, [8], layer.norm.weight, layer.norm.bias).relu())
    torch.testing.assert_close(model(data.x, data.edge_index), expected)


def test_auto_finds_what_gcn_cannot_and_its_flags_pin_it(few, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.save(opposites(), "g.pt")
    command = ["search", "g.pt", "--rounds=1", "--epochs=40", "--pruner=random"]
    assert main(command) == 0
    said = capsys.readouterr().out
    assert "mlp 0." in said and "not helping" not in said
    flags = shlex.split(re.search("To pin it: (.*)", said)[1])
    assert main([*command, *flags, "--out=pinned"]) == 0
    auto, pinned = (glt.load(name).ticket(round=1) for name in ("runs/g-auto-random", "pinned"))
    assert same_ticket(auto, pinned) and auto.config["model_options"]["conv"] == "sage"
    plain = glt.search(opposites(), model="gcn", **QUICK).rows()[0]["test_score"]
    assert glt.load("pinned").rows()[0]["test_score"] > 0.95 > 0.7 > plain
    data = auto.data()
    torch.testing.assert_close(
        *(m(data.x, data.edge_index) for m in (auto.model(), pinned.model()))
    )


def test_test_labels_take_no_part_and_a_useless_graph_is_named(few):
    data = opposites()
    data.y = (data.x[:, 0] > 0).long()
    first = glt.search(data, **QUICK).config
    data.y[data.test_mask] = 1 - data.y[data.test_mask]
    assert glt.search(data, **QUICK).config["chosen"] == first["chosen"]
    assert "the graph is not helping" in choice.explained(first, 0)


def test_a_split_is_raced_once(few, races, tmp_path):
    data, quick = small_graph(), QUICK | {"epochs": 2}
    glt.search(data, seeds=[0, 1], out=tmp_path / "run", **quick)
    for file in (tmp_path / "run").glob(".shared/*"):
        file.unlink()
    glt.search(data, seeds=[0, 1, 2], out=tmp_path / "run", **quick | {"rounds": 1})
    assert len(races) == 1

    train = torch.stack([data.train_mask, data.test_mask], dim=1)
    torch.save(data.update({"train_mask": train, "test_mask": train.flip(1)}), tmp_path / "g.pt")
    grid = 'data = "g.pt"\npruner = ["random", "degree"]\nseeds = [0, 1, 2]\nrounds = 0\nepochs = 2'
    (tmp_path / "s.toml").write_text(grid)
    one, other = glt.sweep(tmp_path / "s.toml", tmp_path / "sweep", progress=False)
    assert len(races) == 3 and one.config["chosen"] == other.config["chosen"]
    assert [one.config["chosen"][seed]["split"] for seed in "012"] == [0, 1, 0]


@pytest.mark.parametrize(
    "job, make, options",
    [
        (glt.search, small_graph, {"task": "links", "rounds": 1}),
        (glt.search, small_graph, {"fanout": "3,3", "rounds": 1}),
        (glt.search, films, {"rounds": 1}),
        (glt.evaluate, small_graphs, {"rewire": "random-add", "edges": 1}),
        (glt.compress, small_graph, {"recovery_epochs": 1, "epochs": 10, "pruner": "none"}),
    ],
)
def test_auto_serves_every_job(few, job, make, options):
    run = job(make(), **{"epochs": 2, "progress": False} | options)
    (chosen,) = run.config["chosen"].values()
    assert len(chosen["entrants"]) == 4 and {row["model"] for row in run.rows()} == {"auto"}
    assert chosen["settings"]["epochs"] == options.get("epochs", 2)
    if job is not glt.evaluate:
        assert run.ticket(round=len(run.rows()) - 1).compact()


@pytest.mark.parametrize(
    "make, task", [(small_graph, None), (small_graph, "links"), (small_graphs, None)]
)
def test_every_recipe_can_be_built(make, task):
    setup = plan_search(make(), {"task": task, "as_written": True}).setup
    assert len(setup.task.recipes) >= 10
    for recipe in setup.task.recipes:
        assert setup.with_recipe(recipe).config["model"] == recipe["model"]


def test_a_large_graph_races_on_a_budget(monkeypatch):
    monkeypatch.setattr(race, "BUDGET", 1)
    (chosen,) = glt.search(small_graph(), rounds=0, progress=False).config["chosen"].values()
    assert [entrant["epochs"] <= 30 for entrant in chosen["entrants"]] == [True] * 3
    assert recipes.YARDSTICK in [entrant["recipe"] for entrant in chosen["entrants"]]


def test_what_keeps_the_gcn():
    for data, options in (
        ("demo", {}),
        (small_graph(), {"hidden": 8}),
        (small_graph(), {"layers": 1}),
    ):
        assert plan_search(data, options).config["model"] == "gcn"
    assert plan_search("demo", {"model": "auto"}).config["model"] == "auto"
    with pytest.raises(glt.GltError, match="cannot take hidden"):
        plan_search("demo", {"model": "auto", "hidden": 8})


def test_an_mlp_keeps_its_edges():
    run = glt.search(small_graph(), model="mlp", **QUICK | {"rounds": 1})
    assert run.rows()[1]["graph_sparsity"] == 0 < run.rows()[1]["weight_sparsity"]
    with pytest.raises(glt.GltError, match="reads no edge"):
        glt.search(small_graph(), model="mlp", pruner="random")


class FraudNet(Module):
    def __init__(self, in_dim, hidden=128):
        super().__init__()
        self.body, self.head = GCN(in_dim, hidden, 1), Linear(hidden, 3)

    def forward(self, x, edge_index):
        return self.head(self.body(x, edge_index))


def test_a_class_gets_its_sizes_by_name_and_its_options_by_keyword(tmp_path):
    def ticket(model, **options):
        run = glt.search(small_graph(), model=model, model_options=options, **QUICK | {"epochs": 1})
        return run.ticket(round=0).model(model)

    assert ticket(FraudNet).head.in_features == 128
    assert ticket(FraudNet, hidden=32).head.in_features == 32
    assert ticket(GCN, hidden_channels=5, num_layers=2).out_channels == 3
    with pytest.raises(glt.GltError, match="hidden_channels.*--model-option"):
        ticket(GCN)
    with pytest.raises(glt.GltError, match="Did you mean 'conv'"):
        ticket("gnn", cnov="sage")


def test_tuning_is_a_sweep_that_shows_one_test_score(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.save(opposites(), "g.pt")
    (tmp_path / "tune.toml").write_text(
        'data = "g.pt"\nmodel = "gnn"\nlayers = 1\nhidden = 8\nrounds = 0\nepochs = 30\nlr = 0.05\n'
        'model_options = { conv = ["gcn", "sage"], residual = "none" }'
    )
    gcn, sage = runs = glt.sweep("tune.toml", "tuned", progress=False)
    assert glt.best(runs) is sage is glt.best(runs[::-1])
    assert main(["report", "tuned", "--best"]) == 0
    for said in (capsys.readouterr().out, glt.report("tuned")):
        assert said.index("conv=sage") < said.index("conv=gcn")
        shown = [f"{100 * run.rows()[0]['test_score']:.2f}" in said for run in runs]
        assert shown == [False, True]
    assert main(["search", "g.pt", "--config=tuned/best.toml", "--rounds=0", "--out=again"]) == 0
    assert (
        json.loads((tmp_path / "again/config.json").read_text())["run_id"] == sage.config["run_id"]
    )
    with pytest.raises(glt.GltError, match="glt did not write it"):
        glt.best(runs, "tune.toml")
    with pytest.raises(glt.GltError, match="different data"):
        glt.best([gcn, glt.search("demo", hidden=4, **QUICK)])


@pytest.mark.parametrize(
    "parameters, expected",
    [
        ("d=1, c=1, intermediate=32", [70, 3, 32]),
        ("num_features, classifier_dim=32, num_classes=1", [70, 32, 3]),
        ("dataset_features, n_classes, init=None", [70, 3, None]),
        ("d, c, output_scale=1", [70, 3, 1]),
        ("in_units, out_units", [70, 3]),
        ("n, k", [70, 3]),
        ("nfeat, nhid=16, nclass=2", [70, 16, 3]),
        ("hidden=8", [8]),
    ],
)
def test_where_a_factorys_sizes_go(parameters, expected):
    factory = eval(f"lambda {parameters}: list(locals().values())")
    args, keywords = ModelSource(factory)._sizes(70, 3)
    assert factory(*args, **keywords) == expected


def test_an_option_that_a_run_cannot_store_is_asked_for_again():
    options = {"hidden_channels": 4, "num_layers": 2, "act": torch.tanh}
    ticket = glt.search(small_graph(), model=GCN, model_options=options, **QUICK).ticket(round=0)
    with pytest.raises(glt.GltError, match="partial"):
        ticket.model(GCN)
    assert ticket.model(partial(GCN, act=torch.tanh)).act is torch.tanh
