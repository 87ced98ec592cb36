"""What is prepared once is prepared again when its tensors change, in whatever way."""

import gc

import pytest
import torch
from support.graphs import small_graph
from torch_geometric.nn import GAE, GCN, GCNConv, GraphConv

import glt
from glt.accel.pattern import Pattern

QUICK = {"rounds": 0, "epochs": 15, "progress": False}


class Weighted(torch.nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.a, self.b = GCNConv(inputs, 8), GraphConv(8, outputs)

    def forward(self, x, edge_index, edge_attr):
        weights = edge_attr.view(-1)
        return self.b(self.a(x, edge_index, weights).relu(), edge_index, weights)


def gae(inputs, outputs):
    return GAE(GCN(inputs, 8, 2, outputs))


def weighted_graph():
    data = small_graph()
    return data.update({"edge_attr": torch.rand(data.num_edges, 1) + 0.1})


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("way_in", [lambda m: m, lambda m: m.forward, lambda m: m.a])
def test_compact_follows_buffers_that_are_refilled(mode, way_in):
    ticket = glt.search(data := weighted_graph(), model=Weighted, **QUICK).ticket(round=0)
    stock, small = ticket.narrow(Weighted), ticket.compact(Weighted)
    with mode():
        arcs, weights = data.edge_index.clone(), data.edge_attr.flatten().clone()
        for buffer in (weights, arcs[1], weights):
            ours, theirs = (way_in(own)(data.x, arcs, weights) for own in (small, stock))
            torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
            buffer.numpy()[:] = buffer.roll(7).numpy()


def test_encode_keeps_only_the_last_few_graphs():
    def patterns():
        gc.collect()
        return sum(type(thing) is Pattern for thing in gc.get_objects())

    data = small_graph()
    small = glt.search(data, model=gae, task="links", **QUICK).ticket(round=0).compact(gae)
    before = patterns()
    for _ in range(30):
        small.encode(data.x, torch.randint(90, (2, 300)))
    assert 0 < patterns() - before <= 3


class Annealed(Weighted):
    def __init__(self, inputs, outputs):
        super().__init__(inputs, outputs)
        self.register_buffer("weight", torch.ones(1))

    def forward(self, x, edge_index):
        if self.training:
            self.weight.data.mul_(0.7)
        return super().forward(x, edge_index, self.weight.expand(edge_index.size(1)))


class EditsItsInput(Weighted):
    def forward(self, x, edge_index, edge_attr):
        edge_attr.data.mul_(0.7)
        return super().forward(x, edge_index, edge_attr)


@pytest.mark.parametrize("model", [Annealed, EditsItsInput])
def test_weights_that_are_edited_through_data_train_as_written(model):
    data = weighted_graph()
    ours, theirs = (glt.search(data, model=model, as_written=w, **QUICK) for w in (False, True))
    assert "graph prepared once" in ours.config["shortcuts"]
    states = (run.ticket(round=0).trained_state for run in (ours, theirs))
    torch.testing.assert_close(*states, atol=2e-3, rtol=1e-2)
