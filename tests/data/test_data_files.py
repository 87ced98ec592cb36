"""Users' files: the CSV folder, .npz and .pt."""

import csv
import io
import os

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch_geometric.data import Data
from torch_geometric.transforms import ToUndirected

from glt.data import tensors as limits
from glt.data.dataset import SPLITS
from glt.data.edge_csv import edges_as_csv, escape_id, unescape_id
from glt.data.named import dataset_named
from glt.data.sources import load_dataset, load_graph
from glt.errors import GltError
from glt.jobs.sweeps.grid import read_grid

NODES = """id,label,split,age,score
007,cat,train,31,0.25
NA,[masked],train,45,-1.5
7,cat,val,22,1.125
=cmd,[masked],val,67,2
Zoë,cat,test,18,0.5
-5,[masked],test,50,1e-1
New York,,,39,0
"""
EDGES = "source,target\n007,NA\nNA,007\n007,NA\n7,=cmd\nZoë,Zoë\n-5,7\n"
IDS = ["007", "NA", "7", "=cmd", "Zoë", "-5", "New York"]


def write_folder(folder, nodes=NODES, edges=EDGES):
    folder.mkdir(exist_ok=True)
    (folder / "nodes.csv").write_bytes(nodes.encode())
    (folder / "edges.csv").write_bytes(edges.encode())
    return folder


def arcs(data):
    return sorted(map(tuple, data.edge_index.t().tolist()))


def each_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


def test_a_csv_folder(tmp_path):
    dataset = load_dataset(write_folder(tmp_path / "pets"), features="raw")
    data = dataset.split(0)
    assert (dataset.name, dataset.node_ids) == ("pets", IDS)
    assert dataset.class_names == ["[masked]", "cat"]
    assert data.y.tolist() == [1, 0, 1, 0, 1, 0, -1]
    assert data.x[:, 1].tolist() == pytest.approx([0.25, -1.5, 1.125, 2, 0.5, 0.1, 0])
    assert [data[key].nonzero().flatten().tolist() for key in SPLITS] == [[0, 1], [2, 3], [4, 5]]
    assert arcs(data) == [(0, 1), (1, 0), (2, 3), (2, 5), (3, 2), (4, 4), (5, 2)]
    directed = load_dataset(tmp_path / "pets", directed=True).data
    assert arcs(directed) == [(0, 1), (1, 0), (2, 3), (4, 4), (5, 2)]


def test_badly_scaled_files_are_scaled_and_say_how(tmp_path):
    raw, scaled = (load_dataset(write_folder(tmp_path), features=f) for f in ("raw", "auto"))
    assert raw.scaling is None and scaled.data.x.abs().max() < 3
    shift, scale = scaled.scaling
    assert torch.allclose(scaled.data.x, (raw.data.x - shift) / scale, atol=1e-6)


SAVED_AS = {
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "semicolons and decimal points": lambda text: "sep=;\n" + text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "Excel": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old Mac": lambda text: text.replace("\n", "\r"),
    "spaces": lambda text: text.replace(",", " , "),
    "capitals": lambda text: text.replace("id,label", "ID,Label").replace("train", "Train"),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n\n,,\n"),
    "a title": lambda text: 'My "pets", by id; 2024\n\n' + text,
    "quotes": each_line(lambda line: '"' + line.replace(".", "@").replace(",", '","') + '"'),
    "margins": each_line(lambda line: f",{line},,"),
    "row numbers": lambda text: "," + text.rstrip().replace("\n", "\n1,"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_csv_as_people_save_it(tmp_path, form):
    nodes, edges = (SAVED_AS[form](text).replace("@", ",") for text in (NODES, EDGES))
    saved = load_dataset(write_folder(tmp_path / "saved", nodes, edges))
    assert saved.fingerprint == load_dataset(write_folder(tmp_path / "clean")).fingerprint


def test_accents_match_however_they_are_composed(tmp_path):
    folder = write_folder(tmp_path, edges=EDGES.replace("ë", "e\u0308"))
    assert (4, 4) in arcs(load_dataset(folder).data)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("45,", "old,", "row 3, column 'age': 'old' is not a plain"),
        ("45,", "4_5,", "row 3, column 'age': '4_5'"),
        ("-1.5", "-inf", "row 3, column 'score': '-inf'"),
        ("-1.5", "1e39", "row 3, column 'score': '1e39'"),
        ("-1.5", "-1,5", "row 3, column '6': '5' lies beyond"),
        ("45,", '"4,500",', "row 3, column 'age': in '4,500'"),
        ("45,", '"45,', "A quote may be left open"),
        ("Zoë", "NA", "row 6, column 'id': the id 'NA' is repeated"),
        ("Zoë", "", "row 6, column 'id': the id is empty"),
        ("Zoë,cat", "Zoë,Cat", "row 6, column 'label': 'Cat' and 'cat' could be one class"),
        ("cat,test", "cat,tset", "row 6, column 'split': 'tset' is not train"),
        ("New York", "Total", "row 8, column 'id': 'Total' looks like a row of totals"),
        ("score", "Label", "two columns are called 'label'"),
        ("label", "kind", "no column 'label'.*--label-column kind"),
        (",val,", ",train,", "no val_mask"),
    ],
)
def test_a_bad_node_is_named(tmp_path, old, new, message):
    with pytest.raises(GltError, match=f"nodes.csv.*{message}"):
        load_dataset(write_folder(tmp_path, nodes=NODES.replace(old, new)))


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ("source,target\n\n7,07\n", "row 3, column 'target': '07' is not an id"),
        ("source,target\n7\n", "row 2.*two node ids"),
        ("one,other\nZoë,NA\n", "row 1.*'one' is not an id"),
        ("source,target,weight\n7,NA,1\nNA,7,2\n", "row 3, column 'weight': .*another weight"),
        ("source,target,weight\n7,NA,-1\n", "row 2, column 'weight': .*negative"),
        ("source;target;weight\n7;NA;1.200\n", "row 2, column 'weight': .*decimals or thousands"),
        ('source,target,weight\n7,NA,"1,200"\n', "row 2, column 'weight': .*decimals or thousands"),
    ],
)
def test_a_bad_edge_is_named(tmp_path, edges, message):
    with pytest.raises(GltError, match=f"edges.csv.*{message}"):
        load_dataset(write_folder(tmp_path, edges=edges))


def test_weights_follow_their_edges(tmp_path):
    edges = "Weight;source;target;note\n2,5;7;NA;a\n1,200;007;NA;b\n2,5;NA;7;c\n"
    data = load_dataset(write_folder(tmp_path, edges=edges)).data
    weights = dict(zip(map(tuple, data.edge_index.t().tolist()), data.edge_weight, strict=True))
    assert weights == pytest.approx({(0, 1): 1.2, (1, 0): 1.2, (1, 2): 2.5, (2, 1): 2.5})


def test_a_test_label_cannot_renumber_the_classes(tmp_path):
    dataset = load_dataset(write_folder(tmp_path, nodes=NODES.replace("Zoë,cat", "Zoë,0")))
    assert (dataset.class_names, dataset.num_outputs) == (["[masked]", "cat", "0"], 2)


def test_numbered_classes_sort_by_value_and_get_a_split(tmp_path):
    nodes = "id,label,f\n" + "".join(f"{n},{(10, 2)[n % 2]},{n}\n" for n in range(10))
    dataset = load_dataset(write_folder(tmp_path, nodes, "source,target\n0,1\n"))
    assert (dataset.class_names, dataset.node_ids) == (["2", "10"], None)
    assert [int(dataset.data[key].sum()) for key in SPLITS] == [6, 2, 2]


def test_a_folder_to_rewire_needs_ids_only(tmp_path):
    data, node_ids = load_graph(write_folder(tmp_path, nodes="\n".join(["id", *IDS])))
    assert (data.num_nodes, data.num_edges, node_ids) == (7, 7, IDS)


def test_an_edge_list_can_be_rewired_but_not_trained_on(tmp_path):
    path = tmp_path / "links.txt"
    path.write_text("# links\na b\nb c\n")
    data, node_ids = load_graph(path)
    assert (node_ids, arcs(data)) == (["a", "b", "c"], [(0, 1), (1, 0), (1, 2), (2, 1)])
    assert arcs(load_graph(path, directed=True)[0]) == [(0, 1), (1, 2)]
    with pytest.raises(GltError, match="no labels.*--nodes"):
        load_dataset(path)


def test_exported_edges_are_no_formulas_and_read_back(tmp_path):
    text = edges_as_csv(torch.tensor([[0, 3, 5], [6, 4, 1]]), None, IDS, directed=True).decode()
    assert text == "source,target\n007,New York\n'=cmd,Zoë\n-5,NA\n"
    data, _ = load_graph(write_folder(tmp_path, edges=text), directed=True)
    assert arcs(data) == [(0, 6), (3, 4), (5, 1)]
    assert edges_as_csv(torch.tensor([[0], [2]]), None, None, False) == b"source,target\n0,2\n"


@settings(max_examples=200, derandomize=True)
@given(st.text("'=+-@1a,\"", min_size=1))
def test_any_id_survives_export(node_id):
    exported = edges_as_csv(torch.tensor([[0], [0]]), None, [node_id], False).decode()
    cell = list(csv.reader(io.StringIO(exported)))[1][0]
    assert cell == escape_id(node_id) and unescape_id(cell) == node_id
    assert cell[0] not in "=+-@" or cell[1:].isdigit()


def test_wrong_paths_and_encodings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (write_folder(tmp_path / "wide") / "nodes.csv").write_text(NODES, encoding="utf-16")
    for name in ("cut.npz", "cut.pt"):
        (tmp_path / name).write_bytes(b"PK\x03\x04")
    for source, message in {
        "Coar": "Did you mean 'Cora'",
        "graph.npz": "no file or folder graph.npz",
        ".": "has no edges.csv",
        "wide": "not UTF-8",
        "cut.npz": "damaged",
        "cut.pt": "damaged",
    }.items():
        with pytest.raises(GltError, match=message):
            load_dataset(source)


def test_a_path_that_exists_is_never_a_datasets_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_folder(tmp_path / "cora")
    assert (load_dataset("cora").node_ids, load_dataset("cora").published) == (IDS, False)
    (tmp_path / "texas").write_text("a b\nb c\n")
    assert load_graph("texas")[1] == ["a", "b", "c"]
    (tmp_path / "demo").mkdir()
    with pytest.raises(GltError, match="both a dataset's name and a folder"):
        load_dataset("demo")
    (tmp_path / "demo/config.json").write_text("{}")
    assert load_dataset("demo").published
    (tmp_path / "Photo/raw").mkdir(parents=True)
    (tmp_path / "Photo/raw/amazon_electronics_photo.npz").touch()
    assert dataset_named("Photo") == "Photo"


def test_a_sweep_finds_its_files_beside_itself(tmp_path):
    write_folder(tmp_path / "cora")
    (tmp_path / "sweep.toml").write_text(
        'data = ["cora", "demo"]\nnodes = "cora/nodes.csv"\nignore-columns = ["age", "score"]'
    )
    shared = {"nodes": str(tmp_path / "cora/nodes.csv"), "ignore_columns": ["age", "score"]}
    cells = [{"data": data} | shared for data in (str(tmp_path / "cora"), "demo")]
    assert read_grid(tmp_path / "sweep.toml") == cells


def write_npz(path, **changes):
    node = np.arange(9)
    arrays = {"node_features": np.eye(9), "node_labels": node % 2, "edges": [[0, 1], [2, 1]]}
    arrays |= {f"{key}s": [node // 3 == part] * 10 for part, key in enumerate(SPLITS)}
    np.savez_compressed(path, **{k: v for k, v in (arrays | changes).items() if v is not None})
    return path


def test_an_npz_file(tmp_path):
    path = write_npz(tmp_path / "g.npz", edges=np.array([[0, 1], [2, 1]], dtype=np.uint32))
    data = load_dataset(path).data
    assert (data.num_nodes, data.val_mask.shape) == (9, (9, 10))
    assert arcs(data) == [(0, 1), (1, 0), (1, 2), (2, 1)]
    assert arcs(load_dataset(path, directed=True).data) == [(0, 1), (2, 1)]


def test_npz_masks_under_pygs_names_are_not_replaced(tmp_path):
    masks = {key: np.arange(9) // 3 == part for part, key in enumerate(SPLITS)}
    path = write_npz(tmp_path / "g.npz", **masks, **{f"{key}s": None for key in SPLITS})
    assert load_dataset(path).split(0).val_mask.tolist() == masks["val_mask"].tolist()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"edges": [[0, 1], [1, 10**12]]}, "edges, row 1, column 1: 1000000000000 is not a node"),
        ({"edges": [[0, 1, 2]]}, r"shape \[edges, 2\]"),
        ({"node_labels": None}, "no array named node_labels"),
        ({"node_labels": list("abababab")}, "node_labels .*no plain array of numbers"),
        ({"node_features": np.diag([0, np.nan] + [0] * 7)}, "node_features, row 1, column 1: nan"),
    ],
)
def test_a_bad_npz_is_named(tmp_path, changes, message):
    with pytest.raises(GltError, match=f"g.npz.*{message}"):
        load_dataset(write_npz(tmp_path / "g.npz", **changes))


def test_an_npz_split_under_any_name_is_used_or_refused(tmp_path):
    no_masks = {f"{key}s": None for key in SPLITS}
    for split in (
        {"idx_train": [0, 1, 2], "idx_val": [3, 4, 5], "idx_test": [6, 7, 8]},
        {"role": np.repeat(["train", "valid", "test"], 3)},
    ):
        data = load_dataset(write_npz(tmp_path / "g.npz", **no_masks, **split)).split(0)
        assert data.test_mask.nonzero().flatten().tolist() == [6, 7, 8]
    with pytest.raises(GltError, match="my_train_rows looks like a split"):
        load_dataset(write_npz(tmp_path / "g.npz", **no_masks, my_train_rows=[0, 1]))


def test_limits_come_before_allocation(tmp_path, monkeypatch):
    np.savez(tmp_path / "far.npz", edges=[[0, 10**12]])
    torch.save(Data(edge_index=torch.tensor([[0], [10**12]])), tmp_path / "far.pt")
    for name in ("far.npz", "far.pt"):
        with pytest.raises(GltError, match="nodes is past the limit"):
            load_graph(tmp_path / name)
    monkeypatch.setitem(limits.LIMITS, "bytes", 50_000)
    with pytest.raises(GltError, match="bytes is past the limit"):  # small only while packed
        load_dataset(write_npz(tmp_path / "g.npz", node_features=np.zeros((9, 1000))))


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_opening_a_file_runs_no_code(tmp_path):
    trap = MakesFolder(tmp_path / "ran")
    torch.save(Data(x=torch.ones(2, 1), extra=trap), tmp_path / "g.pt")
    write_npz(tmp_path / "g.npz", node_labels=np.array([trap]))
    for name, message in {"g.pt": "without running code", "g.npz": "objects are not read"}.items():
        with pytest.raises(GltError, match=message):
            load_dataset(tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_a_pt_file_holds_a_data_a_dictionary_or_a_list(tmp_path):
    data, path = load_dataset("demo").split(0), tmp_path / "g.pt"
    sparse = data.clone().update({"x": data.x.to_sparse()})
    undirected = ToUndirected()(data)  # which leaves a note of its edge attributes in the Data
    for content in (data, sparse, undirected, data.to_dict(), [data]):
        torch.save(content, path)
        assert load_dataset(path).fingerprint == load_dataset("demo").fingerprint
    torch.save([data, data], path)
    assert load_dataset(path).many_graphs
    torch.save(data.x, path)
    with pytest.raises(GltError, match="holds a Tensor, not a graph"):
        load_dataset(path)


def test_cora_is_the_same_in_every_format(data_root, tmp_path):
    cora = load_dataset("Cora", data_root=data_root, features="raw").split(0)
    pairs = cora.edge_index[:, cora.edge_index[0] < cora.edge_index[1]]
    torch.save(cora, tmp_path / "cora.pt")
    masks = {f"{key}s": cora[key][None] for key in SPLITS}
    write_npz(
        tmp_path / "cora.npz", node_features=cora.x, node_labels=cora.y, edges=pairs.t(), **masks
    )
    ids = [f"paper {node}" for node in range(cora.num_nodes)]
    parts = np.select([cora[key].numpy() for key in SPLITS], ["train", "val", "test"], "")
    rows = [["id", "label", "split", *(f"w{word}" for word in range(cora.num_features))]]
    for node, words in enumerate(cora.x.int().tolist()):
        rows.append([ids[node], int(cora.y[node]), parts[node], *words])
    nodes = "\n".join(",".join(map(str, row)) for row in rows)
    write_folder(tmp_path / "cora", nodes, edges_as_csv(pairs, None, ids, False).decode())

    for name in ("cora.pt", "cora.npz", "cora"):
        data = load_dataset(tmp_path / name).split(0)
        assert arcs(data) == arcs(cora)
        assert all(torch.equal(data[key], cora[key]) for key in ("x", "y", *SPLITS))
