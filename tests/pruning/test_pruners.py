"""The pruner API, as its users meet it."""

import networkx as nx
import numpy as np
import pytest
import torch
from support.graphs import same_tickets, small_graph
from support.plugin import JOINT, PLUGIN

import glt
from glt.pruning.registry import PrunerSource, installed
from glt.training.fused_engine import FusedEngine

QUICK = {"rounds": 3, "epochs": 5, "hidden": 8, "edge_rate": 0.2, "progress": False}


def search(**options):
    return glt.search(small_graph(), **QUICK | options)


def selecting(select):
    return type("Mine", (glt.EdgePruner,), {"select": lambda _, state, n: select(state, n)})()


def scoring(score, base=glt.ScorePruner):
    return type("Mine", (base,), {"score": lambda _, state: score(state)})()


@pytest.mark.parametrize("name", sorted(installed(glt.EdgePruner) | installed(glt.WeightPruner)))
def test_built_in_pruners_keep_the_rules(name):
    if name == "guided":
        glt.check_pruner(PrunerSource(name, glt.EdgePruner).type(steps=4))
        return glt.check_pruner(PrunerSource(name, glt.WeightPruner).type(student_epochs=2))
    if name not in JOINT:
        return glt.check_pruner(name)
    for kind in (glt.EdgePruner, glt.WeightPruner):
        source = PrunerSource(name, kind)
        glt.check_pruner(source.type(**JOINT[name] if source.option_defaults else {}))
    return None


@pytest.mark.parametrize(
    ("pruner", "message"),
    [
        (selecting(lambda s, n: torch.arange(n + 1)), "shape"),
        (selecting(lambda s, n: torch.arange(n) // 2), "repeated"),
        (selecting(lambda s, n: torch.arange(n) - 1), "out of range"),
        (selecting(lambda s, n: torch.arange(n) + s.edges.size(1)), "out of range"),
        (selecting(lambda s, n: torch.arange(n).float()), "column numbers"),
        (selecting(lambda s, n: None), "not a tensor"),
        (scoring(lambda s: s.edges), "shape"),
        (scoring(lambda s: s.edges[0] * torch.nan), "NaN"),
        (scoring(lambda s: {}, glt.WeightPruner), "keys"),
        (scoring(lambda s: {k: w.T for k, w in s.weights.items()}, glt.WeightPruner), "shape"),
        (
            scoring(lambda s: {k: w * torch.nan for k, w in s.weights.items()}, glt.WeightPruner),
            "NaN",
        ),
    ],
)
def test_a_broken_pruner_is_named_and_finished_rounds_stay(pruner, message, tmp_path):
    role = "pruner" if isinstance(pruner, glt.EdgePruner) else "weight_pruner"
    with pytest.raises(glt.GltError, match=f"Mine.*{message}"):
        search(out=tmp_path, **{role: pruner})
    assert list(glt.load(tmp_path).results["round"]) == [0]
    with pytest.raises(glt.GltError, match=f"Mine fails on .*{message}"):
        glt.check_pruner(pruner)


def test_check_pruner_finds_unseeded_draws_and_awkward_graphs():
    with pytest.raises(glt.GltError, match="two results"):
        glt.check_pruner(scoring(lambda s: np.random.default_rng().random(s.edges.size(1))))
    with pytest.raises(glt.GltError, match="a single edge"):
        glt.check_pruner(scoring(lambda s: s.edges[0] / s.edges[0].float().std(correction=0)))


def test_ties_are_broken_by_the_seed():
    draws = [glt.lowest(torch.tensor([1.0] * 99 + [0]), 10, torch.manual_seed(s)) for s in (0, 1)]
    assert all(len(set(draw.tolist())) == 10 and 99 in draw for draw in draws)
    assert set(draws[0].tolist()) != set(draws[1].tolist())


def test_changing_the_state_harms_nothing():
    def vandal(state, count):
        chosen = glt.lowest(state.learned_masks().edges.abs(), count, state.generator)
        assert set(state.data.y[~(state.data.train_mask | state.data.val_mask)].tolist()) == {-1}
        for view in (state, state.dense):
            tensors = view.weights | view.data.to_dict() | {"edges": view.edges}
            learned = view.learned_masks().weights
            for tensor in (*tensors.values(), *view.weight_masks.values(), *learned.values()):
                tensor.zero_()
        state.round = state.num_nodes = 0
        return chosen

    a, b = search(pruner=selecting(vandal)), search(pruner="ugs")
    assert a.results.val_score.equals(b.results.val_score)
    torch.testing.assert_close(
        *(run.ticket(round=3).trained_state for run in (a, b)), atol=0, rtol=0
    )


def test_ugs_learns_its_masks_once_a_round_and_only_on_demand(monkeypatch):
    calls, learn = [], FusedEngine.learn_masks
    monkeypatch.setattr(FusedEngine, "learn_masks", lambda *a: calls.append(a) or learn(*a))
    search(pruner="random", weight_pruner="magnitude")
    assert not calls
    search(pruner="ugs")
    assert len(calls) == 3


def test_magnitude_ranks_across_layers():
    run = search(weight_pruner="magnitude", pruner="none", edge_rate=None, rounds=1)
    sizes = torch.cat([w.abs().flatten() for w in run.ticket(round=0).trained_state.values()])
    kept = torch.cat([mask.flatten() for mask in run.ticket(round=1).weight_masks.values()])
    assert sizes[~kept].max() <= sizes[kept].min()


def test_degree_removes_the_lowest_teddy_scores():
    ticket = search(pruner="degree", rounds=1).ticket(round=1)
    graph = nx.Graph(small_graph().edge_index.T.tolist())
    t = {u: sum(graph.degree[w] ** -0.5 for w in graph[u]) / graph.degree[u] ** 2 for u in graph}
    kept = nx.Graph(ticket.edge_index.T.tolist())
    gone = [t[u] * t[v] for u, v in graph.edges if not kept.has_edge(u, v)]
    assert max(gone) <= min(t[u] * t[v] for u, v in kept.edges) + 1e-12


class Remembers(glt.ScorePruner):
    def __init__(self):
        self.calls = 0

    def score(self, state):
        self.calls += 1
        return (torch.arange(state.edges.size(1)) * self.calls).sin() + torch.rand(1)


def test_a_pruner_with_memory_resumes_correctly(tmp_path):
    search(pruner=Remembers(), rounds=2, out=tmp_path)
    more = {"rounds": 4, "seeds": [0, 1]}
    assert same_tickets(
        search(pruner=Remembers(), out=tmp_path, **more), search(pruner=Remembers(), **more)
    )


def test_a_pruner_that_cannot_repeat_itself_is_refused_on_resuming(tmp_path):
    pruner = scoring(lambda s: np.random.default_rng().random(s.edges.size(1)))
    search(pruner=pruner, rounds=2, out=tmp_path)
    with pytest.raises(glt.GltError, match="Cannot resume"):
        search(pruner=pruner, out=tmp_path)


def test_pruners_from_a_file_take_options(tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN)
    chosen = {
        "pruner": f"{tmp_path}/mine.py:ByNumber",
        "weight_pruner": f"{tmp_path}/mine.py:Largest",
    }
    first, last = search(**chosen), search(sign=-1, **chosen)
    assert (first.config["pruner_options"], last.config["pruner_options"]) == (
        {"sign": 1},
        {"sign": -1},
    )
    assert not first.ticket(round=1).edge_mask[0] and not last.ticket(round=1).edge_mask[-1]
    with pytest.raises(glt.GltError, match="Did you mean 'ByNumber'"):
        search(pruner=f"{tmp_path}/mine.py:ByNumbr")


def test_pruners_from_another_package(tmp_path, monkeypatch):
    (tmp_path / "their_pruners.py").write_text(PLUGIN)
    info = tmp_path / "theirs-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: theirs\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[glt.pruners]\nby-number = their_pruners:ByNumber\nlargest = their_pruners:Largest\n"
        "broken = no_such_module:Pruner\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert search(pruner="by-number", weight_pruner="largest").config["pruner"] == "by-number"
    assert "largest" in installed(glt.WeightPruner).keys() - installed(glt.EdgePruner).keys()
    with pytest.raises(glt.GltError, match="failed to load"):
        search(pruner="broken")


def test_an_edited_pruner_cannot_pass_for_the_old_one(tmp_path):
    options = {"pruner": f"{tmp_path}/mine.py:ByNumber", "out": tmp_path / "run", "rounds": 1}
    for text in (PLUGIN, f"# A comment changes nothing.\n{PLUGIN}"):
        (tmp_path / "mine.py").write_text(text)
        search(**options)
    for old, new in [("self.sign * ", "-self.sign * "), ("STEP = 1", "STEP = -1")]:
        (tmp_path / "mine.py").write_text(PLUGIN.replace(old, new))
        with pytest.raises(glt.GltError, match="its code was edited"):
            search(**options)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda s: s.predict({name: weight[:, :2] for name, weight in s.weights.items()}),
        lambda s: s.train(keep=torch.ones(s.data.num_edges, dtype=torch.bool)),
        lambda s: s.train(torch.ones(s.num_nodes, 9)),
        lambda s: s.train(torch.zeros(s.num_nodes, 3)),
    ],
)
def test_wrong_shapes_never_reach_the_kernels(misuse):
    with pytest.raises(glt.GltError, match="pruner|Targets"):
        search(pruner=scoring(misuse))


def test_guided_keeps_the_accuracy_that_random_edges_lose():
    deep = {"rounds": 5, "graph_sparsity": 0.8, "weight_sparsity": 0.9, "hidden": 64, "epochs": 60}
    guided, random = (glt.search("demo", pruner=p, **deep).results for p in ("guided", "random"))
    assert guided.test_score[5] > guided.test_score[0] - 0.05 > random.test_score[5] + 0.1


def test_guided_never_trains_on_validation_labels(monkeypatch):
    """With the choices on validation fixed, changing those labels changes no target."""
    seen, fit = [], FusedEngine.fit
    monkeypatch.setattr(FusedEngine, "fit", lambda *a: seen.append(a[3].targets) or fit(*a))
    monkeypatch.setattr(FusedEngine, "_val_score", lambda *_: 0.0)
    monkeypatch.setattr(glt.State, "val_score", lambda *_: 0.0)
    data = small_graph()
    for _ in range(2):
        glt.search(data, pruner="guided", **QUICK)
        data.y[data.val_mask] = data.y[data.val_mask].roll(1)
    targets = torch.stack([t for t in seen if t is not None])
    assert torch.equal(*targets.chunk(2))


def test_guided_keeps_the_ranking_of_two_classes_on_minesweeper(data_root):
    options = {
        "graph_sparsity": 0.8,
        "rounds": 3,
        "hidden": 32,
        "epochs": 60,
        "weight_pruner": "none",
    }
    guided, random = (
        glt.search("Minesweeper", pruner=name, **options).rows()[-1]["val_score"]
        for name in ("guided", "random")
    )
    assert guided > random + 0.05
