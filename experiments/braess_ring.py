"""Braess's paradox on the 8-cycle: an added edge can narrow the spectral gap."""

import networkx as nx
from common import RINGS, arcs_of, ring_with, save_figure, save_tables, table
from matplotlib.figure import Figure

import glt
from glt.reports.styles import COLOURS, INK

figure = Figure(figsize=(10, 3.3), layout="constrained")
rows = []
for axes, (name, chords) in zip(figure.subplots(1, 4), RINGS.items(), strict=True):
    graph = ring_with(chords)
    gap = glt.spectral_gap(arcs_of(graph))
    places = nx.circular_layout(range(8))
    nx.draw(graph, places, axes, with_labels=True, node_color="white", edgecolors=INK)
    nx.draw_networkx_edges(graph, places, chords[-1:], width=3, edge_color=COLOURS[1], ax=axes)
    before = glt.spectral_gap(arcs_of(ring_with(chords[:-1])))
    effect = "" if not chords else ", wider" if gap > before else ", narrower"
    axes.set(title=f"{name}\ngap {gap:.4f}{effect}", aspect="equal")
    rows.append([name, f"{gap:.6f}"])
save_figure("braess_ring", figure)
save_tables("braess_ring", table("The 8-cycle and its chords.", ["graph", "gap"], rows))
