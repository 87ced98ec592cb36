"""Graphs given as PyG objects, and the built-in demo."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from torch_geometric import EdgeIndex
from torch_geometric.data import Batch, Data, HeteroData, InMemoryDataset
from torch_geometric.nn.models import GCN

from glt.data.dataset import SPLITS
from glt.data.features import find_scaling, scaled
from glt.data.sources import load_dataset, load_graph
from glt.data.splits import stratified_split
from glt.errors import GltError
from glt.graphs.attributes import GIVEN_Y

NODE = torch.arange(12)
MASKS = {key: part == NODE // 4 for part, key in enumerate(SPLITS)}


def graph(**changes):
    """It has a one-way arc, a repeated arc, a self-loop, and a last node with no edge."""
    arcs = torch.tensor([[3, 0, 0, 1, 2], [4, 1, 1, 0, 2]])
    fields = {"x": torch.arange(24.0).reshape(12, 2) * 100, "edge_index": arcs, "y": NODE % 2}
    return Data(**fields | MASKS | changes)


def paths(label, count=30):
    def path(number):
        nodes = torch.arange(1 + number % 5)  # the first is a single node
        arcs = torch.stack([nodes[:-1], nodes[1:]])
        return Data(x=nodes[:, None], edge_index=arcs, y=label(number, nodes))

    return [path(number) for number in range(count)]


def test_a_data_is_used_as_given_and_shares_no_memory():
    data = graph(edge_weight=torch.arange(5.0), edge_attr=torch.rand(5, 3), note="mine")
    before, random_state = data.clone(), torch.get_rng_state()
    dataset = load_dataset(data, features="raw")
    assert (dataset.name, dataset.scaling, dataset.data.num_nodes) == ("data", None, 12)
    for key, tensor in dataset.split(0):
        assert key == GIVEN_Y or torch.equal(tensor, before[key])
    for _, tensor in dataset.data:
        tensor.zero_()
    assert all(torch.equal(data[key], before[key]) for key in data.to_dict().keys() - {"note"})
    assert torch.equal(torch.get_rng_state(), random_state)


@pytest.mark.parametrize(
    "cast", [torch.Tensor.long, torch.Tensor.double, torch.Tensor.to_sparse, torch.nn.Parameter]
)
def test_features_become_plain_float32(cast):
    x = load_dataset(graph(x=cast(graph().x)), features="raw").data.x
    assert type(x) is torch.Tensor and x.dtype == torch.float32 and torch.equal(x, graph().x)


@pytest.mark.parametrize("mark", [-1, -100, float("nan")])
def test_unlabelled_nodes_leave_their_split(mark):
    data = load_dataset(
        graph(y=torch.where(NODE == 0, mark, NODE % 2)), unlabelled="-1" if mark == -1 else None
    ).split(0)
    assert data.y.tolist() == [-1, *(NODE[1:] % 2).tolist()]
    assert data.train_mask.nonzero().flatten().tolist() == [1, 2, 3]


@pytest.mark.parametrize("y", [(NODE % 2)[:, None], F.one_hot(NODE % 2), NODE % 2 == 1])
def test_classes_in_other_shapes(y):
    assert torch.equal(load_dataset(graph(y=y)).data.y, NODE % 2)


def test_the_seed_picks_one_of_several_splits():
    train, val = MASKS["train_mask"], MASKS["val_mask"]
    both = torch.stack([train, val], dim=1)
    dataset = load_dataset(graph(train_mask=both, val_mask=both.flip(1)))
    for seed, expected in enumerate([train, val, train]):
        assert torch.equal(dataset.split(seed).train_mask, expected)
        assert torch.equal(dataset.split(seed).test_mask, MASKS["test_mask"])


def test_a_missing_split_follows_its_seed():
    data = graph(**dict.fromkeys(SPLITS))
    first, again, other = (load_dataset(data, split_seed=seed).fingerprint for seed in (0, 0, 1))
    assert first == again != other


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.integers(-1, 3), min_size=1, max_size=200), st.integers(0, 99))
def test_a_stratified_split_divides_every_class(labels, seed):
    y = torch.tensor(labels)
    masks = stratified_split(y, 0.2, seed)[..., 0]
    assert torch.equal(masks.sum(dim=0), (y >= 0).long())
    for label in set(labels) - {-1}:
        train, val, test = masks[:, y == label].sum(dim=1).tolist()
        size = labels.count(label)
        assert train >= 1 and val == test and abs(val - 0.2 * size) < 1
        assert val >= 1 or size < 3


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x": [[1.0]] * 12}, "got list"),
        ({"x": torch.ones(12, 2, 2)}, r"shape \[nodes, features\]"),
        ({"x": torch.eye(12).log().flip(0)}, "x, row 0, column 0: -inf"),
        ({"x": torch.ones(1, 1).expand(10**12, 1)}, "past the limit"),
        ({"x": torch.ones(1, 1).expand(12, 10**9)}, "past the limit"),
        ({"y": None}, "y must be a tensor"),
        ({"y": NODE[:5]}, "y needs a row for each of the 12 nodes"),
        ({"y": torch.where(NODE < 11, NODE % 2, 10**11)}, "row 11: 100000000000 is past the limit"),
        ({"y": NODE % 2 * 101 - 100}, "one class only"),
        ({"edge_index": torch.tensor([[0], [12]])}, "row 1, column 0: 12 is not a node"),
        ({"edge_index": torch.tensor([[-1], [0]])}, "-1 is not a node"),
        ({"edge_index": torch.tensor([[0.5], [1]])}, "0.5 is not a node"),
        ({"edge_index": torch.zeros(5, 2)}, r"shape \[2, arcs\]"),
        ({"edge_weight": torch.ones(4)}, "each of the 5 arcs"),
        ({"edge_weight": torch.full((5,), torch.nan)}, "edge_weight, row 0: nan"),
        ({"val_mask": None}, "no val_mask"),
        (
            {**dict.fromkeys(SPLITS), "train_idx": NODE[:4]},
            "split in train_idx, but no val_mask or test_mask",
        ),
        ({"val_mask": torch.tensor([4, 5])}, "not a list of indices"),
        ({"val_mask": NODE}, "row 2: 2 is neither true nor false"),
        ({"val_mask": NODE > 2}, "row 3, split 0: train_mask and val_mask overlap"),
        ({"test_mask": NODE < 0}, "test split is empty"),
        ({"batch": NODE % 2}, "batch must give"),
        ({"batch": NODE // 4}, "joins two different graphs"),
    ],
)
def test_a_bad_data_is_refused(changes, message):
    with pytest.raises(GltError, match=message):
        load_dataset(graph(**changes))


def test_other_objects_are_refused():
    for source in (HeteroData(), None, [], [1, 2]):
        with pytest.raises(
            GltError, match="Cannot read a graph|no graphs|no relation|expected a Data"
        ):
            load_dataset(source)


def test_test_labels_decide_nothing():
    dataset = load_dataset(graph(y=torch.where(MASKS["test_mask"], 7, NODE % 2)))
    assert dataset.num_outputs == 2
    assert all(torch.equal(dataset.split(0)[key], MASKS[key]) for key in SPLITS)


def test_a_bare_graph_keeps_its_attributes_and_its_last_node():
    data, node_ids = load_graph(graph(x=None, note="mine"))
    assert (data.num_nodes, data.note, node_ids) == (12, "mine", None)


def test_a_list_is_joined_as_pyg_would_and_split_80_10_10():
    graphs = paths(lambda number, _: torch.tensor([number % 3]))
    dataset, expected = load_dataset(graphs), Batch.from_data_list(graphs)
    assert (dataset.level, dataset.target, dataset.data.x.dtype) == ("graph", "class", torch.long)
    for key in ("x", "edge_index", "y", "batch"):
        assert torch.equal(dataset.data[key], expected[key])
    data = dataset.split(0)
    assert [data.y[data[key]].bincount().tolist() for key in SPLITS] == [[8] * 3, [1] * 3, [1] * 3]
    assert load_dataset(expected).fingerprint == dataset.fingerprint


@pytest.mark.parametrize(
    ("label", "target", "outputs"),
    [
        (lambda number, _: number % 2, "class", 2),
        (lambda number, _: torch.tensor([float(number % 2)]), "class", 2),
        (lambda number, _: torch.tensor(float(number)), "regression", 1),
        (lambda number, _: torch.tensor([0.5, number, 1]), "regression", 3),
        (lambda number, _: torch.tensor([[1.0, number % 2]]), "multilabel", 2),
    ],
)
def test_graph_labels_choose_the_task(label, target, outputs):
    dataset = load_dataset(paths(label))
    assert (dataset.level, dataset.target, dataset.num_outputs) == ("graph", target, outputs)


def test_labelled_nodes_of_one_graph_share_a_split():
    dataset = load_dataset(paths(lambda _, nodes: nodes % 2))
    data = dataset.split(0)
    assert dataset.level == "node"
    assert [len(data.batch[data[key]].unique()) for key in SPLITS] == [24, 3, 3]


def test_graphs_may_bring_their_own_split():
    graphs = paths(lambda number, _: number % 2)
    for number, data in enumerate(graphs):
        data.update({key: number // 10 == part for part, key in enumerate(SPLITS)})
    assert load_dataset(graphs).split(0).val_mask.nonzero().flatten().tolist() == [*range(10, 20)]


def test_arcs_are_ordered_by_graph_with_their_attributes():
    batch = Batch.from_data_list(paths(lambda number, _: number % 2))
    batch.edge_index = batch.edge_index.flip(1)
    batch.edge_attr = batch.edge_index[0].float()
    data = load_dataset(batch).data
    assert (data.batch[data.edge_index[0]].diff() >= 0).all()
    assert torch.equal(data.edge_attr, data.edge_index[0].float())


def test_a_pyg_dataset():
    graphs = paths(lambda number, _: torch.tensor([number % 2]))
    dataset = InMemoryDataset()
    dataset.data, dataset.slices = dataset.collate(graphs)
    assert load_dataset(dataset).fingerprint == load_dataset(graphs).fingerprint


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("edge_index", torch.tensor([[0], [3]]), "graph 7, edge_index, row 1, column 0: 3 is not"),
        ("x", torch.ones(3, 2), "graph 7: x has shape"),
        ("y", None, "graph 7: y is missing"),
    ],
)
def test_the_bad_graph_of_a_list_is_named(key, value, message):
    graphs = paths(lambda number, _: number % 2)
    graphs[7][key] = value
    with pytest.raises(GltError, match=message):
        load_dataset(graphs)


def test_scaling_standardises_dense_columns_and_keeps_zeros():
    noise = torch.randn(200, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    sparse, flags = (noise > 1) * 500 * noise, (noise > -1).double()
    x = torch.stack([1.7e9 + 3000 * noise, 1e-5 * noise, sparse, flags, 0 * noise], dim=1)
    shift, scale = scaling = find_scaling(x)
    ours = scaled(x, scaling).double()
    assert ours[:, :2].mean(dim=0).abs().max() < 0.05
    assert ours[:, :2].std(dim=0).tolist() == pytest.approx([1, 1], abs=0.01)
    assert torch.allclose(ours[:, 2], sparse / sparse.max())
    assert torch.equal(ours[:, 3:], x[:, 3:])
    assert torch.allclose(ours, (x - shift) / scale)
    assert find_scaling(torch.stack([noise, flags], dim=1)) is None


def test_the_demo_is_fixed_and_needs_its_edges():
    dataset = load_dataset("DEMO")
    assert dataset.fingerprint == load_dataset("demo", split_seed=5).fingerprint
    data = dataset.split(0)
    assert data.is_undirected() and not data.has_self_loops()

    def accuracy(edge_index):
        torch.manual_seed(0)
        model = GCN(data.num_features, 16, 2, dataset.num_outputs)
        optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
        for _ in range(40):
            optimizer.zero_grad()
            logits = model(data.x, edge_index)
            F.cross_entropy(logits[data.train_mask], data.y[data.train_mask]).backward()
            optimizer.step()
        return (logits.argmax(dim=1) == data.y)[data.val_mask].float().mean()

    assert accuracy(data.edge_index) > accuracy(data.edge_index[:, :0]) + 0.2


def test_pygs_edge_index_class_becomes_a_plain_tensor():
    data = graph(edge_index=EdgeIndex(graph().edge_index))
    assert load_dataset(data).fingerprint == load_dataset(graph()).fingerprint
