"""Splits, targets and features as users have them: used rightly, or refused."""

import copy
import pickle

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from sklearn import metrics
from torch_geometric.data import Data, InMemoryDataset
from torch_geometric.nn.models import GCN
from torch_geometric.utils import to_undirected

import glt
from glt.data.dataset import SPLITS
from glt.data.sources import load_dataset
from glt.data.splits import names_a_split
from glt.tasks.choice import describe, task_for

NODES = 300
DRAW = torch.Generator().manual_seed(0)
Y = torch.arange(NODES) % 3
X = torch.eye(3)[Y] + torch.randn(NODES, 3, generator=DRAW)
NOISE, ORDER = torch.randn(NODES, generator=DRAW), torch.randperm(NODES, generator=DRAW)
ENDS = torch.randint(NODES, (2, 900), generator=DRAW)
ENDS[1, 90:] += ENDS[0, 90:] % 3 - ENDS[1, 90:] % 3  # most edges stay within a class
PARTS = ORDER.split([30, 70, 200])
MASKS = [torch.isin(torch.arange(NODES), part) for part in PARTS]
WORDS = np.select([mask.numpy() for mask in MASKS], ["Train", "valid", "test"], "")
AGES = (30 + 15 * Y + 3 * NOISE).round()


def graph(**changes):
    return Data(**{"x": X, "edge_index": to_undirected(ENDS), "y": Y} | changes)


def search(data, **options):
    return glt.search(
        data, **{"rounds": 0, "epochs": 60, "hidden": 32, "progress": False} | options
    )


def named(pattern, values, words=("train", "val", "test")):
    return {pattern.format(word): value for word, value in zip(words, values, strict=True)}


def predictions(ticket, x=X):
    return ticket.model()(x, ticket.edge_index).detach()


@pytest.mark.parametrize(
    "split",
    [
        {"split_idx": named("{}", PARTS, ("train", "valid", "test"))},
        {"splits": [named("{}_idx", [part.tolist() for part in PARTS])]},
        {"masks": named("{}", MASKS)},
        named("{}_idx", PARTS),
        named("idx_{}", [part.numpy() for part in PARTS]),
        named("{}_mask", MASKS, ("train", "valid", "test")),
        named("is{}", [mask.long() for mask in MASKS], ("Train", "Dev", "Test")),
        named("{}_nodes", PARTS, ("training", "validation", "testing")),
        named("{}_mask_0", MASKS),
        {"split": WORDS.tolist()},
        {"usage": WORDS},
    ],
    ids=lambda split: next(iter(split)),
)
def test_a_split_under_any_usual_name_is_used(split):
    dataset = load_dataset(graph(**split))
    assert all(torch.equal(dataset.split(0)[k], m) for k, m in zip(SPLITS, MASKS, strict=True))
    assert describe(task_for(dataset, 0)).endswith("your split: 30 / 70 / 200 nodes.")


@pytest.mark.parametrize(
    ("split", "message"),
    [
        ({"split": Y}, "split looks like a split"),
        ({"fold": torch.arange(NODES) % 5}, "fold looks like a split"),
        ({"my_train_rows": PARTS[0]}, "my_train_rows looks like a split"),
        ({"test_mask": MASKS[2]}, "no train_mask or val_mask"),
        ({"split_idx": {"train": PARTS[0], "test": PARTS[2]}}, "no val_mask"),
        (named("{}_idx", PARTS) | {"train_mask": MASKS[1]}, "give different splits"),
        (named("{}_idx", [part + 1 for part in PARTS]), "300 is not one of the rows"),
    ],
)
def test_an_unclear_split_is_refused(split, message):
    with pytest.raises(glt.GltError, match=message):
        load_dataset(graph(**split))


def test_a_measurement_is_not_taken_for_a_split():
    columns = ["test_score", "train_station", "training_hours", "value", "id", "index", "test1"]
    assert not any(map(names_a_split, columns))


def test_many_graphs_bring_a_split_in_words_or_as_ogb_does():
    graphs = [Data(x=X[:2], edge_index=torch.tensor([[0], [1]]), y=y[None]) for y in Y]
    ogb = InMemoryDataset()
    ogb.data, ogb.slices = ogb.collate(graphs)
    ogb.get_idx_split = lambda: named("{}", PARTS, ("train", "valid", "test"))
    worded = [copy.copy(g).update({"split": str(w)}) for g, w in zip(graphs, WORDS, strict=True)]
    for source in (ogb, worded):
        assert torch.equal(load_dataset(source).split(0).val_mask, MASKS[1])
    with pytest.raises(glt.GltError, match="slice or a shuffle"):
        load_dataset(ogb.shuffle())


@pytest.mark.parametrize("mark", [-1, -100, -999, float("nan")])
@pytest.mark.parametrize("y", [Y.float(), AGES + 0.5], ids=["class", "regression"])
def test_the_usual_marks_mean_no_label(y, mark):
    dataset = load_dataset(graph(y=y.index_fill(0, PARTS[1], mark)))
    used = sum(dataset.split(0)[key] for key in SPLITS).bool()
    assert torch.equal(used, ~MASKS[1]) and dataset.unlabelled == 70
    assert torch.equal(dataset.data.y.flatten()[used].float(), y[used])


@pytest.mark.parametrize(
    "y", [AGES, AGES.long(), (AGES - 45).long() // 4, 10 * (Y + 1), (8 * NOISE).exp().long()]
)
def test_whole_numbers_that_may_be_either_need_the_task(y):
    with pytest.raises(glt.GltError, match="--task classes or --task regression"):
        load_dataset(graph(y=y))
    measured = load_dataset(graph(y=y), task="regression")
    assert torch.equal(measured.data.y[:, 0], y.float()) and measured.unlabelled == 0


def test_classes_keep_their_numbers_as_names():
    dataset = load_dataset(graph(y=10 * Y - 20), task="classes")
    assert torch.equal(dataset.data.y, Y) and dataset.class_names == ["-20", "-10", "0"]
    signs = load_dataset(graph(y=Y - 1), unlabelled="none", task="classes")
    assert torch.equal(signs.data.y, Y) and signs.class_names == ["-1", "0", "1"]
    with pytest.raises(glt.GltError, match="--unlabelled none"):
        load_dataset(graph(y=Y - 1), task="regression")


@pytest.mark.parametrize(("common", "rare"), [(1, 2), (2, 1), (-1, 1), (1, 0), (0.0, 5.0)])
def test_two_classes_are_two_and_the_rarer_is_positive(common, rare):
    is_rare = (Y == 0) & (NOISE > 0)
    data = graph(y=torch.where(is_rare, rare, common))
    for metric, measure in (
        (None, metrics.roc_auc_score),
        ("average-precision", metrics.average_precision_score),
    ):
        ticket = search(data, metric=metric, epochs=10).ticket(round=0)
        chances, tested = predictions(ticket).double().softmax(1), ticket.data().test_mask
        assert chances.size(1) == 2
        expected = measure(is_rare[tested], chances[tested, int(rare > common)])
        assert ticket.result["test_score"] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("mark", [float("nan"), -1])
def test_missing_cells_of_several_labels_are_skipped(mark):
    y = torch.stack([Y == 0, Y != 1, Y == 2], dim=1).float()
    missing = torch.rand(y.shape, generator=torch.Generator().manual_seed(1)) < 0.4
    ticket = search(graph(y=y.masked_fill(missing, mark))).ticket()
    cells, outputs = ticket.data().test_mask[:, None] & ~missing, predictions(ticket)
    each = [metrics.average_precision_score(y[c, k], outputs[c, k]) for k, c in enumerate(cells.T)]
    assert ticket.result["test_score"] == pytest.approx(np.mean(each)) and min(each) > 0.85


def test_rows_of_zeros_beside_one_hot_rows_need_the_task():
    y = F.one_hot(Y)[:, :2]
    with pytest.raises(glt.GltError, match="--task multi-label"):
        load_dataset(graph(y=y))
    assert load_dataset(graph(y=y), task="multi-label").unlabelled == 0
    assert load_dataset(graph(y=y), task="classes").unlabelled == 100


def test_regression_is_as_good_at_any_scale_and_in_the_users_units():
    unit = (Y - 1 + 0.2 * NOISE) / 0.84
    errors = []
    for shift, scale in [(0, 1), (3e5, 5e4), (1e-5, 2e-6), (3e5, 30)]:
        y = shift + scale * unit
        ticket = search(graph(y=y), rounds=1).ticket(round=0)
        error = (predictions(ticket)[:, 0] - y)[ticket.data().test_mask].abs().mean()
        assert ticket.result["test_score"] == pytest.approx(float(error), rel=1e-3)
        torch.testing.assert_close(
            ticket.compact()(X), predictions(ticket), rtol=1e-5, atol=0.001 * scale
        )
        errors.append(float(error) / scale)
    assert max(errors) < 1.1 * errors[0] < 0.6 * (unit - unit.median()).abs().mean()


def test_test_targets_do_not_set_the_scale():
    y, split = AGES * 8000.5, named("{}_mask", MASKS)
    a, b = (search(graph(y=v, **split), epochs=5) for v in (y, y.where(~MASKS[2], 9e9)))
    assert torch.equal(predictions(a.ticket(round=0)), predictions(b.ticket(round=0)))


def test_a_badly_scaled_column_costs_nothing_and_tickets_take_it_as_it_is(tmp_path):
    x = torch.cat([X, 5e4 + 2e4 * NOISE[:, None]], dim=1)
    search(graph(x=x), out=tmp_path / "run")
    ticket = glt.load(tmp_path / "run").ticket()
    data = ticket.data()
    assert ticket.result["test_score"] > search(graph()).rows()[0]["test_score"] - 0.04
    assert torch.equal(data.x, x)
    model = pickle.loads(pickle.dumps(ticket.model()))
    assert type(model) is GCN and model.state_dict().keys() == ticket.trained_state.keys()
    for logits in (model(x=x, edge_index=data.edge_index), ticket.compact()(x.to_sparse())):
        right = (logits.argmax(1) == Y)[data.test_mask]
        assert right.double().mean() == pytest.approx(ticket.result["test_score"])


def test_a_users_model_gets_the_users_tensors():
    run = search(graph(x=100 * X), model=lambda i, o: GCN(i, 4, 2, o), hidden=None, epochs=1)
    assert torch.equal(run.dataset.data.x, 100 * X)


def test_a_graph_with_no_features_learns_from_its_edges():
    run = search(graph(x=None))
    assert run.rows()[0]["test_score"] > 0.8
    assert "no features" in describe(task_for(run.dataset, 0))


def test_a_model_that_always_names_the_common_class_wins_nothing():
    run = search(graph(y=(ORDER < 9).long() + (ORDER < 18).long()), rounds=2)
    assert run.config["metric"] == "macro-f1" and run.results.test_score.max() < 0.34
    assert not run.learned()
    with pytest.warns(UserWarning, match="does not beat a constant guess"):
        assert run.ticket().round == 0
    assert "does not beat a constant guess: 1 of guided" in " ".join(glt.report(run).split())


def test_the_tolerance_moves_the_winner_of_a_finished_run(tmp_path):
    options = {
        "rounds": 4,
        "pruner": "random",
        "edge_rate": 0.4,
        "out": tmp_path,
        "confidence": 0.5,
    }
    winners = []
    for tolerance in (0, 0.2):
        scores = search(graph(), tolerance=tolerance, **options).results.val_score
        winners.append(glt.load(tmp_path).ticket().round)
        assert winners[-1] == scores[scores >= scores[0] - tolerance - 1e-9].index.max()
    assert winners[0] < winners[1]
