"""Tickets on two heterogeneous graphs, and a class-weighted loss beside a plain loop.

MovieLens is ml-latest-small (Harper and Konstan 2015), in $GLT_DATA/movielens.
"""

import torch
import torch.nn.functional as F
from common import RUNS, save_tables, search, sized, table
from film_years import read_movielens
from pruner_rows import HALF, HEADER, LINKS, SEEDS, comparison, shown
from sklearn.metrics import recall_score, roc_auc_score
from torch_geometric.data import HeteroData
from torch_geometric.nn import GraphSAGE
from torch_geometric.transforms import ToUndirected

from glt.data.demo import demo_graph
from glt.reports.stats import spread

RATES = ("user", "rates", "film")


def movielens():
    """Films have their genres, and users no features."""
    _, genres, user, film, users = read_movielens(fewest_ratings=1)
    data = HeteroData()
    data["user"].num_nodes = users
    data["film"].x = genres
    data[RATES].edge_index = torch.stack([user, film])
    return ToUndirected()(data)


def small_imdb():
    """Films with a class, for tiny mode."""
    data = movielens()
    data["film"].y = data["film"].x.argmax(dim=1) % 3
    return data


def small_minesweeper():
    """Seven features and two classes, for tiny mode."""
    data = demo_graph()
    data.x, data.y = data.x[:, :7], data.y % 2
    return data


def searches(name, data, **options):
    options |= HALF | {"seeds": SEEDS, "weight_pruner": "guided"}
    out = RUNS / "typed" / name
    return {p: search(data, pruner=p, out=out / p, **options) for p in ("guided", "random")}


def popularity(run, seed):
    """A user's activity times a film's popularity in the training links, on the test pairs."""
    data = run.ticket(seed, round=0).data()
    links = data[RATES]
    users, films = links.edge_label_index[:, links.test_mask]
    activity, fans = (ends.bincount(minlength=10**5) for ends in links.edge_index)
    return roc_auc_score(links.edge_label[links.test_mask], activity[users] * fans[films])


def class_weighted():
    """The mines' recall on test, at the best epoch by validation ROC-AUC."""

    def build(inputs, outputs):
        return GraphSAGE(inputs, 64, 2, outputs, dropout=0.2)

    def recall(model, data):
        said = model.eval()(data.x, data.edge_index).argmax(dim=1)
        return recall_score(data.y[data.test_mask], said[data.test_mask])

    def plain_loop(ticket):
        data, model, best = ticket.data(), build(7, 2), (0, 0)
        model.load_state_dict(ticket.initial_state)
        optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)
        for _ in range(sized(200, 2)):
            optimizer.zero_grad()
            outputs = model.train()(data.x, data.edge_index)[data.train_mask]
            F.cross_entropy(outputs, data.y[data.train_mask], weights).backward()
            optimizer.step()
            with torch.no_grad():
                odds = model.eval()(data.x, data.edge_index)[data.val_mask].diff().flatten()
                score = roc_auc_score(data.y[data.val_mask], odds)
                best = (score, recall(model, data)) if score > best[0] else best
        return best[1]

    mines = sized("Minesweeper", small_minesweeper())
    weights, rows = torch.tensor([0.625, 2.5]), []
    for name, options in (
        ("glt, unweighted", {}),
        ("glt, `--class-weight balanced`", {"class_weight": "balanced"}),
        ("glt, `loss=`", {"loss": torch.nn.CrossEntropyLoss(weights)}),
    ):
        run = search(mines, model=build, rounds=0, seeds=SEEDS, **options)
        tickets = [run.ticket(seed, round=0) for seed in SEEDS]
        rows.append([name, [recall(ticket.model(build), ticket.data()) for ticket in tickets]])
    torch.manual_seed(0)
    rows.append(["a plain loop with that loss", list(map(plain_loop, tickets))])
    return [[name, shown([{"recall": r} for r in own], "recall", 100)] for name, own in rows]


def main():
    method = "three seeds, four rounds, guided weights; mean ± deviation, and paired 95% intervals."
    films = searches("MovieLens", movielens(), **LINKS)
    baseline = spread(100 * popularity(films["guided"], seed) for seed in SEEDS)
    imdb = searches("IMDB", sized("IMDB", small_imdb()), model="sage")
    save_tables(
        "typed_results",
        table(f"The films' genres, accuracy (%): sage; {method}", HEADER, comparison("IMDB", imdb)),
        table(
            f"Who rated what, ROC-AUC (%): gcn; {method} Activity times popularity "
            f"scores {baseline.mean:.2f} ± {baseline.deviation:.2f} on the same test pairs.",
            HEADER,
            comparison("MovieLens", films),
        ),
        table(
            "Minesweeper with a two-layer GraphSAGE: the recall of the mines (%), three seeds.",
            ["Training", "Test"],
            class_weighted(),
        ),
    )


if __name__ == "__main__":
    main()
