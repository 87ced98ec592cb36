"""An epoch with its validation, of modules as users write them: glt against a stock PyG loop."""

import sys
from itertools import pairwise
from statistics import geometric_mean

import torch
import torch.nn.functional as F
from common import machine, save_tables, sized, source, table, timed
from torch.nn import Linear, Module, ModuleList
from torch_geometric import nn

from glt.data.sources import load_dataset
from glt.graphs.typed import as_pyg
from glt.jobs.search_plan import plan_search
from glt.training.engine import Recipe

CITATIONS = sized(("Cora", "CiteSeer", "PubMed"), ("Cora",))
STOCK_EPOCHS, EPOCHS, REPEATS = sized((5, 40, 3), (1, 2, 1))


class Layers(Module):
    """Dropout before each layer, and ReLU between them."""

    def __init__(self, layers):
        super().__init__()
        self.layers = ModuleList(layers)

    def forward(self, x, edge_index):
        for depth, layer in enumerate(self.layers):
            x = layer(F.dropout(x.relu() if depth else x, 0.5, self.training), edge_index)
        return x


class PredictThenSpread(Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.mlp = nn.MLP([inputs, 64, outputs], dropout=0.5, norm=None)
        self.spread = nn.APPNP(K=10, alpha=0.1)

    def forward(self, x, edge_index):
        return self.spread(self.mlp(x), edge_index)


class GCNII(Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.into, self.out = Linear(inputs, 64), Linear(64, outputs)
        self.convs = ModuleList(nn.GCN2Conv(64, 0.1, 0.5, layer) for layer in range(1, 9))

    def forward(self, x, edge_index):
        x = x_0 = self.into(F.dropout(x, 0.5, self.training)).relu()
        for conv in self.convs:
            x = conv(F.dropout(x, 0.5, self.training), x_0, edge_index).relu()
        return self.out(x)


def stack(make, depth=2):
    return lambda i, o: Layers(make(a, b) for a, b in pairwise([i, *[64] * (depth - 1), o]))


FIVE = {
    "GCN, 3 layers": stack(nn.GCNConv, 3),
    "SAGE": stack(nn.SAGEConv),
    "GAT": lambda i, o: Layers([nn.GATConv(i, 8, 8, dropout=0.5), nn.GATConv(64, o, dropout=0.5)]),
    "APPNP": PredictThenSpread,
    "GCNII, 8 layers": GCNII,
}
OTHERS = {
    "GIN": stack(lambda a, b: nn.GINConv(nn.MLP([a, 64, b]))),
    "ARMA": stack(nn.ARMAConv),
    "TAG": stack(nn.TAGConv),
    "Cheb": stack(lambda a, b: nn.ChebConv(a, b, 2)),
    "GATv2": stack(nn.GATv2Conv),
    "Transformer": stack(nn.TransformerConv),
    "SAGE with max": stack(lambda a, b: nn.SAGEConv(a, b, "max")),
}
FIVE, OTHERS = sized((FIVE, OTHERS), ({"APPNP": FIVE["APPNP"]}, {"GIN": OTHERS["GIN"]}))


def stock_epochs(model, data, epochs=STOCK_EPOCHS):
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)
    for _ in range(epochs):
        optimizer.zero_grad()
        logits = model.train()(data.x, data.edge_index)
        F.cross_entropy(logits[data.train_mask], data.y[data.train_mask]).backward()
        optimizer.step()
        with torch.no_grad():
            said = model.eval()(data.x, data.edge_index).argmax(dim=1)
            (said == data.y)[data.val_mask].sum().item()


def compare(build, dataset):
    """Milliseconds an epoch. glt's include copying the model and preparing the graph."""
    search = plan_search(dataset, {"model": build, "pruner": "random", "metric": "accuracy"})
    trial, data = search.setup.trial(0, search.config), as_pyg(dataset.split(0))
    recipe, model = Recipe(EPOCHS, 0.01, 5e-4, seed=0), build(data.num_features, trial.task.width)
    stock, ours = [], []
    for _ in range(REPEATS):
        stock.append(timed(stock_epochs, model, data)[0] / STOCK_EPOCHS)
        ours.append(timed(trial.engine.fit, trial.initial, trial.dense, recipe)[0] / EPOCHS)
    return 1000 * min(stock), 1000 * min(ours)


def section(models, names):
    times = {}
    for name in names:
        dataset = load_dataset(source(name))
        for label, build in models.items():
            times[label, name] = stock, ours = compare(build, dataset)
            print(name, label, f"{stock:.1f} {ours:.1f} {stock / ours:.1f}", file=sys.stderr)
    cells = {key: f"{a:.0f} → {b:.1f} (**{a / b:.1f}×**)" for key, (a, b) in times.items()}
    rows = [[label, *(cells[label, name] for name in names)] for label in models]
    return rows, {key: stock / ours for key, (stock, ours) in times.items()}


def main():
    names = (*CITATIONS, "Minesweeper")
    rows, gains = section(FIVE, names)
    sparse = [gain for (_, name), gain in gains.items() if name in CITATIONS]
    dense = [gain for (_, name), gain in gains.items() if name not in CITATIONS]
    summary = [
        [title, f"{geometric_mean(own):.1f}×", f"{min(own):.1f}×"]
        for title, own in (("Cora, CiteSeer, PubMed", sparse), ("Minesweeper", dense))
    ]
    caption = (
        "Milliseconds for an epoch with its validation, stock PyG → glt, for the same unedited "
        f"module, 64 wide; the best of {REPEATS} turns each ({machine()})."
    )
    others = sized(("Cora", "Minesweeper"), ("Cora",))
    save_tables(
        "own_speed",
        table(caption, ["Module", *names], rows),
        table("Over those five.", ["", "geometric mean", "slowest"], summary),
        table("Other layers, two deep.", ["Module", *others], section(OTHERS, others)[0]),
    )


if __name__ == "__main__":
    main()
