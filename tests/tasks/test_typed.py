"""Heterogeneous graphs."""

import copy

import pandas as pd
import pytest
import torch
import torch_geometric.transforms as T
from sklearn.metrics import roc_auc_score
from support.graphs import same_tickets
from support.typed_graphs import FOLLOWS, RATES, TAGS, films
from torch.nn import Linear, Module
from torch.testing import assert_close
from torch_geometric.datasets import IMDB
from torch_geometric.nn import (
    GATConv,
    GCNConv,
    GraphSAGE,
    HANConv,
    HeteroConv,
    HGTConv,
    SAGEConv,
    to_hetero,
)

import glt
from glt.cli.main import main
from glt.data.sources import load_dataset
from glt.graphs.masks import Masks
from glt.graphs.typed import as_pyg
from glt.jobs.search_plan import plan_search

QUICK = {"rounds": 1, "epochs": 5, "edge_rate": 0.4, "weight_rate": 0.4, "progress": False}


class Wrapped(Module):
    def __init__(self, conv, outputs):
        super().__init__()
        self.conv, self.head = conv, Linear(8, outputs)

    def forward(self, x_dict, edge_index_dict):
        return self.head(self.conv(x_dict, edge_index_dict)["film"].relu())


def by_relation(make):
    return HeteroConv({relation: make(relation) for relation in films().edge_types})


MODELS = {
    "to_hetero": lambda i, o: to_hetero(GraphSAGE(i, 8, 2, o), films().metadata()),
    "HeteroConv": lambda i, o: Wrapped(
        by_relation(
            lambda r: GCNConv(i, 8) if r == FOLLOWS else GATConv((i, i), 8, add_self_loops=False)
        ),
        o,
    ),
    "HAN": lambda i, o: Wrapped(HANConv(i, 8, films().metadata(), heads=2), o),
    "HGT": lambda i, o: Wrapped(HGTConv(i, 8, films().metadata(), heads=2), o),
}


def accuracy(model, data):
    outputs, film = model(data.x_dict, data.edge_index_dict), data["film"]
    outputs = outputs["film"] if isinstance(outputs, dict) else outputs
    return (outputs.argmax(dim=1) == film.y)[film.test_mask].double().mean()


@pytest.mark.parametrize(
    ("model", "pruner"),
    [(model, pruner) for model in MODELS for pruner in ("guided", "ugs")]
    + [("sage", pruner) for pruner in ("guided", "ugs", "degree", "random", "proxy", "eldan")]
    + [(model, "ugs") for model in ("gcn", "gat", "gin", "res-gcn", "res-gat")],
)
def test_a_ticket_gives_its_score_and_keeps_each_edge_with_its_reverse(model, pruner):
    given = MODELS.get(model, model)
    ticket = glt.search(films(), model=given, pruner=pruner, **QUICK).ticket(round=1)
    data = ticket.data()
    assert accuracy(ticket.model(given), data) == ticket.result["test_score"]
    for source, name, target in (RATES, TAGS):
        assert data[name].edge_index.equal(data[target, f"rev_{name}", source].edge_index.flip(0))
    assert torch.equal(data[RATES].stars, (data[RATES].edge_index.T @ torch.tensor([1, 2])).float())
    assert data.num_edges == 2 * ticket.result["edges"] == 2 * round(0.6 * films().num_edges / 2)


@pytest.mark.parametrize("name", ["summing", "HGT", "gin"])
def test_each_edges_gradient_is_its_own(name):
    """An edge that reaches no film has none, and where layers sum, a mask near 0 is a deletion."""
    summing = lambda i, o: Wrapped(by_relation(lambda _: SAGEConv(i, 8, "sum")), o)  # noqa: E731
    model = (MODELS | {"summing": summing}).get(name, name)
    trial = plan_search(films(), {"model": model, "pruner": "ugs"}).setup.trial(0, {})
    keep, seen = torch.arange(len(trial.dense.edges)) % 3 > 0, []
    soft = Masks(keep.float().clamp(min=1e-12), {})
    gradient = trial.engine.gradients(
        trial.initial, soft, lambda z: seen.append(z) or z.sum()
    ).edges
    if name == "HGT":
        assert torch.equal(gradient == 0, trial.pairing.edges[1] < 40)
    else:
        assert_close(seen[0], trial.engine.predict(trial.initial, keep), atol=1e-3, rtol=1e-4)


def test_a_saved_graph_goes_through_every_command(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.save(films(), "films.pt")
    options = "--model sage --rounds 2 --epochs 20 --edge-rate 0.3 --controls --out run"
    assert main(["search", "films.pt", *options.split()]) == 0
    assert "40 user, 60 film nodes, 3 relations" in capsys.readouterr().out
    assert main(["export", "run", "--round", "2", "--out", "ticket.pt"]) == 0
    data, saved = glt.load("run").ticket(round=2).data(), torch.load("ticket.pt", weights_only=True)
    assert_close(saved["edge_index"], data.edge_index_dict)
    assert_close(saved["stars"], data.stars_dict)
    assert_close(data.x_dict, films().x_dict)
    assert len(pd.read_csv("ticket.edges.csv")) == data.num_edges
    left = pd.read_csv("run/relations.csv").query("round == 2").set_index("relation").edges
    assert left["user tags film"] == data[TAGS].num_edges
    assert left["user knows user"] == data[FOLLOWS].num_edges / 2
    share = data[TAGS].num_edges / films()[TAGS].edge_index.size(1)
    assert f"{100 * share:.1f}" in glt.report("run").partition("each relation")[2]


def test_test_labels_change_no_ticket():
    data = T.RandomNodeSplit(num_val=15, num_test=15)(films())
    other = copy.deepcopy(data)
    other["film"].y[data["film"].test_mask] = data["film"].y[data["film"].test_mask].roll(1)
    a, b = (glt.search(own, model="sage", **QUICK).ticket(round=1) for own in (data, other))
    assert_close((a.trained_state, a.edge_index), (b.trained_state, b.edge_index), atol=0, rtol=0)


class Recommender(Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.encoder, self.head = MODELS["to_hetero"](inputs, outputs), Linear(outputs, 1)

    def forward(self, x_dict, edge_index_dict):
        return self.encoder(x_dict, edge_index_dict)

    def decode(self, z, edge_label_index):
        return self.head(z["user"][edge_label_index[0]] * z["film"][edge_label_index[1]])


def pairs(arcs):
    return set(map(tuple, arcs.T.tolist()))


@pytest.mark.parametrize("model", ["gcn", Recommender])
@pytest.mark.parametrize("split", ["drawn", "given", "given, but not the reverse"])
def test_held_out_links_are_under_no_relation(model, split):
    data, reverse = films(), ("film", "rev_rates", "user")
    del data["film"].y
    if split != "drawn":
        both = {"rev_edge_types": reverse} if split == "given" else {}
        data = T.RandomLinkSplit(edge_types=RATES, **both)(data)
    target = {"target": RATES} if split == "drawn" else {}
    run = glt.search(data, model=model, pruner="guided", **target, **QUICK)
    whole = run.ticket(round=0).data()
    links = whole[RATES]
    held_out = pairs(links.edge_label_index[:, ~links.train_mask & (links.edge_label == 1)])
    shown = (
        pairs(a if r[0] == "user" else a.flip(0))
        for r, a in whole.edge_index_dict.items()
        if "film" in r
    )
    assert held_out <= pairs(films()[RATES].edge_index) and held_out.isdisjoint(set().union(*shown))
    assert whole[FOLLOWS].num_edges == 78

    ticket = run.ticket(round=1)
    trained, pruned = ticket.model(model), ticket.data()
    z = trained(pruned.x_dict, pruned.edge_index_dict)
    logits = trained.decode(z, links.edge_label_index[:, links.test_mask]).detach()
    score = roc_auc_score(links.edge_label[links.test_mask], logits.flatten())
    assert score == pytest.approx(ticket.result["test_score"])


def test_fit_gets_a_hetero_data():
    def fit(model, data):
        film, optimizer = data["film"], torch.optim.Adam(model.parameters())
        assert (film.y[film.test_mask] == -1).all()
        model(data.x_dict, data.edge_index_dict)["film"].sum().backward()
        optimizer.step()

    runs = [glt.search(films(), model=MODELS["to_hetero"], fit=fit, **QUICK) for _ in range(2)]
    assert same_tickets(*runs)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda d: d["user"].update({"y": torch.arange(40) % 2}), {}, "one of: user; film"),
        (None, {"task": "links"}, "one of: user,rates,film; user,tags,film; user,knows,user"),
        (None, {"target": "flim"}, "Unknown target 'flim'. Did you mean"),
        (None, {"target": "user"}, "user: y must be a tensor"),
        (lambda d: d[TAGS].edge_index.add_(1), {}, "user ends of edge_index, row .*: 40 is not"),
        (lambda d: d["user"].x.fill_(torch.nan), {}, "user, x, row 0"),
    ],
)
def test_what_is_unclear_or_wrong_is_refused(change, options, message):
    data = films()
    data[TAGS].edge_index = data[RATES].edge_index.clone()
    if change:
        change(data)
    with pytest.raises(glt.GltError, match=message):
        glt.search(data, **options, **QUICK)


def test_imdb_is_read_as_pyg_reads_it(data_root, tmp_path):
    (tmp_path / "raw").symlink_to(data_root.absolute() / "IMDB" / "raw")
    ours, theirs = as_pyg(load_dataset("IMDB").split(0)), IMDB(str(tmp_path))[0]
    assert ours.metadata() == theirs.metadata()
    for key in ("x", "y", "val_mask", "edge_index"):
        assert all(ours.collect(key)[k].equal(t) for k, t in theirs.collect(key).items())
