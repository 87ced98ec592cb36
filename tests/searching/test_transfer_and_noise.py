"""`--edges-from` and `--noise`."""

import pytest
import torch
from support.graphs import small_graph

import glt

QUICK = {"epochs": 3, "hidden": 8, "progress": False}
EDGES = {"pruner": "degree", "weight_pruner": "none", "edge_rate": 0.3, "rounds": 2} | QUICK


def pairs(data):
    return set(map(tuple, data.edge_index.T.tolist()))


@pytest.mark.parametrize(
    "options",
    [{"seeds": [3, 1], "noise": 0.2}, {"task": "links", "arcs": True}, {"prune_at_init": True}],
)
def test_each_round_has_the_graph_of_the_same_seed_and_round(options, tmp_path):
    given = EDGES | {"pruner": "random"} | options
    source = glt.search(small_graph(), out=tmp_path / "a", **given)
    asked = {"model": "sage", "task": options.get("task"), "out": tmp_path / "b"} | QUICK
    glt.search(small_graph(), edges_from=tmp_path / "a", rounds=1, **asked)
    run = glt.search(small_graph(), edges_from=source, **asked)
    assert (
        list(run.results.edges) == list(source.results.edges)
        and not run.results.weight_sparsity.any()
    )
    for row in run.rows():
        ours, theirs = (own.ticket(row["seed"], row["round"]) for own in (run, source))
        assert ours.edge_index.equal(theirs.edge_index)
    assert "edges from random on gcn" in glt.report(run)


@pytest.mark.parametrize(
    "data, options, message",
    [
        (small_graph(seed=1), {}, "has another"),
        (
            small_graph().update(
                {"test_mask": small_graph().val_mask, "val_mask": small_graph().test_mask}
            ),
            {},
            "another split",
        ),
        (small_graph(), {"rounds": 3}, "has 2 rounds"),
        (small_graph(), {"noise": 0.1}, "Leave noise out"),
        (small_graph(), {"seeds": [1]}, "no seed 1"),
        (small_graph(), {"pruner": "ugs"}, "pruner would have no effect"),
    ],
)
def test_a_transfer_that_does_not_fit_is_refused(data, options, message):
    with pytest.raises(glt.GltError, match=message):
        glt.search(data, edges_from=glt.search(small_graph(), **EDGES), **QUICK, **options)


@pytest.mark.draws
def test_noise_adds_false_edges_that_only_describe_can_tell(tmp_path):
    data = small_graph(100, 400)
    data.edge_weight = 1.0 + data.edge_index.sum(dim=0) % 3
    (tmp_path / "grid.toml").write_text(
        'data = "g.pt"\nnoise = 0.5\narcs = true\nepochs = 3\nhidden = 8\nrounds = 1'
    )
    torch.save(data, tmp_path / "g.pt")
    (swept,) = glt.sweep(tmp_path / "grid.toml", tmp_path / "sweep", progress=False)
    run = glt.search(data, noise=0.5, **EDGES)
    noisy, left = (run.ticket(round=round_).data() for round_ in (0, 2))
    false = pairs(noisy) - pairs(data)
    assert pairs(data) < pairs(noisy) and len(false) == pytest.approx(len(pairs(data)) / 2, abs=1)
    assert noisy.is_undirected() and noisy.is_coalesced() and set(noisy.keys()) <= set(data.keys())
    assert list(glt.describe(run).noise_removed)[::2] == [0, len(false - pairs(left)) // 2]
    assert "gcn (noise=0.5)" in glt.report(run)
    assert swept.ticket(round=1).edge_index.size(1) == swept.rows()[1]["edges"]
    assert pairs(swept.ticket(round=0).data()) == pairs(noisy)
    for options, message in (({"noise": 50}, "another share"), ({"task": "links"}, "Leave it out")):
        with pytest.raises(glt.GltError, match=message):
            glt.search(data, **EDGES | {"noise": 0.5} | options)
