"""One inference on Cora: the dense model and a ticket in stock PyG, and the compact form."""

import torch
from common import machine, save_tables, table, timed

import glt


@torch.no_grad()
def main() -> None:
    run = glt.search("Cora", rounds=10, graph_sparsity=0.8, weight_sparsity=0.98)
    dense, ticket = run.ticket(round=0), run.ticket(round=10)
    x, compact = ticket.data().x, ticket.compact()

    def stock(ticket: glt.Ticket) -> tuple:
        size = sum(t.nbytes for t in (*ticket.trained_state.values(), ticket.edge_index))
        return ticket.model(), (x, ticket.edge_index), size, ticket

    forms = {
        "dense model, stock PyG": stock(dense),
        "ticket, stock PyG": stock(ticket),
        "ticket, compact": (compact, (x,), compact.nbytes, ticket),
        "ticket, compact, sparse features": (compact, (x.to_sparse_csr(),), compact.nbytes, ticket),
    }
    expected, rows, dense_seconds = ticket.model()(x, ticket.edge_index).argmax(1), [], None
    for name, (model, inputs, size, source) in forms.items():
        seconds, logits = timed(model, *inputs, repeats=50)
        dense_seconds = dense_seconds or seconds
        rows.append(
            [
                name,
                f"{1000 * seconds:.2f}",
                f"{dense_seconds / seconds:.1f}×",
                f"{size / 1000:,.0f}",
            ]
            + [
                f"{100 * source.result['test_score']:.1f}",
                int((logits.argmax(1) != expected).sum()),
            ]
        )
    buffers = [
        *compact.network.work,
        compact.first_layer.projected,
        compact.first_layer.d_projected,
    ]
    scratch = sum(buffer.nbytes for buffer in buffers) / 1e6
    caption = (
        "All 2,708 nodes of Cora; a `guided` ticket at 80% graph and 98% weight sparsity; best of "
        f"50 calls ({machine()}). Size is weights and graph. The compact form also reserves "
        f"{scratch:.0f} MB of scratch space."
    )
    header = ["", "ms", "speed-up", "kB", "test accuracy", "predictions unlike the stock ticket's"]
    save_tables("inference", table(caption, header, rows))


if __name__ == "__main__":
    main()
