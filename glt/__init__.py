"""Graph lottery tickets and spectral rewiring for PyTorch Geometric."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from glt.errors import GltError as GltError
    from glt.evaluation import evaluate as evaluate
    from glt.pruning.base import EdgePruner as EdgePruner
    from glt.pruning.base import ScorePruner as ScorePruner
    from glt.pruning.base import WeightPruner as WeightPruner
    from glt.pruning.base import lowest as lowest
    from glt.pruning.conformance import check_pruner as check_pruner
    from glt.pruning.state import State as State
    from glt.reports.plot import plot as plot
    from glt.reports.report import report as report
    from glt.rewiring import Rewire as Rewire
    from glt.rewiring import rewire as rewire
    from glt.rewiring import rewire_with_report as rewire_with_report
    from glt.rewiring import spectral_gap as spectral_gap
    from glt.runs.run import Run as Run
    from glt.runs.run import load as load
    from glt.runs.ticket import Ticket as Ticket
    from glt.searching import search as search
    from glt.smoothing import smoothing_test as smoothing_test
    from glt.sweeps.driver import sweep as sweep

# Imported on first use, so that `glt --help` does not wait for torch.
_HOMES = {
    "GltError": "glt.errors",
    "EdgePruner": "glt.pruning.base",
    "ScorePruner": "glt.pruning.base",
    "WeightPruner": "glt.pruning.base",
    "lowest": "glt.pruning.base",
    "check_pruner": "glt.pruning.conformance",
    "State": "glt.pruning.state",
    "Run": "glt.runs.run",
    "load": "glt.runs.run",
    "Ticket": "glt.runs.ticket",
    "search": "glt.searching",
    "sweep": "glt.sweeps.driver",
    "plot": "glt.reports.plot",
    "report": "glt.reports.report",
    "evaluate": "glt.evaluation",
    "Rewire": "glt.rewiring",
    "rewire": "glt.rewiring",
    "rewire_with_report": "glt.rewiring",
    "spectral_gap": "glt.rewiring",
    "smoothing_test": "glt.smoothing",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'glt' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
