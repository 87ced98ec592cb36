"""Training on sampled neighbours, against full-batch training and stock PyG."""

import subprocess
import sys
import time

import pytest
import torch
import torch.nn.functional as F
from sklearn.metrics import roc_auc_score
from support.graphs import same_tickets, small_graph
from support.typed_graphs import RATES, films
from torch.nn import BatchNorm1d, Embedding, Linear, Module
from torch.testing import assert_close
from torch_geometric import nn
from torch_geometric.nn import GCN, BatchNorm, SAGEConv

import glt
from glt.accel.optional import BY_LAYERS, TRIMMED
from glt.graphs.edges import pair_keys
from glt.jobs.search_plan import plan_search
from glt.training.engine import ByRows

QUICK = {"rounds": 1, "epochs": 3, "edge_rate": 0.3, "fanout": "3,2", "batch_size": 8}


class Residual(Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.first, self.last = Linear(inputs, 8), Linear(8, outputs)
        self.convs = torch.nn.ModuleList([nn.GraphConv(8, 8), nn.TransformerConv(8, 8)])
        self.norm = BatchNorm1d(8)

    def forward(self, x, edge_index):
        x = self.first(x)
        for conv in self.convs:
            x = x + conv(x, edge_index).tanh()
        return self.last(self.norm(x))


class TwoHopsAtOnce(Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.linear, self.spread = Linear(inputs, outputs), nn.APPNP(2, 0.1)

    def forward(self, x, edge_index):
        return self.spread(self.linear(x), edge_index)


def trial_of(model, data, **options):
    width = {"hidden": 8} if isinstance(model, str) else {}
    search = plan_search(data, {"model": model, "engine": "torch", **width, **options})
    return search.setup.trial(0, search.config)


def some_of(trial):
    torch.manual_seed(0)
    return trial.dense._replace(edges=torch.rand(trial.dense.num_edges) < 0.7)


@pytest.mark.parametrize(
    ("model", "fanout"),
    [(model, "all,all") for model in ("gcn", "sage", "gat", "gin", Residual, TwoHopsAtOnce)]
    + [(model, "99,99") for model in ("gcn", "sage", "gat", "gin", Residual)],
)
def test_with_every_neighbour_outputs_and_gradients_are_full_batch_ones(model, fanout):
    data = small_graph(awkward=True)
    if model != "gcn":
        del data.edge_weight
    whole = trial_of(model, data, as_written=True)
    masks, state = some_of(whole), whole.initial
    loss = ByRows(lambda outputs, rows: F.cross_entropy(outputs, data.y[rows], reduction="sum"))
    expected = whole.engine.gradients(state, masks, loss)
    for batch_size in (1000, 7):
        engine = trial_of(model, data, fanout=fanout, batch_size=batch_size).engine
        assert_close(engine.predict(state, masks.edges), whole.engine.predict(state, masks.edges))
        for given in (loss, loss.__call__):
            found = engine.gradients(state, masks, given)
            assert_close(found.weights, expected.weights, atol=1e-4, rtol=1e-4)
            if model != "gcn":  # whose masks are weights before the normalisation only when whole
                assert_close(found.edges, expected.edges, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("model", ["gcn", "sage"])
def test_one_batch_with_every_neighbour_trains_as_full_batch_does(model):
    options = {"dropout": 0.0, "epochs": 5}
    whole = trial_of(model, small_graph(), as_written=True, **options)
    sampled = trial_of(model, small_graph(), fanout="all,all", **options)
    masks = some_of(whole)
    assert_close(*(trial.train(masks).state for trial in (sampled, whole)), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("model", ["gcn", "gin"])
def test_a_sum_over_drawn_neighbours_is_unbiased(model):
    data = small_graph(edges=600)
    trial = trial_of(model, data, fanout="2", batch_size=90)
    net = trial.bind(trial.spec.module, trial.data, trial.dense.edges)
    net.module.convs[0].nn = torch.nn.Identity() if model == "gin" else None
    net.module.lin = torch.nn.Identity()
    torch.manual_seed(0)
    with torch.no_grad():
        draws = torch.stack([net(next(net.sampler.everything())) for _ in range(300)])
    exact = net.all_outputs()
    assert (draws[0] - exact).norm() > 0.3 * exact.norm()
    assert (draws.mean(dim=0) - exact).norm() < 0.1 * exact.norm()


@pytest.mark.parametrize(
    ("model", "pruner", "shortcuts"),
    [
        ("gcn", "guided", {BY_LAYERS, TRIMMED}),
        ("sage", "ugs", {BY_LAYERS, TRIMMED}),
        ("gat", "proxy", {BY_LAYERS, TRIMMED}),
        (Residual, "guided", {BY_LAYERS}),
        (TwoHopsAtOnce, "ugs", set()),
    ],
)
def test_recorded_scores_are_exact_ones_in_stock_pyg(model, pruner, shortcuts):
    run = glt.search(small_graph(), model=model, pruner=pruner, **QUICK)
    assert {*run.config["shortcuts"]} & {BY_LAYERS, TRIMMED} == shortcuts
    ticket = run.ticket(round=1)
    data = ticket.data()
    right = ticket.model(model)(data.x, data.edge_index).argmax(dim=1) == data.y
    for split in ("val", "test"):
        score = float(right[data[f"{split}_mask"]].float().mean())
        assert ticket.result[f"{split}_score"] == pytest.approx(score)


@pytest.mark.parametrize("pruner", ["guided", "ugs"])
def test_links(pruner):
    run = glt.search(
        small_graph(edges=500),
        task="links",
        pruner=pruner,
        **QUICK | {"batch_size": 99, "model": "gcn"},
    )
    ticket = run.ticket(round=1)
    data, model = ticket.data(), ticket.model()
    pairs = data.edge_label_index[:, data.test_mask]
    scores = model.decode(model(data.x, data.edge_index), pairs).detach()
    expected = roc_auc_score(data.edge_label[data.test_mask], scores)
    assert ticket.result["test_score"] == pytest.approx(expected, abs=1e-3)


def test_a_batch_of_links_has_neither_them_nor_a_held_out_link_among_its_messages():
    trial = trial_of("sage", small_graph(edges=900), task="links", fanout="9,9")
    data, sampler = (
        trial.task.data,
        trial.bind(trial.spec.module, trial.data, trial.dense.edges).sampler,
    )
    held_out = pair_keys(data.edge_label_index[:, ~data.train_mask], 90)
    for batch, y, _ in sampler.train_batches():
        nodes = batch.blocks.nodes
        messages = pair_keys(nodes[batch.graph.edge_index], 90)
        links = pair_keys(nodes[batch.pairs[:, y.flatten() == 1]], 90)
        assert torch.isin(links, pair_keys(data.edge_index, 90)).all()
        assert len(messages) and not torch.isin(messages, torch.cat([links, held_out])).any()


def to_hetero(_, outputs):
    return nn.to_hetero(nn.GraphSAGE((-1, -1), 8, 2, outputs), films().metadata())


@pytest.mark.parametrize("model", ["sage", to_hetero])
def test_heterogeneous_nodes(model):
    whole, sampled = (
        trial_of(model, films(), fanout=own, batch_size=7) for own in (None, "all,all")
    )
    masks = some_of(whole)
    gradients = (
        t.engine.gradients(whole.initial, masks, lambda z: z.sin().sum()) for t in (sampled, whole)
    )
    assert_close(*gradients, atol=1e-4, rtol=1e-4)
    ticket = glt.search(films(), model=model, **QUICK).ticket(round=1)
    data = ticket.data()
    right = (
        ticket.model(model)(data.x_dict, data.edge_index_dict)["film"].argmax(1) == data["film"].y
    )
    assert ticket.result["test_score"] == pytest.approx(
        float(right[data["film"].test_mask].float().mean())
    )


def test_heterogeneous_links():
    options = {"task": "links", "target": RATES, "model": "sage", "pruner": "guided"}
    ticket = glt.search(films(), **options, **QUICK | {"batch_size": 64}).ticket(round=1)
    data, model = ticket.data(), ticket.model()
    links = data[RATES]
    pairs = links.edge_label_index[:, links.test_mask]
    scores = model.decode(model(data.x_dict, data.edge_index_dict), pairs).detach()
    expected = roc_auc_score(links.edge_label[links.test_mask], scores)
    assert ticket.result["test_score"] == pytest.approx(expected, abs=1e-3)


def test_a_compression_gives_a_narrow_model_with_its_recorded_score():
    options = {"hidden": 32, "epochs": 10, "recovery_epochs": 5, "tolerance": 0.2}
    options["pruner"] = "none"  # or an MLP would take over from so weak a model
    ticket = glt.compress("demo", model="sage", fanout="5,5", batch_size=64, **options).ticket()
    data = ticket.data()
    right = ticket.compact()(data.x, data.edge_index).argmax(dim=1) == data.y
    assert ticket.result["units"] < 32
    assert ticket.result["test_score"] == pytest.approx(float(right[data.test_mask].float().mean()))


def test_a_killed_search_resumes_to_the_same_tickets(tmp_path):
    options = {"model": "sage", "fanout": "3,2", "batch_size": 16, "epochs": 4, "rounds": 4}
    script = f"import glt; glt.search('demo', out={str(tmp_path)!r}, **{options})"
    with subprocess.Popen([sys.executable, "-c", script]) as process:
        while process.poll() is None and not list(tmp_path.glob("seed-0/round-01.safetensors")):
            time.sleep(0.005)
        process.kill()
    assert 2 <= len(glt.load(tmp_path).rows()) < 5
    assert same_tickets(glt.search("demo", out=tmp_path, **options), glt.search("demo", **options))


class NodeTable(Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.table, self.conv = Embedding(90, 4), nn.SAGEConv(4, outputs)

    def forward(self, edge_index):
        return self.conv(self.table.weight, edge_index)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fanout": "0,5"}, "a number of neighbours, or all"),
        ({"fanout": "5", "layers": 2}, "a number for each of the 2 layers"),
        ({"fanout": "5,5", "engine": "sparse"}, "sparse engine"),
        ({"fanout": "5", "model": NodeTable}, "number"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(glt.GltError, match=message):
        glt.search(small_graph(), rounds=1, epochs=1, **options)


def test_a_full_batch_job_that_cannot_fit_is_refused(monkeypatch, tmp_path):
    monkeypatch.setattr("glt.training.model_checks.memory_limit", lambda device: 2_000_000)
    options = {"model": "gat", "hidden": 1024, "rounds": 0, "epochs": 1}
    with pytest.raises(glt.GltError, match=r"need about .* GB.*--fanout 10,5 --batch-size 1024"):
        glt.search("demo", out=tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()
    assert len(glt.search("demo", fanout=[10, 5], **options).rows()) == 1


@pytest.mark.parametrize("layers", [2, 3])
def test_a_model_with_more_layers_than_hops_trains_as_written(layers):
    options = {"model": GCN(200, 16, layers, 4), "fanout": [5], "rounds": 0, "epochs": 15}
    ours, theirs = (
        glt.search("demo", as_written=w, progress=False, **options) for w in (False, True)
    )
    assert ours.results.test_score[0] == pytest.approx(theirs.results.test_score[0], abs=0.02)


def test_batch_norm_on_a_single_row_names_a_cure_that_works():
    class Normed(torch.nn.Module):
        def __init__(self, allowed):
            super().__init__()
            self.conv, self.norm = SAGEConv(70, 3), BatchNorm(3, allow_single_element=allowed)

        def forward(self, x, edge_index):
            return self.norm(self.conv(x, edge_index))

    data = small_graph()
    data.train_mask[-1], data.test_mask[-1] = True, False  # which has no neighbour
    options = {"fanout": [2], "batch_size": 1, "rounds": 0, "epochs": 1, "progress": False}
    with pytest.raises(glt.GltError, match="allow_single_element=True"):
        glt.search(data, model=Normed(False), **options)
    assert len(glt.search(data, model=Normed(True), **options).results) == 1
