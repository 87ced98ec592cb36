"""Frankle and Carbin, "The Lottery Ticket Hypothesis", ICLR 2019."""

from torch import Tensor

import glt


class Magnitude(glt.WeightPruner):
    """The smallest weights of the last trained ticket."""

    stateless = True

    def score(self, state: glt.State) -> dict[str, Tensor]:
        return {name: weight.abs() for name, weight in state.weights.items()}
