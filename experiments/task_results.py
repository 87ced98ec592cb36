"""Tickets for links, for many graphs and for regression, each edge pruner under one weight pruner.

With names as arguments it runs only those searches. With none it runs what is missing, and writes
the tables and the plot.
"""

import sys

import numpy as np
import torch
from common import RUNS, save_figure, save_tables, search, sized, table
from film_years import film_years
from matplotlib.figure import Figure
from pruner_rows import HALF, HEADER, LINKS, SEEDS, at_round, comparison, shown
from torch_geometric.data import Data
from torch_geometric.utils import remove_self_loops, to_undirected

from glt.data.download import resolve_root
from glt.data.sources import load_dataset
from glt.reports.stats import spread_of

CITATIONS = sized(("Cora", "CiteSeer", "PubMed"), ("Cora",))
DEEP = {"graph_sparsity": 0.8, "weight_sparsity": 0.95, "rounds": 4}
NO_EDGES = {"pruner": "random", "graph_sparsity": 0.99999, "prune_at_init": True}
HEART_MRR = 50.01  # Li et al., NeurIPS 2023, for their tuned GCN


def stored(name, label, data, **options):
    out = RUNS / "tasks" / name / label.replace(" ", "-")
    return search(
        data, out=out, **{"seeds": SEEDS, "model": "gcn", "weight_pruner": "guided"} | options
    )


def edge_pruners(name, data, pruners, schedule, **options):
    at = f"{schedule['graph_sparsity']:.0%}"
    return {
        pruner: stored(name, f"{pruner} {at[:-1]}", data, pruner=pruner, **schedule, **options)
        for pruner in sized(pruners, pruners[:2])
    }


def links(name):
    rivals = ["guided", "random"] + ["ugs"] * (name != "PubMed")  # a PubMed round takes longest
    deep = edge_pruners(name, name, rivals, DEEP, **LINKS)
    deep["no edges"] = stored(name, "no edges", name, **LINKS, **DEEP | NO_EDGES)
    return edge_pruners(name, name, rivals, HALF, **LINKS), deep


def proteins():
    schedule = {"graph_sparsity": 0.6, "weight_sparsity": 0.8, "rounds": 3}
    options = {"model": "gin", "weight_pruner": "magnitude", "seeds": range(5), "epochs": 30}
    return edge_pruners("PROTEINS", "PROTEINS", ["guided", "random", "proxy"], schedule, **options)


def films():
    schedule = {"graph_sparsity": 0.9, "weight_sparsity": 0.9, "rounds": 4}
    options = {"task": "regression", "hidden": 64, "epochs": 100, "seeds": range(4, 9)}
    pruners = ["guided", "random", "proxy", "ugs"]
    return edge_pruners("films", film_years(), pruners, schedule, **options)


def scales():
    """The same years in other units. The error is a share of the targets' deviation."""
    data, rows = film_years(), []
    years = data.y[~data.y.isnan()]
    unit = (data.y - years.mean()) / years.std()
    for shift, scale in sized(((0, 1), (3e5, 5e4), (1e-5, 2e-6)), ((3e5, 5e4),)):
        data.y, errors = shift + scale * unit, []
        for scaling in (None, "off"):
            options = {"hidden": 64, "epochs": 100, "rounds": 0, "target_scaling": scaling}
            run = stored("scales", f"{shift:g} {scaling}", data, pruner="random", **options)
            errors.append(f"{spread_of(run.rows()).mean / scale:.3f}")
        rows.append([f"{shift:g} ± {scale:g}", *errors])
    return rows


def heart_citeseer():
    """HeaRT's fixed split of CiteSeer, with its shared random negatives."""

    def pairs(name):
        listed = np.loadtxt(resolve_root(None) / "heart" / "citeseer" / f"{name}.txt", dtype=int)
        return remove_self_loops(torch.from_numpy(listed).T)[0]

    data = Data(x=load_dataset("CiteSeer").data.x, edge_index=to_undirected(pairs("train_pos")))
    data.train_pos_edge_index = pairs("train_pos")
    for word, own in (("val", "valid"), ("test", "test")):
        data.update(
            {f"{word}_{kind}_edge_index": pairs(f"{own}_{kind}") for kind in ("pos", "neg")}
        )
    return data


def heart():
    data = heart_citeseer()
    return stored("heart", "dense", data, metric="mrr", rounds=0, seeds=range(5), pruner="random")


def draw(curves):
    figure = Figure(figsize=(11, 3.5), layout="constrained")
    for ax, (name, runs) in zip(figure.subplots(1, 3), curves.items(), strict=False):
        rounds = range(runs["guided"].config["rounds"] + 1)
        ax.axhline(
            100 * spread_of(at_round(runs["guided"], 0)).mean, color="k", ls=":", label="dense"
        )
        for colour, label in enumerate(("guided", "random", "ugs", "no edges")):
            if label in runs:
                shown_rounds = rounds[1:] if label == "no edges" else rounds
                scores = [spread_of(at_round(runs[label], r)) for r in shown_rounds]
                mean, deviation = 100 * np.array([score[:2] for score in scores]).T
                ax.plot(shown_rounds, mean, "o-", color=f"C{colour}", ms=4, label=label)
                ax.fill_between(
                    shown_rounds,
                    mean - deviation,
                    mean + deviation,
                    color=f"C{colour}",
                    alpha=0.12,
                    lw=0,
                )
        firsts = [at_round(runs["guided"], r)[0] for r in rounds]
        ticks = [
            f"{100 * r['graph_sparsity']:.0f} / {100 * r['weight_sparsity']:.0f}" for r in firsts
        ]
        ax.set_xticks(rounds, ticks)
        ax.set(title=name, xlabel="Graph / weight sparsity (%)", ylabel="Test ROC-AUC (%)")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=5)
    save_figure("link_tickets", figure)


def main():
    method = "mean ± deviation over seeds; differences are paired by seed, with a 95% interval."
    found = {name: links(name) for name in CITATIONS}
    link_rows = []
    for name, (half, deep) in found.items():
        link_rows += comparison(name, half) + comparison(name, deep)[1:]
    dense = heart().rows()
    save_tables(
        "task_results",
        table(
            f"Links, ROC-AUC (%): three seeds, four rounds, guided weights; {method}",
            HEADER,
            link_rows,
        ),
        table(
            "HeaRT's split of CiteSeer, MRR (%) against its shared random negatives, five seeds.",
            ["Model", "Validation", "Test"],
            [
                ["our dense gcn", shown(dense, "val_score", 100), shown(dense, "test_score", 100)],
                ["their tuned GCN (quoted, second-hand)", "", HEART_MRR],
            ],
        ),
        table(
            f"Graph accuracy (%): gin, five seeds, three rounds, magnitude weights; {method}",
            HEADER,
            comparison("PROTEINS", proteins()),
        ),
        table(
            f"Regression, MAE in years: gcn, five seeds, four rounds, guided weights; {method}",
            HEADER,
            comparison("film years", films(), factor=1),
        ),
        table(
            "The film years in other units: the dense test MAE over the deviation, three seeds.",
            ["Targets", "By default", "With `--target-scaling off`"],
            scales(),
        ),
    )
    draw({name: deep for name, (_, deep) in found.items()})


if __name__ == "__main__":
    parts = {"PROTEINS": proteins, "films": films, "heart": heart, "scales": scales}
    for part in sys.argv[1:]:
        links(part) if part in CITATIONS else parts[part]()
    if not sys.argv[1:]:
        main()
