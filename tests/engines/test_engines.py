"""Both engines against stock PyG with autograd."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support.graphs import same_tickets, small_graph
from support.small_graphs import small_graphs
from torch.func import functional_call
from torch.testing import assert_close
from torch_geometric.nn.models import GCN

import glt
from glt.accel.fused import graph as sparse_graph
from glt.accel.fused.adam import BETA1, NO_STEP, step_number
from glt.accel.fused.aggregate_first import AggregateFirst
from glt.accel.fused.network import FusedGCN
from glt.accel.fused.output import cross_entropy
from glt.accel.fused.packing import FIRST, SECOND, unpack
from glt.accel.optional import SHORTCUTS
from glt.data.sources import load_dataset
from glt.graphs.masks import Masks
from glt.settings import Training
from glt.tasks.choice import task_for
from glt.training.engine import Recipe, masks_near_one
from glt.training.model_source import ModelSource
from glt.training.model_spec import ModelSpec
from glt.training.trial import Trial

HIDDEN = 150  # two full blocks and a part of one


def with_dense_features(data, features):
    nodes = data.num_nodes
    return data.update({"x": torch.linspace(0, 999, nodes * features).sin().view(nodes, features)})


GRAPHS = {
    "plain": small_graph(),
    "awkward": small_graph(awkward=True),
    "dense features": with_dense_features(small_graph(), 70),
    "awkward, dense": with_dense_features(small_graph(awkward=True), 140),
    "several slices, dense": with_dense_features(small_graph(nodes=2400, edges=5000), 20),
    "several slices": small_graph(nodes=2400, edges=5000, features=20),
}
RECIPE = Recipe(epochs=5, lr=0.01, weight_decay=5e-4, seed=3, validate=False)


def trial_of(data, engine, model="gcn", dropout=0.0, **settings):
    training = Training(hidden=HIDDEN, dropout=dropout, engine=engine, **settings)
    task = task_for(load_dataset(data), seed=0)
    spec = ModelSpec.create(ModelSource(model), task, training)
    return Trial(spec.with_shortcuts(SHORTCUTS), task)


def random_masks(trial, density):
    generator = torch.Generator().manual_seed(1)

    def thin(mask, share):
        return torch.rand(mask.shape, generator=generator) < share

    weights = {name: thin(mask, density) for name, mask in trial.dense.weights.items()}
    if density < 1 and FIRST in weights:  # units without inputs or outputs, and unused features
        weights[FIRST][:7] = weights[SECOND][:, 5:12] = weights[FIRST][:, 3:6] = False
    return Masks(thin(trial.dense.edges, 0.7), weights)


def stock_logits(trial, weights, masks, soft_edges=None):
    data, arcs = trial.data, trial.pairing.arcs_of(masks.edges)
    weight = data.get("edge_weight", torch.ones(data.num_edges))
    if soft_edges is not None:
        weight = weight * torch.cat([soft_edges.abs(), torch.ones(1)])[trial.pairing.edge_of_arc]
    model = GCN(data.num_features, HIDDEN, 2, trial.task.width, bias=False)
    return functional_call(model, weights, (data.x, data.edge_index[:, arcs], weight[arcs]))


def stock_loss(trial, logits):
    return F.cross_entropy(logits[trial.data.train_mask], trial.data.y[trial.data.train_mask])


def any_loss(logits):
    return F.cross_entropy(logits, torch.arange(len(logits)) % 3)


def times(weights, masks):
    return {name: weights[name] * mask for name, mask in masks.items()}


def learnable(tensors):
    return {name: tensor.clone().requires_grad_() for name, tensor in tensors.items()}


@pytest.fixture(params=[(g, e) for g in GRAPHS for e in ("sparse", "torch")], ids=str)
def trial(request):
    return trial_of(GRAPHS[request.param[0]], request.param[1])


@pytest.fixture(params=[1.0, 0.4, 0.02])
def masks(request, trial):
    return random_masks(trial, request.param)


def test_logits(trial, masks):
    weights = times(trial.initial, masks.weights)
    expected = stock_logits(trial, weights, masks)
    assert_close(trial.engine.predict(weights, masks.edges), expected, atol=1e-6, rtol=1e-5)


def test_gradients_of_weights_and_edges(trial, masks):
    weights = learnable(times(trial.initial, masks.weights))
    soft = masks._replace(edges=masks.edges * torch.linspace(0.2, 1, len(masks.edges)))
    edges = soft.edges.clone().requires_grad_()
    any_loss(stock_logits(trial, weights, masks, edges)).backward()

    found = trial.engine.gradients(times(trial.initial, masks.weights), soft, any_loss)
    assert_close(found.edges, edges.grad, atol=1e-8, rtol=1e-4)
    gradient_at = trial.engine.edge_gradients(times(trial.initial, masks.weights), masks, any_loss)
    gradient_at(masks.edges * 3.0)
    assert_close(gradient_at(soft.edges), edges.grad, atol=1e-8, rtol=1e-4)
    for name, mask in masks.weights.items():
        assert_close(found.weights[name], weights[name].grad * mask, atol=1e-8, rtol=1e-4)


def test_weights_after_several_steps(trial, masks):
    weights = learnable(times(trial.initial, masks.weights))
    adam = torch.optim.Adam(weights.values(), RECIPE.lr, weight_decay=RECIPE.weight_decay)
    for _ in range(RECIPE.epochs):
        adam.zero_grad()
        stock_loss(trial, stock_logits(trial, times(weights, masks.weights), masks)).backward()
        adam.step()
    assert_close(trial.engine.fit(trial.initial, masks, RECIPE).state, weights, atol=5e-5, rtol=0)


def test_soft_targets_train_alike_on_both_engines():
    targets = torch.rand(90, 3, generator=torch.Generator().manual_seed(0))
    targets[::3] = 0
    trials = [trial_of(GRAPHS["awkward"], engine) for engine in ("sparse", "torch")]
    masks, recipe = random_masks(trials[0], 0.4), replace(RECIPE, targets=targets)
    assert_close(*(t.engine.fit(t.initial, masks, recipe).state for t in trials), atol=5e-5, rtol=0)


def test_learned_masks_after_several_steps(trial, masks):
    s1, s2, start = 1e-4, 1e-5, masks_near_one(masks, RECIPE.seed)
    weights, soft = learnable(times(trial.initial, masks.weights)), learnable(start.weights)
    edges = start.edges.requires_grad_()
    everything = [*weights.values(), *soft.values(), edges]
    adam = torch.optim.Adam(everything, RECIPE.lr, weight_decay=RECIPE.weight_decay)
    for _ in range(RECIPE.epochs):
        adam.zero_grad()
        loss = stock_loss(trial, stock_logits(trial, times(weights, soft), masks, edges))
        (loss + s1 * edges.abs().sum() + s2 * sum(m.abs().sum() for m in soft.values())).backward()
        adam.step()
    found = trial.engine.learn_masks(trial.initial, masks, RECIPE, s1, s2)[0]
    assert_close(found.edges, edges.detach(), atol=5e-5, rtol=0)
    assert_close(found.weights, soft, atol=5e-5, rtol=0)


def sparse_network(trial, masks, **soft):
    engine, everyone = trial.engine, np.ones(trial.data.num_nodes, bool)
    taught = trial.data.train_mask.numpy()
    return FusedGCN(
        engine.x, engine.arcs, engine.norm, trial.initial, masks, taught, everyone, **soft
    )


def backward(network, trial, step=NO_STEP):
    targets = trial.engine.labels[trial.data.train_mask].numpy()
    loss, error = cross_entropy(network.train_logits(), targets / len(targets))
    network.backward(error, step)
    return loss


@pytest.mark.parametrize("data", GRAPHS.values(), ids=GRAPHS)
def test_only_dense_features_are_aggregated_first(data):
    trial = trial_of(data, "sparse")
    first_layer = sparse_network(trial, trial.dense).first_layer
    assert isinstance(first_layer, AggregateFirst) == (data.x.count_nonzero() > data.x.numel() / 2)


@pytest.mark.parametrize("graph", ["several slices", "several slices, dense"])
def test_the_node_order_of_large_graphs_learns_the_same_masks(graph, monkeypatch):
    monkeypatch.setattr(sparse_graph, "CACHED_ARCS", 0)
    trials = [trial_of(GRAPHS[graph], engine) for engine in ("sparse", "torch")]
    masks = random_masks(trials[0], 0.4)
    learned = [t.engine.learn_masks(t.initial, masks, RECIPE, 1e-4, 1e-5)[0] for t in trials]
    assert_close(*learned, atol=5e-5, rtol=0)


@pytest.mark.parametrize("graph", ["plain", "dense features"])
def test_a_first_layer_with_no_weights_left(graph):
    trials = [trial_of(GRAPHS[graph], engine) for engine in ("sparse", "torch")]
    masks = random_masks(trials[0], 0.4)
    masks.weights[FIRST][:] = False
    learned = [t.engine.learn_masks(t.initial, masks, RECIPE, 1e-4, 1e-5)[0] for t in trials]
    assert_close(*learned, atol=5e-5, rtol=0)


@pytest.mark.parametrize("graph", ["awkward", "awkward, dense"])
def test_mask_gradients_where_masks_are_negative(graph):
    trial = trial_of(GRAPHS[graph], "sparse")
    masks = random_masks(trial, 0.4)
    torch.manual_seed(0)
    soft = learnable({name: torch.randn(m.shape) * m for name, m in masks.weights.items()})
    edges = torch.randn(masks.edges.shape) * masks.edges
    network = sparse_network(
        trial, masks, soft_edges=edges, soft_weights={k: v.detach() for k, v in soft.items()}
    )
    network.forward()
    loss = backward(network, trial, step_number(1, 0.01, 0.0))

    logits = stock_logits(trial, times(trial.initial, soft), masks, edges.requires_grad_())
    expected = stock_loss(trial, logits)
    expected.backward()
    assert loss == pytest.approx(expected.item(), rel=1e-5)
    assert_close(
        torch.tensor(network.edge_gradient()[: len(edges)]), edges.grad, atol=1e-7, rtol=1e-4
    )
    first_moments = unpack(network.layout, network.weight_masks.mean, trial.initial)
    for name, mask in masks.weights.items():
        assert_close(
            first_moments[name] / (1 - BETA1), soft[name].grad * mask, atol=1e-8, rtol=1e-4
        )


@pytest.mark.parametrize("dropout", [0.5, 0.2, 0.9])
@pytest.mark.parametrize("graph", ["several slices", "several slices, dense"])
def test_dropout_rate_scale_and_gradient(graph, dropout):
    trial = trial_of(GRAPHS[graph], "sparse")
    network = sparse_network(trial, trial.dense, keep_gradients=True)

    def hidden_units(rate, key):
        network.forward(rate, key)
        return torch.tensor(np.concatenate(network.work.dropped, axis=1)[:, :HIDDEN])

    whole, other, dropped = (
        hidden_units(0, 1),
        hidden_units(dropout, 10**9),
        hidden_units(dropout, 7),
    )
    kept, kept_before = dropped[whole > 0] > 0, other[whole > 0] > 0
    assert kept.float().mean() == pytest.approx(1 - dropout, abs=0.01)
    assert (kept & kept_before).float().mean() == pytest.approx((1 - dropout) ** 2, abs=0.01)
    assert_close(dropped[dropped > 0], whole[dropped > 0] / (1 - dropout))

    model, data = GCN(20, HIDDEN, 2, 3, bias=False), trial.data
    model.load_state_dict(trial.initial)
    hidden = model.convs[0](data.x, data.edge_index) * (dropped > 0) / (1 - dropout)
    stock_loss(trial, model.convs[1](hidden, data.edge_index)).backward()
    backward(network, trial)
    found = unpack(network.layout, network.weight_gradient(), trial.initial)
    assert_close(found, {k: p.grad for k, p in model.named_parameters()}, atol=1e-7, rtol=1e-4)


@pytest.mark.parametrize("engine", ["sparse", "torch"])
def test_the_first_best_validation_epoch_is_kept(engine):
    trial = trial_of(GRAPHS["plain"], engine)
    by_epoch = [
        trial.engine.fit(trial.initial, trial.dense, replace(RECIPE, epochs=n)).state
        for n in range(1, 13)
    ]
    scores = [trial.val_score(w, stock_logits(trial, w, trial.dense)) for w in by_epoch]
    fitted = trial.engine.fit(trial.initial, trial.dense, replace(RECIPE, epochs=12, validate=True))
    assert fitted.val_score == max(scores) > min(scores)
    assert_close(fitted.state, by_epoch[scores.index(max(scores))], atol=0, rtol=0)


@pytest.mark.parametrize("pruner", ["ugs", "guided"])
@pytest.mark.parametrize("data", ["demo", GRAPHS["several slices, dense"]], ids=["demo", "dense"])
def test_the_thread_count_changes_nothing(data, pruner, two_threads):
    runs = []
    for threads in (1, 2):
        torch.set_num_threads(threads)
        runs.append(glt.search(data, pruner=pruner, rounds=2, epochs=10, hidden=200))
    assert same_tickets(*runs)


def test_a_pruners_own_loss_trains_alike_on_both_engines():
    recipe = replace(RECIPE, loss=lambda outputs, rows: (outputs - rows[:, None]).square().mean())
    trials = [trial_of(GRAPHS["plain"], engine) for engine in ("sparse", "torch")]
    ours, theirs = (t.engine.fit(t.initial, t.dense, recipe).state for t in trials)
    assert_close(ours, theirs)
    assert not ours[FIRST].equal(trials[0].initial[FIRST])


def test_gradients_are_the_same_in_batches_of_any_size():
    graphs, found = small_graphs(), []
    for size in (7, 100):
        trial = trial_of(graphs, "torch", "sage", batch_size=size)
        found.append(trial.engine.gradients(trial.initial, trial.dense, torch.linalg.norm))
    assert_close(*found)


def test_repeated_edge_gradients_are_those_of_a_fresh_model():
    trial = trial_of(GRAPHS["awkward"], "torch", model="gnn")
    at = trial.engine.edge_gradients(trial.initial, trial.dense, any_loss)
    values = torch.linspace(0.2, 1, len(trial.dense.edges))
    for edges in (values, values.flip(0), values * (values > 0.5)):
        fresh = trial.engine.gradients(trial.initial, trial.dense._replace(edges=edges), any_loss)
        assert_close(at(edges), fresh.edges)
