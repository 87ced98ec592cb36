"""An epoch with its validation as a user would write it in stock PyG, in the usual and faster ways.

Each function takes a trial, for its module and data, and returns a function that runs one epoch.
"""

import copy
import warnings

import torch
import torch.nn.functional as F
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GCNConv
from torch_geometric.utils import negative_sampling, to_torch_csr_tensor

from glt.graphs.typed import as_pyg

warnings.filterwarnings("ignore", "Sparse")
USUAL = "`edge_index`"
# Whether each has a CSR adjacency, and whether it is compiled.
WAYS = {USUAL: (False, False), "CSR": (True, False), "compiled": (False, True)}


def as_csr(edge_index, nodes):
    return to_torch_csr_tensor(edge_index.flip(0), size=nodes)


def model_for(trial, way, graph_is_fixed=True):
    model = trial.spec.load().to(trial.settings.device)
    for layer in model.modules():
        if isinstance(layer, GCNConv):
            layer.cached = graph_is_fixed and way != USUAL
    if WAYS[way][1]:
        model.compile(dynamic=not graph_is_fixed)
    return model, torch.optim.Adam(model.parameters(), trial.settings.lr, fused=way != USUAL)


def data_for(trial, way):
    data = copy.copy(as_pyg(trial.task.data)).to(trial.settings.device)
    for store in data.edge_stores if WAYS[way][0] else ():
        store.edge_index = as_csr(store.edge_index, data.num_nodes)
    return data


def step(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def nodes(trial, way):
    data, (model, optimizer) = data_for(trial, way), model_for(trial, way)
    target = trial.task.output_key
    inputs = (data.x_dict, data.edge_index_dict) if target else (data.x.to_dense(), data.edge_index)
    labels = data[target] if target else data

    def outputs(split):
        logits = model(*inputs)
        return (logits[target] if target else logits)[labels[split]], labels.y[labels[split]]

    def epoch():
        model.train()
        step(optimizer, F.cross_entropy(*outputs("train_mask")))
        model.eval()
        with torch.no_grad():
            return float(trial.objective.score(*outputs("val_mask")))

    return epoch


def links(trial, way):
    data, (model, optimizer) = data_for(trial, way), model_for(trial, way)
    known = data.edge_label_index[:, data.train_mask]

    def logits(pairs):
        z = F.normalize(model(data.x, data.edge_index))
        return 3 * (z[pairs[0]] * z[pairs[1]]).sum(dim=1, keepdim=True)

    def epoch():
        model.train()
        pairs = torch.cat([known, negative_sampling(known, data.num_nodes)], dim=1)
        y = (torch.arange(pairs.size(1), device=pairs.device) < known.size(1)).float()[:, None]
        step(optimizer, F.binary_cross_entropy_with_logits(logits(pairs), y))
        model.eval()
        with torch.no_grad():
            said = logits(data.edge_label_index[:, data.val_mask])
            return float(trial.objective.score(said, data.y[data.val_mask]))

    return epoch


def graphs(trial, way):
    """The faster ways collate once, and so keep the same batches."""
    joined, device = trial.task.for_fit(trial.task.visible), trial.settings.device
    model, optimizer = model_for(trial, way, graph_is_fixed=False)
    loaders = [
        DataLoader(joined[joined[split]], trial.settings.batch_size, shuffle=split == "train_mask")
        for split in ("train_mask", "val_mask")
    ]
    if way != USUAL:
        loaders = [[batch.to(device) for batch in loader] for loader in loaders]
    for batch in (*loaders[0], *loaders[1]) if WAYS[way][0] else ():
        batch.edge_index = as_csr(batch.edge_index, batch.num_nodes)

    def outputs(batch):
        batch = batch.to(device)
        return model(batch.x, batch.edge_index, batch.batch), batch.y

    def epoch():
        model.train()
        for said, y in map(outputs, loaders[0]):
            loss = F.binary_cross_entropy_with_logits if y.dim() == 2 else F.cross_entropy
            step(optimizer, loss(said, y))
        model.eval()
        with torch.no_grad():
            said, y = map(torch.cat, zip(*map(outputs, loaders[1]), strict=True))
            return float(trial.objective.score(said, y))

    return epoch
