"""Users' trained models, compressed for each workload, and scored on nodes that were absent.

With seeds as arguments it only compresses, for those. With none it runs what is missing, and times
the exported files with code of its own. Run that on an idle machine.
"""

import json
import sys
import warnings
from collections import defaultdict
from functools import partial
from itertools import product
from statistics import fmean, geometric_mean, median
from tempfile import TemporaryDirectory

import large_graphs
import numpy as np
import onnxruntime
import torch
from common import (
    PLOTS,
    RUNS,
    TINY,
    machine,
    save_tables,
    search,
    shrunk,
    sized,
    source,
    table,
    timed,
)
from stock_loops import as_csr
from torch_geometric.nn import GAT, GCN, GraphSAGE

import glt

SEEDS, TURNS, REQUESTS = sized(([0, 1, 2], 3, 40), ([0], 1, 2))
HIDDEN = sized(256, 8)


def sage(inputs, outputs):
    return GraphSAGE(inputs, HIDDEN, 2, outputs, dropout=0.5)


def gcn(inputs, outputs):
    return GCN(inputs, HIDDEN, 2, outputs, dropout=0.5)


def gat(inputs, outputs):
    return GAT(inputs, HIDDEN, 2, outputs, dropout=0.5, heads=8)


MAIN = list(product(["Photo", "Tolokers", "Computers", "BlogCatalog"], [sage, gcn, gat]))
MAIN = sized(MAIN, MAIN[:1])
CASES = MAIN + sized([("Minesweeper", sage), ("Cora", gcn)], [])
OVER = ["Over the full neighbourhood", "Over a sample of 25, 10"]
SLOW = defaultdict(list)
TRAINING = {"lr": 0.005, "epochs": 100, "weight_decay": 0.0, "features": "raw", "progress": False}


def compress(name, build, seed, serve):
    """The reference is trained first, without the held-out nodes, and then given as a module."""
    out, options = (
        RUNS / "serving" / f"{name}-{build.__name__}-{seed}",
        TRAINING | {"seeds": [seed]},
    )
    trained = search(name, build, rounds=0, inductive=True, out=out / "reference", **options)
    options = shrunk(options | {"model": trained.ticket(round=0).model(build)}, "recovery_epochs")
    options |= {"serve": serve, "controls": True, "tolerance": sized(0.01, 0.5)}
    options |= {} if trained.dataset.own_split else {"split_seed": 0}
    return glt.compress(source(name), out=out / serve, **options), options["model"]


class Store:
    """A graph by its targets, from which neighbourhoods are fetched as a server would."""

    def __init__(self, data):
        matrix, self.x = as_csr(data.edge_index, data.num_nodes), data.x
        self.starts, self.sources = matrix.crow_indices().numpy(), matrix.col_indices().numpy()
        self.random, self.number = np.random.default_rng(0), np.full(data.num_nodes, -1)

    def fetch(self, node, fanouts):
        nodes, first, arcs = np.array([node]), 0, [np.zeros((2, 0), int)]
        self.number[node] = 0
        for fanout in fanouts:
            if not (found := [self.neighbours(target, fanout) for target in nodes[first:]]):
                break
            sources, targets = np.concatenate(found), np.arange(first, len(nodes))
            new, first = np.unique(sources[self.number[sources] < 0]), len(nodes)
            self.number[new], nodes = first + np.arange(len(new)), np.concatenate([nodes, new])
            arcs.append([self.number[sources], targets.repeat(list(map(len, found)))])
        self.number[nodes] = -1
        return self.x[torch.from_numpy(nodes)], torch.from_numpy(np.concatenate(arcs, axis=1))

    def neighbours(self, node, most):
        found = self.sources[self.starts[node] : self.starts[node + 1]]
        return (
            found if most is None or len(found) <= most else self.random.permutation(found)[:most]
        )


def in_turns(*calls, repeats=1):
    turns = [
        [timed(call, repeats=repeats)[0] for call in calls] for _ in range(TURNS + sized(1, 0))
    ]
    return [median(own[-TURNS:]) for own in zip(*turns, strict=True)]


def in_onnx_runtime(file):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    run = partial(onnxruntime.InferenceSession(file, options).run, None)
    return lambda x, arcs: torch.from_numpy(run({"x": x.numpy(), "edge_index": arcs.numpy()})[0])


@torch.no_grad()
def speed_ups(run, model, slow):
    """Of the exported files, over the original module in each of its two ways.

    `slow` keeps the times that take long, and are the same for every seed.
    """
    data, ticket = run.ticket(round=0).data(), run.ticket()
    with TemporaryDirectory() as folder:
        files = ticket.export(f"{folder}/m.pt2", model=sized(None, model))
        program, *rule = (torch.export.load(file).module() for file in files)
        # Converting takes seconds, so it is done for one seed.
        converts = run.config["serve"] == "nodes" and ticket.seed == 0 and not TINY
        onnx = converts and in_onnx_runtime(ticket.export(f"{folder}/o.onnx")[0])
    x, arcs = data.x, data.edge_index
    if run.config["serve"] == "graph":
        ours, by_csr = in_turns(
            lambda: program(x, arcs[:, rule[0](x, arcs)] if rule else arcs),
            partial(model, x, as_csr(arcs, len(x))),
        )
        # GraphSAGE would copy the features for each arc, which takes up to 11 GB.
        if not (slow or isinstance(model, GraphSAGE)):
            slow.append(timed(model, x, arcs, repeats=2)[0])
        return by_csr / ours, min([by_csr, *slow]) / ours
    nodes = np.random.default_rng(0).choice(data.num_nodes, REQUESTS)

    def serve(module, store, fanouts):
        return lambda: [module(*store.fetch(node, fanouts)) for node in nodes]

    hops, whole = run.conclusion(ticket.seed)["hops"], Store(data)
    thinned = Store(ticket.sparsify(data))
    forms = [serve(form, thinned, [None] * hops) for form in (program, onnx) if form]
    sampled, *ours = in_turns(serve(model, whole, [25, 10]), *forms, repeats=3)
    if onnx:
        request = thinned.fetch(nodes[0], [None] * hops)
        torch.testing.assert_close(onnx(*request), program(*request), atol=1e-4, rtol=1e-4)
    if not slow:
        slow.append(timed(serve(model, whole, [None] * 2), repeats=2)[0])
    return [theirs / own for own in ours for theirs in (*slow, sampled)]


def measured(name, build, seed, serve):
    run, model = compress(name, build, seed, serve)
    before, after, end = run.rounds()[0], run.winner(), run.conclusion(seed)
    file = RUNS / "serving" / f"{name}-{build.__name__}-{seed}" / f"{serve}-{end['round']}.json"
    if not file.exists():
        file.write_text(json.dumps(speed_ups(run, model, SLOW[name, build, serve])))
    gains = json.loads(file.read_text())
    scores = {row["control"]: row["test_score"] for row in run.rows("controls")}
    scores = {key: score - before["test_score"] for key, score in scores.items()}
    return scores | {
        **{key: after[key] for key in ("units", "student")},
        "reference": before["test_score"],
        "change": after["test_score"] - before["test_score"],
        "arcs": 1 - after["graph_sparsity"],
        "flips": end["flips"],
        "alerts": [ours / theirs for _, theirs, ours in end.get("alerts", ())],
        "speed_ups": gains,
        "printed": end["original_ms"] / end["after_ms"] / gains[0],
    }


def mean(seeds, key, style="+.1f"):
    values = [100 * seed[key] for seed in seeds if key in seed]
    return format(fmean(values), style) if values else ""


def within(ratios, share):
    span = f"{min(ratios, default=1):.2f} to {max(ratios, default=1):.2f}"
    return f"{sum(abs(r - 1) <= share for r in ratios)} of {len(ratios)} (ratios from {span})"


def tables_for(serve, rivals):
    found = {case: [measured(*case, seed, serve) for seed in SEEDS] for case in CASES}
    places, rows = [1] if serve == "graph" else range(len(rivals)), []

    def gains(seeds):
        found = ([s["speed_ups"][n] for s in seeds if n < len(s["speed_ups"])] for n in places)
        return [f"{geometric_mean(own):.1f}×" for own in found]

    def row(label, units, seeds):
        cells = [label, units, mean(seeds, "arcs", ".0f"), *gains(seeds)]
        cells += [mean(seeds, "reference", ".1f"), f"**{mean(seeds, 'change')}**"]
        cells += [mean(seeds, key) for key in ("narrow", "random-cap", "mlp")]
        return [*cells, mean(seeds, "flips", ".1f")]

    for (name, build), seeds in found.items():
        units = ", ".join("MLP" if s["student"] == "mlp" else str(s["units"]) for s in seeds)
        rows.append(row(f"{name} {build.__name__}", units, seeds))
    # Where an MLP beats the reference, a speed-up says little about compression.
    useful = [case for case in MAIN if fmean(s["mlp"] for s in found[case]) < 0] or MAIN
    means = {"**mean**": MAIN, f"**mean of the {len(useful)} that beat an MLP**": useful}
    rows[len(MAIN) : len(MAIN)] = [
        row(label, "", [seed for case in cases for seed in found[case]])
        for label, cases in means.items()
    ]
    every = [seed for seeds in found.values() for seed in seeds]
    printed, alerts = [s["printed"] for s in every], [r for s in every for r in s["alerts"]]
    losing = sum(s["change"] < -0.01 for s in every)
    beaten = sum(s["narrow"] - s["change"] > 0.005 for s in every)
    about = (
        f"### `--serve {serve}`\n\nOf {len(every)} results, {losing} lose over a point on test, "
        f"and {beaten} are over half a point below their width from scratch. The printed "
        f"speed-up is within a third of this script's in {within(printed, 1 / 3)}. The number "
        f"of alerts is within a fifth of the reference's at {within(alerts, 0.2)}."
    )
    header = ["", "Units", "Arcs (%)", *rivals, "Reference", "Result", "From scratch"]
    return table(about, [*header, "Random cap", "MLP", "Flips (%)"], rows)


def large():
    """On the generated graph of large_graphs.py, as its summary times it."""
    large_graphs.OUT.mkdir(parents=True, exist_ok=True)
    options = large_graphs.SAGE | {"epochs": 10, "recovery_epochs": 50, "serve": "nodes"}
    run = glt.compress(
        large_graphs.graph("100k"), out=RUNS / "serving" / "large", **shrunk(options)
    )
    before, after, end = run.rounds()[0], run.winner(), run.conclusion(0)
    row = [f"{before['units']} → {after['units']}", f"{100 * (1 - after['graph_sparsity']):.0f}"]
    row += [f"{end[key] / end['after_ms']:.1f}×" for key in ("original_ms", "sampled_ms")]
    row.append(f"{100 * before['test_score']:.1f} → {100 * after['test_score']:.1f}")
    about = "### 100,000 generated nodes\n\n`sage` with `--fanout 10,5 --serve nodes`; one seed."
    return table(about, ["Units", "Arcs (%)", *OVER, "Test accuracy (%)"], [row])


def main():
    save_tables(
        "compress_results",
        f"PyG's GraphSAGE, GCN and GAT (8 heads), with two layers and {HIDDEN} hidden units, at "
        "the default tolerance. Scores are test accuracy, or ROC-AUC for two classes, in %, and "
        "the others' differences from the reference; means of three seeds. Speed-ups are geometric "
        "means, of the exported files over the original module in stock PyG, on one thread "
        f"({machine()}). A request's time includes fetching it.\n",
        tables_for("graph", ["Over the faster of CSR and `edge_index`"]),
        tables_for("nodes", OVER + sized(["ONNX, full (seed 0)", "ONNX, sample (seed 0)"], [])),
        *([] if TINY else [large()]),
    )
    glt.plot(compress(*MAIN[0], SEEDS[0], "nodes")[0], PLOTS / "compress.png")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Sparse CSR")
    torch.set_num_threads(1)
    for seed, case, serve in product(sys.argv[1:], CASES, ("graph", "nodes")):
        compress(*case, int(seed), serve)
    if not sys.argv[1:]:
        main()
