"""With dropout off, a quickened module gives the outputs and gradients of the module as written."""

import copy
import json

import pytest
import torch
import torch.nn.functional as F
from support.graphs import same_tickets, small_graph
from torch.nn import BatchNorm1d, EmbeddingBag, Linear, Module
from torch.testing import assert_close
from torch_geometric import nn
from torch_geometric.utils import add_self_loops, degree, dropout_edge

import glt
from glt.accel.optional import GRAPH_ONCE, PRODUCTS, SHORTCUTS, SPARSE_FEATURES
from glt.accel.pattern import Pattern
from glt.accel.shortcuts import Shortcuts
from glt.graphs.operations import pair_dots, quick_dropout
from glt.jobs.search_plan import plan_search
from glt.training.engine import Recipe
from glt.training.user_training import UserTraining


class Two(Module):
    def __init__(self, make, before=lambda self, x: x):
        super().__init__()
        self.first, self.second, self.before = make(70, 8), make(8, 3), before
        self.norm, self.gate = BatchNorm1d(70), torch.nn.Parameter(torch.ones(70))

    def forward(self, x, edge_index):
        return self.second(self.first(self.before(self, x), edge_index).tanh(), edge_index)


class HandWritten(nn.MessagePassing):
    def __init__(self, inputs, outputs):
        super().__init__(aggr="mean", flow="target_to_source")
        self.lin = Linear(inputs, outputs)

    def forward(self, x, edge_index):
        edge_index, _ = add_self_loops(edge_index, num_nodes=x.size(0))
        norm = degree(edge_index[0])[edge_index[1]].rsqrt()
        return self.lin(self.propagate(edge_index, x=x, norm=norm))

    def message(self, x_j, norm):
        return norm.view(-1, 1) * x_j


class Squaring(nn.GCNConv):
    def message(self, x_j, edge_weight):
        return super().message(x_j, edge_weight).square_()


class OwnSum(nn.SAGEConv):
    def aggregate(self, inputs, index, dim_size):
        return inputs.new_zeros(dim_size, inputs.size(1)).index_add_(0, index, inputs)


class ChangesWhatItGathered(HandWritten):
    def forward(self, x, edge_index):
        self.rows = self.lin(x)
        return self.propagate(edge_index, x=self.rows, norm=None)

    def message(self, x_j, norm):
        self.rows.data.mul_(2)
        return x_j


class Opaque(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x * 2)
    backward = staticmethod(lambda ctx, gradient: gradient * 2)


class ThroughAFunction(HandWritten):
    def message(self, x_j, norm):
        return Opaque.apply(x_j)


class Broadcasting(Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.conv = nn.GCNConv(inputs, outputs, normalize=False)

    def forward(self, x, edge_index):
        return self.conv(x, edge_index, torch.tensor([0.5]))


class DroppingEdges(nn.GCNConv):
    def forward(self, x, edge_index):
        return super().forward(x, dropout_edge(edge_index, 0.3, training=self.training)[0])


def zeroing(self, x):
    x[:, 0] = 0.5
    return x


LAYERS = {
    **{c.__name__: c for c in (nn.GCNConv, nn.SAGEConv, nn.GraphConv, nn.TAGConv, nn.ARMAConv)},
    **{c.__name__: c for c in (nn.SGConv, nn.GATv2Conv, nn.TransformerConv, nn.LEConv)},
    **{c.__name__: c for c in (HandWritten, Squaring, OwnSum, DroppingEdges, Broadcasting)},
    "GAT": lambda a, b: nn.GATConv(a, b, heads=3, concat=False),
    "GIN": lambda a, b: nn.GINConv(Linear(a, b), eps=0.3, train_eps=True),
    "Cheb": lambda a, b: nn.ChebConv(a, b, 3),
    "max": lambda a, b: nn.SAGEConv(a, b, ["max", "mean"]),
    "GEN": nn.GENConv,
}
READINGS = {
    "batch norm": lambda self, x: self.norm(x),
    "unit rows": lambda self, x: F.normalize(x),
    "rows that sum to 1": lambda self, x: F.normalize(x, p=1, dim=-1),
    "learned gate": lambda self, x: x * self.gate,
    "sliced and joined": lambda self, x: torch.cat([x[:, 30:], x[:, :30]], dim=1),
    "as NumPy": lambda self, x: torch.from_numpy(x.numpy() + 1),
    "changed in place": zeroing,
    "scaled, then in place": lambda self, x: (2 * x).add_(1),
    "by its sum": lambda self, x: x / float(x.sum()) * len(x),
}
MODULES = {name: lambda make=make: Two(make) for name, make in LAYERS.items()}
MODULES |= {name: lambda way=way: Two(nn.SAGEConv, way) for name, way in READINGS.items()}
GETTING_ROUND = {c.__name__: lambda c=c: Two(c) for c in (ChangesWhatItGathered, ThroughAFunction)}


SGD = UserTraining(optimizer=lambda parameters: torch.optim.SGD(parameters, 0.1))


def trials(model, **options):
    options |= {"model": model, "pruner": "random"}
    setup = plan_search(small_graph(awkward=True), options).setup
    return setup.trial(0, setup.config), setup.trial(0, {}), setup.config["shortcuts"]


def check_alike(quick, written):
    masks = quick.dense._replace(edges=torch.linspace(0, 1, len(quick.dense.edges)))
    recipe = Recipe(3, 0.01, 0, 0, validate=False, user=SGD)
    for find in (
        lambda t: t.engine.predict(t.initial, masks.edges > 0.3),
        lambda t: t.engine.gradients(t.initial, masks, lambda z: z.sin().mean()),
        lambda t: t.engine.fit(t.initial, t.dense, recipe).state,
    ):
        assert_close(find(quick), find(written), atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("name", MODULES | GETTING_ROUND)
def test_outputs_gradients_and_steps_are_those_of_the_module_as_written(name):
    torch.manual_seed(0)
    quick, written, applied = trials((MODULES | GETTING_ROUND)[name]())
    check_alike(quick, written)
    if name in ("GCNConv", "GAT", "TAGConv"):
        assert applied == [SPARSE_FEATURES, GRAPH_ONCE, PRODUCTS]
    if name in MODULES and name not in ("OwnSum", "max", "GEN", "ARMAConv"):
        assert PRODUCTS in applied
    if name in GETTING_ROUND:
        assert PRODUCTS not in applied


@pytest.mark.parametrize("model", ["gcn", "sage", "gin", "gat", "res-gcn", "res-gat"])
def test_built_in_models_of_any_depth_get_them_too(model):
    quick, written, applied = trials(model, layers=3, hidden=16, dropout=0)
    check_alike(quick, written)
    assert {SPARSE_FEATURES, PRODUCTS} <= set(applied)


@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_dropout_drops_its_share_independently_and_passes_the_gradient(share):
    torch.manual_seed(0)
    x = torch.ones(4000, 250, requires_grad=True)
    first, second = quick_dropout(x, share), quick_dropout(x, share)
    assert_close(first.unique(), torch.tensor([0, 1 / (1 - share)]))
    assert_close(torch.autograd.grad(first.sum(), x)[0], first)
    gone = first == 0
    assert gone.float().mean() == pytest.approx(share, abs=0.002)
    for other in (second == 0, gone.roll(1, 0), gone.roll(1, 1), gone.roll(16, 1)):
        assert (gone & other).float().mean() == pytest.approx(share**2, abs=0.002)


def test_dropout_of_sparse_features_is_seen_alike_by_all_who_read_it():
    def before(self, x):
        x = F.dropout(x, 0.5, self.training)
        assert_close(F.linear(x, self.gate[None]), (x + 0) @ self.gate[:, None])
        seen.append(float(x.count_nonzero() / data.x.count_nonzero()))
        return x

    data, seen = small_graph(), []
    run = glt.search(data, model=Two(nn.GCNConv, before), rounds=0, epochs=2, progress=False)
    assert run.config["shortcuts"] == list(SHORTCUTS[:3])
    assert seen[-1] == 1 and 0.4 < seen[-3] < 0.6


def test_a_product_is_the_dense_one_and_refuses_a_stray_node():
    torch.manual_seed(0)
    rows, columns = torch.randint(5, (30,)), torch.randint(7, (30,))
    values, x = torch.randn(30).double().requires_grad_(), torch.randn(7, 3).double()
    matrix = torch.zeros(5, 7).double().index_put((rows, columns), values, accumulate=True)
    pattern = Pattern(rows, columns, (5, 7))
    assert_close(pattern.times(values, x), matrix @ x)
    assert torch.autograd.gradcheck(pattern.times, (values, x.requires_grad_()))
    with pytest.raises(IndexError):
        Pattern(rows, columns, (5, 6))


@pytest.mark.parametrize(
    "options", [{}, {"mode": "mean"}, {"padding_idx": 2}, {"max_norm": 1.0}], ids=str
)
@pytest.mark.parametrize("call", ["rows", "offsets", "weights"])
def test_summed_embeddings_are_those_of_torch(options, call):
    torch.manual_seed(0)
    stock, bags = EmbeddingBag(6, 5, **{"mode": "sum"} | options), torch.randint(6, (9, 4))
    weights = torch.rand(9, 4) if stock.mode == "sum" else None
    given = {
        "rows": [bags],
        "offsets": [bags.flatten(), torch.tensor([0, 7])],
        "weights": [bags, None, weights],
    }[call]
    quickened = Shortcuts(quick := copy.deepcopy(stock), SHORTCUTS, None)
    for layer in (quick, stock):
        layer(*given).sin().sum().backward()
    assert_close((quick(*given), quick.weight.grad), (stock(*given), stock.weight.grad))
    assert bool(quickened.used) == (call == "rows" and not options)


def test_pair_dots_are_those_of_torch():
    torch.manual_seed(0)
    z, pairs = torch.randn(9, 5, requires_grad=True), torch.randint(9, (2, 40))
    both = pair_dots(z, pairs), z[pairs].prod(dim=0).sum(dim=1)
    assert_close(*both)
    assert_close(*(torch.autograd.grad(own.sin().sum(), z) for own in both))


def test_a_run_that_began_without_them_goes_on_without(tmp_path):
    data, options = small_graph(), {"model": "sage", "epochs": 4, "progress": False}
    glt.search(data, rounds=0, out=tmp_path, **options)
    config = json.loads((tmp_path / "config.json").read_text())
    assert config.pop("shortcuts")
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "seed-0" / "round-00.safetensors").unlink()
    written = glt.search(data, rounds=1, as_written=True, **options)
    assert written.config["shortcuts"] == []
    assert same_tickets(glt.search(data, rounds=1, out=tmp_path, **options), written)
