"""What flipping the edge {u, v} is expected to do to the gap.

Both formulas are from Jamadandi, Rubio-Madrigal and Burkholz, "Spectral Graph Pruning Against
Over-Squashing and Over-Smoothing", NeurIPS 2024. They take one value per pair.
"""

import numpy as np

from glt.spectral.arrays import Floats


def proxy(gap: float | Floats, y_u: Floats, y_v: Floats) -> Floats:
    """s = (y_u - y_v)² - λ (y_u² + y_v²). Adding the edge moves λ by about s, deleting by -s."""
    return (y_u - y_v) ** 2 - gap * (y_u**2 + y_v**2)


def eldan(
    gap: float | Floats, f_u: Floats, f_v: Floats, d_u: Floats, d_v: Floats, volume: float | Floats
) -> Floats:
    """Eldan's criterion g: where it is positive, adding the edge lowers the gap.

        g = -P² λ - 2 (1 - λ) (a_u f_u² + a_v f_v²) + 2 f_u f_v / √((d_u + 1)(d_v + 1))

    with a = 1 - √(d / (d + 1)), and P the product of f with the top eigenvector after the
    addition. All arguments describe the graph without the edge; `volume` is its sum of degrees.
    """
    root_u, root_v = np.sqrt(d_u + 1), np.sqrt(d_v + 1)
    rise_u, rise_v = root_u - np.sqrt(d_u), root_v - np.sqrt(d_v)
    p_squared = (f_u * rise_u + f_v * rise_v) ** 2 / (volume + 2)
    lost = rise_u / root_u * f_u**2 + rise_v / root_v * f_v**2
    return -p_squared * gap - 2 * (1 - gap) * lost + 2 * f_u * f_v / (root_u * root_v)


def eldan_if_deleted(
    gap: float | Floats, f_u: Floats, f_v: Floats, d_u: Floats, d_v: Floats, volume: float | Floats
) -> Floats:
    """g for an edge that is present, as if deleting it left f alone: a ranking, not a proof."""
    return eldan(gap, f_u, f_v, d_u - 1, d_v - 1, volume - 2)
