"""One narrow model in each form that can be served, on a whole graph."""

import copy
import warnings
from functools import partial
from itertools import product
from tempfile import TemporaryDirectory

import onnxruntime
import torch
from common import machine, save_tables, search, sized, table, timed
from torch_geometric.nn import GAT, GCN, GraphSAGE
from torch_geometric.utils import to_torch_csr_tensor

MODELS = {
    "SAGE, 3 × 16": lambda inputs, outputs: GraphSAGE(inputs, 16, 3, outputs),
    "GCN, 2 × 16": lambda inputs, outputs: GCN(inputs, 16, 2, outputs),
    "GAT, 2 × 32, 2 heads": lambda inputs, outputs: GAT(inputs, 32, 2, outputs, heads=2),
}
MODELS = sized(MODELS, {"SAGE": lambda inputs, outputs: GraphSAGE(inputs, 16, 1, outputs)})
CASES = list(product(["Photo", "Tolokers"], MODELS))
HEADER = ["Stock PyG", "Stock, CSR", "Compact", "Compact, new graph", "`.pt2`", "ONNX Runtime"]


def forms_of(ticket, model, folder):
    x, arcs = ticket.data().x, ticket.edge_index
    stock, compact = ticket.model(model), ticket.compact(model)
    program = torch.export.load(ticket.export(f"{folder}/m.pt2", model=model)[0]).module()
    session = onnxruntime.InferenceSession(ticket.export(f"{folder}/m.onnx", model=model)[0])
    inputs, unused = {"x": x.numpy(), "edge_index": arcs.numpy()}, copy.deepcopy(compact)
    return [
        partial(stock, x, arcs),
        partial(stock, x, to_torch_csr_tensor(arcs.flip(0), size=len(x))),
        partial(compact, x, arcs),
        lambda: copy.deepcopy(unused)(x, arcs),  # a copy has prepared no graph
        partial(program, x, arcs),
        lambda: torch.from_numpy(session.run(None, inputs)[0]),
    ]


def main():
    warnings.filterwarnings("ignore", "Sparse")
    rows, errors = [], []
    for data, name in sized(CASES, CASES[:1]):
        ticket = search(data, MODELS[name], rounds=0, epochs=5, progress=False).ticket(round=0)
        with TemporaryDirectory() as folder, torch.no_grad():
            forms = forms_of(ticket, MODELS[name], folder)
            turns = [[timed(form, repeats=3) for form in forms] for _ in range(sized(3, 1))]
        errors += [float((outputs - turns[0][0][1]).abs().max()) for _, outputs in turns[0][2:]]
        times = [1000 * min(seconds for seconds, _ in own) for own in zip(*turns, strict=True)]
        rows.append([data, name, *(f"{ms:.1f}" for ms in times), f"{times[4] / times[2]:.1f}"])
    caption = (
        f"One inference on the whole graph, in ms; the least of nine, in turns ({machine()}). The "
        "CSR matrix is made beforehand, and the compact form has seen the graph, unless it is new. "
        f"The two files prepare it on each call. All are within {max(errors):.0e} of stock PyG."
    )
    save_tables("program_speed", table(caption, ["", "", *HEADER, "`.pt2` / compact"], rows))


if __name__ == "__main__":
    main()
