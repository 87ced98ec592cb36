"""The figures of every round of some runs, and how far their graphs overlap."""

from dataclasses import dataclass
from statistics import fmean

import numpy as np

from glt.graphs.attributes import BY_ARCS
from glt.reports.groups import Panel, Series, group_by
from glt.reports.structure import Structure
from glt.runs.config import Row
from glt.runs.run import Run

COPIED = ("seed", "round", "graph_sparsity", "weight_sparsity", "val_score", "test_score", "kept")
NEAR = 0.1  # of the edges that are left, for two lines' rounds to be compared


@dataclass(frozen=True, eq=False)
class Described:
    """One line of a panel."""

    series: Series
    rows: dict[tuple[int, int], Row]  # by seed and round
    structures: dict[int, Structure]  # by seed
    bits: dict[tuple[int, int], np.ndarray]  # each round's edge mask, packed

    def mean_of(self, results: list[Row]) -> Row:
        """Of these rounds' numbers."""
        rows = [self.rows[row["seed"], row["round"]] for row in results]
        keys = dict.fromkeys(
            k for row in rows for k, v in row.items() if isinstance(v, int | float)
        )
        return {k: fmean(row[k] for row in rows if row.get(k) is not None) for k in keys}


def described(panel: Panel) -> list[Described]:
    known: dict[tuple[bool, int], Structure] = {}
    lines = [_described(panel, series, known) for series in panel.series if series.results]
    for line in lines:
        _add_overlaps(line, [other for other in lines if other is not line])
    return lines


def _described(panel: Panel, series: Series, known: dict[tuple[bool, int], Structure]) -> Described:
    line = Described(series, {}, {}, {})
    about = {key: panel.config[key] for key in ("dataset", "model")}
    about |= {"setting": panel.setting, "pruner": series.config["pruner"], "line": series.full_name}
    holders = {(row["seed"], row["round"]): run for run in series.runs[::-1] for row in run.rows()}
    for result in sorted(series.results, key=lambda row: (row["seed"], row["round"])):
        seed, _ = place = result["seed"], result["round"]
        run = holders[place]
        if (graph := (BY_ARCS in run.dataset.data, _split_of(run, seed))) not in known:
            known[graph] = Structure(run, seed)
        stored, line.structures[seed] = run.stored(*place), known[graph]
        line.rows[place] = (
            about
            | {key: result[key] for key in COPIED if key in result}
            | known[graph].figures(stored)
        )
        line.bits[place] = np.packbits(stored.masks.edges.numpy())
    return line


def _split_of(run: Run, seed: int) -> int:
    """The first seed that has this split. Links that came with none draw one for each."""
    splits = run.dataset.data.get("train_mask")
    return seed if splits is None else seed % splits.size(1)


def _add_overlaps(line: Described, others: list[Described]) -> None:
    """With the other seeds in the same round, and with other lines' nearest round of the seed."""
    for rows in group_by(line.rows.values(), lambda row: row["round"]):
        for row in rows:
            found = [_overlap(line, row, line, other) for other in rows if other is not row]
            if known := [pair for pair in found if pair]:
                row["overlap:seeds"], row["chance:seeds"] = map(fmean, zip(*known, strict=True))
    for other in others:
        for row in line.rows.values():
            rounds = [theirs for (seed, _), theirs in other.rows.items() if seed == row["seed"]]
            gaps = [abs(theirs["graph_sparsity"] - row["graph_sparsity"]) for theirs in rounds]
            is_near = rounds and min(gaps) <= NEAR * (1 - row["graph_sparsity"])
            if is_near and (pair := _overlap(line, row, other, rounds[gaps.index(min(gaps))])):
                name = other.series.full_name
                row[f"overlap:{name}"], row[f"chance:{name}"] = pair


def _overlap(
    line: Described, row: Row, other: Described, theirs: Row
) -> tuple[float, float] | None:
    """The Jaccard index of two rounds' edges, and that of two random sets of their sizes."""
    graphs = line.structures[row["seed"]], other.structures[theirs["seed"]]
    if not (graphs[0] is graphs[1] or graphs[0].pairing.ends.equal(graphs[1].pairing.ends)):
        return None
    a, b = line.bits[row["seed"], row["round"]], other.bits[theirs["seed"], theirs["round"]]
    both, either = (int(np.bitwise_count(bits).sum()) for bits in (a & b, a | b))
    p, q = 1 - row["graph_sparsity"], 1 - theirs["graph_sparsity"]
    return (both / either, p * q / (p + q - p * q)) if either else None
