"""An epoch with its validation for each task: glt against stock PyG, in its usual and fastest way.

Peptides-func is read from runs/data, where peptides_graphs.py builds it.
"""

import sys
from dataclasses import replace
from statistics import geometric_mean

import stock_loops
import torch
from common import RUNS, machine, save_tables, sized, source, table, timed
from own_speed import stack, stock_epochs
from stock_loops import USUAL
from torch_geometric.nn import GCNConv

from glt.jobs.setup import set_up
from glt.models.recipes import NODES

STOCK_EPOCHS, EPOCHS, TURNS = sized((3, 30, 3), (1, 1, 1))
FASTER = sized(("CSR", "compiled"), ("CSR",))


def fit(model, data):
    stock_epochs(model, data, EPOCHS)


def compare(label, data, loop, options, ways=FASTER):
    """A row, and the two ratios. glt's time includes copying the model and preparing the graph."""
    torch.compiler.reset()  # or earlier models would use up its limit of recompilations
    setup = set_up(source(data), options)
    trial, steps = setup.trial(0, setup.config), 10 if loop is stock_loops.graphs else 1
    epochs, fewer = (max(1, count // steps) for count in (EPOCHS, STOCK_EPOCHS))
    recipe = replace(trial.scoring_recipe(trial.dense.edges), epochs=epochs)
    stock = {way: loop(trial, way) for way in (USUAL, *ways)}
    runs = {way: (lambda e=epoch: [e() for _ in range(fewer)]) for way, epoch in stock.items()}
    runs["glt"] = lambda: trial.engine.fit(trial.initial, trial.dense, recipe)
    turns = [{way: timed(run)[0] for way, run in runs.items()} for _ in range(TURNS + sized(1, 0))]
    ms = {way: 1000 * min(turn[way] for turn in turns) / fewer for way in stock}
    ours, fastest = 1000 * min(turn["glt"] for turn in turns) / epochs, min(ms, key=ms.get)
    gains = ms[USUAL] / ours, ms[fastest] / ours
    row = [label, f"{ours:.1f}", f"{ms[USUAL]:.1f}", f"**{gains[0]:.1f}×**"]
    row += [f"{ms[fastest]:.1f}, {fastest}", f"**{gains[1]:.1f}×**"]
    print(*row, sep=" | ", file=sys.stderr, flush=True)
    return row, gains


HEADER = ["", "glt", f"Stock, on {USUAL}", "Speed-up", "Fastest stock way", "Speed-up"]
CAPTION = (
    "Milliseconds for an epoch with its validation, of the same module; the best of {} turns ({}). "
    "The faster stock ways are a CSR adjacency and `torch.compile`, each with cached normalisation "
    "and fused Adam, and for many graphs with batches that are collated once."
)


def main():
    chosen = {"Minesweeper": NODES[6], "Tolokers": NODES[0], "Photo": NODES[11]}
    chosen = sized(chosen, {"Photo": NODES[0]})
    rows, gains = zip(
        *(compare(f"`auto`'s model on {n}", n, stock_loops.nodes, r) for n, r in chosen.items()),
        strict=True,
    )
    usual, fastest = (f"**{geometric_mean(each):.1f}×**" for each in zip(*gains, strict=True))
    peptides = {"model": "gcn", "data_root": RUNS / "data"}
    others = [
        (
            "a user's `fit` on Cora",
            "Cora",
            stock_loops.nodes,
            {"model": stack(GCNConv), "fit": fit},
        ),
        ("`gcn` on Cora", "Cora", stock_loops.nodes, {}),
        ("`gcn` for Cora's links", "Cora", stock_loops.links, {"task": "links"}),
        ("`sage` on IMDB", "IMDB", stock_loops.nodes, {"model": "sage"}, ("compiled",)),
        ("`gin` on PROTEINS", "PROTEINS", stock_loops.graphs, {"model": "gin"}),
        ("`gcn` on Peptides-func", "Peptides-func", stock_loops.graphs, peptides),
    ]
    rows = [*rows, ["their geometric mean", "", "", usual, "", fastest]]
    rows += [compare(*case)[0] for case in sized(others, others[:3:2])]
    save_tables("epoch_speed", table(CAPTION.format(TURNS, machine()), HEADER, rows))


if __name__ == "__main__":
    main()
