"""One inference on Cora: a search's ticket against the dense model, each in the same forms."""

import warnings

import torch
from common import machine, save_tables, search, sized, table, timed

import glt

TURNS = sized(10, 1)


@torch.no_grad()
def main() -> None:
    warnings.filterwarnings("ignore", "Sparse CSR")
    run = search("Cora", rounds=10, graph_sparsity=0.8, weight_sparsity=0.98)
    tickets, rows = [run.ticket(round=0), run.ticket(round=run.config["rounds"])], []
    x = tickets[0].data().x
    for name, form, features in (
        ("stock PyG", glt.Ticket.model, x),
        ("compact", glt.Ticket.compact, x),
        ("compact, sparse features", glt.Ticket.compact, x.to_sparse_csr()),
    ):
        calls = [(form(ticket), features, ticket.edge_index) for ticket in tickets]
        turns = [[timed(*call, repeats=3)[0] for call in calls] for _ in range(TURNS)]
        dense, sparse = (1000 * min(own) for own in zip(*turns, strict=True))
        rows.append([name, f"{dense:.1f}", f"{sparse:.1f}", f"{dense / sparse:.1f}×"])
    units = tickets[1].narrow().convs[0].out_channels
    caption = (
        "All 2,708 nodes of Cora, in ms: the dense model, and a `guided` ticket at 80% graph and "
        f"98% weight sparsity, which still uses {units} of its 512 hidden units. The best of "
        f"{3 * TURNS} calls, in turns ({machine()})."
    )
    save_tables("inference", table(caption, ["", "dense", "ticket", "the pruning's gain"], rows))


if __name__ == "__main__":
    main()
