"""A run notices an edit of any value that the user's code reads, and does not mind a log."""

import logging
import types
from argparse import Namespace
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import torch
from support.graphs import small_graph
from torch_geometric.nn import GCNConv

import glt
from glt.reports.groups import panels_of


class Net(torch.nn.Module):
    def __init__(self, act=torch.relu, factors=(1, 1)):
        super().__init__()
        self.a, self.b, self.act, self._factors = GCNConv(70, 8), GCNConv(8, 3), act, factors

    def forward(self, x, edge_index):
        return self._factors[1] * self.b(self.act(self.a(x, edge_index)), edge_index)


@dataclass
class Settings:
    lr: float
    rounds: int = 1


class Plain:
    def __init__(self, lr):
        self.lr = lr


def adam(rate_of, held):
    return {"optimizer": lambda weights: torch.optim.Adam(weights, rate_of(held))}


def in_a_module(lr):
    config = types.ModuleType("config")
    config.ADAM = {"lr": lr}
    return {"optimizer": lambda weights: torch.optim.Adam(weights, config.ADAM["lr"])}


def pruner(options):
    class Signed(glt.ScorePruner):
        def score(self, state):
            return options["sign"] * state.edges.sum(0)

    return {"pruner": Signed}


def model(**options):
    return {"model": lambda inputs, outputs: Net(**options)}


EDITS = {
    "an activation": lambda n: model(act=[torch.relu, torch.cos][n]),
    "a lambda": lambda n: model(act=[lambda x: x.relu(), lambda x: x.tanh()][n]),
    "a closure": lambda n: model(act=lambda x: x * (n + 1)),
    "a private list": lambda n: model(factors=[1, n + 1]),
    "a tensor": lambda n: model(factors=torch.tensor([1, n + 1])),
    "a dataclass": lambda n: adam(lambda own: own.lr, Settings(0.01 + n)),
    "an object": lambda n: adam(lambda own: own.lr, Plain(0.01 + n)),
    "a nested dict": lambda n: adam(lambda own: own["adam"]["lr"], {"adam": {"lr": 0.01 + n}}),
    "a module": lambda n: in_a_module(0.01 + n),
    "a DataFrame": lambda n: adam(lambda own: own.lr[0], pd.DataFrame({"lr": [0.01 + n]})),
    "a list": lambda n: adam(lambda own: own[0], [0.01 + n]),
    "a pruner's dict": lambda n: pruner({"sign": 1 - 2 * n}),
}


def search(out, **options):
    quick = {
        "model": "gcn",
        "rounds": 1,
        "epochs": 2,
        "pruner": "random",
        "weight_pruner": "magnitude",
    }
    return glt.search(small_graph(), out=out, progress=False, **quick | options)


@pytest.mark.parametrize("options", EDITS.values(), ids=EDITS)
def test_an_edit_is_refused_and_never_pooled(options, tmp_path):
    first = search(tmp_path, **options(0))
    assert len(search(tmp_path, rounds=2, **options(0)).results) == 3
    with pytest.raises(glt.GltError, match="other settings"):
        search(tmp_path, **options(1))
    panels = panels_of([first, search(None, seeds=[1], **options(1))])
    assert sum(len(panel.series) for panel in panels) == 2


def test_a_log_or_an_unread_entry_is_no_edit_but_a_rate_beside_them_is(tmp_path):
    settings, losses, notes = Settings(0.01), [], {"decay": 0.0, "calls": 0}

    def optimizer(weights):
        losses.append(len(losses))
        notes["calls"] += 1
        return torch.optim.Adam(weights, settings.lr, weight_decay=notes["decay"])

    search(tmp_path, optimizer=optimizer)
    settings.rounds = 2
    assert len(search(tmp_path, optimizer=optimizer, rounds=settings.rounds).results) == 3
    notes["decay"] = 0.1
    with pytest.raises(glt.GltError, match=r"optimizer: notes\.decay"):
        search(tmp_path, optimizer=optimizer)


def test_a_logger_dates_and_a_models_unread_arguments_are_no_edit(tmp_path, monkeypatch):
    log, days = logging.getLogger("mine"), np.array(["2026-01-01"], "datetime64[D]")

    class Configured(Net):
        def __init__(self, args):
            super().__init__()
            self.args = args

        def forward(self, x, edge_index):
            log.debug("%s", days)
            return self.args.scale * super().forward(x, edge_index)

    search(tmp_path, model=lambda *_: Configured(Namespace(scale=1, rounds=1)))
    monkeypatch.setattr(logging, "_startTime", 0)  # as in another process
    assert search(tmp_path, model=lambda *_: Configured(Namespace(scale=1, rounds=2)), rounds=2)
    with pytest.raises(glt.GltError, match=r"Configured\.args\.scale"):
        search(tmp_path, model=lambda *_: Configured(Namespace(scale=2, rounds=2)))


def test_a_log_that_a_second_search_leaves_unchanged_is_still_a_log(tmp_path):
    tracker = {"seen": False}

    def optimizer(weights):
        tracker["seen"] = True
        return torch.optim.Adam(weights)

    runs = [search(tmp_path / name, optimizer=optimizer) for name in "ab"]
    assert [run.config["held"]["optimizer: tracker.seen"] for run in runs] == [None, None]
