"""The user's loss, metric, optimiser and loop."""

import copy
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from sklearn.metrics import recall_score
from sklearn.utils.class_weight import compute_class_weight
from support.graphs import same_ticket, same_tickets, small_graph
from support.small_graphs import small_graphs
from torch.optim import LBFGS, SGD, Adam, AdamW
from torch.optim.lr_scheduler import ReduceLROnPlateau, StepLR
from torch.testing import assert_close
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GCN

import glt
from glt.cli.main import main
from glt.system.fingerprints import callable_fingerprint

QUICK = {"rounds": 2, "epochs": 6, "edge_rate": 0.3, "weight_rate": 0.4, "progress": False}
OUTER = small_graph().x, small_graph().edge_index


def net(inputs, outputs):
    return GCN(inputs, 8, 2, outputs)


def train(model, data, optimizer, epochs, loss=F.cross_entropy, after=lambda: None):
    for _ in range(epochs):
        optimizer.zero_grad()
        loss(model(data.x, data.edge_index)[data.train_mask], data.y[data.train_mask]).backward()
        optimizer.step()
        after()


def last_epoch_wins():
    counter = iter(range(10**6))
    return lambda outputs, y: next(counter)


def test_own_parts_train_as_a_plain_loop_does():
    data, smoothed = small_graph(), partial(F.cross_entropy, label_smoothing=0.2)
    sgd, halving = partial(SGD, lr=0.5, momentum=0.9), partial(StepLR, step_size=2, gamma=0.5)
    own = {"loss": smoothed, "optimizer": sgd, "scheduler": halving, "metric": last_epoch_wins()}
    run = glt.search(data, model=net, pruner="random", **own, **QUICK)
    model = net(70, 3)
    model.load_state_dict(run.ticket(round=0).initial_state)
    optimizer = sgd(model.parameters())
    train(model, data, optimizer, 6, smoothed, halving(optimizer).step)
    assert_close(run.ticket(round=0).trained_state, dict(model.state_dict()))
    pruned = run.ticket(round=2)
    assert all(torch.equal(pruned.trained_state[k] != 0, m) for k, m in pruned.weight_masks.items())


@pytest.mark.parametrize(
    "own",
    [
        {"optimizer": partial(LBFGS, max_iter=2)},
        {"scheduler": ReduceLROnPlateau},
        {"scheduler": partial(ReduceLROnPlateau, mode="max")},
    ],
)
def test_optimisers_that_need_more_than_a_step(own):
    assert glt.search(small_graph(), hidden=8, **own, **QUICK).rows()[0]["val_score"] > 0.6


@pytest.mark.parametrize("engine", ["sparse", "torch"])
def test_balanced_classes_are_scikit_learns(engine):
    data = small_graph()
    data.train_mask &= (data.y == 0) | (torch.arange(90) < 30)
    y, options = data.y[data.train_mask].numpy(), QUICK | {"rounds": 0, "hidden": 8, "dropout": 0}
    weights = torch.tensor(compute_class_weight("balanced", classes=y[:3], y=y)).float()
    ours = glt.search(data, class_weight="balanced", engine=engine, **options)
    theirs = glt.search(data, loss=torch.nn.CrossEntropyLoss(weights), **options)
    assert_close(*(run.ticket(round=0).trained_state for run in (ours, theirs)), atol=1e-4, rtol=0)


def test_patience_stops_so_many_epochs_after_the_best():
    scores = iter([1, 3, 2, 3, 2, 9, 9, 9, 9])
    options = {"rounds": 0, "patience": 3, "progress": False, "metric": lambda *_: next(scores)}
    assert glt.search(small_graph(), model="gcn", **options).rows()[0]["val_score"] == 3
    short, long = (glt.search("demo", rounds=0, patience=2, epochs=n) for n in (100, 10**6))
    assert same_tickets(short, long)


def test_a_metric_of_ones_own_is_recorded_and_reported_without_its_code(tmp_path):
    def recall(outputs, y):
        return 100 * recall_score(y, outputs > 0)

    class OneLogit(GCN):
        def forward(self, x, edge_index):
            return super().forward(x, edge_index).squeeze(1)

    data, model = small_graph(classes=2), OneLogit(70, 8, 2, 1)
    data.y = data.y.float()
    own = {"metric": recall, "loss": F.binary_cross_entropy_with_logits}
    glt.search(data, model=model, out=tmp_path, **own, **QUICK)
    ticket = glt.load(tmp_path).ticket(round=2)
    outputs = ticket.model(model)(data.x, ticket.edge_index)[data.test_mask]
    assert ticket.result["test_score"] == recall(outputs, data.y[data.test_mask])
    assert "Test recall" in glt.report(tmp_path) and glt.load(tmp_path).guess(0).score == 0


@pytest.mark.parametrize("columns", [(), (1,)])
def test_a_regression_loss_gets_targets_in_the_users_shape_and_units(columns):
    class Shaped(GCN):
        def forward(self, x, edge_index):
            return super().forward(x, edge_index).view(-1, *columns)

    data, seen = small_graph(), []
    data.y = (data.y * 1000.5).view(-1, *columns)
    loss = lambda outputs, y: seen.append((outputs.shape, y)) or F.mse_loss(outputs, y)  # noqa: E731
    glt.search(data, model=Shaped(70, 8, 2, 1), loss=loss, **QUICK)
    assert seen[0][0] == seen[0][1].shape and torch.equal(seen[0][1], data.y[data.train_mask])


def test_a_column_of_outputs_is_not_broadcast_against_a_vector_of_targets():
    data = small_graph().update({"y": small_graph().y + 0.5})
    losses = (
        F.mse_loss,
        lambda out, y: (out - y).square().mean(),
        lambda out, y: F.mse_loss(out[:, 0], y),
    )
    states = [
        glt.search(data, hidden=8, loss=f, **QUICK).ticket(round=0).trained_state for f in losses
    ]
    assert_close(states[0], states[2])
    assert_close(states[1], states[2])


def test_a_class_or_a_list_that_a_part_holds_is_in_its_digest():
    def making(kind):
        return lambda parameters: kind(parameters, lr=0.01)

    parts = [making(SGD), making(Adam), *(partial(print, milestones=[n]) for n in (1, 2))]
    assert len(set(map(callable_fingerprint, parts))) == 4


def test_a_fit_that_trains_a_copy_is_pointed_out():
    with pytest.warns(match="left the model as it was"):
        glt.search(
            small_graph(), hidden=8, fit=lambda model, _: noisy(copy.deepcopy(model)), **QUICK
        )


def noisy(model):
    for weight in model.parameters():
        weight.data += 0.01 * torch.randn_like(weight)


@pytest.mark.parametrize("way", ["momentum", "adamw", "noise"])
def test_whatever_fit_does_it_trains_the_ticket_and_sees_no_test_label(way):
    data, calls = small_graph(), []
    data.answers = data.y.clone()

    def fit(model, given):
        assert (given.y[data.test_mask] == -1).all() and "answers" not in given
        calls.append((given.num_edges, zeros := []))
        lin = model.convs[0].lin
        lin.register_forward_hook(lambda *_: zeros.append(lin.weight == 0))
        make = partial(SGD, momentum=0.9) if way == "momentum" else AdamW
        after = partial(noisy, model) if way == "noise" else lambda: None
        train(model, given, make(model.parameters(), lr=0.05), 5, after=after)

    run = glt.search(data, model=net, fit=fit, **QUICK)
    assert len(calls) == 3
    for round_, (arcs, zeros) in enumerate(calls):
        ticket = run.ticket(round=round_)
        assert arcs == ticket.edge_index.size(1) and len(zeros) == 5
        assert all(torch.equal(z, ~ticket.weight_masks["convs.0.lin.weight"]) for z in zeros)
        assert all((ticket.trained_state[k][~m] == 0).all() for k, m in ticket.weight_masks.items())
        right = ticket.model(net)(data.x, ticket.edge_index).argmax(dim=1) == data.y
        assert right[data.val_mask].double().mean() == ticket.result["val_score"]


def test_resetting_the_parameters_in_fit_rewinds_them():
    def fit(model, data, reset):
        if reset:
            noisy(model)
            model.reset_parameters()
        train(model, data, Adam(model.parameters()), 3)

    runs = (
        glt.search(small_graph(), model=net, fit=partial(fit, reset=r), **QUICK) for r in (0, 1)
    )
    assert same_ticket(*(run.ticket(round=2) for run in runs))


def test_a_killed_search_resumes_and_changed_numbers_are_another_run(tmp_path):
    fuse, weights = [2], torch.ones(3)

    def fit(model, data):
        fuse[0] -= 1
        if fuse[0] == -1:
            raise KeyboardInterrupt
        loss = partial(F.cross_entropy, weight=weights)
        train(model, data, Adam(model.parameters(), 0.02), 4, loss, partial(noisy, model))

    search = partial(glt.search, small_graph(), model=net, fit=fit, **QUICK)
    with pytest.raises(KeyboardInterrupt):
        search(out=tmp_path)
    assert len(glt.load(tmp_path).rows()) == 2
    assert same_tickets(search(out=tmp_path), search())
    weights[0] = 2
    with pytest.raises(glt.GltError, match="the fit is different"):
        search(out=tmp_path)


def test_fit_gets_graphs_for_any_loader_and_links_without_the_held_out_ones():
    graphs, given = small_graphs("class"), []

    def fit(model, data):
        given.append(data)
        noisy(model)

    glt.search(graphs, fit=fit, **QUICK | {"rounds": 0})
    (batch,) = DataLoader(given[0][given[0].train_mask], batch_size=100)
    (stock,) = DataLoader(graphs[:24], batch_size=100)
    assert all(torch.equal(batch[key], stock[key]) for key in ("x", "edge_index", "edge_attr", "y"))
    assert (given[0].y[given[0].test_mask] == -1).all()

    run = glt.search(small_graph(), task="links", fit=fit, **QUICK | {"rounds": 0})
    whole = run.ticket(round=0).data()
    assert torch.equal(given[1].edge_label_index, whole.edge_label_index[:, whole.train_mask])


def test_sweep_files_name_the_parts_by_file(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import torch\n"
        "def focal(outputs, y): return torch.nn.functional.cross_entropy(outputs, y) ** 2\n"
        "def hits(outputs, y): return (outputs.argmax(1) == y).sum()\n"
        "def slow(parameters): return torch.optim.SGD(parameters, 0.1)\n"
        "def fast(parameters): return torch.optim.SGD(parameters, 1.0)\n"
        "def steps(optimizer): return torch.optim.lr_scheduler.StepLR(optimizer, 2)\n"
    )
    (tmp_path / "grid.toml").write_text(
        'data = "demo"\nrounds = 1\nepochs = 3\nhidden = 8\nloss = "mine.py:focal"\n'
        'metric = "mine.py:hits"\nscheduler = "mine.py:steps"\n'
        'optimizer = ["mine.py:slow", "mine.py:fast"]\n'
    )
    assert main(["sweep", str(tmp_path / "grid.toml"), "--out", str(tmp_path / "out")]) == 0
    text = glt.report(tmp_path / "out")
    assert "optimizer=slow()" in text and "optimizer=fast()" in text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": 3}, r"must be a function \(outputs, y\)"),
        ({"loss": lambda outputs, y: outputs}, "must return one number"),
        ({"loss": F.mse_loss}, r"failed on outputs of \[18, 3\]"),
        ({"metric": lambda outputs, y: "good"}, "must return one number"),
        ({"metric": lambda outputs, y: float("nan")}, "gave NaN"),
        ({"optimizer": lambda parameters: None}, "not a torch optimizer"),
        ({"loss": F.cross_entropy, "class_weight": "balanced"}, "class_weight would do nothing"),
        ({"fit": print, "patience": 3}, "patience would do nothing"),
        ({"fit": lambda model, _: model(*OUTER)}, "never reads its data"),
        ({"metric": F.cross_entropy}, "higher must be better"),
        ({"loss": torch.nn.CrossEntropyLoss}, "Give an object of it"),
        ({"loss": F.cross_entropy, "engine": "sparse"}, "glt's own training"),
    ],
)
@pytest.mark.filterwarnings("ignore:Using a target size")
def test_parts_that_do_not_fit_are_refused(options, message):
    with pytest.raises(glt.GltError, match=message):
        glt.search(small_graph(), hidden=8, **QUICK | options)
