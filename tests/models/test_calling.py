"""A model is called as its `forward` asks, and never gives a wrong ticket in silence."""

import copy

import pytest
import torch
import torch_geometric.transforms as T
from sklearn.metrics import roc_auc_score
from support.graphs import same_ticket, small_graph
from support.small_graphs import small_graphs
from torch.nn import Embedding, LayerNorm, Linear, Module, ReLU
from torch.nn.utils import prune
from torch.utils.checkpoint import checkpoint
from torch_geometric.data import Batch
from torch_geometric.nn import (
    DeepGCNLayer,
    GCNConv,
    GraphSAGE,
    GroupAddRev,
    RGCNConv,
    SAGEConv,
    global_mean_pool,
)

import glt

QUICK = {"rounds": 1, "epochs": 6, "edge_rate": 0.4, "weight_rate": 0.4, "progress": False}
EXACT = QUICK | {"pruner": "ugs", "as_written": True}  # a shortcut rounds differently


class Net(Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.a, self.b = GCNConv(inputs, 8), GCNConv(8, outputs)

    def forward(self, x, edge_index):
        return self.plain(x, edge_index)

    def plain(self, x, edge_index):
        return self.b(self.a(x, edge_index).relu(), edge_index)


def net_with(forward):
    return type("Net", (Net,), {"forward": forward})


def graph():
    data = small_graph().sort(sort_by_row=False)
    data.edge_type, data.pe, data.scale = data.edge_index.sum(dim=0) % 2, data.x.flip(1), 2.0
    return data


def mutating(self, data):
    data.x = data.x.mul_(2)
    return self.plain(data.x / 2, data.edge_index)


SAME_AS_PLAIN = {
    "data": lambda self, data: self.plain(data.x * data.scale / 2, data.edge_index),
    "data, called batch": lambda self, batch: self.plain(batch.x, batch.edge_index),
    "data, changed in place": mutating,
    "other names": lambda self, h, pairs: self.plain(h, pairs),
    "another order": lambda self, edge_index, x: self.plain(x, edge_index),
    "by keyword": lambda self, x, *, edge_index: self.plain(x, edge_index),
    "an optional attribute": lambda self, x, edge_index, pe=None: self.plain(
        pe.flip(1), edge_index
    ),
    "an attribute for x": lambda self, pe, edge_index: self.plain(pe.flip(1), edge_index),
    "batch": lambda self, x, edge_index, batch: self.plain(x + batch[:, None], edge_index),
    "adj_t": lambda self, x, adj_t: self.plain(x, adj_t),
    "optional labels": lambda self, x, edge_index, y=None: y or self.plain(x, edge_index),
    "star": lambda self, *args, **kwargs: self.plain(*args, **kwargs),
    "tuple": lambda self, x, edge_index: (self.plain(x, edge_index), x.sum()),
    "dict": lambda self, x, edge_index: {"z": x, "logits": self.plain(x, edge_index)},
}


@pytest.fixture(scope="module")
def plain():
    return glt.search(graph(), model=Net, **EXACT).ticket(round=1)


@pytest.mark.parametrize("name", SAME_AS_PLAIN)
def test_each_way_of_calling_gives_the_plain_ticket(name, plain):
    run = glt.search(graph(), model=net_with(SAME_AS_PLAIN[name]), **EXACT)
    assert same_ticket(run.ticket(round=1), plain)
    assert run.ticket(round=1).result["macs"] == plain.result["macs"]


def test_data_with_only_adj_t_and_a_compiled_module_give_it_too(plain):
    run = glt.search(T.ToSparseTensor()(graph()), model=Net, **EXACT)
    assert same_ticket(run.ticket(round=1), plain)
    run = glt.search(graph(), model=lambda i, o: torch.compile(Net(i, o)), **EXACT)
    assert torch.equal(run.ticket(round=1).edge_index, plain.edge_index)
    assert run.ticket(round=1).result["macs"] == plain.result["macs"]


def accuracy(outputs, data):
    return (outputs.argmax(dim=1) == data.y)[data.test_mask].double().mean()


def test_a_weighted_adj_t_arrives_as_a_matrix_and_the_default_pruner_gives_way():
    model = net_with(lambda self, x, adj_t: self.b.lin(adj_t @ self.a.lin(x)))
    with pytest.warns(match="guided cannot score .* the edge pruner is proxy"):
        run = glt.search(T.ToSparseTensor()(T.GCNNorm()(small_graph())), model=model, **QUICK)
    ticket = run.ticket(round=1)
    data = T.ToSparseTensor()(ticket.data())
    assert accuracy(ticket.model(model)(data.x, data.adj_t), data) == ticket.result["test_score"]


def test_an_arcs_attributes_follow_it_to_the_folder_and_the_export(tmp_path):
    data, model = graph(), RGCNConv(70, 3, 2)
    data.edge_time = data.edge_index.T.numpy()
    glt.search(data, model=model, out=tmp_path / "run", **QUICK)
    ticket = glt.load(tmp_path / "run").ticket(round=1)
    kept, saved = ticket.data(), torch.load(ticket.export(tmp_path / "t.pt")[0], weights_only=True)
    for own in (kept, saved):
        assert torch.equal(own["edge_type"], own["edge_index"].sum(dim=0) % 2)
        assert torch.equal(own["edge_time"], own["edge_index"].T)
    model = copy.deepcopy(model)
    model.load_state_dict(saved["trained_state"])
    outputs = model(data.x, saved["edge_index"], saved["edge_type"])
    assert accuracy(outputs, data) == ticket.result["test_score"]
    assert "pe" not in saved


def test_only_an_attribute_that_the_model_takes_makes_it_another_run(tmp_path):
    data, options = graph(), QUICK | {"model": RGCNConv(70, 3, 2), "out": tmp_path, "rounds": 0}
    glt.search(data, **options)
    glt.search(data.update({"pe": data.pe + 1}), **options)
    with pytest.raises(glt.GltError, match="the inputs is different"):
        glt.search(data.update({"edge_type": 1 - data.edge_type}), **options)


def test_attributes_of_many_graphs_are_batched_as_pyg_does():
    class Pooled(Module):
        def __init__(self, inputs, outputs):
            super().__init__()
            self.conv, self.head = RGCNConv(2, 4, 2), Linear(5, outputs)

        def forward(self, data):
            h = self.conv(data.pos, data.edge_index, data.edge_type)
            pooled = global_mean_pool(h, data.batch, data.num_graphs)
            return self.head(torch.cat([pooled, data.size_of[:, None]], dim=1))

    graphs = small_graphs("class")
    for own in graphs:
        own.pos, own.size_of = torch.rand(own.num_nodes, 2), own.num_nodes / 10
        own.edge_type = own.edge_index.sum(dim=0) % 2
    ticket = glt.search(graphs, model=Pooled, **QUICK | {"rounds": 0, "batch_size": 5}).ticket(0, 0)
    joined = Batch.from_data_list(graphs).update({"test_mask": ticket.data().test_mask})
    assert accuracy(ticket.model(Pooled)(joined), joined) == ticket.result["test_score"]


@pytest.mark.parametrize("saved", [False, True])
def test_whole_numbers_reach_an_embedding_as_they_are(saved, tmp_path):
    class Embedded(Net):
        def __init__(self, inputs, outputs):
            super().__init__(4, outputs)
            self.table = Embedding(90, 4)

        def forward(self, x, edge_index):
            return self.plain(self.table(x), edge_index)

    data = small_graph().update({"x": torch.arange(90)})
    torch.save(data, tmp_path / "ids.pt")
    run = glt.search(tmp_path / "ids.pt" if saved else data, model=Embedded, **QUICK)
    ticket = run.ticket(round=1)
    outputs = ticket.model(Embedded)(ticket.data().x, ticket.edge_index)
    assert accuracy(outputs, data) == ticket.result["test_score"]


@pytest.mark.parametrize(
    ("shape", "last"), [((-1,), torch.clone), ((-1, 1), torch.clone), ((-1,), torch.sigmoid)]
)
def test_one_logit_serves_two_classes(shape, last):
    data = small_graph(classes=2)
    model = net_with(lambda self, x, edge_index: last(self.plain(x, edge_index)).view(shape))(70, 1)
    options = QUICK | {"metric": "accuracy", "epochs": 30}
    ticket = glt.search(data, model=model, **options).ticket(round=1)
    said = ticket.model(model)(data.x, ticket.edge_index).flatten() > last(torch.zeros(1))
    assert (said == data.y)[data.test_mask].double().mean() == ticket.result["test_score"] > 0.7


@pytest.mark.parametrize("in_data", [False, True])
def test_a_model_that_asks_for_labels_gets_only_the_training_ones(in_data):
    def forward(self, x, y, edge_index, train_mask):
        assert torch.equal(y >= 0, train_mask) and not (train_mask & ~graph().train_mask).any()
        shown.append(int(train_mask.sum()))
        return self.plain(x + y[:, None], edge_index)

    def from_data(self, data):
        return forward(self, data.x, data.y, data.edge_index, data.train_mask)

    def loss(outputs, y):
        assert len(y) + shown[-1] == 18  # it learns those that it is not shown
        return torch.nn.functional.cross_entropy(outputs, y)

    shown = []
    glt.search(graph(), model=net_with(from_data if in_data else forward), loss=loss, **QUICK)
    assert shown[-1] == 18 > min(shown)


@pytest.mark.parametrize("pruner", ["ugs", "guided"])
def test_a_forward_that_scores_pairs_trains_as_its_encoder_would(pruner):
    def forward(self, x, edge_index, edge_label_index):
        return self.plain(x, edge_index)[edge_label_index].prod(dim=0).sum(dim=1)

    options = QUICK | {"task": "links", "pruner": pruner}
    ours, plain = (glt.search(graph(), model=m, **options) for m in (net_with(forward), Net))
    assert ours.rows()[0]["test_score"] == pytest.approx(plain.rows()[0]["test_score"], abs=0.01)
    in_data = net_with(lambda self, d: forward(self, d.x, d.edge_index, d.edge_label_index))
    assert same_ticket(
        *(r.ticket(round=1) for r in (ours, glt.search(graph(), model=in_data, **options)))
    )


def test_a_dense_adjacency_and_one_hot_labels_do_not_reach_the_model():
    data = graph().update({"adj": torch.eye(90), "answers": torch.eye(3)[graph().y]})
    for task, key in (("links", "adj"), ("classes", "answers")):
        kept = (
            glt.search(data, task=task, model="gcn", **QUICK | {"rounds": 0}).ticket(round=0).data()
        )
        assert key not in kept and "pe" in kept


@pytest.mark.parametrize(
    "forward", [None, lambda self, x, edge_index: self.encode(x + 0, edge_index)]
)
def test_encode_takes_the_users_own_features_too(forward, tmp_path):
    model = type("Net", (Net,), {"encode": Net.plain, "forward": forward or Module.forward})
    torch.save(small_graph().update({"x": 5000 + 100 * small_graph().x}), tmp_path / "g.pt")
    ticket = glt.search(tmp_path / "g.pt", model=model, task="links", **QUICK).ticket(round=1)
    data, trained = ticket.data(), ticket.model(model)
    for embed in [trained.encode, trained][: 2 if forward else 1]:
        z = embed(data.x, data.edge_index).detach()[data.edge_label_index[:, data.test_mask]]
        score = roc_auc_score(data.edge_label[data.test_mask], z.prod(dim=0).sum(dim=1))
        assert score == pytest.approx(ticket.result["test_score"])


def test_a_model_that_knows_nodes_by_position_cannot_be_inductive():
    data, table = graph().update({"n_id": torch.arange(90)}), torch.randn(90, 70)
    by_place = net_with(lambda self, x, edge_index: self.plain(x + table[: len(x)], edge_index))
    with pytest.raises(glt.GltError, match="how the nodes are numbered"):
        glt.search(data, model=by_place, inductive=True, **QUICK)
    by_id = net_with(lambda self, x, edge_index, n_id: self.plain(x + table[n_id], edge_index))
    assert len(glt.search(data, model=by_id, inductive=True, **QUICK).rows()) == 2


EDGES = graph().edge_index


@pytest.mark.parametrize(
    ("forward", "message"),
    [
        (lambda self, x, edge_index: self.plain(x, EDGES), "ignores the graph"),
        (lambda self, x, edge_index: self.b(self.a(x, EDGES), edge_index), "on the whole graph"),
        (lambda self, x: self.b.lin(self.a.lin(x)), "half of the edges gone"),
        (lambda self, x, edge_index, colour: x, "asks for colour, and the data has only edge_"),
        (lambda self, x, edge_index: {"a": x, "b": x}, "Call the output 'logits'"),
    ],
)
def test_what_cannot_give_a_true_ticket_is_refused_before_training(forward, message, tmp_path):
    with pytest.raises(glt.GltError, match=message):
        glt.search(graph(), model=net_with(forward), pruner="proxy", out=tmp_path / "r", **QUICK)
    assert not (tmp_path / "r").exists()


def test_a_gate_that_starts_closed_and_a_graph_that_is_not_pruned_are_fine():
    class Gated(Net):
        def __init__(self, inputs, outputs):
            super().__init__(inputs, outputs)
            self.gate = torch.nn.Parameter(torch.zeros(()))

        def forward(self, x, edge_index):
            return self.b.lin(self.a.lin(x)) + self.gate * self.plain(x, edge_index)

    assert len(glt.search(graph(), model=Gated, **QUICK).rows()) == 2
    mlp = net_with(lambda self, x: self.b.lin(self.a.lin(x)))
    assert (
        glt.search(graph(), model=mlp, pruner="none", **QUICK | {"edge_rate": None}).rows()[1][
            "weight_sparsity"
        ]
        > 0
    )


def test_features_under_another_name_are_refused_unless_the_model_takes_them():
    data = graph().update({"x": None, "num_nodes": 90})
    with pytest.raises(glt.GltError, match="pe could be the features"):
        glt.search(data, **QUICK)
    model = net_with(SAME_AS_PLAIN["an attribute for x"])(70, 3)
    assert len(glt.search(data, model=model, **QUICK).rows()) == 2


class Around(Module):
    def __init__(self, *middle, reentrant=None):
        super().__init__()
        self.first, self.last = GCNConv(70, 16), Linear(16, 3)
        self.middle, self.reentrant = torch.nn.ModuleList(middle), reentrant

    def forward(self, x, edge_index):
        x = self.first(x, edge_index)
        for layer in self.middle:
            if self.reentrant is None:
                x = layer(x, edge_index)
            else:
                x = checkpoint(layer, x, edge_index, use_reentrant=self.reentrant)
        return self.last(x)


@pytest.mark.filterwarnings("ignore:None of the inputs")
@pytest.mark.parametrize("pruner", ["ugs", "guided"])
def test_checkpointed_layers_give_the_plain_ticket(pruner):
    def ticket(by_pyg=False, reentrant=None):
        torch.manual_seed(0)
        parts = ((GCNConv(16, 16), LayerNorm(16), ReLU(), "res+", 0.3, by_pyg) for _ in range(3))
        model = Around(*(DeepGCNLayer(*own) for own in parts), reentrant=reentrant)
        brief = {"student_epochs": 2, "steps": 4} if pruner == "guided" else {}
        return glt.search(graph(), model=model, pruner=pruner, **QUICK, **brief).ticket(round=1)

    plain = ticket()
    for other in (ticket(by_pyg=True), ticket(reentrant=True), ticket(reentrant=False)):
        assert same_ticket(plain, other)


def test_reversible_layers_score_their_edges_as_plain_ones_do():
    def ticket(disable):
        torch.manual_seed(0)
        model = Around(GroupAddRev(SAGEConv(8, 8), num_groups=2, disable=disable))
        return glt.search(graph(), model=model, pruner="ugs", **QUICK).ticket(round=1)

    assert torch.equal(ticket(False).edge_index, ticket(True).edge_index)


def test_a_model_that_cannot_run_without_edges_lacks_only_that_control():
    run = glt.search(graph(), model=GraphSAGE(70, 8, 1, 3, aggr="lstm"), controls=True, **QUICK)
    assert {*run.controls.control} == {
        "fresh-init",
        "random-edges",
        "random-weights",
        "self-trained",
    }


def test_a_module_that_was_run_is_taken_and_a_masked_or_scripted_one_has_a_cure():
    def keeping(self, x, edge_index):
        self.kept = [self.plain(x, edge_index)]
        return self.kept[0]

    data, used, masked = graph(), net_with(keeping)(70, 3), Net(70, 3)
    used(data.x, data.edge_index)
    prune.l1_unstructured(masked.a.lin, "weight", 0.3)
    with pytest.raises(glt.GltError, match="before torch.jit"):
        glt.search(data, model=torch.jit.script(GCNConv(70, 3)), **QUICK)
    with pytest.raises(glt.GltError, match="Undo that first") as refusal:
        glt.search(data, model=masked, **QUICK)
    exec(str(refusal.value).partition("as in ")[2][:-1], {"prune": prune, "model": masked})
    for model in (used, masked):
        assert len(glt.search(data, model=model, **QUICK).rows()) == 2
