"""Compressing the built-in gcn and two users' modules, scored on nodes absent from the training.

With names as arguments it runs only those. With none it runs what is missing, times everything
side by side, and writes the tables and the plot.
"""

import statistics
import sys
import warnings
from tempfile import TemporaryDirectory

import torch
from common import (
    PLOTS,
    RUNS,
    difference,
    machine,
    save_tables,
    shrunk,
    sized,
    source,
    table,
    timed,
)
from torch_geometric.nn import GAT, GraphSAGE

import glt
from glt.reports.stats import spread

SEEDS, TURNS = sized(([0, 1, 2], 7), ([0, 1], 1))


def sage(inputs, outputs):
    return GraphSAGE(inputs, 256, 3, outputs, dropout=0.5)


def gat(inputs, outputs):
    return GAT(inputs, 256, 2, outputs, dropout=0.5, heads=8)


OWN = {"lr": 0.003, "epochs": 150, "weight_decay": 0.0}
CASES = {f"{name} gcn": (name, "gcn", {}) for name in ("Cora", "CiteSeer", "PubMed")}
CASES |= {f"{n} {m.__name__}": (n, m, OWN) for n in ("Photo", "Computers") for m in (sage, gat)}
CASES["Minesweeper sage"] = ("Minesweeper", sage, OWN)
CASES = sized(CASES, {"Cora gcn": CASES["Cora gcn"]})
PLOTTED = ("Cora gcn", "Photo sage")


def compress(case):
    data, model, options = CASES[case]
    out = RUNS / "compress" / case.replace(" ", "-")
    options = shrunk(options | {"model": model}, "recovery_epochs")
    return glt.compress(source(data), seeds=SEEDS, controls=True, out=out, **options)


@torch.no_grad()
def measure(run, seed, model):
    """Milliseconds of four forms, and the bytes of the dense state and of the program."""
    reference, ticket = run.ticket(seed, round=0), run.ticket(seed)
    x, whole, pruned = reference.data().x, reference.edge_index, ticket.edge_index
    stored = x.to_sparse_csr() if "sparse features" in run.config["shortcuts"] else x
    forms = [
        (reference.model(model), x, whole),
        (reference.compact(model), stored, whole),
        (ticket.narrow(model), x, pruned),
        (ticket.compact(model), stored, pruned),
    ]
    turns = [[timed(*form, repeats=3)[0] for form in forms] for _ in range(TURNS)]
    with TemporaryDirectory() as folder:
        (program,) = ticket.export(f"{folder}/model.pt2", model=model)
        torch.save(reference.trained_state, dense := program.with_suffix(".pt"))
        sizes = dense.stat().st_size, program.stat().st_size
        outputs = torch.export.load(program).module()(x, pruned)
    expected = ticket.model(model)(x, pruned)
    error = max(
        float((own - expected).abs().max()) for own in (outputs, forms[3][0](stored, pruned))
    )
    return [1000 * statistics.median(own) for own in zip(*turns, strict=True)], sizes, error


def shown(values, factor=1, digits=1):
    mean, deviation, _ = spread(factor * value for value in values)
    return f"{mean:.{digits}f} ± {deviation:.{digits}f}"


def main():
    runs, scores, costs, errors = {case: compress(case) for case in CASES}, [], [], []
    for case, run in runs.items():
        before, after = [run.rounds(s)[0] for s in SEEDS], [run.winner(s) for s in SEEDS]
        scores.append(
            [
                case,
                f"{', '.join(str(row['units']) for row in after)} of {before[0]['units']}",
                ", ".join(f"{100 * (1 - row['graph_sparsity']):.0f}" for row in after),
                *(shown((row["test_score"] for row in own), 100) for own in (before, after)),
                difference(after, before),
                shown((row["test_score"] for row in run.rows("controls")), 100),
            ]
        )
        times, sizes, own = zip(*(measure(run, s, CASES[case][1]) for s in SEEDS), strict=True)
        errors += own
        stock, wide, narrow, small = map(statistics.fmean, zip(*times, strict=True))
        dense, program = map(statistics.fmean, zip(*sizes, strict=True))
        costs.append(
            [
                case,
                f"{wide:.1f} → {small:.2f} (**{wide / small:.1f}×**)",
                f"{stock:.0f} → {narrow:.1f} ({stock / narrow:.1f}×)",
                f"{stock / small:.0f}×",
                f"{dense / 1000:,.0f} → {program / 1000:,.0f} ({dense / program:.1f}×)",
            ]
        )
    save_tables(
        "compress_results",
        table(
            "Test accuracy (ROC-AUC on Minesweeper), in %, at a tolerance of 0.01; mean ± "
            "deviation over three seeds, and the paired difference with a 95% interval. `sage` is "
            "PyG's GraphSAGE with three layers, and `gat` its GAT with 8 heads, both 256 wide.",
            ["", "Hidden units left", "Edges left (%)", "Reference", "Compressed", "Difference"]
            + ["That width from scratch"],
            scores,
        ),
        table(
            "One inference on the whole graph, in ms: reference → compressed, timed in turns; the "
            f"mean over the seeds ({machine()}). Compact forms get sparse features in sparse form. "
            "The third ratio includes the gain of glt's kernels, beside the compression's. "
            f"The compact forms and programs are within {max(errors):.0e} of the masked models.",
            ["", "Both compact", "Both in stock PyG", "Stock reference / compact result"]
            + ["kB: state_dict → .pt2"],
            costs,
        ),
    )
    glt.plot([run for case, run in runs.items() if case in PLOTTED], PLOTS / "compress.png")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Sparse CSR")
    for case in sys.argv[1:]:
        compress(case)
    if not sys.argv[1:]:
        main()
