"""The narrow part: from the blocks' shares of H W₂ to the logits, the loss and its gradient."""

import numpy as np

from glt.training.sparse.features import Rows
from glt.training.sparse.graph import Field
from glt.training.sparse.hidden import Work
from glt.training.sparse.machine import FLUSH_DENORMALS, Array, kernel, swap_float_mode


@kernel
def logits_of(parts: Array, hidden: Array, adjacency: Rows, nodes: Array) -> Array:
    """Â[nodes] · Z, where Z = Σ parts is left in parts[0]."""
    z, classes = parts[0], parts.shape[2]
    for block in range(1, len(parts)):
        for node in hidden:
            for c in range(classes):
                z[node, c] += parts[block, node, c]
    logits = np.zeros((len(nodes), classes), np.float32)
    for row, node in enumerate(nodes):
        for a in range(adjacency.starts[node], adjacency.starts[node + 1]):
            for c in range(classes):
                logits[row, c] += adjacency.values[a] * z[adjacency.columns[a], c]
    return logits


@kernel
def cross_entropy(logits: Array, targets: Array) -> tuple[float, Array]:
    """loss = −Σ t·log softmax(logits), and its gradient E = (Σ_c t)·softmax − t"""
    loss, error, classes = 0.0, np.empty_like(logits), logits.shape[1]
    for row in range(len(logits)):
        top, total, weight = logits[row, 0], np.float32(0), np.float32(0)
        for c in range(classes):
            top = max(top, logits[row, c])
        for c in range(classes):
            error[row, c] = np.exp(logits[row, c] - top)
            total += error[row, c]
            weight += targets[row, c]
            loss -= targets[row, c] * (logits[row, c] - top)
        loss += weight * np.log(total)
        for c in range(classes):
            error[row, c] = weight * error[row, c] / total - targets[row, c]
    return loss, error


@kernel
def backward(error: Array, adjacency: Rows, field: Field, work: Work) -> None:
    """G = Âᵀ E;  ∂Â = E Zᵀ"""
    mode = swap_float_mode(FLUSH_DENORMALS)
    z, classes = work.train_parts[0], error.shape[1]
    for node in field.taught_hidden:
        for c in range(classes):
            work.class_gradient[node, c] = 0
    for row, node in enumerate(field.taught):
        for a in range(adjacency.starts[node], adjacency.starts[node + 1]):
            source, d_arc = adjacency.columns[a], np.float32(0)
            for c in range(classes):
                work.class_gradient[source, c] += adjacency.values[a] * error[row, c]
                d_arc += error[row, c] * z[source, c]
            if len(work.arc_gradients):
                work.arc_gradients[-1, a] = d_arc
    swap_float_mode(mode)
