"""`--device cuda`: on a GPU where there is one (`make gpu`), and otherwise on a stand-in."""

from contextlib import nullcontext

import pytest
import torch
import torch.nn.functional as F
from support.graphs import small_graph
from support.small_graphs import small_graphs
from support.stand_in_gpu import stand_in_gpu
from torch_geometric.nn import GCN

import glt
from glt.accel.optional import available
from glt.jobs.search_plan import plan_search

QUICK = {"device": "cuda", "rounds": 1, "epochs": 2, "progress": False}


@pytest.fixture(autouse=True)
def gpu():
    assert available("shortcuts")
    torch.optim.Adam([torch.zeros(1)])  # whose first use imports code that lists torch's functions
    with nullcontext() if torch.cuda.is_available() else stand_in_gpu():
        yield


def test_mixed_devices_are_noticed():
    with pytest.raises(RuntimeError, match="same device"):
        torch.ones(2) + torch.ones(2).cuda()


@pytest.mark.parametrize(
    "options",
    [
        {"model": "gcn", "hidden": 8, "pruner": "ugs"},
        {"model": "gnn", "layers": 1, "pruner": "guided", "steps": 1, "weight_pruner": "magnitude"},
        {"model": "gat", "pruner": "ugs", "inductive": True},
        {"model": "sage", "pruner": "ugs", "fanout": "3,3"},
    ],
)
def test_a_run_opens_on_the_cpu(options, tmp_path):
    glt.search(data := small_graph(), out=tmp_path, **QUICK, **options)
    ticket = glt.load(tmp_path).ticket(round=1)
    assert {tensor.device.type for tensor in ticket.trained_state.values()} == {"cpu"}
    right = ticket.model()(data.x, ticket.edge_index).argmax(1) == data.y
    assert right[data.test_mask].float().mean() == pytest.approx(
        ticket.result["test_score"], abs=0.03
    )


@pytest.mark.parametrize("make, task", [(small_graph, "links"), (small_graphs, None)])
def test_other_tasks_give_the_cpus_gradients(make, task):
    found = []
    for device in ("cpu", "cuda"):
        plan = plan_search(make(), {"model": "gcn", "hidden": 8, "task": task, "device": device})
        trial = plan.setup.trial(0, plan.config)
        found.append(trial.engine.gradients(trial.initial, trial.dense, lambda z: z.square().sum()))
    torch.testing.assert_close(*found, rtol=1e-3, atol=1e-4)
    assert glt.search(make(), task=task, hidden=8, pruner="random", **QUICK).rows()[1]["edges"]


class HoldsATensor(GCN):
    def __init__(self):
        super().__init__(70, 8, 2, 3)
        self.scale = torch.ones(70).cuda()

    def forward(self, x, edge_index):
        return super().forward(x * self.scale, edge_index)


class MovesItsInputs(GCN):
    def forward(self, x, edge_index):
        return super().forward(x.to("cuda"), edge_index.cuda())


@pytest.mark.parametrize("model", [HoldsATensor, lambda: MovesItsInputs(70, 8, 2, 3)])
def test_a_model_that_was_written_for_a_gpu(model):
    run = glt.search(small_graph(), model=model, pruner="ugs", **QUICK)
    assert run.rows()[1]["edges"] < run.rows()[0]["edges"]


def test_a_loss_with_class_weights_on_the_gpu_serves_a_pruner_on_the_cpu():
    loss = torch.nn.CrossEntropyLoss(torch.ones(3).cuda())
    options = {"hidden": 8, "pruner": "none", "weight_pruner": "snip", "loss": loss}
    assert glt.search(small_graph(), **options, **QUICK).rows()[1]["weight_sparsity"] > 0


def test_fit_gets_its_model_and_data_on_one_device_when_sampling():
    seen = set()

    def fit(model, data):
        optimizer = torch.optim.SGD(model.parameters(), 0.1, foreach=False)
        outputs = model(data.x, data.edge_index)
        F.cross_entropy(outputs[data.train_mask], data.y[data.train_mask]).backward()
        optimizer.step()
        seen.add(outputs.device.type)

    options = {"model": "sage", "fanout": "3,3", "pruner": "random", "weight_pruner": "magnitude"}
    glt.search(small_graph(), fit=fit, **options, **QUICK | {"epochs": None})
    assert seen == {"cuda"}
