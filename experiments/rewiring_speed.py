"""Seconds and gap for 50 flips on four graphs, and ProxyDelete against stock SciPy.

Needs npz/chameleon_filtered.npz and npz/squirrel_filtered.npz under $GLT_DATA.
"""

from functools import partial

import numpy as np
import scipy_rewiring
import torch
from common import load, machine, save_figure, save_tables, sized, table, timed
from matplotlib.figure import Figure

import glt
from glt.graphs.edges import pair_arcs
from glt.reports.styles import style_of

FLIPS = sized(50, 2)
NAMES = ["Cora", "CiteSeer", "Chameleon", "Squirrel"]
METHODS = ["fosr", "sdrf", "proxy-add", "proxy-delete", "eldan-add", "eldan-delete"]
# Quoted from the paper's slides: other hardware, and Chameleon and Squirrel with their duplicates.
QUOTED_SECONDS = {
    "fosr": [4.69, 5.33, 5.04, 19.48],
    "sdrf": [19.63, 173.92, 17.93, 155.95],
    "proxy-add": [4.30, 3.13, 1.15, 9.12],
    "proxy-delete": [1.18, 0.86, 1.46, 7.26],
}

graphs = {name: load(name) for name in NAMES}
for method in METHODS:
    glt.rewire(graphs["Cora"], method, 1)  # loads the compiled kernels

figure = Figure(figsize=(10, 3.3), layout="constrained")
cells = {method: [] for method in ["none", *METHODS]}
for axes, (name, data) in zip(figure.subplots(1, 4, sharex=True), graphs.items(), strict=True):
    for number, method in enumerate(METHODS):
        seconds, (_, report) = timed(glt.rewire_with_report, data, method, FLIPS, repeats=3)
        cells[method].append(f"{seconds:.3f} s, {report.gap_after:.6f}")
        axes.plot(seconds, report.gap_after, label=method, **style_of(number) | {"linestyle": ""})
    cells["none"].append(f"{report.gap_before:.6f}")
    axes.axhline(report.gap_before, color="grey", linewidth=1, linestyle=":", label="before")
    axes.set(title=name, xscale="log", xlabel="seconds", ylim=(0, axes.get_ylim()[1] * 1.03))
figure.axes[0].set_ylabel(f"spectral gap after {FLIPS} flips")
figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=7, frameon=False)
save_figure("rewiring_speed", figure)

rows = []
for name in NAMES[:2]:
    data = graphs[name]
    edges = pair_arcs(data.edge_index, data.num_nodes).edges.numpy()
    theirs, left = timed(scipy_rewiring.proxy_delete, edges, FLIPS, repeats=3)
    gap = glt.spectral_gap(torch.from_numpy(np.ascontiguousarray(left)))
    rows.append([name, "stock SciPy, y = f", f"{theirs:.3f}", f"{gap:.6f}", "1×"])
    for label, scaling in {"glt, y = f": "none", "glt, default": None}.items():
        rewire = partial(glt.rewire_with_report, scaling=scaling)
        ours, (_, report) = timed(rewire, data, "proxy-delete", FLIPS, repeats=9)
        rows.append(
            [name, label, f"{ours:.3f}", f"{report.gap_after:.6f}", f"{theirs / ours:.0f}×"]
        )

save_tables(
    "rewiring_speed",
    table(
        f"Seconds (best of 3) and the gap reached, for {FLIPS} flips. {machine()}.",
        ["method", *NAMES],
        [[method, *row] for method, row in cells.items()],
    ),
    table(
        f"{FLIPS} deletions by ProxyDelete, with a refresh after each. Only glt's time includes "
        "the gaps before and after.",
        ["graph", "code", "seconds", "gap", "speed"],
        rows,
    ),
    table(
        "Seconds quoted from the paper's slides, on its hardware. They give no ratio with ours.",
        ["method", *NAMES],
        [[method, *row] for method, row in QUOTED_SECONDS.items()],
    ),
)
