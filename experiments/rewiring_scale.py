"""Rewiring at a million edges, and the gap of graphs that are hard for an eigensolver.

Needs snap/web-NotreDame.txt.gz under $GLT_DATA.
"""

import argparse
import resource
import sys

import networkx as nx
import scipy_rewiring
from common import arcs_of, load, machine, save_tables, sized, table, timed

import glt
from glt.graphs.edges import pair_arcs

FLIPS, NODES, SIDE = sized((100, 100_000, 316), (2, 100, 10))

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--untuned", action="store_true", help="also time eigsh's own LU (minutes)")
untuned = parser.parse_args().untuned

web = load("web-NotreDame")
runs = {}
for method in ("proxy-delete", "proxy-add"):
    glt.rewire(arcs_of(nx.petersen_graph()), method, 2)  # loads the compiled kernels
    seconds, (_, report) = timed(glt.rewire_with_report, web, method, FLIPS)
    runs[f"glt, {FLIPS} flips of {method}"] = seconds, report.gap_after
runs["glt, the gap alone"] = timed(glt.spectral_gap, web)
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
    1 if sys.platform == "darwin" else 1024
)

graph = pair_arcs(web.edge_index, web.num_nodes).edges.numpy(), web.num_nodes
unit, gap = timed(scipy_rewiring.shift_invert_gap, *graph, True)
runs["SciPy, one shift-invert eigsh, LU in symmetric mode"] = unit, gap
if untuned:
    name = "SciPy, one shift-invert eigsh, its own LU"
    runs[name] = timed(scipy_rewiring.shift_invert_gap, *graph, False)

shapes = {
    "path": nx.path_graph(NODES),
    f"grid, {SIDE} × {SIDE}": nx.convert_node_labels_to_integers(nx.grid_2d_graph(SIDE, SIDE)),
    "random 3-regular": nx.random_regular_graph(3, NODES, seed=0),
    "random 10-regular": nx.random_regular_graph(10, NODES, seed=0),
}
gaps = {name: timed(glt.spectral_gap, arcs_of(shape)) for name, shape in shapes.items()}

save_tables(
    "rewiring_scale",
    table(
        f"web-NotreDame: {web.num_nodes:,} nodes, {graph[0].shape[1]:,} edges. Peak memory of the "
        f"process through glt's rows: {peak / 1e9:.2f} GB. {machine()}.",
        ["work", "seconds", "in SciPy solves", "gap"],
        [[name, f"{s:.1f}", f"{s / unit:.2f}", f"{gap:.5e}"] for name, (s, gap) in runs.items()],
    ),
    table(
        f"The gap of graphs of about {NODES:,} nodes.",
        ["graph", "seconds", "gap"],
        [[name, f"{seconds:.2f}", f"{gap:.6g}"] for name, (seconds, gap) in gaps.items()],
    ),
)
