"""A user's file of pruners."""

PLUGIN = """
import torch, glt

STEP = 1

class ByNumber(glt.ScorePruner):
    def __init__(self, sign=1):
        self.sign = sign

    def score(self, state):
        return self.sign * STEP * torch.arange(state.edges.size(1))

class Largest(glt.WeightPruner):
    def score(self, state):
        return {name: -weight.abs() for name, weight in state.weights.items()}
"""


# Options with which the rivals train briefly.
JOINT = {
    "teddy": {"search_epochs": 6},
    "fastglt": {"dense_epochs": 2, "search_epochs": 6, "every": 2},
    "ace": {"swaps": 2, "swap_epochs": 3, "share": 0.1},
    "adaglt": {"search_epochs": 6},
    "early-bird": {},
}
