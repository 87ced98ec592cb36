"""The speed baseline: how long the default UGS search takes in stock PyG.

There an epoch costs the same at any weight sparsity, and the real search takes up to hours. So a
few epochs of each phase are timed on the middle round's graph and multiplied up. Start-up, pruning
and saving are left out, and denormals are flushed, all of which favours the baseline.
"""

import statistics
import time

import torch
from common import sized
from torch.func import functional_call
from torch.nn.functional import cross_entropy
from torch_geometric.data import Data
from torch_geometric.nn.models import GCN

from glt.settings import Pruning, Training

ROUNDS, EPOCHS = Pruning.rounds, Training.epochs
TIMED_EPOCHS = sized(12, 1)


def search_seconds(data: Data) -> float:
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    arcs = data.edge_index
    arcs = arcs[:, torch.rand(arcs.size(1)) < (1 - Pruning.edge_rate) ** (ROUNDS / 2)]
    masks, ticket = (_epoch_seconds(data, arcs, learn, TIMED_EPOCHS) for learn in (True, False))
    torch.set_flush_denormal(False)
    return EPOCHS * (ROUNDS * masks + (ROUNDS + 1) * ticket)


def _epoch_seconds(data: Data, arcs: torch.Tensor, learn_masks: bool, epochs: int) -> float:
    net = GCN(data.num_features, 512, 2, int(data.y.max()) + 1, dropout=0.5, bias=False)
    masks = {name: torch.ones_like(weight) for name, weight in net.named_parameters()}
    arc_mask = torch.ones(arcs.size(1))
    trained_masks = [m.requires_grad_() for m in (arc_mask, *masks.values()) if learn_masks]
    adam = torch.optim.Adam([*net.parameters(), *trained_masks], lr=0.01, weight_decay=5e-4)

    def logits_of(nodes: torch.Tensor, training: bool) -> torch.Tensor:
        weights = {name: masks[name] * weight for name, weight in net.named_parameters()}
        with torch.set_grad_enabled(training):
            return functional_call(net.train(training), weights, (data.x, arcs, arc_mask))[nodes]

    clock = []
    for _ in range(2 + epochs + 1):
        clock.append(time.perf_counter())
        loss = cross_entropy(logits_of(data.train_mask, True), data.y[data.train_mask])
        for mask in trained_masks:
            loss = loss + 0.01 * mask.abs().sum()
        adam.zero_grad()
        loss.backward()
        adam.step()
        int((logits_of(data.val_mask, False).argmax(1) == data.y[data.val_mask]).sum())
    return statistics.median(b - a for a, b in zip(clock[2:], clock[3:], strict=False))
