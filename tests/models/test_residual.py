"""The residual models against stock PyG layers, and in ticket searches."""

import pytest
import torch
from support.graphs import small_graph
from torch_geometric.nn import GATConv, GCNConv
from torch_geometric.utils import coalesce

import glt
from glt.models.residual import Attention, Convolution, Residual, neighbours

KINDS = pytest.mark.parametrize("kind", [Convolution, Attention])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_convolution_is_the_stock_gcn_layer_without_its_weights():
    data, stock = small_graph(features=8, awkward=True), GCNConv(8, 8, bias=False)
    torch.nn.init.eye_(stock.lin.weight)
    ours = Convolution(8)(data.x, neighbours(data.edge_index, data.edge_weight, data.num_nodes))
    torch.testing.assert_close(ours, stock(data.x, data.edge_index, data.edge_weight))


@pytest.mark.parametrize(("width", "heads"), [(7, 1), (16, 2), (36, 4), (128, 8)])
def test_attention_is_the_stock_gat_layer(width, heads):
    arcs, x = coalesce(small_graph(awkward=True).edge_index), torch.randn(90, width)
    ours, stock = Attention(width), GATConv(width, width // heads, heads, bias=False)
    with torch.no_grad():
        ours.value.weight.copy_(stock.lin.weight)
        ours.value.bias.zero_()
        ours.as_source.weight.copy_(torch.block_diag(*stock.att_src[0]))
        ours.as_source.bias.zero_()
        ours.as_target.weight.copy_(torch.block_diag(*stock.att_dst[0]))
    graph = neighbours(arcs, torch.ones(arcs.size(1)), len(x))
    torch.testing.assert_close(ours(x, graph), stock(x, arcs))


@KINDS
def test_a_block_with_a_silent_feed_forward_part_passes_its_input_on(kind):
    data, model = small_graph(), Residual(kind, 70, 16, 20, 3, dropout=0.0)
    for block in model.blocks:
        for parameter in block.feed_forward.parameters():
            torch.nn.init.zeros_(parameter)
    torch.testing.assert_close(model(data.x, data.edge_index), model.last(model.first(data.x)))


@pytest.mark.parametrize("model", ["res-gcn", "res-gat"])
def test_a_ugs_search_with_ten_layers(model):
    data = small_graph()
    run = glt.search(data, model=model, pruner="ugs", hidden=16, rounds=1, epochs=4, progress=False)
    ticket, row = run.ticket(round=1), run.rows()[1]
    trained = ticket.model()
    assert len(trained.blocks) == 10
    assert row["edges"] == round(0.95 * data.num_edges / 2)
    right = trained(data.x, ticket.edge_index).argmax(dim=1) == data.y
    assert row["test_score"] == pytest.approx(float(right[data.test_mask].float().mean()))
    messages = 2 * row["edges"] + data.num_nodes
    assert row["macs"] == data.num_nodes * row["weights"] + 10 * 16 * messages
