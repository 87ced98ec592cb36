"""Link prediction, against scikit-learn, SciPy and stock PyG."""

import hashlib
from itertools import combinations

import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from scipy.stats import rankdata
from sklearn import metrics
from support.graphs import same_ticket, same_tickets, small_graph
from torch_geometric import seed_everything
from torch_geometric.data import Data
from torch_geometric.nn.models import GCN
from torch_geometric.transforms import RandomLinkSplit
from torch_geometric.utils import to_undirected, train_test_split_edges

import glt
from glt.cli.main import main
from glt.data.dataset import SPLITS
from glt.data.sources import load_dataset
from glt.tasks.choice import task_for
from glt.tasks.link_samplers import PairBatch
from glt.tasks.metrics import score

QUICK = {"rounds": 2, "epochs": 8, "edge_rate": 0.3, "progress": False}
GRAPH = small_graph(nodes=120, edges=500)


class Encoder(GCN):
    def __init__(self, inputs, outputs):
        assert outputs == 64
        super().__init__(inputs, 16, 2, 8)


class WithDecoder(Encoder):
    def __init__(self, inputs, outputs):
        super().__init__(inputs, outputs)
        self.head = torch.nn.Linear(8, 1)

    def decode(self, z, edge_label_index):
        return self.head(z[edge_label_index[0]] * z[edge_label_index[1]])


def search(data=GRAPH, **options):
    return glt.search(data, **QUICK | {"task": "links", "model": "gcn"} | options)


def pairs(index):
    return {frozenset(pair) for pair in index.T.tolist()}


def part(data, split, label):
    return data.edge_label_index[:, data[split] & (data.edge_label == label)]


def three(**options):
    seed_everything(0)
    bare = Data(x=GRAPH.x, edge_index=GRAPH.edge_index)
    return RandomLinkSplit(**{"is_undirected": True} | options)(bare)


def test_each_seed_draws_its_own_split_and_holds_it_out():
    run, edges, tested = search(seeds=[0, 1], rounds=0), pairs(GRAPH.edge_index), []
    for seed in (0, 1):
        data = run.ticket(seed, 0).data()
        train, val, test = (pairs(part(data, split, 1)) for split in SPLITS)
        assert train | val | test == edges and len(train) + len(val) + len(test) == len(edges)
        assert (len(val), len(test)) == (round(0.05 * len(edges)), round(0.1 * len(edges)))
        assert pairs(data.edge_index) == train and data.is_undirected()
        non_edges = pairs(data.edge_label_index[:, data.edge_label == 0])
        assert len(non_edges) == len(val) + len(test) and not non_edges & edges
        assert run.rounds(seed)[0]["edges"] == len(train)
        tested.append(test)
    assert tested[0] != tested[1]


def test_a_drawn_split_never_changes():
    """Stored runs draw it again when they are opened."""
    drawn = task_for(load_dataset("demo", task="links"), seed=3).data.edge_label_index
    assert hashlib.sha256(drawn.numpy().tobytes()).hexdigest()[:12] == "440c3ae86ea7"


@pytest.mark.parametrize("model", ["gcn", "sage", "gat", "res-gcn", Encoder, WithDecoder])
@pytest.mark.parametrize("pruner", ["guided", "ugs"])
def test_a_stored_ticket_gives_its_score_in_stock_pyg(model, pruner, tmp_path):
    own = not isinstance(model, str)
    search(model=model, pruner=pruner, out=tmp_path, layers=None if own else 2, rounds=1)
    ticket = glt.load(tmp_path).ticket(round=1)
    data = ticket.data()
    module = ticket.model(model if own else None)
    z = module(data.x, data.edge_index).detach()
    if model is WithDecoder:
        scores = module.decode(z, data.edge_label_index).detach()
    else:
        z = z if own else F.normalize(z)
        scores = (z[data.edge_label_index[0]] * z[data.edge_label_index[1]]).sum(1)
    for split, column in (("val_mask", "val_score"), ("test_mask", "test_score")):
        expected = metrics.roc_auc_score(data.edge_label[data[split]], scores[data[split]])
        assert ticket.result[column] == pytest.approx(expected, abs=2e-3)


def test_ranking_metrics_count_ties_as_ogb_does():
    scores = torch.randint(12, (60, 1), generator=torch.Generator().manual_seed(0)).float()
    y = (torch.arange(60) < 20).float()[:, None]
    ranks = torch.tensor([rankdata(-torch.cat([one, scores[20:, 0]]))[0] for one in scores[:20]])
    assert score("mrr", scores, y) == pytest.approx(float((1 / ranks).mean()))
    assert score("roc-auc", scores, y, quick=True) == pytest.approx(
        float(score("roc-auc", scores, y))
    )
    worst = torch.tensor([1 + (scores[20:] >= one).sum() for one in scores[:20]])
    for top in (1, 10, 40):
        assert score(f"hits@{top}", scores, y) == pytest.approx(
            float((worst <= top).double().mean())
        )
    ties_with_the_top = (torch.arange(60) < 30).float()[:, None]
    assert (
        score("hits@10", ties_with_the_top, y) == 0 and score("hits@11", ties_with_the_top, y) == 1
    )


@pytest.mark.parametrize("metric", ["average-precision", "MRR", "Hits@5"])
def test_any_link_metric_runs_and_reports(metric):
    run = search(metric=metric, pruner="random")
    assert run.config["metric"] == metric.lower() and run.results.test_score.between(0, 1).all()
    assert f"Test {metric} (%)" in glt.report(run)


@pytest.mark.parametrize(
    "options",
    [{}, {"split_labels": True}, {"disjoint_train_ratio": 0.3}, {"neg_sampling_ratio": 0}],
    ids=str,
)
def test_random_link_split_is_used_as_given(options):
    given = three(**options)
    data = glt.search(given, model=Encoder, **QUICK).ticket(round=0).data()
    assert torch.equal(data.edge_index, given[0].edge_index)
    for split, graph in zip(SPLITS, given, strict=True):
        links = graph.get("pos_edge_label_index")
        links = graph.edge_label_index[:, graph.edge_label == 1] if links is None else links
        assert torch.equal(part(data, split, 1), links)
    assert part(data, "test_mask", 0).size(1) == links.size(1)
    again = load_dataset(data).data
    assert torch.equal(again.edge_label_index, data.edge_label_index)


@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_pygs_older_split_is_used_too():
    given = train_test_split_edges(Data(x=GRAPH.x, edge_index=GRAPH.edge_index))
    data = glt.search(given, model="gcn", **QUICK).ticket(round=0).data()
    assert torch.equal(part(data, "test_mask", 0), given.test_neg_edge_index)


@pytest.mark.parametrize("pruner", ["guided", "ugs", "proxy"])
def test_the_test_links_reach_only_the_test_score(pruner):
    given, other = three(), three()
    other[2].edge_label = 1 - other[2].edge_label  # the non-edges are now the links
    other[2].edge_label_index = other[2].edge_label_index[:, 5:]
    other[2].edge_label = other[2].edge_label[5:]
    other[2].edge_index = GRAPH.edge_index
    a, b = (search(graphs, pruner=pruner) for graphs in (given, other))
    assert all(same_ticket(a.ticket(round=r), b.ticket(round=r)) for r in range(3))
    assert list(a.results.val_score) == list(b.results.val_score)
    assert list(a.results.test_score) != list(b.results.test_score)


def test_no_held_out_link_is_in_a_message_or_a_pruners_state(monkeypatch):
    seen, lessons, run_batch = [], [], PairBatch.read_out

    class Spy(glt.ScorePruner):
        def score(self, state):
            for view in (state, state.dense):
                seen.extend([view.edges, *(v for _, v in view.data if v.shape[:1] == (2,))])
            return torch.zeros(state.edges.size(1))

    monkeypatch.setattr(
        PairBatch, "read_out", lambda *a: lessons.append((a[0], a[1].training)) or run_batch(*a)
    )
    run = search(pruner=Spy, model=Encoder, weight_pruner="magnitude", epochs=30)
    data = run.ticket(round=2).data()
    held_out = pairs(data.edge_label_index[:, ~data.train_mask])
    assert len(seen) == 12 and not held_out & pairs(torch.cat(seen, dim=1))
    assert not any(held_out & pairs(batch.graph.edge_index) for batch, _ in lessons)
    taught = set()
    for batch in [batch for batch, training in lessons if training][-30:]:
        links = pairs(batch.pairs.chunk(2, dim=1)[0])
        assert not links & pairs(batch.graph.edge_index)
        taught |= links
    assert taught == pairs(part(data, "train_mask", 1)) > pairs(data.edge_index)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (three(is_undirected=False), {}, "is_undirected=True"),
        (three()[0], {}, "has edge_label, but no whole split"),
        (three()[0].update({"y": GRAPH.y}), {"task": None}, "may be meant for link prediction"),
        (three()[:2], {"task": None}, "may be meant for link prediction"),
        (Data(edge_index=torch.tensor([[0, 1], [1, 2]])), {}, "2 edges, too few"),
        (Data(edge_index=torch.tensor([*combinations(range(9), 2)]).T), {}, "0 pairs .* no edge"),
        ([GRAPH, GRAPH], {}, "needs one graph"),
        (GRAPH, {"metric": "hits@100"}, "always be 1"),
        (GRAPH, {"metric": "accuracy"}, "does not fit"),
        (GRAPH, {"metric": "mrr", "task": None}, "does not fit"),
    ],
)
def test_what_cannot_be_done_rightly_is_refused(data, options, message):
    with pytest.raises(glt.GltError, match=message):
        search(data, **options)


def test_a_bare_edge_list_goes_through_every_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    edges = GRAPH.edge_index[:, GRAPH.edge_index[0] < GRAPH.edge_index[1]]
    pd.DataFrame(edges.T, columns=["source", "target"]).map("n{}".format).to_csv("e.csv")
    assert main(["search", "e.csv"]) == 1 and "--task links" in capsys.readouterr().err
    (tmp_path / "grid.toml").write_text(
        'model = "gcn"\n'
        'data = "e.csv"\ntask = "links"\npruner = ["guided", "random"]\nrounds = 1\nepochs = 20\n'
    )
    for command in (
        "search e.csv --task links --model gcn --rounds 1 --epochs 20 --controls --out run",
        "export run --round 1 --out t.pt",
        "sweep grid.toml --out grid",
        "report grid run",
        "evaluate e.csv --task links --layers 2 --epochs 5 --rewire fosr --edges 2 --seeds 0,1",
    ):
        assert main(command.split()) == 0
    assert "link prediction; 119 nodes" in capsys.readouterr().out
    run, saved = glt.load("run"), torch.load("t.pt", weights_only=True)
    assert len(run.controls) == 5 and len(pd.read_csv("t.edges.csv")) == run.rows()[1]["edges"]
    stock = GCN(saved["in_channels"], 128, 2, saved["out_channels"], bias=False)
    stock.load_state_dict(saved["trained_state"])
    assert same_tickets(run, glt.search("e.csv", task="links", model="gcn", rounds=1, epochs=20))


def test_a_tables_split_of_links_is_used(tmp_path):
    edges = GRAPH.edge_index[:, GRAPH.edge_index[0] < GRAPH.edge_index[1]]
    table = pd.DataFrame(edges.T, columns=["src", "dst"])
    table["split"] = [("val", "test", "train")[min(row % 8, 2)] for row in range(len(table))]
    table.to_csv(tmp_path / "e.csv", index=False)
    run = search(tmp_path / "e.csv", rounds=0)
    data, ids = run.ticket(round=0).data(), torch.tensor([*map(int, run.dataset.node_ids)])
    for word, index in (("train", data.edge_index), ("test", part(data, "test_mask", 1))):
        assert pairs(ids[index]) == pairs(edges[:, torch.tensor(table.split == word)])
    table.assign(label=table.index % 2).to_csv(tmp_path / "e.csv", index=False)
    with pytest.raises(glt.GltError, match="may mean no link"):
        search(tmp_path / "e.csv")


def test_non_edges_of_a_two_sided_graph_join_the_two_sides(tmp_path):
    rows = [f"{user} {film}" for user in range(1, 30) for film in range(user % 7 + 1, 40, 7)]
    (tmp_path / "out.films").write_text("\n".join(["% bip", *rows]))
    run = search(tmp_path / "out.films", rounds=0)
    on_left = torch.tensor([text.startswith("left") for text in run.dataset.node_ids])
    assert (on_left[run.ticket(round=0).data().edge_label_index].sum(0) == 1).all()


def test_a_one_way_link_keeps_its_direction():
    one_way = GRAPH.edge_index[:, GRAPH.edge_index[0] > GRAPH.edge_index[1]]
    data = search(Data(x=GRAPH.x, edge_index=one_way), rounds=0).ticket(round=0).data()
    source, target = data.edge_label_index[:, data.edge_label == 1]
    assert (source > target).all() and not to_undirected(data.edge_index).equal(data.edge_index)


def test_dense_link_prediction_on_cora(data_root):
    run = glt.search("Cora", task="links", rounds=0, data_root=data_root)
    assert run.rows()[0]["test_score"] > 0.92 and run.config["lr"] == 0.01


def test_guided_spares_a_decoder_that_its_student_never_reaches():
    run = search(model=WithDecoder, weight_rate=0.2)
    assert run.ticket(round=1).weight_masks["head.weight"].sum() >= 5
