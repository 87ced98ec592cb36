"""Built-in models, and any PyG module."""

import copy

import pytest
import torch
from support.graphs import small_graph
from torch.testing import assert_close
from torch_geometric.nn import APPNP, GCNConv, GINEConv, MessagePassing, SAGEConv
from torch_geometric.nn.models import GAT, GCN, GIN, GraphSAGE

import glt
from glt.graphs.edges import pair_arcs
from glt.models.calling import possible_calls
from glt.tasks.samplers import WholeGraph
from glt.training.bound_model import BoundModel

QUICK = {"rounds": 2, "epochs": 4, "edge_rate": 0.3, "weight_rate": 0.4, "progress": False}


class Propagated(torch.nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.lin, self.appnp = torch.nn.Linear(inputs, outputs), APPNP(3, 0.1, cached=True)

    def forward(self, x, edge_index):
        return self.appnp(self.lin(x), edge_index).log_softmax(dim=1)


class HandWritten(MessagePassing):
    def __init__(self, inputs, outputs):
        super().__init__(aggr="max", flow="target_to_source")
        self.lin = torch.nn.Linear(inputs, outputs)

    def forward(self, x, edge_index):
        return self.propagate(edge_index, x=self.lin(x)) + self.lin(x)

    def message(self, x_i, x_j):
        return x_j - x_i / 2


class LazyTiedAndNormed(torch.nn.Module):
    def __init__(self, _, outputs):
        super().__init__()
        self.first, self.norm = SAGEConv(-1, 8), torch.nn.LazyBatchNorm1d()
        self.a, self.b = GCNConv(8, 8, cached=True), GCNConv(8, 8)
        self.b.lin.weight = self.a.lin.weight
        self.head = torch.nn.LazyLinear(outputs)

    def forward(self, x, edge_index, edge_weight=None):
        x = self.norm(self.first(x, edge_index)).relu()
        return self.head(self.b(self.a(x, edge_index, edge_weight), edge_index))


class WithAttributes(torch.nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.conv = GINEConv(torch.nn.Linear(inputs, outputs), edge_dim=2)

    def forward(self, x, edge_index, edge_attr):
        assert torch.equal(edge_attr, edge_index.T / 128)
        return self.conv(x, edge_index, edge_attr)


class DenseProduct(torch.nn.Linear):
    def forward(self, x, edge_index):
        adjacency = torch.eye(len(x)).index_put(tuple(edge_index), torch.tensor(1.0))
        return adjacency @ super().forward(x)


FACTORIES = {
    "GCN": lambda i, o: GCN(i, 8, 2, o, cached=True),
    "GraphSAGE": lambda i, o: GraphSAGE(i, 8, 2, o, norm="batch_norm"),
    "GAT": lambda i, o: GAT(i, 8, 2, o, heads=2),
    "GIN": lambda i, o: GIN(i, 8, 2, o),
    **{c.__name__: c for c in (Propagated, HandWritten, LazyTiedAndNormed, WithAttributes)},
}


def graph_with_attributes():
    data = small_graph(awkward=True)
    return data.update({"edge_attr": data.edge_index.T / 128})


def run_on(model, data):
    taken = model.forward.__code__.co_varnames
    extras = {key: data[key] for key in ("edge_weight", "edge_attr") if key in taken}
    return model.eval()(data.x, data.edge_index, **extras)


@pytest.mark.parametrize("pruner", ["ugs", "guided", "proxy"])
@pytest.mark.parametrize("name", FACTORIES)
def test_any_module_gives_tickets_that_stock_pyg_reproduces(name, pruner, tmp_path):
    glt.search(graph_with_attributes(), model=FACTORIES[name], pruner=pruner, out=tmp_path, **QUICK)
    ticket = glt.load(tmp_path).ticket(round=2)
    model, data = FACTORIES[name](70, 3), ticket.data()
    model.load_state_dict(ticket.trained_state)
    right = run_on(model, data).argmax(1) == data.y
    for split in ("val", "test"):
        assert right[data[f"{split}_mask"]].double().mean() == ticket.result[f"{split}_score"]
    weights = [p for p in ticket.model(FACTORIES[name]).parameters() if p.dim() >= 2]
    assert sum(int(w.count_nonzero()) for w in weights) == ticket.result["weights"]


def with_soft_edges(model, data, edge_mask):
    pairing = pair_arcs(data.edge_index, 90)
    sampler = WholeGraph(data, pairing, torch.ones(len(edge_mask), dtype=torch.bool), None)
    call = next(possible_calls(model, sampler.whole))
    net = BoundModel(copy.deepcopy(model).eval(), call, sampler)
    net.soften(edge_mask)
    return net, net(sampler.whole)


@pytest.mark.parametrize("name", FACTORIES)
def test_edge_masks_get_their_true_gradient(name):
    torch.manual_seed(0)
    data, model = graph_with_attributes(), FACTORIES[name](70, 3).double()
    data.apply(lambda t: t.double() if t.is_floating_point() else t)
    plain = run_on(model, data)
    ones = torch.ones(pair_arcs(data.edge_index, 90).edges.size(1), dtype=torch.double)
    net, outputs = with_soft_edges(model, data, ones.clone().requires_grad_())
    assert_close(outputs, plain)
    net.backward(outputs.square().sum())
    step = 1e-7 * torch.randn_like(ones)
    up, down = (with_soft_edges(model, data, ones + s)[1].square().sum() for s in (step, -step))
    assert_close(net.edge_gradient() @ step, (up - down) / 2, rtol=1e-3, atol=0)


def test_a_message_is_scaled_by_its_own_edge():
    data, model = small_graph(), GIN(70, 8, 2, 3)  # it sums, so a mask of 0 is a deletion
    pairing = pair_arcs(data.edge_index, 90)
    keep = torch.arange(pairing.edges.size(1)) % 3 > 0
    deleted = model(data.x, data.edge_index[:, pairing.arcs_of(keep)])
    assert_close(with_soft_edges(model, data, keep.float())[1], deleted)


@pytest.mark.parametrize("pruner", ["ugs", "guided"])
def test_edges_that_cannot_be_scored_are_an_error(pruner):
    with pytest.raises(glt.GltError, match="cannot be scored"):
        glt.search(small_graph(), model=DenseProduct, pruner=pruner, **QUICK)


def test_such_a_model_still_works_with_a_structural_pruner():
    assert len(glt.search(small_graph(), model=DenseProduct, pruner="degree", **QUICK).results) == 3


def test_a_module_is_copied_with_its_weights_but_not_its_cached_graph():
    data, module = small_graph(), FACTORIES["GCN"](70, 3)
    clean = copy.deepcopy(module)
    module(data.x, data.edge_index)
    used, unused = (
        glt.search(data, model=m, seeds=[0, 1], controls=True, **QUICK) for m in (module, clean)
    )
    assert_close(used.ticket(1, 2).trained_state, unused.ticket(1, 2).trained_state)
    assert_close(used.ticket(1).initial_state, module.state_dict(), atol=0, rtol=0)
    assert module.convs[0].cached and module.convs[0]._cached_edge_index is not None


def test_another_module_cannot_continue_a_run(tmp_path):
    glt.search(small_graph(), model=lambda i, o: GCN(i, 8, 2, o), out=tmp_path, **QUICK)
    with pytest.raises(glt.GltError, match="the model is different"):
        glt.search(small_graph(), model=lambda i, o: GCN(i, 8, 2, o, 0.3), out=tmp_path, **QUICK)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": GCN(5, 8, 2, 3)}, "70 features"),
        ({"model": GCN(70, 8, 2, 2)}, r"\[90, 3\]"),
        ({"model": lambda i, o: None}, "not a torch Module"),
        ({"model": GCN(70, 8, 2, 3), "hidden": 4}, "built-in models only"),
    ],
)
def test_a_model_that_does_not_fit_is_refused(options, message):
    with pytest.raises(glt.GltError, match=message):
        glt.search(small_graph(), **QUICK | options)


@pytest.mark.parametrize(
    ("name", "stock"),
    [
        ("gcn", GCN(70, 16, 3, 3, bias=False)),
        ("sage", GraphSAGE(70, 16, 3, 3)),
        ("gat", GAT(70, 16, 3, 3, heads=8)),
        ("gin", GIN(70, 16, 3, 3, jk="last")),
    ],
)
def test_built_in_models_are_stock_pyg(name, stock):
    data = small_graph()
    ticket = glt.search(data, model=name, hidden=16, layers=3, **QUICK).ticket(round=2)
    assert ticket.config["engine"] == "torch"
    stock.load_state_dict(ticket.trained_state)
    right = stock.eval()(data.x, ticket.edge_index).argmax(1) == data.y
    assert right[data.test_mask].double().mean() == ticket.result["test_score"]


def test_a_buffer_that_is_reassigned_is_saved():
    class Counting(Propagated):
        def __init__(self, inputs, outputs):
            super().__init__(inputs, outputs)
            self.register_buffer("steps", torch.zeros(()))

        def forward(self, x, edge_index):
            self.steps = self.steps + self.training
            return super().forward(x, edge_index)

    ticket = glt.search(small_graph(), model=Counting, **QUICK).ticket(round=2)
    assert ticket.initial_state["steps"] == 0 < ticket.trained_state["steps"] <= QUICK["epochs"]
