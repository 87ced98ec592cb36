"""`glt.describe`."""

from pathlib import Path
from typing import TYPE_CHECKING

from glt.errors import GltError
from glt.reports.description import Described, described
from glt.reports.description_tables import description_tables
from glt.reports.formats import as_text
from glt.reports.groups import Panel, Sources, find_runs, panels_of
from glt.system.files import write_atomically

if TYPE_CHECKING:
    from pandas import DataFrame

Descriptions = list[tuple[Panel, list[Described]]]


def describe(runs: Sources, out: str | Path | None = None) -> "DataFrame":
    """What the runs pruned, with a row for each seed and round. `out` is a page, ending in .html.

    The columns are about the graph (`homophily`, `isolated_nodes`, `components`, ...), the weights
    in each layer, the score by class and by degree, and the overlap with other seeds and pruners.
    """
    from pandas import DataFrame

    lines = (line for _, found in describe_and_write(runs, out) for line in found)
    return DataFrame([row for line in lines for row in line.rows.values()])


def describe_and_write(runs: Sources, out: str | Path | None) -> Descriptions:
    if out is not None and Path(out).suffix.lower() != ".html":
        raise GltError(f"Cannot write a description to {out}. End it in .html.")
    pruned = [run for run in find_runs(runs) if run.config["kind"] != "evaluate"]
    if not pruned:
        raise GltError("An evaluation keeps no graphs to describe. Use glt report.")
    found = [(panel, described(panel)) for panel in panels_of(pruned) if panel.has_results]
    if not found:
        raise GltError("There is nothing to describe: no run has a result yet. Run them again.")
    if out is not None:
        from glt.reports.page import description_page  # it alone needs matplotlib

        write_atomically(Path(out), description_page(found).encode())
    return found


def description_text(descriptions: Descriptions) -> str:
    return as_text([table for found in descriptions for table in description_tables(*found)])
