"""The exported files: their outputs against stock PyG's, and the steps that make them quick."""

import sys
from dataclasses import replace

import pytest
import torch
from support.graphs import small_graph
from support.typed_graphs import films
from torch.nn import Module, ModuleList
from torch.testing import assert_close
from torch_geometric import nn
from torch_geometric.utils import k_hop_subgraph

import glt
from glt.cli.main import main

DENSE = {"rounds": 0, "epochs": 2, "progress": False}
GRAPHS = [
    (data.x, data.edge_index)
    for data in (small_graph(40, 30, seed=1), small_graph(200, 900, seed=2))
] + [(torch.rand(1, 70), torch.zeros(2, 0, dtype=torch.long))]


class Mixed(Module):
    def __init__(self, *layers):
        super().__init__()
        self.layers = ModuleList(layers)

    def forward(self, x, edge_index):
        for layer in self.layers:
            x = layer(x, edge_index).tanh()
        return x


def exported(model, file, data=None):
    ticket = glt.search(data or small_graph(), model=model, **DENSE).ticket(round=0)
    return ticket, ticket.export(file, model=model)[0]


def test_a_program_sorts_each_graph_once_and_makes_no_row_for_an_arc(tmp_path):
    model = Mixed(
        *(nn.SAGEConv(70, 6), nn.GraphConv(6, 6, aggr="max"), nn.GCNConv(6, 6)),
        *(nn.GCNConv(6, 6), nn.GATConv(6, 3, heads=2, concat=False)),
    )
    ticket, file = exported(model, tmp_path / "model.pt2")
    program = torch.export.load(file)
    for x, arcs in GRAPHS:
        assert_close(program.module()(x, arcs), ticket.model(model)(x, arcs), atol=1e-5, rtol=0)
    steps = [(str(node.target), node.meta.get("val")) for node in program.graph.nodes]
    # As it is given, with GCN's self-loops, and with GAT's.
    assert sum("aten.sort" in name for name, _ in steps) == 3
    assert all(value.shape[1:].numel() <= 2 for name, value in steps if "index_select" in name)
    assert max(value[0].size(1) for name, value in steps if "embedding_bag" in name) == 6


def test_onnx_runtime_agrees_on_several_threads(tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    model = Mixed(nn.GCNConv(70, 6), nn.GraphConv(6, 6, aggr="max"), nn.SAGEConv(6, 3))
    ticket, file = exported(model, tmp_path / "model.onnx")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 4
    session = runtime.InferenceSession(file, options)
    for x, arcs in [*GRAPHS, (torch.rand(500, 70), torch.randint(500, (2, 100_000)))]:
        (found,) = session.run(None, {"x": x.numpy(), "edge_index": arcs.numpy()})
        assert_close(torch.from_numpy(found), ticket.model(model)(x, arcs), atol=1e-4, rtol=0)
    assert b"site-packages" not in file.read_bytes() and b"test_programs" not in file.read_bytes()


def test_without_the_extra_onnx_names_the_install_command(tmp_path, monkeypatch, capsys):
    glt.search(small_graph(), model="gcn", out=tmp_path, **DENSE)
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    assert main(["export", str(tmp_path), "--round", "0", "--out", str(tmp_path / "m.onnx")]) == 1
    assert "pip install 'graph-lottery[onnx]'" in capsys.readouterr().err


def test_a_model_that_takes_a_hetero_data_is_exported_with_dicts(tmp_path):
    class TakesData(Module):
        def __init__(self):
            super().__init__()
            self.conv = nn.HeteroConv({r: nn.SAGEConv(-1, 3) for r in films().edge_types})

        def forward(self, data):
            return self.conv(data.x_dict, data.edge_index_dict)["film"]

    ticket, file = exported(TakesData(), tmp_path / "model.pt2", films())
    data = ticket.data()
    arcs = {"__".join(relation): pairs for relation, pairs in data.edge_index_dict.items()}
    found = torch.export.load(file).module()(data.x_dict, arcs)
    assert_close(found, ticket.model(TakesData())(data), atol=1e-5, rtol=0)


def test_a_stored_program_that_does_not_load_is_refused_with_a_cure(tmp_path):
    model = Mixed(nn.GCNConv(70, 3))
    ticket = glt.search(small_graph(), model=model, **DENSE).ticket(round=0)
    ticket = replace(ticket, _program=torch.zeros(99, dtype=torch.uint8))
    with pytest.raises(glt.GltError, match="cannot load the program.*--model my_file.py:Mixed"):
        ticket.export(tmp_path / "model.pt2")
    assert not (tmp_path / "model.pt2").exists() and ticket.export(
        tmp_path / "model.pt2", model=model
    )


@pytest.mark.filterwarnings("error:The result will")
@pytest.mark.exported
def test_a_compression_says_before_its_first_cut_that_there_will_be_no_program(tmp_path):
    class Branching(Mixed):
        def forward(self, x, edge_index):
            return super().forward(x if x.sum() > 0 else -x, edge_index)

    model = Branching(nn.GCNConv(70, 8), nn.GCNConv(8, 3))
    with pytest.raises(UserWarning, match="will have no .pt2"):
        glt.compress(small_graph(), model=model, out=tmp_path, progress=False)
    assert len(glt.load(tmp_path).rows()) == 1


def test_sparsify_does_not_cut_off_a_requests_target_in_silence(recwarn):
    data, rule = small_graph(), {"pruner": "degree", "weight_pruner": "none", "edge_rate": 0.6}
    ticket = glt.search(data, model="gcn", **DENSE | rule | {"rounds": 1}).ticket(round=1)
    ticket.sparsify(data)
    assert not [warning for warning in recwarn if "cut off" in str(warning.message)]
    with pytest.warns(match="Sparsify the whole graph once"):
        ticket.sparsify(data.subgraph(k_hop_subgraph(0, 1, data.edge_index)[0]))
