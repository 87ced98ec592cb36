"""The smoothing test on the Braess ring and on Texas. Needs npz/texas.npz under $GLT_DATA."""

import torch
from common import RINGS, arcs_of, load, ring_with, save_figure, save_tables, sized, table
from matplotlib.figure import Figure
from torch_geometric.data import Data

import glt
from glt.reports.styles import style_of

STEPS, DRAWS = 20, sized(500, 2)
SHOWN = [0, 1, 2, 5, 10, 20]

y = torch.tensor([1.0, 1, -1, -1, -1, -1, 1, 1])
features = y[:, None] + torch.randn(DRAWS, 8, 1, generator=torch.Generator().manual_seed(0))
rings = {}
for name, chords in RINGS.items():
    arcs = arcs_of(ring_with(chords))
    errors = [glt.smoothing_test(Data(x=x, y=y, edge_index=arcs), STEPS) for x in features]
    rings[name] = glt.spectral_gap(arcs), torch.stack(errors).mean(0)

texas = load("Texas")
graphs = {"as given": texas}
for method, edges in [("proxy-delete", 5), ("eldan-delete", 5), ("proxy-add", 200), ("fosr", 200)]:
    graphs[f"{method}, {edges}"] = glt.rewire(texas, method, edges)
rewired = {name: (glt.spectral_gap(g), glt.smoothing_test(g, STEPS)) for name, g in graphs.items()}

figure = Figure(figsize=(10, 4.4), layout="constrained")
panels, tables = {f"The ring, mean of {DRAWS} draws": rings, "Texas": rewired}, []
for axes, (title, curves) in zip(figure.subplots(1, 2), panels.items(), strict=True):
    rows = []
    for number, (name, (gap, error)) in enumerate(curves.items()):
        axes.plot(error, label=f"{name} (gap {gap:.3f})", markersize=4, **style_of(number))
        rows.append([name, f"{gap:.4f}", *(f"{error[k]:.4f}" for k in SHOWN)])
    axes.set(title=title, xlabel="rounds of smoothing, k", ylabel="mean squared error")
    axes.set_xticks(range(0, STEPS + 1, 5))
    axes.legend(frameon=False, fontsize=9, loc="upper center", bbox_to_anchor=(0.5, -0.16), ncols=2)
    header = ["graph", "gap", *(f"k = {k}" for k in SHOWN)]
    tables.append(table(f"{title}: mean squared error after k rounds.", header, rows))
save_figure("smoothing", figure)
save_tables("smoothing", *tables)
