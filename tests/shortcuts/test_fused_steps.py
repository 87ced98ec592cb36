"""Fused activations, the kernels over arcs, and the shortcuts inside a user's `fit`."""

import copy
import io

import pytest
import torch
import torch.nn.functional as F
from support.graphs import small_graph
from torch.nn import BatchNorm1d
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch_geometric import nn

import glt
from glt.accel import activations, attention, pattern
from glt.accel.deferred import made
from glt.accel.optional import INSIDE_FIT, QUICK_DROPOUT, SHORTCUTS
from glt.accel.shortcuts import QuickSteps, Shortcuts

CHAINS = {
    "all": lambda x, norm, training: F.dropout(norm(x).relu(), 0.3, training) + x,
    "no norm": lambda x, norm, training: x + F.dropout(F.relu(x), 0.5, training),
    "norm alone": lambda x, norm, training: norm(x),
    "read twice": lambda x, norm, training: (y := norm(x)).relu() + y * y,
    "in place": lambda x, norm, training: F.dropout(norm(x).relu_(), 0.3, training),
}


def counting(monkeypatch, function):
    calls, apply = [], function.apply
    monkeypatch.setattr(function, "apply", lambda *args: calls.append(1) or apply(*args))
    return calls


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("shape", [(700, 32), (9, 300), (41, 7)])
@pytest.mark.parametrize("chain", CHAINS)
def test_fused_activations_are_torchs(chain, shape, training, monkeypatch):
    calls, found = counting(monkeypatch, activations._Fused), []
    for allowed in ((QUICK_DROPOUT,), SHORTCUTS):
        torch.manual_seed(0)
        x, norm = (3 * torch.randn(shape) + 1).requires_grad_(), BatchNorm1d(shape[1])
        for values in (norm.weight, norm.bias, norm.running_mean):
            values.data.normal_()
        with QuickSteps(allowed):
            out = made(CHAINS[chain](x, norm.train(training), training))
        out.backward(torch.randn(shape))
        found.append([out, x.grad, norm.weight.grad, norm.bias.grad, *norm.buffers()])
    assert_close(*found, atol=2e-4, rtol=1e-4)
    assert calls


@pytest.mark.parametrize(
    "make, kernel",
    [
        (lambda: nn.GATv2Conv(6, 4, heads=3), attention._Scores),
        (lambda: nn.GATv2Conv(6, 4, share_weights=True, negative_slope=0.4), attention._Scores),
        (lambda: nn.TransformerConv(6, 4, heads=2), attention._Scores),
        (lambda: nn.SAGEConv(6, 4, "max"), pattern._Largest),
        (lambda: nn.ARMAConv(6, 4, num_stacks=2, num_layers=2), pattern._Product),
    ],
)
def test_kernels_over_arcs_are_pygs(make, kernel, monkeypatch):
    torch.manual_seed(0)
    calls, arcs, found = counting(monkeypatch, kernel), small_graph(awkward=True).edge_index, []
    stock, rows = make(), torch.randn(90, 6).round()  # with ties, and maxima of 0
    Shortcuts(quick := copy.deepcopy(stock), SHORTCUTS)
    for layer in (stock, quick):
        out = layer(x := rows.clone().requires_grad_(), arcs)
        out.sin().sum().backward()
        found.append([out, x.grad, *(weight.grad for weight in layer.parameters())])
    assert_close(*found, atol=1e-4, rtol=1e-4)
    assert calls


class Checkpointed(nn.GCN):
    def forward(self, x, edge_index):
        return checkpoint(super().forward, x, edge_index, use_reentrant=False)


def searched(fit, model=nn.GCN, dropout=0.0, **options):
    torch.manual_seed(0)
    options |= {"rounds": 0, "pruner": "random", "weight_pruner": "magnitude", "progress": False}
    return glt.search(small_graph(), model=model(70, 8, 2, 3, dropout), fit=fit, **options)


def test_fit_trains_alike_with_the_shortcuts_whatever_it_does_to_its_data(monkeypatch):
    def fit(model, data):
        model = copy.deepcopy(model)
        optimizer = torch.optim.SGD(model.parameters(), 0.5)
        for step in range(4):
            data.x.numpy()[:, step] = step % 2
            data.edge_index.numpy()[:, step] = step, step + 9
            optimizer.zero_grad()
            outputs = model(data.x, data.edge_index)
            F.cross_entropy(outputs[data.train_mask], data.y[data.train_mask]).backward()
            optimizer.step()
        torch.save(model, io.BytesIO())
        seen.append(len(calls))
        return model

    calls, seen = counting(monkeypatch, pattern._Product), []
    written, quick = searched(fit, as_written=True), searched(fit)
    assert_close(*(run.ticket(round=0).trained_state for run in (written, quick)))
    assert INSIDE_FIT in quick.config["shortcuts"] and seen[0] == 0 and seen[1] >= 12


class Noting(nn.GCN):
    def forward(self, data, notes=None):
        data.seen = out = super().forward(data.x, data.edge_index)
        (notes if notes is not None else []).append(type(data.x).__name__)
        return out


def test_what_fit_passes_to_the_model_is_not_copied():
    def fit(model, data):
        x, out = data.x, model(data, notes)
        assert data.seen is out and data.x is x
        out.sum().backward()
        torch.optim.SGD(model.parameters(), 0.1).step()

    notes = []
    searched(fit, Noting)
    assert notes == ["SparseRows"]


def test_fit_goes_without_the_shortcuts_where_they_cannot_serve():
    def fit(model, data):
        loss = model(data.x, data.edge_index).square().sum()
        first = torch.autograd.grad(loss, weights := [*model.parameters()], create_graph=True)
        penalised = loss + sum(gradient.square().sum() for gradient in first)
        for weight, gradient in zip(weights, torch.autograd.grad(penalised, weights), strict=True):
            weight.grad = gradient
        torch.optim.SGD(model.parameters(), 1e-6).step()

    with pytest.warns(UserWarning, match="without the shortcuts"):
        quick = searched(fit)
    written = searched(fit, as_written=True)
    assert_close(*(run.ticket(round=0).trained_state for run in (written, quick)))
    assert INSIDE_FIT not in searched(fit, Checkpointed, 0.5).config["shortcuts"]
