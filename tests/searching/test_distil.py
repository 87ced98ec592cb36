"""`distil`, and the control that shows what a teacher is worth with no sparsity."""

import pytest
import torch
import torch.nn.functional as F
from glt.pruners.teacher import teach
from support.graphs import small_graph
from support.small_graphs import small_graphs
from support.typed_graphs import films
from torch.testing import assert_close
from torch_geometric.nn import GCN

import glt

PLAIN = {"pruner": "degree", "weight_pruner": "magnitude", "rounds": 1, "progress": False}
QUICK = PLAIN | {"epochs": 6, "hidden": 16, "dropout": 0.0}


def stock_training(ticket, data, loss_of):
    """The first best epoch's weights."""
    model, best = GCN(70, 16, 2, 3, bias=False), (-1, None)
    model.load_state_dict(ticket.initial_state)
    adam = torch.optim.Adam(model.parameters(), 0.01, weight_decay=5e-4)
    for _ in range(QUICK["epochs"]):
        adam.zero_grad()
        loss_of(model(data.x, ticket.edge_index)).backward()
        adam.step()
        right = (model(data.x, ticket.edge_index).argmax(1) == data.y)[data.val_mask].sum()
        if right > best[0]:
            best = right, {name: w.clone() for name, w in model.state_dict().items()}
    return best[1]


@pytest.mark.parametrize("engine", ["sparse", "torch"])
def test_a_ticket_learns_the_labels_plus_so_many_times_the_divergence(engine):
    data, options = small_graph(), {"weight_pruner": "none", "edge_rate": 0.5, "engine": engine}
    run, plain = (glt.search(data, **QUICK | options, distil=w) for w in (3, 0))
    assert_close(run.ticket(round=0).trained_state, plain.ticket(round=0).trained_state)
    wanted = run.ticket(round=0).model()(data.x, data.edge_index).softmax(1).detach()

    def loss(logits):
        divergence = F.kl_div(logits.log_softmax(1), wanted, reduction="batchmean")
        return F.cross_entropy(logits[data.train_mask], data.y[data.train_mask]) + 3 * divergence

    ticket = run.ticket(round=1)
    assert_close(ticket.trained_state, stock_training(ticket, data, loss), atol=1e-4, rtol=0)
    assert "degree (distil=3)" in glt.report(run) and "distil" not in glt.report(plain)


@pytest.mark.parametrize(
    "make, options",
    [
        (small_graph, {"task": "links"}),
        (small_graph, {"task": "links", "fanout": "3,3"}),
        (small_graph, {"fanout": "3,3", "batch_size": 32}),
        (small_graph, {"inductive": True, "controls": True}),
        (lambda: small_graphs("regression"), {}),
        (films, {"target": "film"}),
    ],
)
def test_every_task_takes_it(make, options):
    options = QUICK | {"model": "sage", "epochs": 2} | options
    a, b = (glt.search(make(), distil=w, **options).ticket(round=1) for w in (0, 5))
    assert a.edge_mask.equal(b.edge_mask)
    assert not all(tensor.equal(b.trained_state[k]) for k, tensor in a.trained_state.items())


def test_held_out_graphs_are_not_imitated():
    def trained(graphs):
        return glt.search(graphs, model="sage", distil=5, **QUICK).ticket(round=1)

    graphs = small_graphs()
    first = trained(graphs)
    for graph, is_test in zip(graphs, first.data().test_mask, strict=True):
        graph.x = graph.x.flip(1) if is_test else graph.x
    assert_close(trained(graphs).trained_state, first.trained_state)


def test_a_fit_of_your_own_cannot_be_distilled():
    with pytest.raises(glt.GltError, match="With a fit of your own, distil"):
        glt.search(small_graph(), fit=lambda model, data: None, distil=1, **PLAIN)


def test_self_trained_is_the_dense_model_on_guideds_teacher():
    data, seen = small_graph(), []

    class Looks(glt.ScorePruner):
        def score(self, state):
            seen.append(state.dense.once("teacher", teach))
            return torch.zeros(state.num_edges)

    run = glt.search(data, **QUICK | {"pruner": Looks, "rounds": 2}, controls=True, distil=2)
    model = GCN(70, 16, 2, 3, bias=False)
    model.load_state_dict(
        stock_training(run.ticket(round=0), data, lambda out: F.cross_entropy(out, seen[0]))
    )
    right = (model(data.x, data.edge_index).argmax(1) == data.y)[data.test_mask].float().mean()
    scores = run.controls.query("control == 'self-trained'").test_score
    assert scores.tolist() == pytest.approx([float(right)] * 2)
