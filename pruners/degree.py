"""Seo et al., "TEDDY: Trimming Edges with Degree-based Discrimination Strategy", ICLR 2024."""

import torch
from torch import Tensor

import glt


class Degree(glt.ScorePruner):
    """Edges at and around hubs first.

    An edge scores t_u·t_v, where t_u = d_u⁻² · Σ d_w^-1/2 over u's neighbours w.
    """

    stateless = True

    def score(self, state: glt.State) -> Tensor:
        ends, other_ends = state.edges.flatten(), state.edges.flip(0).flatten()
        degree = ends.bincount(minlength=state.num_nodes).double()
        t = torch.zeros_like(degree).index_add(0, ends, degree[other_ends].rsqrt()) / degree**2
        return t[state.edges].prod(dim=0)
