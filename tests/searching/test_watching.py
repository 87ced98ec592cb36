"""Callbacks, the stored history, and a notebook's view of a run."""

import random

import numpy as np
import pytest
import torch
from support.graphs import same_ticket, small_graph

import glt

QUICK = {"rounds": 2, "epochs": 4, "hidden": 8, "pruner": "ugs", "progress": False}


@pytest.mark.parametrize("engine", ["sparse", "torch"])
def test_callbacks_see_the_history_and_change_nothing(engine, tmp_path):
    events, data = [], small_graph()

    def watch(event):
        events.append(event)
        return torch.rand(1), np.random.rand(), random.random()

    glt.search(data, engine=engine, callbacks=[watch], out=tmp_path, **QUICK)
    run, unwatched = glt.load(tmp_path), glt.search(data, engine=engine, **QUICK)
    assert same_ticket(run.ticket(round=2), unwatched.ticket(round=2))
    assert [event.kind for event in events] == (["epoch"] * 4 + ["round"]) * 3
    epochs = [[e.seed, e.round, e.epoch, e.loss, e.val_score] for e in events if e.kind == "epoch"]
    assert run.history.to_numpy().tolist() == epochs and run.history.equals(unwatched.history)
    assert list(run.history.groupby("round").val_score.max()) == list(run.results.val_score)
    assert [event.val_score for event in events[4::5]] == list(run.results.val_score)
    losses = glt.plot(run, panels=["history"]).axes[0].lines
    assert list(losses[1].get_ydata()) == [epoch[3] for epoch in epochs[4:8]]


def test_an_error_in_a_callback_loses_no_finished_round(tmp_path):
    def fail(event):
        if (event.kind, event.round) == ("round", 1):
            raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        glt.search(small_graph(), callbacks=[fail], out=tmp_path, **QUICK)
    assert len(glt.load(tmp_path).rows()) == 2
    assert len(glt.search(small_graph(), callbacks=[fail], out=tmp_path, **QUICK).rows()) == 3
    with pytest.warns(match="A callback raised KeyError"):
        assert len(glt.search(small_graph(), callbacks=[fail], **QUICK).rows()) == 3
    with pytest.raises(glt.GltError, match="list of functions"):
        glt.search(small_graph(), callbacks=["log"])


def test_a_notebook_gets_tables_in_which_names_stay_text():
    pruner = type("<i>", (glt.ScorePruner,), {"score": lambda _, state: state.edges[0]})
    run = glt.search(small_graph(), **QUICK | {"pruner": pruner})
    for shown in (run._repr_html_(), run.ticket(round=0)._repr_html_()):
        assert "&lt;i&gt;" in shown and f"<td>{run.rows()[0]['test_score']:.4g}</td>" in shown
