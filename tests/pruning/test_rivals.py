"""The rival pruners against independent values, and the API that holds them."""

import re
from pathlib import Path

import networkx as nx
import pytest
import torch
import torch.nn.functional as F
from glt.pruners import dspar, jaccard, neighbours, resistance
from glt.pruners.early_bird import EarlyBirdWeights
from glt.pruners.grasp import Grasp
from glt.pruners.pairs import drawn_by
from glt.pruners.snip import Snip
from glt.pruners.synflow import SynFlow
from support.graphs import same_tickets, small_graph
from support.plugin import JOINT
from support.small_graphs import small_graphs
from support.typed_graphs import films
from torch.testing import assert_close
from torch_geometric.nn import GCN
from torch_geometric.utils import to_dense_adj

import glt
from glt.jobs.search_plan import plan_search
from glt.pruning.state import Goal, RoundStart, State

ROOT = Path(__file__).parents[2]
QUICK = {"rounds": 2, "epochs": 8, "hidden": 8, "edge_rate": 0.3, "weight_rate": 0.5}
FIRST, SECOND = "convs.0.lin.weight", "convs.1.lin.weight"


def state_of(data=None, **options):
    search = plan_search(data or small_graph(), {"hidden": 4, "epochs": 3, **options})
    trial = search.setup.trial(0, search.config)
    start = RoundStart(trial, 1, trial.dense, trial.train(trial.dense).state, search.penalties)
    return State(start, "test")


def dense_loss(state, first, second, edges=None):
    """The GCN by dense matrices."""
    data = state.data
    half = to_dense_adj(state.edges, edge_attr=edges, max_num_nodes=state.num_nodes)[0]
    adjacency = half + half.T + torch.eye(state.num_nodes)
    root = adjacency.sum(dim=1).rsqrt()
    spread = root[:, None] * adjacency * root
    logits = spread @ (spread @ data.x @ first.T).relu() @ second.T
    return F.cross_entropy(logits[data.train_mask], data.y[data.train_mask])


def test_graph_scores_are_those_of_networkx():
    state = state_of(small_graph(nodes=30, edges=90))
    pairs = list(map(tuple, state.edges.T.tolist()))
    graph = nx.Graph(pairs)
    similar = [value for *_, value in nx.jaccard_coefficient(graph, pairs)]
    assert jaccard.similarities(state).tolist() == pytest.approx(similar)
    chances = [1 / graph.degree[u] + 1 / graph.degree[v] for u, v in pairs]
    assert dspar.chances(state).tolist() == pytest.approx(chances)
    exact = [nx.resistance_distance(graph, u, v) for u, v in pairs]
    assert resistance.resistances(state, 1500).tolist() == pytest.approx(exact, rel=0.15)


def test_a_draw_is_in_proportion_to_the_weights():
    weights = torch.tensor([1.0, 3, 6])
    first = drawn_by(weights.repeat(20_000, 1), state_of()).argmax(dim=1)
    assert_close(first.bincount() / len(first), weights / 10, atol=0.01, rtol=0)


def test_neighbours_leaves_each_node_k_edges_or_all_that_it_has():
    state = state_of(small_graph(edges=600))
    turns, degrees = neighbours.turns(state), state.edges.flatten().bincount()
    for k in (1, 3):
        left = state.edges[:, turns < k].flatten().bincount(minlength=len(degrees))
        assert (left >= degrees.clamp(max=k)).all() and left.sum() <= 2 * k * len(degrees)


def test_snip_and_grasp_against_a_dense_gradient_and_hessian():
    state = state_of(small_graph(features=6))
    theta = torch.cat([w.flatten() for w in state.initial_weights.values()])

    def loss(flat):
        return dense_loss(state, flat[:24].view(4, 6), flat[24:].view(3, 4))

    gradient = torch.autograd.functional.jacobian(loss, theta)
    hessian = torch.autograd.functional.hessian(loss, theta)
    for pruner, expected in (
        (Snip, (theta * gradient).abs()),
        (Grasp, theta * (hessian @ gradient)),
    ):
        found = torch.cat([own.flatten() for own in pruner().score(state).values()])
        assert_close(found, expected, atol=1e-4 * float(expected.abs().max()), rtol=1e-3)


def test_synflow_is_the_sum_over_the_paths_through_a_weight():
    state = state_of()
    first, second = (w.abs() for w in state.initial_weights.values())
    scores, paths = SynFlow(iterations=1).score(state), second[:, :, None] * first
    scale = scores[FIRST].sum() / paths.sum()  # which the graph sets
    assert_close(
        scores,
        {FIRST: scale * paths.sum(dim=0), SECOND: scale * paths.sum(dim=2)},
        rtol=1e-4,
        atol=0,
    )


def test_teddys_edges_are_those_of_one_cut_by_degree():
    options = {"weight_pruner": "none", "graph_sparsity": 0.6, "epochs": 1, "hidden": 4}
    teddy, degree = (
        glt.search(small_graph(), pruner=name, rounds=rounds, **options).ticket(round=rounds)
        for name, rounds in (("teddy", 3), ("degree", 1))
    )
    assert teddy.edge_mask.equal(degree.edge_mask)


@pytest.mark.parametrize("name", JOINT)
def test_a_rival_keeps_the_schedule_and_resumes(name, tmp_path):
    options = QUICK | JOINT[name] | {"pruner": name}
    run = glt.search(small_graph(), **options)
    assert list(run.results.weights) == [584, 292, 146]
    assert set(run.results.weight_pruner) == {name}
    glt.search(small_graph(), out=tmp_path, **options)
    (tmp_path / "seed-0" / "round-01.safetensors").unlink()
    assert same_tickets(glt.search(small_graph(), out=tmp_path, **options), run)


@pytest.mark.parametrize("name", [*JOINT, "snip", "grasp", "synflow"])
@pytest.mark.parametrize("task", ["links", "typed", "sampled", "graphs"])
def test_a_rival_prunes_for_any_task(name, task):
    data, options = {
        "links": (small_graph(), {"task": "links"}),
        "typed": (films(), {"model": "sage"}),
        "sampled": (small_graph(), {"fanout": "3,3", "batch_size": 9}),
        "graphs": (small_graphs("class"), {"pruner": "resistance"}),
    }[task]
    options = {"pruner": name if name in JOINT else "jaccard", "weight_pruner": name} | options
    run = glt.search(data, **QUICK | {"rounds": 1, "epochs": 2}, **JOINT.get(name, {}), **options)
    last = run.rows()[-1]
    assert (last["graph_sparsity"], last["weight_sparsity"]) == pytest.approx((0.3, 0.5), abs=0.01)


def test_fastglt_swaps_within_layers_of_equal_sparsity():
    def ticket(share):
        options = QUICK | JOINT["fastglt"] | {"share": share, "search_epochs": 40, "rounds": 1}
        return glt.search("demo", pruner="fastglt", **options).ticket(round=1)

    still, swapped = ticket(0), ticket(0.3)
    assert not still.edge_mask.equal(swapped.edge_mask)
    for own in (still, swapped):
        shares = [float(mask.float().mean()) for mask in own.weight_masks.values()]
        assert shares == pytest.approx([0.5, 0.5], abs=0.02)


def test_early_bird_is_magnitude_pruning_at_the_epoch_where_it_stops():
    state = state_of(dropout=0.0, epochs=20)
    state = State(state._start, "weights", Goal(state.num_edges, 100, state.edge_mask))
    sizes = []
    state.train(on_step=lambda step: sizes.append({k: w.abs() for k, w in step.weights.items()}))
    kept = [
        {*torch.cat([w.flatten() for w in each.values()]).topk(100).indices.tolist()}
        for each in sizes
    ]
    moved = {e: max(len(kept[e] ^ kept[e - back]) for back in (1, 2, 3)) for e in range(3, 20)}
    stops = [next(e for e in moved if moved[e] < share * moved[3]) for share in (0.9, 0.5)]
    assert stops[0] < stops[1]
    for share, stop in zip((0.9, 0.5), stops, strict=True):
        assert_close(EarlyBirdWeights(threshold=share).score(state), sizes[stop], atol=1e-4, rtol=0)


def test_ace_with_no_swap_is_ugs():
    ace, ugs = (
        glt.search(small_graph(), **QUICK | {"rounds": 1}, **options).ticket(round=1)
        for options in ({"pruner": "ace", "swaps": 1}, {"pruner": "ugs"})
    )
    assert ace.edge_mask.equal(ugs.edge_mask)
    assert_close(ace.weight_masks, ugs.weight_masks)


def test_pruned_edges_and_weights_return_for_a_pruner_that_regrows():
    class OtherEdges(glt.ScorePruner):
        regrows = True

        def score(self, state):
            return (~state.edge_mask).float()

    class OtherWeights(glt.WeightPruner):
        regrows = True

        def score(self, state):
            return {name: (~mask).float() for name, mask in state.weight_masks.items()}

    run = glt.search(small_graph(), pruner=OtherEdges, weight_pruner=OtherWeights, **QUICK)
    one, two = run.ticket(round=1), run.ticket(round=2)
    assert two.edge_mask[~one.edge_mask].all()
    assert not (two.weight_masks[FIRST] & one.weight_masks[FIRST]).any()
    assert two.trained_state[FIRST][two.weight_masks[FIRST]].all()


def test_a_hook_sees_true_gradients_also_at_zeros_steers_and_stops():
    state, seen = state_of(dropout=0.0), []

    def hook(step):
        if step.epoch == 1:
            step.weights[FIRST][:, ::2] = 0
            step.edges[::3] = 0
            seen.extend(t.clone().requires_grad_() for t in (*step.weights.values(), step.edges))
            return False
        expected = torch.autograd.grad(dense_loss(state, *seen), seen)
        assert_close((*step.gradients.values(), step.edge_gradients), expected)
        step.weights[SECOND].fill_(0.5)
        return True

    trained = state.train(epochs=50, validate=False, on_step=hook, soft_edges=True)
    assert (trained[SECOND] == 0.5).all()


def test_other_masks_give_gradients_at_pruned_weights():
    dense = state_of()
    masks = {FIRST: torch.rand(4, 70) < 0.5}
    pruned, zeroed = dense.with_masks(weights=masks), {FIRST: dense.weights[FIRST] * masks[FIRST]}
    assert not pruned.gradients(torch.sum).weights[FIRST][~masks[FIRST]].any()
    found = pruned.with_masks(weights=dense.weight_masks).gradients(torch.sum, zeroed)
    model = GCN(70, 4, 2, 3, bias=False)
    model.load_state_dict(dense.weights | zeroed)
    model(dense.data.x, dense.data.edge_index).sum().backward()
    assert_close(found.weights[FIRST], model.get_parameter(FIRST).grad)
    with pytest.raises(glt.GltError, match="with_masks takes bools"):
        dense.with_masks(torch.ones(3))


def test_the_built_in_pruners_use_only_documented_names():
    manual = (ROOT / "docs" / "own-pruner.md").read_text()
    source = "".join(path.read_text() for path in (ROOT / "pruners").glob("*.py"))
    used = set(re.findall(r"\b(?:state|dense|step|network|glt)\.(\w+)", source))
    used |= {name for name in vars(glt.EdgePruner.__base__) if not name.startswith("_")}
    used -= {"pruners", "spectral"}  # their own modules, and the eigensolver
    assert not {name for name in used if not re.search(rf"[`.]{name}\b", manual)}


def test_a_hook_validates_what_it_has_just_changed():
    state, scores = state_of("demo", epochs=30), []

    def hook(step):
        if step.epoch == 30:
            scores.append(step.val_score())
            step.edges *= 0
            scores.append(step.val_score())

    trained = state.train(validate=False, on_step=hook, soft_edges=True)
    expected = [
        state.val_score(state.predict(trained, keep=state.edge_mask & on)) for on in (True, False)
    ]
    assert scores == pytest.approx(expected) and scores[0] != scores[1]


def test_what_is_computed_once_does_not_depend_on_the_round_that_asks(tmp_path):
    class Drawing(glt.ScorePruner):
        stateless = True

        def score(self, state):
            return state.dense.once("draw", lambda d: torch.rand(d.num_edges))[state.edge_mask]

    options = QUICK | {"pruner": Drawing, "weight_pruner": "none", "weight_rate": None}
    glt.search(small_graph(), out=tmp_path, **options | {"rounds": 1})
    assert same_tickets(*(glt.search(small_graph(), out=o, **options) for o in (tmp_path, None)))
