"""Hidden units are followed through PyG's layers, and a narrow model is the masked one."""

import copy

import pytest
import torch
from support.graphs import small_graph
from torch.nn import BatchNorm1d, Embedding, LayerNorm, Linear, Module
from torch.testing import assert_close
from torch_geometric import nn

from glt.models.residual import Attention, Convolution, Residual
from glt.pruning.units import Units, weakest

DATA = small_graph()


class Stack(Module):
    def __init__(self, first, width=16):
        super().__init__()
        self.first, self.last = first, nn.GraphConv(width, 3)

    def forward(self, x, edge_index):
        return self.last(self.first(x, edge_index).sigmoid(), edge_index)


class Mixed(Module):
    """A residual sum, both norms, and a concatenation with the features themselves."""

    def __init__(self):
        super().__init__()
        self.into, self.conv, self.side = Linear(70, 16), nn.GCNConv(16, 16), nn.SAGEConv(70, 12)
        self.norms = torch.nn.Sequential(BatchNorm1d(16), LayerNorm(16))
        self.table, self.out = Embedding(90, 12), Linear(16 + 70 + 12, 3)

    def forward(self, x, edge_index):
        h = self.into(x)
        h = h + self.conv(self.norms(h).relu(), edge_index)
        side = self.side(x, edge_index) * self.table(torch.arange(90))
        return self.out(torch.cat([h, x, side], dim=1))


class WrittenIn(Module):
    def __init__(self):
        super().__init__()
        self.a, self.b, self.c = Linear(70, 16), nn.GCNConv(16, 20), Linear(20, 3)

    def forward(self, x, edge_index):
        return self.c(self.b(self.a(x).relu().view(-1, 16), edge_index).relu())


SIZES = (70, 16, 3, 3)
WIDTHS = {
    "GCN": (lambda: nn.GCN(*SIZES, norm="batch_norm"), [16, 16]),
    "SAGE": (lambda: nn.GraphSAGE(*SIZES, norm="layer_norm", jk="cat"), [16, 16, 16]),
    "GIN": (lambda: nn.GIN(70, 16, 2, 3, jk="max"), [16, 16, 16]),
    "GAT": (lambda: nn.GAT(*SIZES, heads=4), [4, 4]),
    "GATv2, one head": (lambda: nn.GAT(*SIZES, v2=True), [16, 16]),
    "GAT, averaged": (lambda: Stack(nn.GATConv(70, 16, heads=2, concat=False)), [16]),
    "Transformer": (lambda: Stack(nn.TransformerConv(70, 4, heads=4)), [4]),
    "Cheb": (lambda: Stack(nn.ChebConv(70, 16, 2)), [16]),
    "ARMA": (lambda: Stack(nn.ARMAConv(70, 16)), [16]),
    "max": (lambda: nn.GraphSAGE(*SIZES, aggr="max", normalize=True), [16, 16]),
    "Mixed": (Mixed, [12, 16]),
    "res-gcn": (lambda: Residual(Convolution, 70, 16, 2, 3, 0.0), [16, 16, 16]),
    "res-gat": (lambda: Residual(Attention, 70, 16, 1, 3, 0.0), [2, 16, 16]),
    "WrittenIn": (WrittenIn, [20]),
}


def run(module):
    return module.eval()(DATA.x, DATA.edge_index)


@pytest.mark.parametrize("name", WIDTHS)
def test_each_width_is_found_and_the_narrow_model_is_the_masked_one(name):
    torch.manual_seed(0)
    build, widths = WIDTHS[name]
    module = build()
    units = Units(module, run)
    assert sorted(map(len, units.groups)) == widths
    assert units.unfollowed == (["a"] if name == "WrittenIn" else [])

    gone = weakest(units, module.state_dict(), units.everything[:0], 0.5)
    narrowing, masked = units.without(gone), copy.deepcopy(module)
    narrow = narrowing.narrow(module)
    masked.load_state_dict(narrowing.widened(narrow, module))
    assert_close(run(narrow), run(narrowing.masked(masked)))
    assert 2 * units.width(gone) == units.width(gone[:0])


def test_a_narrow_model_is_the_stock_one_of_that_width():
    module = nn.GAT(70, 16, 2, 3, heads=4)
    module.convs[0].lin.weight.data[4:12] = 1e-3  # two weak heads
    units = Units(module, run)
    narrowing = units.without(weakest(units, module.state_dict(), units.everything[:0], 0.5))
    stock = Stack(nn.GATConv(70, 4, heads=2))
    stock.last = nn.GATConv(8, 3, heads=4, concat=False)
    stock.first.load_state_dict(narrowing.narrow(module).convs[0].state_dict())
    stock.last.load_state_dict(narrowing.narrow(module).convs[1].state_dict())
    assert narrowing.kept["convs.0.bias"] == [[0, 1, 2, 3, 12, 13, 14, 15]]
    hidden = stock.first(DATA.x, DATA.edge_index).relu()
    assert_close(stock.last(hidden, DATA.edge_index), run(narrowing.narrow(module)))
