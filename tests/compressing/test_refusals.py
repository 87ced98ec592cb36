"""A compression that would be misleading is refused, with a cure that works."""

import pytest
import torch
import torch.nn.functional as F
from support.graphs import small_graph
from support.typed_graphs import films
from torch_geometric import nn
from torch_geometric.utils import add_self_loops

import glt

QUICK = {"recovery_epochs": 5, "tolerance": 0.2, "pruner": "none", "progress": False}


class Two(torch.nn.Module):
    def __init__(self, first=None, between=None, width=16):
        super().__init__()
        self.first, self.last = first or nn.SAGEConv(70, 16), nn.SAGEConv(width, 3)
        self.between = between or torch.nn.ReLU()

    def forward(self, x, edge_index):
        return self.last(self.between(self.first(x, edge_index)), edge_index)


def trained(model, **options):
    run = glt.search(small_graph(), model=model, rounds=0, epochs=30, progress=False, **options)
    return run.ticket(round=0).model(model)


def test_a_trained_model_needs_its_split():
    data = small_graph().update(dict.fromkeys(("train_mask", "val_mask", "test_mask")))
    model = trained(Two())
    with pytest.raises(glt.GltError, match="--split-seed"):
        glt.compress(data, model=model, **QUICK)
    assert len(glt.compress(data, model=model, split_seed=0, **QUICK).results) > 1


@pytest.mark.parametrize("joined", [lambda a, b: (a, b), lambda a, b: {"logits": a, "hidden": b}])
def test_a_second_output_is_neither_ruined_nor_narrowed(joined):
    class Both(Two):
        def forward(self, x, edge_index):
            hidden = self.first(x, edge_index)
            return joined(self.last(hidden, edge_index), hidden)

    model, data = Both(), small_graph()
    with pytest.raises(glt.GltError, match="return that tensor alone"):
        glt.compress(data, model=model, **QUICK)
    sparse = {"rounds": 1, "weight_sparsity": 0.98, "epochs": 5, "progress": False}
    ticket = glt.search(data, model=model, **sparse).ticket(round=1)
    outputs = (form(model)(data.x, data.edge_index) for form in (ticket.compact, ticket.model))
    torch.testing.assert_close(*outputs)


def test_a_heterogeneous_compression_gives_only_the_type_that_it_kept_right():
    data = films()
    small = glt.compress(data, model="sage", hidden=8, epochs=30, **QUICK).ticket(round=1).narrow()
    assert list(small(data.x_dict, data.edge_index_dict)) == ["film"]


class AlwaysDrops(torch.nn.Module):
    def forward(self, x):
        return F.dropout(x, 0.5)


@pytest.mark.parametrize("command", [glt.search, glt.compress])
def test_a_model_that_is_random_in_eval_mode_is_refused(command):
    with pytest.raises(glt.GltError, match="random in eval mode"):
        command(small_graph(), model=Two(between=AlwaysDrops()))


@pytest.mark.parametrize(
    "model", [Two(nn.TransformerConv(70, 16)), Two(between=torch.nn.GLU(), width=8)]
)
def test_layers_that_cannot_be_narrowed_are_named(model):
    run = glt.compress(small_graph(), model=trained(model), **QUICK)
    with pytest.warns(UserWarning, match=r"cannot narrow the layers first\.lin") as said:
        run.ticket()
    assert "tolerance" not in str(said[0].message)


def test_a_program_scores_a_single_node(tmp_path):
    class Global(Two):
        def forward(self, x, edge_index):
            return self.last(self.between(self.first(x, edge_index), edge_index), edge_index)

    model = Global(between=nn.GPSConv(16, nn.GCNConv(16, 16), heads=2))
    ticket = glt.search(small_graph(), model=model, rounds=0, epochs=2, progress=False).ticket(
        round=0
    )
    (file,) = ticket.export(tmp_path / "model.pt2", model=model)
    alone = torch.rand(1, 70), torch.zeros(2, 0, dtype=torch.long)
    torch.testing.assert_close(
        torch.export.load(file).module()(*alone), ticket.model(model)(*alone)
    )


def test_an_export_that_fails_on_a_count_of_nodes_names_the_line_and_the_cure(tmp_path):
    class Looped(Two):
        counts = False

        def forward(self, x, edge_index):
            arcs, _ = add_self_loops(edge_index, num_nodes=x.size(0) if self.counts else None)
            return super().forward(x, arcs)

    ticket = glt.search(small_graph(), model=Looped(), rounds=0, epochs=2, progress=False).ticket(
        round=0
    )
    with pytest.raises(glt.GltError, match=r"add_self_loops\(edge_index.*num_nodes=x.size\(0\)\."):
        ticket.export(tmp_path / "model.pt2", model=Looped())
    Looped.counts = True
    assert ticket.export(tmp_path / "model.pt2", model=Looped())
