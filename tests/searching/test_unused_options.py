"""An option that would have no effect is refused, and nothing is written."""

import pytest
import torch

import glt
from glt.data.demo import demo_graph

UNTRAINED = {"pruner": "degree", "weight_pruner": "magnitude"}


def sgd(weights):
    return torch.optim.SGD(weights, 0.1)


@pytest.mark.parametrize(
    "command, options",
    [
        (glt.search, {"batch_size": 8}),
        (glt.search, {"positive_class": 0}),
        (glt.search, {"target_scaling": "on"}),
        (glt.search, {"split_seed": 3}),
        (glt.search, {"patience": 500}),
        (glt.search, {"s1": 0.1}),
        (glt.search, {"inductive": True, "task": "links"}),
        (glt.search, {"graph_sparsity": 0.5, "pruner": "none"}),
        (glt.search, {"weight_rate": 0.5, "weight_pruner": "none"}),
        (glt.search, {"lr": 0.1, "optimizer": sgd, **UNTRAINED}),
        (glt.evaluate, {"weight_decay": 0.1, "optimizer": sgd, "rewire": "none"}),
        (glt.compress, {"lr": 0.1, "model": "gcn", "optimizer": sgd}),
    ],
)
def test_it_is_refused(command, options, tmp_path):
    with pytest.raises(glt.GltError, match=f"{next(iter(options))} would have no effect"):
        command(demo_graph(), out=tmp_path, **options)
    assert not list(tmp_path.iterdir())


def test_a_sweep_refuses_it_only_if_no_cell_uses_it(tmp_path):
    file, shared = tmp_path / "s.toml", 'data = "demo"\nrounds = 0\nepochs = 2\ns1 = 0.1\n'
    file.write_text(shared + 'pruner = ["guided", "ugs"]')
    assert len(glt.sweep(file, tmp_path / "a", progress=False)) == 2
    file.write_text(shared + 'pruner = ["guided", "teddy"]')
    with pytest.raises(glt.GltError, match="s1 would have no effect"):
        glt.sweep(file, tmp_path / "b")
