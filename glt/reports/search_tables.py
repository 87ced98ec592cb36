"""The tables of searches: winning tickets, scores at named sparsities, and controls."""

from typing import NamedTuple

from glt.errors import GltError
from glt.reports.groups import Panel, Series, group_by
from glt.reports.stats import paired, spread, spread_of
from glt.reports.table import (
    ReportColumn,
    ReportTable,
    Value,
    count_column,
    difference_note,
    score_column,
    score_note,
)
from glt.runs.config import Row

PRUNERS = ReportColumn("edge_pruner", "Edge pruner"), ReportColumn("weight_pruner", "Weight pruner")
SEEDS = count_column("seeds", "Seeds")
SPARSITIES = [
    ReportColumn("graph_sparsity", "Graph sparsity (%)", 100),
    ReportColumn("weight_sparsity", "Weight sparsity (%)", 100),
]
SAME_SPARSITY = 0.01  # as a share of what is left, since rounding may differ
MACS = ReportColumn("macs", "Multiply-adds (millions)", 1e-6)


class Target(NamedTuple):
    column: str
    sparsity: float

    def __str__(self) -> str:
        return f"{100 * self.sparsity:.6g}% {self.column.replace('_', ' ')}"


def search_tables(panel: Panel, targets: list[Target], baseline: str | None) -> list[ReportTable]:
    tables = [_tickets(panel, baseline)]
    places: list[Target | None] = [*targets] or [None]
    for target in places:
        tables += [_scores(panel, target, baseline), _controls(panel, target)]
        tables.append(_relations(panel, target))
    return [table for table in tables if table.rows]


def rows_at(series: Series, target: Target | None) -> list[Row]:
    """The round nearest the target, or the last one. Empty if the series stops well short of it."""
    if target is None or not series.rounds:
        return series.rounds[-1] if series.rounds else []
    reached = spread_of(series.rounds[-1], target.column).mean
    if target.sparsity - reached > min(0.01, (1 - reached) / 10):
        return []
    return min(
        series.rounds[::-1],
        key=lambda rows: abs(spread_of(rows, target.column).mean - target.sparsity),
    )


def _tickets(panel: Panel, baseline: str | None) -> ReportTable:
    rows, unfinished, unpruned, unlearned = [], [], [], []
    for series in panel.series:
        winners, seeds = series.winners, {row["seed"] for row in series.winners}
        row: dict[str, Value] = {**series.pruners, "seeds": len(seeds)}
        if missing := len(series.seeds) - len(series.finished):
            unfinished.append(f"{missing} of {series.full_name}")
        if failed := len(series.finished) - len(seeds):
            unlearned.append(f"{failed} of {series.full_name}")
        if dense_wins := sum(winner["round"] == 0 for winner in winners):
            unpruned.append(f"{dense_wins} of {len(seeds)} for {series.full_name}")
        if winners:
            searches = group_by((r for r in series.results if r["seed"] in seeds), _seed)
            row["dense_score"] = spread_of([rounds[0] for rounds in searches])
            for column in ("test_score", "graph_sparsity", "weight_sparsity", "macs"):
                row[column] = spread_of(winners, column)
            row["seconds"] = spread(sum(r["seconds"] for r in rounds) for rounds in searches)
            if base := _baseline_of(series, panel, baseline):
                row |= _against(base, winners)
        rows.append(row)
    columns = [
        *(*PRUNERS, SEEDS, score_column("dense_score", "Dense", panel)),
        *(score_column("test_score", "Ticket", panel), *SPARSITIES, MACS),
        ReportColumn("seconds", "Search time (s)", style=".1f"),
    ]
    about = "A seed's ticket is its last round that validation shows to match the dense run."
    if dense := [series.results[0] for series in panel.series if series.results]:
        about = (
            f"The dense model takes {MACS.show(dense[0]['macs'])} million multiply-adds. {about}"
        )
    if unpruned:
        about += f" Seeds where that is the dense run itself: {'; '.join(unpruned)}."
    if unlearned:
        about += (
            " Seeds with no winner, since their dense model does not beat a constant guess: "
            f"{'; '.join(unlearned)}."
        )
    if unfinished:
        about += f" Unfinished seeds, left out: {'; '.join(unfinished)}."
    return _annotated(
        ReportTable("tickets", "winning tickets", panel, columns, rows, about), baseline
    )


def _scores(panel: Panel, target: Target | None, baseline: str | None) -> ReportTable:
    rows = []
    for series in panel.series:
        found = rows_at(series, target)
        row = _place(series, target, found)
        if found:
            row |= {"test_score": spread_of(found), "macs": spread_of(found, "macs").mean}
            if base := _baseline_of(series, panel, baseline):
                row |= _against(base, found)
        rows.append(row)
    columns = [*PRUNERS, SEEDS, count_column("round", "Round"), *SPARSITIES, MACS]
    columns.append(score_column("test_score", "Score", panel))
    about = "Each row is one real round, at the sparsities shown."
    if any(series.config.get("adaptive") for series in panel.series):
        about += " For an adaptive search it is a kept round of each seed, and those are means."
    if not all(row["seeds"] for row in rows):
        about += " A pruner with no seeds has not got this far."
    return _annotated(
        ReportTable("scores", f"scores {_at(target)}", panel, columns, rows, about), baseline
    )


def _controls(panel: Panel, target: Target | None) -> ReportTable:
    rows, names = [], []
    for series in panel.series:
        tickets = {(row["seed"], row["round"]): row for row in rows_at(series, target)}
        controls = [row for row in series.controls if (row["seed"], row["round"]) in tickets]
        if controls:
            controlled = set(map(_seed, controls))
            found = [ticket for ticket in tickets.values() if ticket["seed"] in controlled]
            row = _place(series, target, found) | {"test_score": spread_of(found)}
            for control in group_by(controls, lambda row: row["control"]):
                if len(control) == len(found):  # or its mean would be of other seeds
                    row[control[0]["control"]] = spread_of(control)
                    names.append(control[0]["control"])
            rows.append(row)
    columns = [*PRUNERS, SEEDS, *SPARSITIES, score_column("test_score", "Ticket", panel)]
    columns += [score_column(name, name, panel) for name in dict.fromkeys(names)]
    about = (
        "A control that scores as well as the ticket shows that what it replaces did not matter. "
        "There is no narrow one where the model cannot be cut to so few weights."
    )
    return _annotated(
        ReportTable("controls", f"controls {_at(target)}", panel, columns, rows, about)
    )


def _relations(panel: Panel, target: Target | None) -> ReportTable:
    rows: list[dict[str, Value]] = []
    for series in panel.series:
        for of_relation in group_by(series.relations, lambda row: row["relation"]):
            share = {
                (r["seed"], r["round"]): r["edges"] / max(r["dense_edges"], 1) for r in of_relation
            }
            row: dict[str, Value] = {**series.pruners, "relation": of_relation[0]["relation"]}
            row["dense_edges"] = of_relation[0]["dense_edges"]
            for key, tickets in (
                ("left_winner", series.winners),
                ("left", rows_at(series, target)),
            ):
                if tickets:
                    row[key] = spread(share[t["seed"], t["round"]] for t in tickets)
            rows.append(row)
    columns = [*PRUNERS, ReportColumn("relation", "Relation"), count_column("dense_edges", "Edges")]
    columns.append(ReportColumn("left_winner", "Left in the winning tickets (%)", 100, ".1f"))
    columns.append(ReportColumn("left", f"Left {_at(target)} (%)", 100, ".1f"))
    about = (
        "A relation counts together with its reverse. One of which little is left in the winning "
        "tickets may not be worth collecting: search once without it to be sure."
    )
    return ReportTable("relations", "what is left of each relation", panel, columns, rows, about)


def distance(a: Row, b: Row) -> float:
    """How far two rounds' sparsities are apart, as a share of what is left."""
    left = ((1 - a[column.key], 1 - b[column.key]) for column in SPARSITIES)
    return max(abs(ours - theirs) / max(ours, theirs, 1e-12) for ours, theirs in left)


def _against(base: Series, rows: list[Row]) -> dict[str, Value]:
    """The difference from the baseline's rounds at the same sparsities, if each seed has one."""
    others = []
    for row in rows:
        if rounds := [other for other in base.results if other["seed"] == row["seed"]]:
            others.append(
                min(
                    rounds, key=lambda other: (distance(row, other), other["round"] != row["round"])
                )
            )
            if distance(row, others[-1]) > SAME_SPARSITY:
                return {"baseline": base.label}
    return {"baseline": base.label, "difference": paired(rows, others)}


def _baseline_of(series: Series, panel: Panel, name: str | None) -> Series | None:
    """The series with this label or pruner; of several, the one at this series' rates."""
    if name is None:
        return None
    found = [s for s in panel.series if s.label.lower() == name.lower()]
    found = found or [s for s in panel.series if s.config["pruner"].lower() == name.lower()]
    if any(other is series for other in found):
        return None
    if len(found) > 1:
        rates = ("edge_rate", "weight_rate", "rounds")
        found = [s for s in found if all(s.config[k] == series.config[k] for k in rates)]
    if len(found) > 1:
        labels = " or ".join(f"'{other.label}'" for other in found)
        raise GltError(f"Several runs of {panel.title} use {name}. Give as the baseline {labels}.")
    return found[0] if found else None


def _annotated(table: ReportTable, baseline: str | None = None) -> ReportTable:
    notes, columns = [score_note(table.panel), table.note], table.columns
    if baseline is not None:
        notes.append(difference_note(baseline))
        notes.append(
            "They are from its round at the same sparsities, and are left out if it has none."
        )
        columns = [*columns, score_column("difference", f"Difference from {baseline}", table.panel)]
    return table._replace(columns=columns, note=" ".join(notes))


def _place(series: Series, target: Target | None, found: list[Row]) -> dict[str, Value]:
    row: dict[str, Value] = {**series.pruners, "seeds": len(found), "at": str(target or "last")}
    if found:
        row["round"] = spread_of(found, "round").mean if series.taken_back else found[0]["round"]
        row |= {column.key: spread_of(found, column.key).mean for column in SPARSITIES}
    return row


def _at(target: Target | None) -> str:
    return f"nearest {target}" if target else "at the last round"


def _seed(row: Row) -> int:
    return row["seed"]
