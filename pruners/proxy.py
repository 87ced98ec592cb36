"""ProxyDelete (Jamadandi, Rubio-Madrigal and Burkholz, NeurIPS 2024)."""

import numpy as np
from glt.pruners.spectral import SpectralPruner

from glt.spectral import scores
from glt.spectral.arrays import Floats
from glt.spectral.deep import EdgeSpectra
from glt.spectral.options import check_scaling


class ProxyDelete(SpectralPruner):
    """Delete the edges whose removal should widen the spectral gap most.

    The least s = (y_u - y_v)² - λ (y_u² + y_v²) goes first, for the eigenpair (λ, f) of the
    edge's component. `scaling` sets y: D^-½ f for "degree", and the paper's f for "none".
    """

    def __init__(self, scaling: str = "degree", refresh: int = 50, max_refreshes: int = 8) -> None:
        super().__init__(refresh, max_refreshes)
        self.scaling = check_scaling(scaling)

    def rank(self, edge: EdgeSpectra) -> Floats:
        if self.scaling == "none":
            return scores.proxy(edge.gap, edge.f_u, edge.f_v)
        return scores.proxy(edge.gap, edge.f_u / np.sqrt(edge.d_u), edge.f_v / np.sqrt(edge.d_v))
