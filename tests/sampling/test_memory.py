"""No step may leave tensors to the garbage collector, which counts objects and not their bytes."""

import gc

import pytest
from support.graphs import small_graph
from support.small_graphs import small_graphs
from torch import Tensor

from glt.jobs.evaluate import plan_evaluation
from glt.training.engine import Recipe

CASES = {
    "many graphs": (lambda: small_graphs("class"), {"model": "res-gcn"}),
    "distances": (lambda: small_graphs("class"), {"model": "drew-gcn"}),
    "links": (small_graph, {"model": "gat", "task": "links", "as_written": True}),
    "neighbours": (small_graph, {"model": "sage", "fanout": [3, 3], "as_written": True}),
    "neighbours, by layers": (small_graph, {"model": "gat", "fanout": [3, 3]}),
}


@pytest.mark.parametrize("case", CASES)
def test_more_epochs_leave_no_more_tensors_behind(case):
    make, options = CASES[case]
    plan = plan_evaluation(make(), {"rewire": "none", "hidden": 8, **options})
    trial = plan.setup.trial(0, plan.config)

    def left_by(epochs):
        gc.collect()
        gc.disable()
        try:
            trial.engine.fit(trial.initial, trial.dense, Recipe(epochs, 0.01, 0, 0))
            return sum(issubclass(type(own), Tensor) for own in gc.get_objects(generation=0))
        finally:
            gc.enable()

    assert left_by(4) >= left_by(9)
