"""Data that could mislead is refused, and what only resembles it is not."""

import numpy as np
import pytest
import torch
from support.graphs import small_graph
from support.typed_graphs import RATES, films
from torch_geometric.data import Data
from torch_geometric.transforms import RandomLinkSplit

import glt
from glt.data.published import ARRAYS
from glt.data.sources import load_dataset
from glt.data.tensor_files import load_safely

NODE = torch.arange(90)


@pytest.mark.parametrize("task", [None, "classes"])
def test_minus_one_beside_two_classes_is_asked_about(task):
    data = small_graph().update({"y": NODE % 3 - 1})
    with pytest.raises(glt.GltError, match="--unlabelled none or --unlabelled=-1"):
        load_dataset(data, task=task)
    assert load_dataset(data, task=task, unlabelled="none").class_names == ["-1", "0", "1"]
    assert load_dataset(data, task=task, unlabelled="-1").unlabelled == 30


def test_minus_one_outside_the_split_means_unlabelled():
    data = small_graph()
    in_a_split = data.train_mask | data.val_mask | data.test_mask
    assert load_dataset(data.update({"y": (NODE % 2).where(in_a_split, -1)})).unlabelled == 18


@pytest.mark.parametrize("values", [[-1, 0, 0.5, 1], [-1, 0.25, 0.5, 1, 1.5, 2.75]])
def test_minus_one_on_the_scale_of_the_measurements_is_asked_about(values):
    data = small_graph().update({"y": torch.tensor(values)[NODE % len(values)]})
    with pytest.raises(glt.GltError, match="could be a measurement"):
        load_dataset(data)
    assert load_dataset(data, unlabelled="none").data.y.min() == -1


@pytest.mark.parametrize("name", ["latest_edge_time", "edge_interval", "link_constraint"])
def test_a_word_inside_another_names_no_split(name):
    data = small_graph()
    assert f"arc:{name}" in load_dataset(data.update({name: torch.rand(data.num_edges)})).data


@pytest.mark.parametrize("name", ["test_edge_time", "edge_split", "trainedges"])
def test_a_split_of_links_is_still_asked_about(name):
    data = small_graph()
    with pytest.raises(glt.GltError, match=name):
        load_dataset(data.update({name: torch.rand(data.num_edges)}))


@pytest.mark.parametrize("options", [{}, {"disjoint_train_ratio": 0.3}])
def test_two_classes_of_edges_are_not_taken_for_links_and_non_edges(options):
    data, typed = small_graph(), films()
    plain = Data(x=data.x, edge_index=data.edge_index, edge_label=data.edge_index.sum(0) % 2)
    typed[RATES].edge_label = typed[RATES].edge_index.sum(0) % 2
    del typed["film"].y
    for graph, own in ((plain, {"is_undirected": True}), (typed, {"edge_types": RATES})):
        with pytest.raises(glt.GltError, match="not its class or rating"):
            load_dataset(RandomLinkSplit(neg_sampling_ratio=0, **own, **options)(graph))


@pytest.mark.parametrize("code", "ilq")
def test_ogbs_arrays_open_whichever_c_type_is_int64(code, tmp_path):
    torch.save({"edge": np.arange(4, dtype=code)}, tmp_path / "part.pt")
    assert load_safely(tmp_path / "part.pt", *ARRAYS)["edge"].tolist() == [0, 1, 2, 3]
    from glt.data.tensor_files import NUMPY_NUMBERS

    assert type(np.dtype(code)) in NUMPY_NUMBERS


def with_two_splits():
    data = small_graph()
    train = torch.stack([data.train_mask, data.test_mask], dim=1)
    return data.update({"train_mask": train, "test_mask": train.flip(1)})


@pytest.mark.parametrize("make, seed", [(small_graph, 0), (with_two_splits, 1), (films, 0)])
def test_a_test_nodes_features_do_not_reach_an_inductive_validation(make, seed, tmp_path):
    options = {"model": "sage", "inductive": True, "rounds": 0, "epochs": 10, "seeds": [seed]}
    usual = glt.search(data := make(), progress=False, **options).ticket(round=0)
    typed = make is films
    tested = (usual.data()["film"] if typed else usual.data()).test_mask
    (data["film"] if typed else data).x[tested.nonzero()[0]] = 1e6
    glt.search(data, out=tmp_path, progress=False, **options)
    ticket = glt.load(tmp_path).ticket(round=0)
    torch.testing.assert_close(ticket.trained_state, usual.trained_state)


def test_an_inductive_ticket_scales_new_features_as_its_training_did(tmp_path):
    data = small_graph()
    data.x = 50 * data.x + 100 * torch.rand(90, 1)
    glt.search(data, model="gcn", inductive=True, rounds=0, epochs=20, out=tmp_path, progress=False)
    ticket = glt.load(tmp_path).ticket(round=0)
    model, present = ticket.model(), ~(data.val_mask | data.test_mask)
    torch.testing.assert_close(model.feature_scaling[0], data.x[present].mean(0))
    right = model(data.x, data.edge_index).argmax(1) == data.y
    assert right[data.test_mask].double().mean() == pytest.approx(ticket.result["test_score"])
