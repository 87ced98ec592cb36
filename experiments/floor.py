"""The least time in which this machine could do a search's arithmetic and memory traffic.

It counts only multiply-adds with a non-zero feature and a surviving weight, on nodes that reach a
training or validation output, and Adam's reading and writing of its state. Both run at measured
peaks, and are taken to overlap fully. No real program reaches this.
"""

import time

import torch
from common import sized

import glt
from glt.data.dataset import Dataset


def peaks() -> tuple[float, float]:
    """Multiply-adds a second in a large matrix product, and bytes a second within the cache."""

    def best_rate(work: float, call) -> float:
        rates = []
        for _ in range(sized(30, 1)):
            start = time.perf_counter()
            call()
            rates.append(work / (time.perf_counter() - start))
        return max(rates)

    a, out, stream = torch.rand(1024, 1024), torch.empty(1024, 1024), torch.ones(1 << 20)
    return (
        best_rate(1024**3, lambda: torch.mm(a, a, out=out)),
        best_rate(2 * stream.nbytes, lambda: stream.mul_(1.0)),
    )


def floor_seconds(run: glt.Run) -> float:
    macs = traffic = 0
    rounds = run.config["rounds"]
    for round_ in range(rounds + 1):
        ticket = run.ticket(round=round_)
        learns_masks = round_ < rounds
        macs += (1 + learns_masks) * _epoch_macs(ticket, run.dataset)
        # A value and two moments, read and written: for each weight, and in UGS for its mask too.
        traffic += (1 + 2 * learns_masks) * 24 * ticket.result["weights"]
    mac_rate, byte_rate = peaks()
    return run.config["epochs"] * max(macs / mac_rate, traffic / byte_rate)


def _epoch_macs(ticket: glt.Ticket, dataset: Dataset) -> int:
    data, (source, target) = dataset.split(ticket.seed), ticket.edge_index
    first, second = ticket.weight_masks.values()
    per_node = (data.x != 0).float() @ first.sum(dim=0).float()
    hidden, classes = int((first.any(dim=1) & second.any(dim=0)).sum()), len(second)

    def one_pass(outputs: torch.Tensor, second_layer_passes: int) -> int:
        middle = outputs.index_fill(0, source[outputs[target]], True)
        inputs = middle.index_fill(0, source[middle[target]], True)
        return int(
            per_node[inputs].sum()
            + (middle[target].sum() + middle.sum()) * hidden
            + middle.sum() * second.sum() * second_layer_passes
            + (outputs[target].sum() + outputs.sum()) * classes
        )

    return one_pass(data.train_mask | data.val_mask, 1) + one_pass(data.train_mask, 2)
