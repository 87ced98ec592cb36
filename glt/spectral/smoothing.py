"""The smoothing test, after Keriven, "Not too little, not too much", NeurIPS 2022."""

import numpy as np
import torch
from scipy.sparse import csr_array, eye_array
from torch import Tensor
from torch_geometric.data import Data

from glt.data.tensors import check_finite, checked_features, tensor_of
from glt.errors import GltError
from glt.spectral.arrays import Floats
from glt.spectral.options import check_count
from glt.spectral.rewire import read_edges


def smoothing_test(data: Data, steps: int = 20, *, ridge: float = 0.01) -> Tensor:
    """How well the features fit the labels after k = 0, ..., `steps` rounds of smoothing.

    Entry k is the mean squared error of ridge regression from Z = ((D + I)⁻¹(A + I))ᵏ X to `y`,
    on the labelled nodes it was fitted to. An error that rises later means less over-smoothing.
    The fit minimises that error + `ridge` · |weights|², with a free intercept. Whole-number
    labels are classes, one-hot encoded, and negative ones mean unlabelled.
    """
    check_count("steps", steps, least=0)
    if not ridge > 0:
        raise GltError(f"ridge must be above 0, not {ridge!r}.")
    data, pairing, num_nodes = read_edges(data)
    z = checked_features(data, "The graph").double().numpy()
    labelled, targets = _targets(data, num_nodes)
    ends = tuple(pairing.edges.numpy())
    half = csr_array((np.ones(len(ends[0])), ends), shape=(num_nodes, num_nodes))
    neighbourhood = half + half.T + eye_array(num_nodes)
    errors = []
    for _ in range(steps + 1):
        errors.append(_ridge_error(z[labelled], targets, ridge))
        z = neighbourhood @ z / neighbourhood.sum(axis=1)[:, None]
    return torch.tensor(errors)


def _targets(data: Data, num_nodes: int) -> tuple[Tensor, Floats]:
    y = torch.atleast_1d(tensor_of(data, "y", "The graph"))
    if len(y) != num_nodes:
        raise GltError(f"y needs a row for each of the {num_nodes:,} nodes, but has {len(y):,}.")
    check_finite(y, "The graph", "y")
    y = y.reshape(num_nodes, -1)
    if y.is_floating_point() or y.size(1) > 1:
        return torch.arange(num_nodes), y.double().numpy()
    labelled = (y[:, 0] >= 0).nonzero().flatten()
    if len(labelled) < 2:
        raise GltError("The smoothing test needs at least two nodes with a label of 0 or more.")
    classes = y[labelled, 0].unique(return_inverse=True)[1]
    return labelled, torch.nn.functional.one_hot(classes).double().numpy()


def _ridge_error(z: Floats, targets: Floats, ridge: float) -> float:
    z, targets = z - z.mean(axis=0), targets - targets.mean(axis=0)
    rows, columns = z.shape
    penalty = ridge * rows * np.eye(min(rows, columns))
    if columns <= rows:
        errors = targets - z @ np.linalg.solve(z.T @ z + penalty, z.T @ targets)
    else:  # the same fit, through the smaller matrix
        errors = ridge * rows * np.linalg.solve(z @ z.T + penalty, targets)
    return float(np.mean(errors**2))
