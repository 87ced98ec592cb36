"""Prints the seconds and the validation accuracy of one sampled epoch in stock PyG.

python experiments/stock_sampled.py GRAPH.npz
"""

import os
import sys
from time import perf_counter

import numpy as np
import torch
from torch_geometric.data import Data
from torch_geometric.loader import NeighborLoader
from torch_geometric.nn import GraphSAGE
from torch_geometric.utils import to_undirected


def one_batch(data, fanout, seeds, **_):
    """Tiny mode's loader, which needs no pyg-lib: the whole graph, with the seeds first."""
    batch = data.subgraph((~seeds).argsort(stable=True))
    batch.batch_size = int(seeds.sum())
    return [batch]


def epoch(path):
    # Not from common.py, since the Python that has pyg-lib may lack glt.
    loader = one_batch if os.environ.get("GLT_TINY") else NeighborLoader
    with np.load(path) as file:
        x, y, edges, train, val = (
            torch.from_numpy(file[name])
            for name in ("node_features", "node_labels", "edges", "train_masks", "val_masks")
        )
    data = Data(x, to_undirected(edges.long().T), y=y)
    loaders = {
        name: loader(data, [10, 5], mask[0], batch_size=1024, shuffle=name == "train")
        for name, mask in (("train", train), ("val", val))
    }
    model = GraphSAGE(x.size(1), 128, 2, int(y.max()) + 1, dropout=0.5)
    adam = torch.optim.Adam(model.parameters(), 0.01, weight_decay=5e-4)

    def of_seeds(batch):
        return model(batch.x, batch.edge_index)[: batch.batch_size], batch.y[: batch.batch_size]

    began = perf_counter()
    for batch in loaders["train"]:
        torch.nn.functional.cross_entropy(*of_seeds(batch)).backward()
        adam.step()
        adam.zero_grad()
    model.eval()
    with torch.no_grad():
        right = sum(int((z.argmax(1) == own).sum()) for z, own in map(of_seeds, loaders["val"]))
    return perf_counter() - began, right / int(val.sum())


if __name__ == "__main__":
    print(*epoch(sys.argv[1]))
