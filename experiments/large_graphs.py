"""Sampled searches on graphs of up to 2.4 million nodes, and on Coauthor Physics.

python experiments/large_graphs.py [PART ...]

Each part runs in a process of its own, for its peak memory, and is kept in runs/large. With no
argument it runs what is missing, and writes the tables. Run it on an idle machine. The part `epoch`
needs $PEER_PYTHON, a Python that has pyg-lib, without which PyG cannot sample.
"""

import json
import os
import resource
import statistics
import subprocess
import sys
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
from common import ROOT, RUNS, TINY, machine, save_tables, search, shrunk, sized, table, timed

OUT = RUNS / "large"
SAGE = {"model": "sage", "hidden": 128, "fanout": "10,5", "batch_size": 1024, "progress": False}
SIZES = {"100k": 100_000, "1M": 1_000_000, "2.4M": 2_400_000}
SIZES = sized(SIZES, {"100k": 500})
TIMED = sized("1M", "100k")  # the graph of the part `epoch`
SPARSITIES, SEEDS = sized(((0.5, 0.8, 0.9), [0, 1, 2]), ((0.5,), [0]))


def write_graph(size):
    """Like ogbn-products: 25 edges a node, with hubs; 100 weak features; 47 classes."""
    nodes, classes, random = SIZES[size], sized(47, 2), np.random.default_rng(0)
    y, ones = np.arange(nodes) % classes, random.integers(nodes, size=25 * nodes, dtype=np.int32)
    others = ((nodes - classes) * random.random(len(ones), np.float32) ** 2).astype(np.int32)
    in_class = random.random(len(ones), np.float32) < 0.4
    others += in_class * (ones % classes - others % classes)
    x = random.standard_normal((nodes, 100), np.float32)
    x += 0.2 * random.standard_normal((classes, 100), np.float32)[y]
    number = random.permutation(nodes).astype(np.int32)
    part, order = np.digitize(random.random((1, nodes)), [0.08, 0.1]), number.argsort()
    masks = {f"{name}_masks": part == n for n, name in enumerate(("train", "val", "test"))}
    edges = np.stack([number[ones], number[others]], axis=1)
    np.savez(
        OUT / f"{size}.npz", node_features=x[order], node_labels=y[order], edges=edges, **masks
    )


def graph(size):
    result(f"graph-{size}")
    return OUT / f"{size}.npz"


def timed_search(size):
    search("demo", rounds=1, epochs=1, **SAGE)  # loads the kernels
    options = SAGE | {"rounds": 1, "graph_sparsity": 0.5, "epochs": 2, "out": OUT / size}
    seconds, run = timed(partial(search, graph(size), **options))
    return {"seconds": seconds, "rows": run.rows()}


def physics(fanout):
    options = {"model": "sage", "hidden": 128, "fanout": fanout, "seeds": SEEDS, "rounds": 1}
    seconds, run = timed(partial(search, "Physics", graph_sparsity=0.5, **options))
    return {"seconds": seconds, "rows": run.rows()}


def stock_epoch(file):
    if TINY:
        import stock_sampled

        return stock_sampled.epoch(file)
    peer = [os.environ["PEER_PYTHON"], ROOT / "experiments" / "stock_sampled.py", file]
    return map(float, subprocess.run(peer, check=True, stdout=subprocess.PIPE).stdout.split())


def epoch():
    """One epoch with its validation, in turns with PyG's loader, both from the loaded graph."""
    from glt.jobs.search_plan import plan_search

    options = {key: value for key, value in SAGE.items() if key != "progress"}
    plan = plan_search(graph(TIMED), options)
    trial, turns = plan.setup.trial(0, plan.config), []
    recipe = replace(trial.scoring_recipe(trial.dense.edges), epochs=1)
    trial.engine.fit(trial.initial, trial.dense, recipe)  # sorts the arcs, as making a loader does
    for seed in SEEDS:
        seconds, fitted = timed(
            trial.engine.fit, trial.initial, trial.dense, replace(recipe, seed=seed)
        )
        turns.append([seconds, fitted.val_score, *stock_epoch(graph(TIMED))])
    return {"turns": turns}


def tickets(pruner, sparsity):
    options = {"pruner": pruner, "weight_pruner": "none", "graph_sparsity": sparsity, "rounds": 1}
    out = OUT / f"{pruner}-{sparsity}"
    return search(graph("100k"), epochs=10, seeds=SEEDS, out=out, **options, **SAGE)


def pruning():
    return {f"{p} {s}": tickets(p, s).rows() for p in ("guided", "random") for s in SPARSITIES}


def inference():
    """All nodes' exact outputs, from each seed-0 ticket's graph, in turns."""
    from glt.jobs.search_plan import plan_search

    plan = plan_search(graph("100k"), shrunk({k: v for k, v in SAGE.items() if k != "progress"}))
    trial = plan.setup.trial(0, plan.config)
    found = {
        f"{p} {s}": tickets(p, s).ticket(0, 1) for p in ("guided", "random") for s in SPARSITIES
    }
    found["dense"] = tickets("random", 0.5).ticket(0, 0)
    nets = {k: trial.bind(t.model(), trial.data, t.edge_mask) for k, t in found.items()}
    turns = [{k: timed(net.all_outputs)[0] for k, net in nets.items()} for _ in range(7)]
    return {name: statistics.median(turn[name] for turn in turns) for name in nets}


PARTS = {f"search-{size}": partial(timed_search, size) for size in SIZES}
PARTS |= {
    f"physics-{name}": partial(physics, f) for name, f in (("full", None), ("sampled", "10,5"))
}
PARTS |= {part.__name__: part for part in (epoch, pruning, inference)}
GRAPHS = {f"graph-{size}": partial(write_graph, size) for size in SIZES}


def run_here(part):
    found = (PARTS | GRAPHS)[part]() or {}
    peak = {"gigabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9}
    (OUT / f"{part}.json").write_text(json.dumps(found | peak))


def run_apart(part):
    subprocess.run([sys.executable, __file__, part], check=True)


def result(part):
    if not (file := OUT / f"{part}.json").exists():
        sized(run_apart, run_here)(part)
    return json.loads(file.read_text())


def percent(rows, round_, column="test_score"):
    scores = [100 * row[column] for row in rows if row["round"] == round_]
    deviation = f" ± {statistics.stdev(scores):.1f}" if len(scores) > 1 else ""
    return f"{statistics.fmean(scores):.1f}{deviation}"


def search_row(name, own):
    scores = [percent(own["rows"], round_) for round_ in (0, 1)]
    return [name, f"{own['seconds']:.0f}", f"{own['gigabytes']:.2f}", *scores]


def main():
    found = {part: result(part) for part in PARTS}
    header = ["Seconds", "Peak GB", "Test accuracy (%), dense", "At 50% of the edges"]
    ours, our_score, theirs, their_score = map(
        statistics.fmean, zip(*found["epoch"]["turns"], strict=True)
    )
    pruned, times = found["pruning"], found["inference"]
    gains = [["dense", 0, f"{times['dense']:.3f}", "", percent(pruned["random 0.5"], 0)]]
    for sparsity, pruner in product(SPARSITIES, ("guided", "random")):
        name = f"{pruner} {sparsity}"
        time = [f"{times[name]:.3f}", f"{times['dense'] / times[name]:.2f}×"]
        gains.append([pruner, f"{100 * sparsity:.0f}", *time, percent(pruned[name], 1)])
    save_tables(
        "large_graphs",
        f"`sage` of width 128, fan-out 10,5, batches of 1,024 ({machine()}). The generated graphs "
        "have 25 edges a node, 100 features and 47 classes. Memory is the process's peak resident "
        "size. Features and edges lie in mapped files, whose pages count while they are in use.\n",
        table(
            "From file to run folder: the dense run and one `guided` round, two epochs each.",
            ["Nodes", *header],
            [search_row(size, found[f"search-{size}"]) for size in SIZES],
        ),
        table(
            "One epoch with its validation at a million nodes; the mean of three turns.",
            ["", "Seconds", "Validation accuracy (%)", "Speed-up"],
            [
                ["PyG's NeighborLoader", f"{theirs:.1f}", f"{100 * their_score:.1f}", ""],
                ["glt", f"{ours:.1f}", f"{100 * our_score:.1f}", f"{theirs / ours:.1f}×"],
            ],
        ),
        table(
            "Pruning only edges, in one round, at 100,000 nodes: ten epochs, three seeds.",
            ["Edge pruner", "Graph sparsity (%)", "Exact inference (s)", "Speed-up"]
            + ["Test accuracy (%)"],
            gains,
        ),
        table(
            "Coauthor Physics: the dense run and one `guided` round, default epochs, three seeds.",
            ["Training", *header],
            [search_row(name, found[f"physics-{name}"]) for name in ("full", "sampled")],
        ),
    )


if __name__ == "__main__":
    OUT.mkdir(parents=True, exist_ok=True)
    if len(sys.argv) == 2:
        run_here(sys.argv[1])
    else:
        list(map(result, sys.argv[1:])) if sys.argv[1:] else main()
