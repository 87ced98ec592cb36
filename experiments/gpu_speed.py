"""glt against stock PyG on a GPU, on generated graphs, so that nothing is downloaded."""

import stock_loops
import torch
from common import save_tables, sized, table
from epoch_speed import HEADER, TURNS, compare
from torch_geometric.data import Data

from glt.models.recipes import NODES

DEVICE = sized("cuda", "cpu")


def graph(nodes, degree, features, labels):
    arcs = torch.randint(nodes, (2, nodes * degree // 2))
    x, y = torch.randn(nodes, features), torch.randint(2, (labels,))
    return Data(x=x, edge_index=torch.cat([arcs, arcs.flip(0)], dim=1), y=y)


def main():
    torch.manual_seed(0)
    cases = [("`gcn` on the demo graph", "demo", stock_loops.nodes, {"model": "gcn"})]
    for nodes, degree in sized(((10_000, 8), (10_000, 100), (200_000, 20)), ()):
        data, about = graph(nodes, degree, 100, nodes), f"{nodes:,} nodes of degree {degree}"
        cases.append((f"`gnn` on {about}", data, stock_loops.nodes, NODES[0]))
    small = [graph(40, 4, 8, 1) for _ in range(sized(1000, 30))]
    cases.append((f"`gin` on {len(small):,} graphs", small, stock_loops.graphs, {"model": "gin"}))
    rows = [compare(*case, options | {"device": DEVICE}, ("CSR",))[0] for *case, options in cases]
    name = torch.cuda.get_device_name() if DEVICE == "cuda" else "a CPU"
    caption = f"Milliseconds for an epoch with its validation; the best of {TURNS} turns on {name}."
    save_tables("gpu_speed", table(caption, HEADER, rows))


if __name__ == "__main__":
    main()
