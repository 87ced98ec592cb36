"""Tables of nodes: which columns become labels, features and the split."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data

from glt.cli.main import main
from glt.data.dataset import SPLITS
from glt.data.sources import load_dataset, load_graph
from glt.errors import GltError

N = np.arange(30)
PART = N // 10
NAMES = [f"Stop {n}" for n in N]


def cycle(*values):
    return [values[n % len(values)] for n in N]


@pytest.fixture
def folder(tmp_path):
    """Writes a ring of 30 nodes, with the given columns changed or, for None, removed."""

    def write(**changes):
        columns = {"id": N, "label": N % 3, "a": N % 7 / 4} | changes
        table = pd.DataFrame({name: cells for name, cells in columns.items() if cells is not None})
        table.to_csv(tmp_path / "nodes.csv", index=False)
        pd.DataFrame({"src": N, "dst": np.roll(N, 1)}).to_csv(tmp_path / "edges.csv", index=False)
        return tmp_path

    return write


def has_the_split(dataset):
    return all(
        dataset.split(0)[key].tolist() == list(part == PART) for part, key in enumerate(SPLITS)
    )


@pytest.mark.parametrize("mark", ["", "-1", "NA", "n/a", "NaN", "null", "None", "?", "\\N", "#N/A"])
@pytest.mark.parametrize("classes", [("0", "1", "2"), ("ash", "elm", "oak")])
def test_the_usual_marks_are_no_classes(folder, classes, mark):
    dataset = load_dataset(folder(label=cycle(*classes, mark)))
    assert (dataset.class_names, dataset.data.y.tolist()) == ([*classes], cycle(0, 1, 2, -1))


@pytest.mark.parametrize(
    "labels", [("AS", "EU", "NA"), ("Mild", "Severe", "None"), ("cat", "dog", "unknown")]
)
def test_a_mark_that_may_be_a_class_needs_the_option(folder, labels):
    path = folder(label=cycle(*labels))
    with pytest.raises(GltError, match=f"row 4, column 'label': '{labels[2]}'.*--unlabelled"):
        load_dataset(path)
    assert load_dataset(path, unlabelled="none").class_names == sorted(labels)
    assert load_dataset(path, unlabelled=labels[2]).class_names == [*labels[:2]]


def test_labels_that_are_measurements_codes_or_several(folder):
    prices = load_dataset(folder(label=300_000.25 + 1000 * N))
    assert prices.target == "regression"
    codes = load_dataset(folder(label=cycle("007", "7", "010")))
    assert codes.class_names == ["007", "7", "010"]
    several = load_dataset(
        folder(p=cycle("yes", "no"), q=cycle(1, 1, ""), r=cycle(0, 0, 1, 1)),
        label_column=["P", "q", "r"],
    )
    assert (several.target, several.feature_names) == ("multilabel", ["a"])
    expected = torch.tensor([[1, 1, 0], [0, 1, 0], [1, np.nan, 1]])
    torch.testing.assert_close(several.data.y[:3], expected, equal_nan=True)


def test_a_label_column_of_names_points_to_the_likely_one(folder):
    path = folder(label=NAMES, timeset="", zone=cycle("inner", "outer"))
    with pytest.raises(GltError, match="'Stop 0'.*--label-column.*zone"):
        load_dataset(path)
    dataset = load_dataset(path, label_column="Zone")
    assert (dataset.class_names, dataset.feature_names) == (["inner", "outer"], ["a"])


def test_features_are_numbers_truth_or_categories(folder):
    path = folder(a=None, on=cycle("True", "FALSE"), area=cycle("west", "east", "", "NA"), n=NAMES)
    dataset = load_dataset(path, ignore_columns="N")
    assert dataset.feature_names == ["on", "area=east", "area=west"]
    assert dataset.data.x[:4].tolist() == [[1, 0, 1], [0, 1, 0], [1, 0, 0], [0, 0, 0]]
    assert load_dataset(folder(a=None)).featureless


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"name": NAMES}, {}, "30 different texts.*--ignore-columns name"),
        ({"b": cycle(1, 2, 3, "many")}, {}, "row 5, column 'b': 'many' is not a plain"),
        ({"b": cycle("$5", "$7")}, {}, "row 2, column 'b'"),
        ({"b": cycle("2024-01-05", "2024-02-01")}, {}, "row 2, column 'b'"),
        ({"b": cycle("East", "east")}, {}, "one category or two"),
        ({"kind": cycle("x", "y", "z")}, {}, "'kind' is a copy of the label"),
        ({"label": N / 4, "b": N / 4}, {}, "'b' is a copy of the label"),
        ({"label": [*N[1:] / 4, "about 3"]}, {}, "row 31.*'about 3' stands among numbers"),
        ({"label": cycle("1.1", "1.10", "2")}, {"task": "classes"}, "one class or two"),
        ({"fold": N % 5}, {}, "row 2, column 'fold': '0' is not train"),
        ({"train_mask": PART == 0}, {}, "no val_mask or test_mask"),
        ({"label": N}, {}, "holds names.*--label-column"),
        ({}, {"id_column": "typo"}, "no column 'typo'.*--id-column"),
        ({}, {"ignore_columns": "a,typo"}, "no column 'typo'"),
        ({}, {"label_column": "typo"}, "no column 'typo'"),
        ({}, {"nodes": "other.csv"}, "no file other.csv"),
    ],
)
def test_an_unclear_column_is_refused(folder, changes, options, message):
    with pytest.raises(GltError, match=message):
        load_dataset(folder(**changes), **options)


@pytest.mark.parametrize(
    "columns",
    [
        {key: (part == PART).astype(int) for part, key in enumerate(SPLITS)},
        {"isTrain": PART == 0, "isValid": PART == 1, "isTest": PART == 2},
        {key: np.where(part == PART, "x", "") for part, key in enumerate(("train", "dev", "test"))},
        {"subset": np.array(["Training", "valid", "test"])[PART]},
        {"batch": np.array(["train", "val", "test"])[PART]},
    ],
)
def test_a_split_in_columns_is_used_and_is_no_feature(folder, columns):
    dataset = load_dataset(folder(**columns))
    assert has_the_split(dataset) and dataset.feature_names == ["a"]


def listed(part, header=""):
    return header + "".join(f"{n}\n" for n in N[part == PART])


@pytest.mark.parametrize(
    "files",
    [
        {f"{name}_idx.txt": listed(part) for part, name in enumerate(("train", "val", "test"))},
        {
            f"split/{n}.csv": listed(part, "id\n")
            for part, n in enumerate(("train", "valid", "test"))
        },
        {
            "split.csv": "id,set\n"
            + "".join(f"{n},{('train', 'val', 'test')[n // 10]}\n" for n in N[::-1])
        },
    ],
)
def test_a_split_in_files_beside_the_nodes_is_used(folder, files):
    path = folder()
    for name, text in (files | {"train.py": "pass"}).items():
        (path / name).parent.mkdir(exist_ok=True)
        (path / name).write_text(text)
    assert has_the_split(load_dataset(path))
    with pytest.raises(GltError, match="different splits"):
        load_dataset(folder(split=cycle("train", "val", "test")))


@pytest.mark.parametrize("name", ["train.csv", "splits.json", "train_mask.npy", "my_train.txt"])
def test_a_split_file_is_never_ignored(folder, name):
    (folder() / name).write_text("1\n2\n")
    with pytest.raises(GltError, match="split"):
        load_dataset(folder())


def test_files_and_columns_under_any_names(folder):
    plain = load_dataset(folder())
    path = folder(id=None, label=None, **{"key": N, "kind, of stop": N % 3})
    links, stops = (path / "edges.csv").rename(path / "l.txt"), path / "stops.dat"
    (path / "nodes.csv").rename(stops)
    named = load_dataset(links, nodes=stops, id_column="KEY", label_column="kind, of stop")
    stops.write_text("".join(f"{n}\t{n % 7 / 4}\t{n % 3}\n" for n in N))
    numbered = load_dataset(links, nodes=stops, id_column="1", label_column="3")
    assert plain.fingerprint == named.fingerprint == numbered.fingerprint


@pytest.mark.parametrize("option", ["nodes", "id_column", "label_column", "ignore_columns"])
def test_an_option_that_does_not_apply_is_refused(option):
    for source in ("demo", Data(edge_index=torch.tensor([[0], [1]]))):
        with pytest.raises(GltError, match=f"{option}=. does not apply"):
            load_dataset(source, **{option: "a"})


def test_rewire_keeps_what_it_can_and_says_what_not(folder, capsys):
    split = np.array(["train", "val", "test"])[PART]
    path = folder(label=cycle("ash", "elm", "NA"), name=NAMES, split=split)
    command = ["rewire", str(path), "--method", "proxy-add", "--edges", "1", "--overwrite"]
    assert main([*command, "--out", str(path / "out.pt")]) == 0
    assert "the column 'name'" in capsys.readouterr().out
    data = load_dataset(path / "out.pt", unlabelled="-1").split(0)
    assert (data.y.tolist(), data.x.size(1)) == (cycle(0, 1, -1), 1)
    assert not data.train_mask[10:].any()
    assert "y" not in load_graph(folder(label=NAMES))[0]
    assert "y" not in load_graph(folder(split=N % 5))[0]
