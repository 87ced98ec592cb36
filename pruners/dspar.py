"""Liu et al., "DSpar: An Embarrassingly Simple Strategy for Efficient GNN Training and Inference
via Degree-based Sparsification", TMLR 2023.

The authors draw with replacement, and reweight what they drew. A ticket is a plain subgraph, so
ours draws without replacement, once a seed, and reweights nothing.
"""

from glt.pruners.pairs import drawn_by
from torch import Tensor

import glt


def chances(state: glt.State) -> Tensor:
    degree = state.edges.flatten().bincount(minlength=state.num_nodes).float()
    return degree.reciprocal()[state.edges].sum(dim=0)


class DSpar(glt.ScorePruner):
    """Keeps a sample of the edges, drawn by 1/d_u + 1/d_v."""

    stateless = True

    def score(self, state: glt.State) -> Tensor:
        scores = state.dense.once("dspar", lambda dense: drawn_by(chances(dense), dense))
        return scores[state.edge_mask]
