"""Gap against flips, beside the exact greedy choice, on random graphs of 30 nodes and 58 edges."""

from itertools import count, islice

import networkx as nx
import numpy as np
from common import arcs_of, save_figure, save_tables, sized, table
from matplotlib.figure import Figure

import glt
from glt.reports.styles import style_of

GRAPHS, FLIPS = sized((10, 20), (2, 5))
SHOWN = [flips for flips in (0, 1, 5, 10, 20) if flips <= FLIPS]
PANELS = {
    "deleted": ["exact-delete", "proxy-delete", "eldan-delete", "random-delete"],
    "added": ["exact-add", "proxy-add", "eldan-add", "random-add", "fosr"],
}


def gaps(graph: nx.Graph, method: str) -> list[float]:
    _, report = glt.rewire_with_report(arcs_of(graph), method, FLIPS)
    graph, found = graph.copy(), [report.gap_before]
    for pair in report.deleted.T.tolist() + report.added.T.tolist():
        (graph.remove_edge if graph.has_edge(*pair) else graph.add_edge)(*pair)
        found.append(glt.spectral_gap(arcs_of(graph)))
    return found


drawn = (nx.gnm_random_graph(30, 58, seed) for seed in count())
graphs = list(islice(filter(nx.is_connected, drawn), GRAPHS))
figure = Figure(figsize=(10, 3.8), layout="constrained")
figure.suptitle(f"30 nodes and 58 edges: mean of {GRAPHS} random graphs, ± its standard error")
rows = []
for axes, (verb, methods) in zip(figure.subplots(1, 2), PANELS.items(), strict=True):
    for number, method in enumerate(methods):
        curves = np.array([gaps(graph, method) for graph in graphs])
        mean, error = curves.mean(0), curves.std(0, ddof=1) / GRAPHS**0.5
        style = style_of(number - 1) if number else {"color": "black", "marker": "o", "ls": ""}
        axes.plot(mean, label=method, markersize=4, **style)
        band = {"color": style["color"], "alpha": 0.1, "linewidth": 0}
        axes.fill_between(range(FLIPS + 1), mean - error, mean + error, **band)
        rows.append([method, *(f"{mean[k]:.4f}" for k in SHOWN)])
    axes.set(xlabel=f"edges {verb}", ylabel="spectral gap", xticks=range(0, FLIPS + 1, 5))
    axes.legend(frameon=False, fontsize=9)
save_figure("rewiring_quality", figure)
caption = f"Mean gap of {GRAPHS} connected random graphs, by the number of flips."
save_tables("rewiring_quality", table(caption, ["method", *map(str, SHOWN)], rows))
