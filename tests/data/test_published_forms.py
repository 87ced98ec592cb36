"""One graph in the forms in which people publish theirs. A refusal's cure must give that graph."""

import json
import re
import shlex
import sys
import zipfile

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.io
import torch

import glt
from glt.cli.main import main
from glt.data import tensors
from glt.data.sources import load_dataset, load_graph
from glt.tasks.choice import describe, task_for

RANDOM = np.random.RandomState(0)
GRAPH = nx.connected_watts_strogatz_graph(40, 6, 0.3, seed=0)
PAIRS = RANDOM.permutation(np.array(GRAPH.edges))
X, Y = RANDOM.randn(40, 2).round(4), np.arange(40) % 3
EDGES = pd.DataFrame(PAIRS, columns=["source", "target"])
NODES = pd.DataFrame({"id": range(40), "label": np.array(["ash", "elm", "oak"])[Y]})
NODES[["a", "b"]] = X
TIMES = 1_600_000_000 + 86_400 * np.arange(len(PAIRS))
MATRIX = pd.DataFrame(nx.to_numpy_array(GRAPH, dtype=int))


def csv(frame, **options):
    return frame.to_csv(**{"index": False} | options)


def bare(frame, **options):
    return csv(frame, header=False, **options)


def first_line(dataset):
    return describe(task_for(dataset, 0))


def following(cures, load, *arguments, **options):
    """Each refusal must offer the next of the `cures`, which is then added."""
    for cure in cures:
        with pytest.raises(glt.GltError, match=re.escape(cure) + r"(?![\w,]\w)"):
            load(*arguments, **options)
        flag, *value = shlex.split(cure)
        value = value[0] if value else True
        options[flag[2:].replace("-", "_")] = int(value) if flag == "--sides" else value
    return load(*arguments, **options)


def pairs_of(arcs, ids):
    return {frozenset(int(ids[end]) if ids else end for end in arc) for arc in arcs.T.tolist()}


def check_is_the_graph(dataset, x=X):
    order = np.argsort([int(text) for text in dataset.node_ids or range(40)])
    assert pairs_of(dataset.data.edge_index, dataset.node_ids) == {*map(frozenset, GRAPH.edges)}
    assert dataset.data.y[order].tolist() == Y.tolist()
    assert np.allclose(dataset.data.x.to_dense()[order], x)


RELATION = np.array(["_feeds", "_shades"])[PAIRS.sum(1) % 2]
TRIPLES = EDGES.assign(relation=RELATION)[["source", "relation", "target"]]
EDGE_FORMS = {
    "triples": (bare(TRIPLES, sep="\t"), "--edge-columns 1,3"),
    "numbered triples": (bare(TRIPLES.assign(relation=PAIRS.sum(1) % 2)), "--edge-columns 1,3"),
    "named triples": (csv(TRIPLES.set_axis(["s", "p", "o"], axis=1)), "--edge-columns s,o"),
    "row numbers": (bare(EDGES, index=True), "--edge-columns 2,3"),
    "who and whom": (csv(EDGES.set_axis(["who", "whom"], axis=1), index=True), "--sides 1"),
    "pandas' header": (csv(pd.DataFrame(PAIRS[PAIRS.sum(1) > 1])) + "0,1\n",),
    "sizes": (f"40 {len(PAIRS)}\n" + bare(EDGES, sep=" "), "--header yes"),
    "spaces and a tab": (bare(EDGES, sep=" ").replace("\n", "\t1600000000\n"),),
    "edge_index": (bare(EDGES.T), "--edge-layout rows"),
    "matrix": (bare(MATRIX), "--edge-layout matrix"),
    "named matrix": (csv(MATRIX[::-1], index=True), "--edge-layout matrix"),
    "floats": (csv(EDGES.astype({"target": float})), "--spelling loose"),
    "a total": (bare(EDGES) + "Total,120\n", "--drop-bad-rows"),
    "two files in one": (csv(EDGES[:9]) + csv(EDGES[9:]), "--drop-bad-rows"),
    "half an edge": (csv(EDGES) + "3,\n", "--drop-bad-rows"),
    "a long row": (csv(EDGES) + "3,4,5\n", "--drop-bad-rows"),
    "signs": (csv(EDGES.assign(weight=PAIRS[:, 0] - 9)), "--ignore-columns weight"),
}


@pytest.mark.parametrize("form", EDGE_FORMS)
def test_the_cure_for_an_edge_table_gives_the_graph(tmp_path, form):
    text, *cures = EDGE_FORMS[form]
    (tmp_path / "edges.txt").write_text(text)
    data, ids = following(cures, load_graph, tmp_path / "edges.txt")
    ids = [float(text) for text in ids]
    assert pairs_of(data.edge_index, ids) == {*map(frozenset, GRAPH.edges)}
    assert (data.num_nodes, data.edge_weight) == (40, None)


SERIAL = 5 * 10**12 + RANDOM.permutation(10**5)[:40] * 7919
SHUFFLED = NODES.sample(frac=1, random_state=0)
VECTORS = NODES[["id", "label"]].assign(feat=[f"{a},{b}" for a, b in X])
NODE_FORMS = {
    "no ids": (csv(NODES.drop(columns="id")),),
    "ids under any name": (csv(SHUFFLED.rename(columns={"id": "tree"})),),
    "ids last": (csv(SHUFFLED.assign(tree=SHUFFLED.id).drop(columns="id")), "--id-column tree"),
    "other ids": (csv(NODES.assign(id=SERIAL, new_id=NODES.id)), "--id-column new_id"),
    "no header": (bare(SHUFFLED[["id", "a", "b", "label"]], sep="\t"), "--label-column 4"),
    "vectors": (csv(VECTORS),),
    "numpy's vectors": (csv(VECTORS.assign(feat=list(X))),),
    "a serial": (csv(NODES.assign(registry=SERIAL)), "--ignore-columns registry"),
    "a rank": (csv(NODES.assign(n=RANDOM.permutation(40) + 100)), "--ignore-columns n"),
    "long notes": (csv(NODES.assign(notes=[f"in\n# May {n}" for n in range(40)])),)
    + ("--ignore-columns notes",),
    "a drawing": (csv(NODES.assign(X=X[:, 0], Y=X[:, 1], Size=10, Color="#ff0000")),),
    "cp1252": (csv(NODES.replace("ash", "aç")).encode("cp1252"), "--encoding cp1252"),
    "a repeated row": (csv(NODES) + bare(NODES[:1]), "--drop-bad-rows"),
    "letter case": (csv(NODES).replace("3,ash", "3,Ash"), "--spelling loose"),
    "two labels": (csv(NODES.assign(Label="x")), "--ignore-columns 5"),
}


@pytest.mark.parametrize("form", NODE_FORMS)
def test_the_cure_for_a_node_table_gives_the_graph(tmp_path, form):
    text, *cures = NODE_FORMS[form]
    (tmp_path / "nodes.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    EDGES.to_csv(tmp_path / "edges.csv", index=False)
    check_is_the_graph(following(cures, load_dataset, tmp_path, features="raw"))


def test_doubts_have_the_other_cure_too():
    def load(edges, nodes, **options):
        return load_dataset(edges, nodes=nodes, features="raw", **options)

    dangling = pd.concat([EDGES, pd.DataFrame({"source": [3], "target": [404]})])
    check_is_the_graph(dataset := following(["--drop-bad-rows"], load, dangling, NODES))
    assert "1 bad row" in first_line(dataset)
    kept = following(["--keep-columns n"], load, EDGES, NODES.assign(n=SERIAL))
    assert kept.feature_names == ["a", "b", "n"]
    grouped = NODES.assign(a=[f"{1000 * n + 0.5:,}" for n in range(40)])
    found = following(["--decimal point"], load, EDGES, grouped).data.x[:, 0]
    assert found.tolist() == [1000 * n + 0.5 for n in range(40)]
    cased = NODES.assign(label=np.array(["ash", "Ash", "oak"])[Y])
    assert len(following(["--spelling exact"], load, EDGES, cased).class_names) == 3
    inner = EDGES[~EDGES.isin([0]).any(axis=1)]
    check = following(["--id-column from-0"], load, inner, NODES.drop(columns="id"))
    assert pairs_of(check.data.edge_index, check.node_ids) < {*map(frozenset, GRAPH.edges)}


def write_markup(suffix):
    def write(folder):
        graph = nx.Graph(GRAPH)
        for node, row in NODES.drop(columns="id").iterrows():
            graph.add_node(node, kind=row.label, a=row.a, b=row.b)
        getattr(nx, f"write_{suffix}")(graph, path := folder / f"g.{suffix}")
        if suffix == "gml":
            path.write_text(path.read_text()[:-2] + "edge [ source 0 target 1 ]\n" * 2 + "]")
        return path, {"label_column": "kind"}

    return write


def write_mat(folder):
    variables = {"Network": scipy.sparse.csc_array(MATRIX), "Attributes": X, "Label": Y + 1.0}
    scipy.io.savemat(folder / "g.mat", variables, oned_as="column")
    return folder / "g.mat", {}


def write_parquet(folder):
    EDGES.to_parquet(folder / "edges.parquet")
    VECTORS.assign(feat=list(X)).set_index("id")[::-1].to_parquet(folder / "nodes.parquet")
    return folder, {}


def write_workbook(folder):
    with pd.ExcelWriter(folder / "g.xlsx") as book:
        pd.DataFrame([["My grove"]]).to_excel(book, sheet_name="Nodes", index=False, header=False)
        NODES.to_excel(book, sheet_name="Nodes", index=False, startrow=2, startcol=1)
        EDGES.to_excel(book, sheet_name="Edges")
    return folder / "g.xlsx", {}


def write_zip(folder):
    with zipfile.ZipFile(path := folder / "g.zip", "w") as archive:
        for name, text in {"g/ties.csv": csv(EDGES), "g/trees.csv": csv(NODES)}.items():
            archive.writestr(name, text)
    return path / "g/ties.csv", {"nodes": path / "g/trees.csv"}


def write_three_tables(folder):
    (folder / "wires.csv").write_text(csv(EDGES.set_axis(["acct1", "acct2"], axis=1)))
    (folder / "measures.csv").write_text(bare(SHUFFLED[["id", "a", "b"]]))
    verdicts = NODES[["id", "label"]].set_axis(["acct", "class"], axis=1)
    return folder / "wires.csv", {"nodes": [folder / "measures.csv", verdicts]}


FORMATS = {suffix: write_markup(suffix) for suffix in ("gexf", "gml")}
FORMATS |= {f.__name__: f for f in (write_parquet, write_workbook, write_zip, write_three_tables)}
FORMATS["frames"] = lambda _: (EDGES, {"nodes": SHUFFLED.drop(columns="id")})


@pytest.mark.parametrize("form", FORMATS)
def test_every_format_gives_the_graph(tmp_path, form):
    source, options = FORMATS[form](tmp_path)
    check_is_the_graph(load_dataset(source, **options))


def test_a_matlab_file(tmp_path):
    dataset = load_dataset(write_mat(tmp_path)[0])
    assert pairs_of(dataset.data.edge_index, None) == {*map(frozenset, GRAPH.edges)}
    assert (dataset.data.y.tolist(), dataset.class_names) == (Y.tolist(), ["1", "2", "3"])
    assert np.allclose(dataset.data.x, X)


def test_json_lists_are_the_features_that_a_node_has(tmp_path):
    lists = {str(n): [n % 5, 5 + n % 2, 7][: 1 + n % 3] for n in range(40)}
    (tmp_path / "features.json").write_text(json.dumps(lists))
    expected = [[place in each for place in range(8)] for each in lists.values()]
    nodes = [SHUFFLED[["id", "label"]], tmp_path / "features.json"]
    check_is_the_graph(load_dataset(EDGES, nodes=nodes), expected)


def test_a_missing_reader_names_its_install_command(tmp_path, monkeypatch):
    for write, module, extra in (
        (write_parquet, "pyarrow.parquet", "parquet"),
        (write_workbook, "openpyxl", "excel"),
    ):
        path = write(tmp_path)[0]
        monkeypatch.setitem(sys.modules, module, None)
        with pytest.raises(glt.GltError, match=rf"pip install 'graph-lottery\[{extra}\]'"):
            load_dataset(path)


@pytest.mark.parametrize("write", [write_zip, write_workbook])
def test_what_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch, write):
    path, options = write(tmp_path)
    monkeypatch.setitem(tensors.LIMITS, "bytes", 1000)
    monkeypatch.delattr(zipfile.ZipFile, "open")  # so nothing can be unpacked first
    with pytest.raises(glt.GltError, match="bytes is past the limit"):
        load_dataset(path, **options)


def test_empty_cells_are_filled_from_the_training_rows_alone():
    parts = np.array(["train", "train", "val", "test"])[np.arange(40) % 4]
    a = np.where(parts == "train", X[:, 0], 1000)
    a[[0, 3]] = np.nan
    dataset = load_dataset(EDGES, nodes=NODES.assign(a=a, split=parts), features="raw")
    assert dataset.data.x[[0, 3], 0].tolist() == pytest.approx(
        [np.nanmean(a[parts == "train"])] * 2
    )
    assert "2 features (a, b)" in first_line(dataset) and "2 empty cells" in first_line(dataset)


def test_a_drawing_is_no_feature(tmp_path):
    graph = nx.Graph(GRAPH)
    for node, (x, y) in nx.spring_layout(GRAPH, seed=0).items():
        graph.add_node(node, size=10.0, r=0, g=0, b=0, x=x, y=y, Degree=GRAPH.degree[node])
    nx.write_graphml(graph, path := tmp_path / "g.graphml")
    dataset = load_dataset(path, task="links")
    assert dataset.featureless and "--keep-columns size,r,g,b,x,y,Degree" in first_line(dataset)
    assert load_dataset(path, task="links", keep_columns="x,y").feature_names == ["x", "y"]


RATED = pd.DataFrame(
    [(u, f, 1 + u * f % 5) for u in range(1, 9) for f in range(1, 21) if (u + f) % 3],
    columns=["readerId", "bookId", "stars"],
)


@pytest.mark.parametrize("text", [csv(RATED), bare(RATED.assign(t=TIMES[: len(RATED)]), sep="\t")])
def test_ratings_have_two_sides(tmp_path, text):
    (tmp_path / "scores.data").write_text(text)
    dataset = following(["--sides 2"], load_dataset, tmp_path / "scores.data", task="links")
    assert f"28 nodes, {len(RATED)} " in first_line(dataset)
    assert dataset.data.node_type.bincount().tolist() == [8, 20]


def test_a_table_may_describe_one_side():
    books = pd.DataFrame({"bookId": range(1, 21), "thick": np.arange(20) % 2})
    dataset = load_dataset(RATED, nodes=books, sides=2, task="links")
    thick = dict(zip(dataset.node_ids, dataset.data.x[:, 0].tolist(), strict=True))
    assert (thick["bookId:1"], thick["bookId:2"], thick["readerId:1"]) == (0, 1, 0.5)


DAYS = pd.to_datetime(TIMES, unit="s")
FIRSTS = pd.to_datetime([f"{2000 + n // 12}-{1 + n % 12}-{1 + n % 2}" for n in range(len(PAIRS))])
TIMED = {
    "no header": (bare(EDGES.assign(t=TIMES)[::-1], sep=" "),),
    "dates": (csv(EDGES.assign(created_at=DAYS)[::-1]),),
    "day first": (csv(EDGES.assign(date=DAYS.strftime("%d/%m/%Y"))),),
    "either first": (csv(EDGES.assign(date=FIRSTS.strftime("%d/%m/%Y"))),)
    + ("--time-column 'date:%d/%m/%Y'",),
    "steps": (csv(EDGES.assign(time_step=range(len(PAIRS)))), "--time-column time_step"),
    "repeats": (csv(pd.concat([EDGES.assign(time=TIMES), EDGES.assign(time=TIMES + 10**8)])),),
}


@pytest.mark.parametrize("form", TIMED)
def test_links_with_times_train_on_the_past(tmp_path, form):
    text, *cures = TIMED[form]
    (tmp_path / "calls.txt").write_text(text)
    dataset = following(cures, load_dataset, tmp_path / "calls.txt", task="links")
    data, ids = dataset.split(0), dataset.node_ids
    expected = [{*map(frozenset, part.tolist())} for part in np.split(PAIRS, [102, 108])]
    for key, part in zip(("train_mask", "val_mask", "test_mask"), expected, strict=True):
        assert pairs_of(data.edge_label_index[:, data[key] & (data.y[:, 0] == 1)], ids) == part
    assert pairs_of(data.edge_index, ids) == expected[0]
    assert "120 edges" in first_line(dataset) and "split by time" in first_line(dataset)


def test_rows_that_are_marked_as_no_links_are_asked_about():
    marked = pd.concat([EDGES.assign(label=1), pd.DataFrame({"source": [0], "target": [99]})])
    dataset = following(["--drop-bad-rows"], load_dataset, marked.fillna(0), task="links")
    assert "40 nodes, 120 edges" in first_line(dataset)


def test_many_graphs_from_tables_and_from_tus_folder(tmp_path):
    sizes = 4 + np.arange(12) % 3
    rings = [(g, n, (n + 1) % size) for g, size in enumerate(sizes) for n in range(size)]
    edges = pd.DataFrame(rings, columns=["graph_id", "src_id", "dst_id"])
    nodes = edges[["graph_id", "src_id"]].set_axis(["graph_id", "node_id"], axis=1)
    graphs = pd.DataFrame({"graph_id": range(12), "label": np.arange(12) % 2})
    nodes = nodes.assign(mass=nodes.index / 64).sort_values("node_id", kind="stable")
    for name, table in {"edges": edges, "nodes": nodes, "graphs": graphs[::-1]}.items():
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    (tu := tmp_path / "tu").mkdir()
    pairs = edges[["src_id", "dst_id"]].to_numpy() + (sizes.cumsum() - sizes)[edges.graph_id, None]
    parts = {"A": np.r_[pairs, pairs[:, ::-1]] + 1, "graph_indicator": edges.graph_id + 1}
    for name, part in (
        parts | {"graph_labels": graphs.label, "node_attributes": edges.index / 64}
    ).items():
        np.savetxt(tu / f"R_{name}.txt", part, "%g", ", ")
    ours, theirs = (load_dataset(path) for path in (tmp_path, tu))
    assert ours.level == "graph" and ours.data.y.tolist() == [0, 1] * 6
    assert all(torch.equal(ours.data[k], theirs.data[k]) for k in ("x", "edge_index", "batch", "y"))


def test_frames_and_several_tables_are_searched_and_resumed(tmp_path, capsys):
    options = {"model": "gcn", "rounds": 0, "epochs": 2, "hidden": 4, "progress": False}
    run = glt.search(EDGES, nodes=NODES, out=tmp_path / "run", **options)
    assert run.config["nodes"] == "DataFrame" and run.ticket(round=0).feature_names == ["a", "b"]
    command = ["search", tmp_path / "data.csv", "--out", tmp_path / "run"]
    EDGES.to_csv(command[1])
    for name, columns in {"one": ["id", "a", "label"], "two": ["id", "b"]}.items():
        NODES[columns].to_csv(tmp_path / name, index=False)
        command += ["--nodes", tmp_path / name]
    assert main([*map(str, command), "--rounds=1", "--epochs=2", "--hidden=4"]) == 0
    assert "2 features (a, b)" in capsys.readouterr().out


def test_real_files_by_path(data_root):
    by_path, by_name = load_dataset(data_root / "MUTAG/raw"), load_dataset("MUTAG")
    assert by_path.fingerprint == by_name.fingerprint
    blogs = first_line(load_dataset(data_root / "mat/BlogCatalog.mat", features="raw"))
    assert "6 classes" in blogs and "5,196 nodes, 171,743 edges, 8,189 features" in blogs
    films = following(
        ["--sides 2"], load_dataset, data_root / "movielens/ratings.csv", task="links"
    )
    assert "10,334 nodes, 100,836 edges" in first_line(films)


def test_two_sides_are_asked_about_beside_a_table_of_one(tmp_path):
    books = pd.DataFrame({"bookId": range(1, 21), "thick": np.arange(20) % 2})
    turned = RATED[RATED.columns[::-1]]
    assert (
        following(["--sides 2"], load_dataset, turned, nodes=books, task="links").data.x.size(0)
        == 28
    )
    (tmp_path / "ratings.dat").write_text(bare(RATED).replace(",", "::"))
    cures, nodes = ["--sides 2", "--id-column right"], books.set_axis([0, 1], axis=1)
    found = following(cures, load_dataset, tmp_path / "ratings.dat", nodes=nodes, task="links")
    assert found.data.x.size(0) == 28


def test_frames_as_numpy_and_networkx_give_them():
    check_is_the_graph(load_dataset(EDGES, nodes=pd.DataFrame(X).assign(label=NODES.label)))
    assert load_graph(nx.to_pandas_edgelist(nx.grid_2d_graph(4, 4)))[0].num_nodes == 16


def test_what_would_shift_or_leak_is_not_read_in_silence(tmp_path):
    (tmp_path / "labels.csv").write_text(csv(NODES[["label"]]).replace("\nelm", "\n", 1))
    with pytest.raises(glt.GltError, match="'1' is not an id"):  # rather than the next row's label
        load_dataset(EDGES, nodes=tmp_path / "labels.csv", id_column="from-0")
    with pytest.raises(glt.GltError, match="copy of the label"):
        load_dataset(EDGES, nodes=NODES.assign(c=[np.nan, *Y[1:]]))
    with pytest.raises(glt.GltError, match="different lengths"):
        load_dataset(EDGES, nodes=VECTORS.assign(feat=["0,1,1"] + ["0,1,0,1"] * 39))
    with pytest.raises(glt.GltError, match="--edge-columns p1,p2"):
        load_graph(EDGES.set_axis(["p1", "p2"], axis=1).assign(start=1990, end=1999))
