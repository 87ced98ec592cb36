"""The searches that leaderboard.py and strong_tickets.py share, so that each is run once."""

from typing import NamedTuple

from common import RUNS, search, sized
from joblib import Parallel, delayed

import glt
from glt.models.recipes import NODES

SEEDS, ROUNDS, DISTIL = [0, 1, 2], 3, 10
GUIDED = ("guided", "guided")
# What `auto` chooses for all three seeds, pinned to spare every search the race. On Squirrel its
# choice varies, and this is the commonest. The citation graphs have UGS's `gcn`.
MODELS = {"Photo": NODES[11], "Tolokers": NODES[0], "Squirrel": NODES[8]}
MODELS |= {"BlogCatalog": NODES[9], "Minesweeper": NODES[6]}
SPARSITIES = {"Photo": (0.9, 0.95), "Tolokers": (0.8, 0.75), "Squirrel": (0.8, 0.9)}
SPARSITIES = sized(SPARSITIES, {"Tolokers": (0.8, 0.75)})


class Cell(NamedTuple):
    name: str
    options: dict

    def search(self):
        out = RUNS / "strong" / "-".join(map(str, [self.name, *self.options.values()]))
        options = MODELS.get(self.name, {}) | self.options
        search(self.name, seeds=SEEDS, out=out, progress=False, **options)
        return out


def fixed(name, sparsities, distil=0, pruners=GUIDED, rounds=ROUNDS, **more):
    """A search that reaches these graph and weight sparsities. None leaves an axis whole."""
    options = dict(zip(("graph_sparsity", "weight_sparsity"), sparsities, strict=True))
    options |= dict(zip(("pruner", "weight_pruner"), pruners, strict=True))
    options |= {"distil": distil, "rounds": rounds, **more}
    return Cell(name, {key: value for key, value in options.items() if value is not None})


def runs_of(cells, jobs):
    folders = Parallel(sized(jobs, 1), batch_size=1)(delayed(cell.search)() for cell in cells)
    return list(map(glt.load, folders))
