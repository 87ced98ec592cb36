"""What a callback costs a search, and how the time of `describe` grows with the graph."""

from functools import partial
from statistics import median

import torch
from common import machine, save_tables, search, sized, table, timed
from torch_geometric.data import Data

import glt

TURNS = sized(7, 1)
QUIET = {"pruner": "random", "weight_pruner": "magnitude", "progress": False}


def callback_row(label, **options):
    def seconds(callbacks):
        return search("Cora", rounds=0, callbacks=callbacks, **options, **QUIET).rows()[0][
            "seconds"
        ]

    turns = [(seconds([]), seconds([[].append])) for _ in range(TURNS)]
    without, watched = map(median, zip(*turns, strict=True))
    return [label, f"{without:.3f}", f"{watched:.3f}", f"{100 * (watched / without - 1):+.1f}"]


def generated(edges):
    torch.manual_seed(0)
    arcs, x = torch.randint(edges // 10, (2, edges)), torch.randn(edges // 10, 8)
    return Data(x=x, edge_index=torch.cat([arcs, arcs.flip(0)], dim=1), y=x.argmax(dim=1))


def describe_row(label, data):
    run = search(data, rounds=20, epochs=1, hidden=16, **QUIET)
    return [label, f"{timed(partial(glt.describe, run), repeats=3)[0]:.2f}"]


if __name__ == "__main__":
    engines = [callback_row("`sparse`, 512 wide"), callback_row("`sparse`, 16 wide", hidden=16)]
    engines.append(callback_row("`torch`, 16 wide", hidden=16, engine="torch"))
    sizes = [describe_row("PubMed", "PubMed")]
    sizes += [describe_row(f"{n:,} edges", generated(n)) for n in sized((10**5, 10**6), (1000,))]
    save_tables(
        "watching_speed",
        table(
            f"Seconds of Cora's dense round; the median of {TURNS} turns ({machine()}).",
            ["Engine", "With no callback", "With one", "Change (%)"],
            engines,
        ),
        table("`glt.describe` of a search with 20 rounds.", ["Graph", "Seconds"], sizes),
    )
