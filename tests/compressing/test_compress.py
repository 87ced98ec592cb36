"""A trained model in, and a smaller one out."""

import copy
import io
import pickle
import subprocess
import sys
import zipfile
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from support.graphs import same_ticket, small_graph
from support.small_graphs import small_graphs
from support.typed_graphs import films
from torch.testing import assert_close
from torch_geometric.data import Batch
from torch_geometric.nn import GAT, GCN, GraphSAGE, global_mean_pool

import glt
from glt.cli.main import main

QUICK = {"recovery_epochs": 15, "tolerance": 0.1, "progress": False}
SMALL = {"hidden": 16, "epochs": 25} | QUICK


def graph(nodes=300, seed=0):
    return small_graph(nodes, 3 * nodes, seed=seed)


def trained(model, data=None):
    data, optimizer = data or graph(), torch.optim.Adam(model.parameters(), lr=0.02)
    for _ in range(30):
        optimizer.zero_grad()
        outputs = model(data.x, data.edge_index)[data.train_mask]
        F.cross_entropy(outputs, data.y[data.train_mask]).backward()
        optimizer.step()
    return model.eval()


def accuracy(outputs, data):
    return (outputs.argmax(dim=1) == data.y)[data.test_mask].double().mean()


def size(model):
    return sum(weight.numel() for weight in model.parameters())


@pytest.mark.parametrize(
    "build",
    [
        lambda: GraphSAGE(70, 32, 3, 3, norm="layer_norm", norm_kwargs={"mode": "node"}),
        lambda: GAT(70, 32, 2, 3, heads=4),
    ],
)
@pytest.mark.exported
def test_a_trained_module_gets_smaller_and_runs_on_any_graph(build, tmp_path):
    torch.manual_seed(0)
    data, module, larger = graph(), trained(build()), graph(700, seed=1)
    before = copy.deepcopy(module.state_dict())
    glt.compress(data, model=module, out=tmp_path / "run", **QUICK)
    run = glt.load(tmp_path / "run")
    ticket, reference = run.ticket(), run.rows()[0]
    assert_close(module.state_dict(), before, atol=0, rtol=0)
    assert reference["test_score"] == accuracy(module(data.x, data.edge_index), data)
    assert ticket.result["val_score"] >= reference["val_score"] - 0.1

    small, masked = ticket.compact(module), ticket.model(module)
    assert type(small) is type(module) and 4 * size(small) == ticket.result["bytes"]
    assert size(small) <= size(module) / 2
    assert torch.equal(ticket.sparsify(data).edge_index, ticket.edge_index)
    assert accuracy(small(data.x, ticket.edge_index), data) == ticket.result["test_score"]

    assert main(["export", str(tmp_path / "run"), "--out", str(tmp_path / "model.pt2")]) == 0
    program = torch.export.load(tmp_path / "model.pt2")
    assert program.example_inputs is None
    arcs = ticket.sparsify(larger).edge_index
    assert arcs.size(1) / larger.num_edges == pytest.approx(
        1 - ticket.result["graph_sparsity"], abs=0.01
    )
    for form in (small, program.module(), pickle.loads(pickle.dumps(small)), copy.deepcopy(small)):
        assert_close(form(larger.x, arcs), masked(larger.x, arcs), atol=1e-4, rtol=0)
    with torch.inference_mode():
        assert_close(
            small(larger.x.to_sparse_csr(), arcs), masked(larger.x, arcs), atol=1e-4, rtol=0
        )


def test_a_compiled_module_is_compressed_and_its_compact_form_can_be_compiled():
    data, module = graph(), torch.compile(trained(GCN(70, 16, 2, 3)), backend="eager")
    ticket = glt.compress(data, model=module, **QUICK).ticket()
    small, expected = ticket.compact(module), ticket.model(module)(data.x, data.edge_index)
    for form in (small, torch.compile(small, backend="eager")):
        assert_close(form(data.x, data.edge_index), expected)


def test_the_compact_form_notices_a_graph_that_was_changed_in_place():
    ticket = glt.compress(graph(), **SMALL).ticket()
    small, data = ticket.compact(), graph(seed=2)
    small(data.x, data.edge_index)
    data.edge_index.numpy()[0, :200] = 7
    assert_close(small(data.x, data.edge_index), ticket.model()(data.x, data.edge_index))
    assert_close(small(data.x), ticket.model()(data.x, ticket.edge_index))


def test_the_program_needs_torch_alone_and_holds_no_feature(tmp_path):
    data = graph()
    data.x[:, 0] = 1234.5678 + torch.arange(300)  # which the model scales itself
    ticket = glt.compress(data, **SMALL).ticket()
    (file,) = ticket.export(tmp_path / "model.pt2")
    torch.save(
        (data.x, ticket.edge_index, ticket.model()(data.x, ticket.edge_index)), tmp_path / "t"
    )
    script = (
        "import sys, torch; sys.modules.update(glt=None, torch_geometric=None);"
        f"x, arcs, expected = torch.load({str(tmp_path / 't')!r});"
        f"assert torch.export.load({str(file)!r}).module()(x, arcs).allclose(expected, atol=1e-4)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    archive = zipfile.ZipFile(io.BytesIO(file.read_bytes()))
    content = b"".join(map(archive.read, archive.namelist()))
    assert data.x[5, :1].numpy().tobytes() not in content and b"site-packages" not in content


def test_held_out_nodes_play_no_part_in_a_round():
    def changed(data, split):
        data, nodes = data.clone(), data[split]
        data.x[nodes], data.y[nodes] = data.x[nodes].roll(3, 0), data.y[nodes].roll(3)
        data.y[nodes.nonzero()[:9]] = 0
        return data.edge_subgraph(~nodes[data.edge_index].all(dim=0))

    plain, other = (
        glt.compress(data, **SMALL) for data in (graph(), changed(graph(), "test_mask"))
    )
    assert_close(plain.ticket().trained_state, other.ticket().trained_state, atol=0, rtol=0)
    assert plain.ticket().result["test_score"] != other.ticket().result["test_score"]

    module = trained(GCN(70, 16, 2, 3)).requires_grad_(False)
    runs = (glt.compress(d, model=module, **QUICK) for d in (graph(), changed(graph(), "val_mask")))
    assert_close(*(run.ticket(round=1).trained_state for run in runs), atol=0, rtol=0)


@pytest.mark.parametrize("pruner", ["degree", "guided", "ugs"])
def test_an_inductive_search_never_sees_a_test_node(pruner, tmp_path):
    data, other = graph(), graph()
    other.x[data.test_mask] = other.x[data.test_mask].flip(0)
    options = {"inductive": True, "pruner": pruner, "edge_rate": 0.3, "epochs": 8, "hidden": 16}
    glt.search(data, rounds=1, out=tmp_path, **options)
    run = glt.search(data, rounds=2, controls=True, out=tmp_path, **options)
    ticket, twin = run.ticket(round=2), glt.search(other, rounds=2, **options).ticket(round=2)
    assert same_ticket(ticket, twin)
    assert accuracy(ticket.model()(data.x, ticket.edge_index), data) == ticket.result["test_score"]
    arrives = (data.val_mask | data.test_mask)[data.edge_index].any(dim=0)
    if pruner == "degree":
        assert ticket.result["graph_sparsity"] == pytest.approx(0.51, abs=0.01)
        assert torch.equal(ticket.sparsify(data).edge_index, ticket.edge_index)
    else:
        assert ticket.arc_mask[arrives].all() and not ticket.arc_mask.all()
        with pytest.raises(glt.GltError, match="no rule for a new graph"):
            ticket.sparsify(data)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (graph(), {"task": "links", "model": "sage"}),
        (
            graph().update({"y": 1e4 * graph().x[:, ::3].sum(dim=1) + 0.5}),
            {"model": "sage", "tolerance": 0.5},
        ),
        (small_graphs(count=80), {"model": "gin", "layers": 1, "batch_size": 16}),
        (films(), {"model": "sage", "tolerance": 0.3}),
    ],
    ids=["links", "regression", "graphs", "types"],
)
def test_every_task(data, options, tmp_path):
    run = glt.compress(data, **SMALL | options)
    ticket = run.ticket(round=1)
    assert ticket.result["units"] < run.rows()[0]["units"]
    given = ticket.data()
    names = ["x", "edge_index", "batch", "edge_weight"][: 4 if "batch" in given else 2]
    inputs = [given.collect(n) if hasattr(given, "edge_types") else given[n] for n in names]
    program = torch.export.load(ticket.export(tmp_path / "model.pt2")[0]).module()
    expected = ticket.model()(*inputs)
    assert_close(ticket.compact()(*inputs), expected, atol=1e-4, rtol=1e-4)
    if isinstance(inputs[1], dict):
        inputs[1] = {"__".join(relation): arcs for relation, arcs in inputs[1].items()}
    assert_close(program(*inputs), expected, atol=1e-4, rtol=1e-4)
    if isinstance(data, list):
        thinned = replace(ticket, result=ticket.result | {"graph_sparsity": 0.5})
        parts = thinned.sparsify(Batch.from_data_list(data)).to_data_list()
        assert all(own.validate() for own in parts)
        assert sum(own.num_edges for own in parts) == pytest.approx(given.num_edges / 2, abs=2)
    if isinstance(data, type(films())):
        last = run.ticket(round=len(run.rows()) - 1)
        assert_close(last.sparsify(data).edge_index_dict, last.edge_index)


def test_a_model_that_takes_data_is_exported_with_the_tensors_that_it_reads(tmp_path):
    class TakesData(GCN):
        def forward(self, data):
            return super().forward(data.x + data.pe, data.edge_index)

    data = graph().update({"pe": torch.zeros(300, 70), "pos": torch.ones(300, 2)})
    ticket = glt.search(data, model=TakesData(70, 8, 2, 3), rounds=0, epochs=2).ticket(round=0)
    (file,) = ticket.export(tmp_path / "model.pt2", model=TakesData(70, 8, 2, 3))
    outputs = torch.export.load(file).module()(data.x, data.edge_index, data.pe)
    assert_close(outputs, ticket.model(TakesData(70, 8, 2, 3))(data))


def test_a_model_that_pools_is_exported_for_any_number_of_graphs(tmp_path):
    class Pooled(GCN):
        def forward(self, x, edge_index, batch):
            return global_mean_pool(super().forward(x, edge_index), batch)

    model = Pooled(3, 8, 2, 2)
    ticket = glt.search(small_graphs(), model=model, rounds=0, epochs=2).ticket(round=0)
    (file,), data = ticket.export(tmp_path / "model.pt2", model=model), ticket.data()
    inputs = (data.x, data.edge_index, data.batch)
    assert_close(torch.export.load(file).module()(*inputs), ticket.model(model)(*inputs))


@pytest.mark.draws
@pytest.mark.timed_as_exported
def test_the_commands_resume_sweep_and_report(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    torch.save(graph(), "graph.pt")
    torch.save({"epoch": 3, "state_dict": trained(GraphSAGE(70, 16, 2, 3)).state_dict()}, "best.pt")
    command = "compress graph.pt --model sage --hidden 16 --checkpoint best.pt --tolerance 0.1"
    command = [
        *command.split(),
        *["--recovery-epochs", "15", "--controls", "--epochs", "9", "--out", "run"],
    ]
    assert main(command) == 0
    said, first = capsys.readouterr().out, glt.load("run").ticket()
    assert "Exported, it scores" in said and "the original in stock PyG" in said
    assert "from scratch" in said
    monkeypatch.setattr("glt.jobs.serving.Serving.times_programs", False)
    monkeypatch.setattr("glt.jobs.serving.as_program", lambda _: b"none")
    for lost in ("round-01", f"round-{first.round:02}"):
        (tmp_path / "run" / "seed-0" / f"{lost}.safetensors").unlink(missing_ok=True)
    assert main(command) == 0 and same_ticket(glt.load("run").ticket(), first)
    assert main([*command, "--serve", "nodes"]) == 1
    assert "serve is 'graph' there" in capsys.readouterr().err

    (tmp_path / "grid.toml").write_text(
        'compress = true\ndata = "graph.pt"\nmodel = "sage"\nhidden = 16\ncheckpoint = "best.pt"\n'
        'recovery_epochs = 15\ntolerance = 0.1\npruner = ["local", "none"]\n'
    )
    assert main(["sweep", "grid.toml", "--out", "sweep"]) == 0
    assert all(run.ticket().data().num_edges for run in map(glt.load, tmp_path.glob("sweep/*-*")))
    text = glt.report(["sweep", "run"], "report.html")
    assert "compressed, none" in text and "that width from scratch" in text and "Latency" in text


def test_a_tolerance_that_nothing_meets_gives_the_reference_and_says_so():
    data = graph().update({"y": graph().x[:, ::3].sum(dim=1) + 0.5})
    run = glt.compress(data, **SMALL | {"tolerance": 0, "model": "sage", "recovery_epochs": 1})
    with pytest.warns(match="no smaller model stays within the tolerance of 0"):
        assert run.ticket().round == 0


@pytest.mark.parametrize(
    ("saved", "options", "message"),
    [
        (GCN(70, 8, 2, 3, bias=False).state_dict(), {}, r"is \[8, 70\] there and \[16, 70\] in"),
        (GCN(70, 16, 2, 3).state_dict(), {}, "the model has no convs.0.bias"),
        (GCN(70, 16, 2, 3), {}, r"torch.save\(model.state_dict"),
        ({"epoch": 3}, {}, "holds no state_dict"),
        (None, {"pruner": "guided"}, "could not prune tomorrow's graph"),
        (None, {"inductive": False}, "always inductive"),
    ],
)
def test_what_does_not_fit_is_refused(saved, options, message, tmp_path):
    torch.save(saved, tmp_path / "saved.pt")
    checkpoint = {} if saved is None else {"checkpoint": tmp_path / "saved.pt"}
    with pytest.raises(glt.GltError, match=message):
        glt.compress(graph(), **SMALL | checkpoint | options)


def test_a_searchs_ticket_loses_the_units_that_nothing_reads():
    options = {"rounds": 1, "weight_rate": 0.99, "weight_pruner": "magnitude", "epochs": 5}
    ticket = glt.search(graph(), hidden=64, **options).ticket(round=1)
    read, small = ticket.trained_state["convs.1.lin.weight"].any(dim=0), ticket.compact()
    assert small.convs[0].lin.weight.shape == (read.sum(), 70) and not read.all()
    assert_close(small(graph().x), ticket.model()(graph().x, ticket.edge_index))
