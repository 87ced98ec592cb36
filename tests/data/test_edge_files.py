"""Edge lists, matrices and markup: each gives the graph that it holds, or a refusal."""

import gzip

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
import torch
from torch_geometric.data import Data

import glt
from glt.cli.main import main
from glt.data.sources import load_dataset, load_graph

RING = [(20 + n, 20 + (n + 1) % 6) for n in range(6)] + [(20, 23)]
FRAME = pd.DataFrame(RING)
MATRIX = nx.to_numpy_array(nx.Graph(RING), dtype=int)


def edges_in(path, **options):
    """Each arc under its ids, with its weight."""
    data, ids = load_graph(path, **options)
    ids = ids or [str(node) for node in range(data.num_nodes)]
    weights = [None] * data.num_edges if data.edge_weight is None else data.edge_weight.tolist()
    arcs = data.edge_index.T.tolist()
    return {(ids[u], ids[v]): weight for (u, v), weight in zip(arcs, weights, strict=True)}


@pytest.fixture
def read(tmp_path):
    def read(text, name="edges.txt", **options):
        content = text.encode()
        (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
        return edges_in(tmp_path / name, **{"directed": True} | options)

    return read


def lines(form, pairs=RING):
    return "".join(form.format(*pair, n=n) + "\n" for n, pair in enumerate(pairs, start=1))


@pytest.mark.parametrize(
    "text",
    [
        "1 2\n2 007\n",
        "# a, b\n% c\n\n 1\t2 \n2   007 # last\n",
        "1,2 # first\n#1,5\n#my,note\n2,007\n",
        "\ufeffSource,Target\r\n1, 2\r\n,\r\n2,007",
        "Exported 2024\n\nfrom;to;kind\n1;2;a\n2;007;b\n",
        "My graph\nperson,friend\n1,2\n2,007\n",
        "Links from page to page\n1 2\n2 007\n",
        ",target,source\n0,2,1\n1,007,2\n",
        '"1"|"2"\n"2"|"007"\n',
        "1 2 {}\n2 007 {}\n",
        "1\t2\n1\t2\n2 007\n",
        "# Nodes: 3 Edges: 2\n# FromNodeId\tToNodeId\n1\t2\n2\t007\n",
        "# dst src sign\n2 1 -1\n007 2 1\n",
        ",1,2,\n,2,007,\n",
        *(f"{header}\n1,2\n2,007\n" for header in ("u,v", "node1,node2", "txId1,txId2", "a,b")),
    ],
)
def test_edge_lists_as_people_have_them(read, text):
    for name in ("edges.txt", "edges.txt.gz"):
        assert read(text, name) == {("1", "2"): None, ("2", "007"): None}


@pytest.mark.parametrize(
    "text",
    [
        FRAME.to_csv(),
        FRAME.set_axis(["user", "friend"], axis=1).to_csv(sep="\t"),
        FRAME.set_axis(["boss", "worker"], axis=1).to_csv(index_label="id"),
        "Unnamed: 0,gene_a,gene_b\n" + lines("{n}0,{},{}"),
        "X,V1,V2\n" + lines("{n},{},{}"),
        '"","V1","V2"\n' + lines('"{n}",{},{}'),
        '"from" "to"\n' + lines('"{n}" {} {}'),
        '"V1" "V2"\n' + lines('"{n}" {} {}'),
        lines("{} {} 108204096{n}"),
    ],
)
def test_row_numbers_and_times_are_no_ids_or_weights(read, text):
    assert read(text) == {(str(u), str(v)): None for u, v in RING}


@pytest.mark.parametrize("separator", " ,\t")
def test_a_list_may_start_with_nodes_0_and_1(read, separator):
    for graph in (nx.path_graph(3), nx.cycle_graph(5), nx.star_graph(4), nx.path_graph(2)):
        assert len(read(lines(f"{{}}{separator}{{}}", graph.edges))) == len(graph.edges)


@pytest.mark.parametrize(
    ("text", "pairs"),
    [
        ("New York\tNA\nNA\tZoë\n", [("New York", "NA"), ("NA", "Zoë")]),
        ('"Doe, J",C#\nC#,b\n', [("Doe, J", "C#"), ("C#", "b")]),
        ("u v\nv w\n", [("u", "v"), ("v", "w")]),
        ("a,b\nstart,end\nb,c\n", [("a", "b"), ("start", "end"), ("b", "c")]),
        ("a,#b\n#b,c\n#note\n", [("a", "#b"), ("#b", "c")]),
        ("source,target\n#x,a\n%y,b\na,b\n", [("#x", "a"), ("%y", "b"), ("a", "b")]),
        ("#x,#y\n#y,#x\n", [("#x", "#y"), ("#y", "#x")]),
        ("#my graph\na b\nb c\n", [("a", "b"), ("b", "c")]),
        ("Bay # 1,Bay # 2\nBay # 2,Bay # 3\n", [("Bay # 1", "Bay # 2"), ("Bay # 2", "Bay # 3")]),
        (",who,whom\n0,ann,bob\n1,bob,cy\n", [("ann", "bob"), ("bob", "cy")]),
        ("Zoë,a\na,Zoe\u0308\n", [("Zoë", "a"), ("a", "Zoë")]),
        ("% bip\n% 2 1 2\n1 1\n1 2\n", [("left:1", "right:1"), ("left:1", "right:2")]),
        (
            "% bip\nuser,film,stars\n1,1,5\n1,2,3\n2,1,1\n",
            [("user:1", "film:1"), ("user:1", "film:2"), ("user:2", "film:1")],
        ),
    ],
)
def test_ids_stay_as_written(read, text, pairs):
    assert read(text) == dict.fromkeys(pairs)


@pytest.mark.parametrize(
    "text",
    [
        "a b 0.5\nb c 1\n",
        "a b 0,5\nb c 1,0\n",
        "src,dst,edge_weight\na,b,0.5\nb,c,1\n",
        "Weight;from;to\n0,5;a;b\n1;b;c\n",
        "one,other,weight\na,b,0.5\nb,c,1\n",
        "a b {'kind': 'x, y', 'weight': np.float64(0.5)}\nb c {}\n",
        "% sym posweighted\na b 0.5 1082040961\nb c 1 1082040999\n",
    ],
)
def test_weights_are_read(read, text):
    assert read(text) == {("a", "b"): 0.5, ("b", "c"): 1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no edges"),
        ("# nothing\nsource,target\n", "no edges"),
        ("1 2\n3\n2 3\n", "row 2.*two node ids"),
        (",2\n2,3\n3,4\n", "row 1.*two node ids"),
        ("1,2\n2,\n3,4\n", "row 2.*two node ids"),
        ("a b\nNew York b\n", "cannot tell which"),
        ("1 2 3 4\n2 3\n", "row 1.*beyond the table"),
        ("1\0 2", "not UTF-8"),
        (FRAME.to_csv(index=False), "row 1.*'0,1' could be .* pandas"),
        ((FRAME - 19).to_csv(index=False), "row 1.*'0,1' could be .* pandas"),
        ("nr,a,b\n" + lines("{n},{},{}"), "could be row numbers"),
        (FRAME.to_csv(header=False), "could be row numbers"),
        ("6 7\n" + lines("{} {}"), "numbers of nodes and edges"),
        ("6 7\n" + lines("{} {} 0.5"), "cannot tell"),
        ("6 6 7\n" + lines("{} {} 0.5"), "numbers of nodes and edges"),
        (FRAME.T.to_csv(index=False, header=False), "an edge_index"),
        (FRAME.T.to_csv(), "an edge_index"),
        ("0 1 2\n1 2 0\n", "an edge_index"),
        (pd.DataFrame(MATRIX).to_csv(index=False, header=False), "an adjacency matrix"),
        (pd.DataFrame(MATRIX).to_csv(), "an adjacency matrix"),
        ("0 1 1\n1 0 1\n1 1 0\n", "an adjacency matrix"),
        ("#DIV/0!,1\n1,2\n2,3\n", "--drop-bad-rows"),
        ("source,target\n1,2\n#N/A,3\n", "--drop-bad-rows"),
        ("person,friend\nann,bob\nbob,cy\n", "could be a header"),
        ("Ann,bob\nbob,ann\n", "'ann' and 'Ann' could be one node or two"),
        ("1,2.0\n2,1.0\n1,3.0\n", "could be one node or two"),
        ("1,100000\n1e+05,1\n", "could be one node or two"),
        (lines("{},{}") + "21,inf\n20,24\n", "stands among numbers"),
        ("a,b\nb,a # back\n", "could be one node or two"),
        ("a,b\nb,c\n#a,c\n", "'#a' could start a comment"),
        (lines("{},{}") + "20,NA\n21,24\n", "'NA' stands among numbers"),
        (lines("{} {}") + "Total 7\n", "'Total' stands among numbers"),
        ("from,to\na,b\nfrom,to\nb,c\n", "row 3.*the header is repeated"),
        ("userId,movieId,rating\n1,1,4.0\n1,3,4.5\n2,1,3.0\n2,5,1\n", "one node or two.*--sides 2"),
        ("year,author,paper\n2020,a,b\n2021,b,c\n", "cannot tell which columns"),
        ("a b -1\nb c 1\n", "negative.*--ignore-columns 3"),
    ],
)
def test_unclear_edge_lists_are_refused(read, text, message):
    with pytest.raises(glt.GltError, match=message):
        read(text)


def test_the_cures_work(read, tmp_path):
    assert read("a b -1\nb c 1\n", ignore_columns="3") == {("a", "b"): None, ("b", "c"): None}
    (tmp_path / "people").write_text("id\nann\nAnn\nbob c\n")
    assert len(read("Ann,bob c\nbob c,ann\n", nodes=tmp_path / "people")) == 2


@pytest.mark.parametrize("field", ["real", "pattern", "dense", "npz"])
def test_matrices(tmp_path, field):
    path = tmp_path / ("g.npz" if field == "npz" else "g.mtx")
    weighted, first = field != "pattern", int(field != "npz")
    matrix = scipy.sparse.coo_array(np.pad(MATRIX * 2.5, (0, 1)))
    if field == "npz":
        scipy.sparse.save_npz(path, matrix.tocsc())
    else:
        content = matrix.toarray() if field == "dense" else matrix
        scipy.io.mmwrite(path, content, field="real" if weighted else field)
    arcs = [(str(u + first), str(v + first)) for u, v in np.argwhere(MATRIX)]
    assert edges_in(path, directed=True) == dict.fromkeys(arcs, 2.5 if weighted else None)
    assert load_graph(path)[0].num_nodes == 7


def test_a_matrix_that_is_not_square_has_two_sides(read):
    text = "%%MatrixMarket matrix coordinate real general\n1 2 2\n1 1 1\n1 2 -1\n"
    with pytest.raises(glt.GltError, match=r"entry 2.*negative"):
        read(text, "g.mtx.gz")
    found = read(text, "g.mtx.gz", ignore_columns="weight")
    assert set(found) == {("row:1", "column:1"), ("row:1", "column:2")}


@pytest.mark.parametrize("name", ["g.mtx", "g.mtx.gz", "g.gml", "g.graphml", "g.npz"])
def test_a_damaged_file_is_named(read, name):
    with pytest.raises(glt.GltError, match=name):
        read("graph [ <x", name)


def test_the_npz_of_shchur_et_al(tmp_path):
    arrays = {"labels": np.arange(6) % 2, "class_names": np.array([{"a": 1}, None])}
    for prefix, dense in (("adj", np.triu(MATRIX)), ("attr", np.eye(6) / 2)):
        matrix = scipy.sparse.csr_array(dense)
        parts = ("data", "indices", "indptr", "shape")
        arrays |= {f"{prefix}_{part}": getattr(matrix, part) for part in parts}
    np.savez(tmp_path / "g.npz", **arrays, idx_train=[0, 1], idx_val=[2, 3], idx_test=[4, 5])
    data = load_dataset(tmp_path / "g.npz").split(0)
    assert data.edge_index.T.tolist() == np.argwhere(MATRIX).tolist()
    assert data.x.equal(torch.eye(6) / 2) and data.y.tolist() == [0, 1] * 3
    assert data.val_mask.nonzero().flatten().tolist() == [2, 3]
    np.savez(tmp_path / "g.npz", **arrays | {"attr_indices": np.arange(6) + 9})
    with pytest.raises(glt.GltError, match="as a sparse matrix"):
        load_dataset(tmp_path / "g.npz")


@pytest.mark.parametrize("suffix", ["graphml", "gml"])
def test_markup_is_read_as_tables_are(tmp_path, suffix):
    graph, path = nx.Graph(RING), tmp_path / f"g.{suffix}"
    write = getattr(nx, f"write_{suffix}")
    write(graph, path)
    assert set(edges_in(path)) == {(str(u), str(v)) for u, v in graph.to_directed().edges}
    with pytest.raises(glt.GltError, match="--nodes"):
        load_dataset(path)

    for n, node in enumerate(graph):
        part = ("train", "val", "test")[n // 2]
        graph.add_node(node, club="ab"[n % 2], size=n / 2, rich=n > 2, stage=part)
    graph.edges[20, 21]["weight"] = 3.0
    write(graph, path)
    dataset = load_dataset(path, label_column="club")
    assert (dataset.feature_names, dataset.class_names) == (["size", "rich"], ["a", "b"])
    assert dataset.data.x.tolist() == [[n / 2, n > 2] for n in range(6)]
    assert dataset.split(0).test_mask.tolist() == [False] * 4 + [True] * 2
    assert (edges_in(path)["21", "20"], edges_in(path)["21", "22"]) == (3, 1)

    graph.graph["train_ids"] = "20 21"
    write(graph, path)
    with pytest.raises(glt.GltError, match="train_ids looks like a split"):
        load_dataset(path, label_column="club")


@pytest.mark.parametrize("directed", [False, True])
def test_rewire_writes_weights_that_read_back(read, tmp_path, directed):
    rows = lines('"#{}","{} # x",0.{n}') + lines('"{0} # x","#{0}",1e-9', RING[:6])
    before = read("source,target,weight\n" + rows, directed=directed)
    command = ["rewire", str(tmp_path / "edges.txt"), "--method", "proxy-add", "--edges", "1"]
    assert main([*command, "--out", str(tmp_path / "out.csv"), *["--directed"] * directed]) == 0
    after = edges_in(tmp_path / "out.csv", directed=directed)
    assert [after.pop(arc) for arc in after.keys() - before.keys()] == [1, 1]
    assert after == before


@pytest.mark.parametrize("one_weight_an_edge", [True, False])
def test_a_tickets_edges_keep_their_weights(tmp_path, one_weight_an_edge):
    arcs = torch.tensor([*np.argwhere(MATRIX).tolist(), [2, 2]]).T
    weights = (arcs.sum(0) if one_weight_an_edge else arcs[0]) / 7 + 1
    data = Data(x=torch.eye(6), edge_index=arcs, edge_weight=weights, y=torch.arange(6) % 2)
    options = {"rounds": 1, "edge_rate": 0.3, "epochs": 2, "hidden": 4, "progress": False}
    ticket = glt.search(data, pruner="random", **options).ticket(round=1)
    ticket.export(tmp_path / "kept.csv")
    kept = zip(ticket.edge_index.T.tolist(), ticket.data().edge_weight.tolist(), strict=True)
    found = edges_in(tmp_path / "kept.csv", directed=not one_weight_an_edge)
    assert found == {(str(u), str(v)): weight for (u, v), weight in kept}


def test_pandas_header_above_ids_that_count_from_0_is_no_edge(read):
    with pytest.raises(glt.GltError, match="pandas"):
        read("0,1\n0,3\n0,5\n1,4\n1,5\n2,4\n2,5\n")
