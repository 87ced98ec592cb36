"""EldanDelete (Jamadandi, Rubio-Madrigal and Burkholz, NeurIPS 2024)."""

from glt.pruners.spectral import SpectralPruner

from glt.spectral import scores
from glt.spectral.arrays import Floats
from glt.spectral.deep import EdgeSpectra


class EldanDelete(SpectralPruner):
    """Delete the edges whose removal is likeliest, by Eldan's criterion, to widen the gap.

    g > 0, on the graph without the edge, proves that the edge narrows the spectral gap. A search
    deletes too many edges to solve that graph for each, so it ranks them by the present
    eigenvector, with the degrees less one.
    """

    def rank(self, edge: EdgeSpectra) -> Floats:
        return -scores.eldan_if_deleted(*edge)
