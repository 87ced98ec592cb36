"""Methods against datasets, by the highest sparsity that still matches the dense model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

from glt.errors import GltError
from glt.reports.groups import Panel, Series, details_across, group_by, panels_of
from glt.reports.stats import spread, spread_of, unit_of
from glt.reports.table import MISSING, Best, ReportColumn, plain, score_column
from glt.runs.config import WINNER_RULE, Row
from glt.runs.run import Run
from glt.runs.winner import matches_dense

GRAPH, WEIGHT = "graph_sparsity", "weight_sparsity"
BOARDS = {(GRAPH,): "edges alone", (WEIGHT,): "weights alone", (GRAPH, WEIGHT): "edges and weights"}
ENDED = "+"


class Entry(NamedTuple):
    """One method on one dataset."""

    panel: Panel
    dense: list[Row]  # a row for each seed
    match: list[Row]  # empty if the dense model learned nothing
    schedule_ended: bool
    seconds: float

    def mean(self, column: str) -> float:
        return spread_of(self.match, column).mean

    @property
    def share_left(self) -> float:
        return round((1 - self.mean(GRAPH)) * (1 - self.mean(WEIGHT)), 12) if self.match else 1.0

    def score(self, rows: list[Row]) -> str:
        column = score_column("", "", self.panel)
        column = column._replace(style=".1f") if column.factor != 1 else column
        return column.show(spread_of(rows).mean)


class Board(NamedTuple):
    axes: tuple[str, ...]
    panels: list[Panel]
    methods: dict[tuple[str, str], dict[int, Entry]]  # by pruners, and by the panel's number
    names: int = 2

    @property
    def title(self) -> str:
        return f"Leaderboard: {BOARDS[self.axes]}"

    @property
    def headings(self) -> list[str]:
        return [*headings_of(self.panels), "Search time (s)"]

    @property
    def cells(self) -> list[list[str]]:
        numbers, rows = range(len(self.panels)), []
        columns = [
            [entries[n] for entries in self.methods.values() if n in entries] for n in numbers
        ]
        least = [min(entry.share_left for entry in column) for column in columns]
        for pruners, entries in self.methods.items():
            found = [self._cell(entries[n], least[n]) if n in entries else MISSING for n in numbers]
            seconds = sum(entry.seconds for entry in entries.values())
            time = f"{seconds:.1f}" if len(entries) == len(numbers) else MISSING
            rows.append([*map(plain, pruners), *found, time])
        fullest = [max(column, key=lambda entry: len(entry.dense)) for column in columns]
        return [
            ["dense", "", *(f"({entries.score(entries.dense)})" for entries in fullest), ""],
            *rows,
        ]

    def _cell(self, entry: Entry, least: float) -> str:
        if not entry.match:
            return MISSING
        shown = ReportColumn(
            "", "", 100, ".1f" if entry.share_left > 1e-3 or len(self.axes) > 1 else ".2f"
        )
        sparsities = "/".join(shown.show(entry.mean(axis)) for axis in self.axes)
        text = f"{sparsities}{ENDED * entry.schedule_ended} ({entry.score(entry.match)})"
        return Best(text) if entry.share_left == least < 1 else text

    @property
    def note(self) -> str:
        entries = [entry for by_panel in self.methods.values() for entry in by_panel.values()]
        counts = sorted({len(entry.dense) for entry in entries})
        seeds = f"{counts[0]}" if len(counts) == 1 else f"{counts[0]} to {counts[-1]}"
        metrics = dict.fromkeys(unit_of(panel.config["metric"])[1] for panel in self.panels)
        models = dict.fromkeys(panel.config["model"] for panel in self.panels)
        configs = [series.config for panel in self.panels for series in panel.series]
        tolerance, confidence = (
            " or ".join(map(str, sorted({config[key] for config in configs})))
            for key in WINNER_RULE
        )
        return (
            f"The highest {'/'.join(axis.partition('_')[0] for axis in self.axes)} sparsity (%) at "
            f"which the mean validation score is within {tolerance} of the dense model's, with "
            f"confidence {confidence}, and in brackets the mean test {' or '.join(metrics)} "
            f"there. Model: {', '.join(models)}. Seeds: {seeds}. {ENDED} marks a last round, so "
            "more rounds may go further. "
            f"{MISSING} is a search that is missing, or whose dense model does not "
            "beat a constant guess. The time is that of one seed, summed over the datasets."
        )

    def records(self) -> list[dict[str, Any]]:
        records = []
        for (edges, weights), entries in self.methods.items():
            for entry in entries.values():
                config = entry.panel.config
                record = {"table": f"leaderboard, {BOARDS[self.axes]}"}
                record |= {key: config[key] for key in ("dataset", "model", "metric")}
                about = {"setting": entry.panel.setting, "edge_pruner": edges}
                about |= {"weight_pruner": weights}
                figures: dict[str, Any] = {"seeds": len(entry.dense), "seconds": entry.seconds}
                figures |= ReportColumn("dense_score", "").fields(spread_of(entry.dense))
                if entry.match:
                    figures |= {key: entry.mean(key) for key in (GRAPH, WEIGHT, "val_score")}
                    figures |= ReportColumn("test_score", "").fields(spread_of(entry.match))
                    figures["schedule_ended"] = entry.schedule_ended
                records.append(record | about | figures)
        return records


def leaderboards(runs: Sequence[Run]) -> list[Board]:
    boards = [_board(axes, [run for run in runs if axes_of(run) == axes]) for axes in BOARDS]
    if not (found := [board for board in boards if board.methods]):
        raise GltError("A leaderboard needs searches that prune, and none of these has a result.")
    return found


def axes_of(run: Run) -> tuple[str, ...]:
    """What it prunes, if it is a search with a result."""
    if run.config["kind"] != "search" or not run.rows():
        return ()
    rates = {GRAPH: run.config["edge_rate"], WEIGHT: run.config["weight_rate"]}
    return tuple(axis for axis, rate in rates.items() if rate and run.config["rounds"])


def headings_of(panels: list[Panel]) -> list[str]:
    one_model = len({panel.config["model"] for panel in panels}) == 1
    datasets = [panel.config["dataset"] for panel in panels]
    is_clear = one_model and len({*datasets}) == len(datasets)
    titles = datasets if is_clear else [panel.title for panel in panels]
    return ["Edge pruner", "Weight pruner", *map(plain, titles)]


def methods_of(panels: list[Panel]) -> dict[tuple[str, str], dict[int, Series]]:
    """By the names of the two pruners, and by the panel's number."""
    methods: dict[tuple[str, str], dict[int, Series]] = {}
    for number, panel in enumerate(panels):
        for series in panel.series:
            named = replace(series, details=details_across(panels, series)).pruners
            name = named["edge_pruner"], named["weight_pruner"]
            methods.setdefault(name, {})[number] = series
    return methods


def _board(axes: tuple[str, ...], runs: list[Run]) -> Board:
    panels = panels_of(runs)
    methods = {
        name: {number: _entry(panels[number], series) for number, series in found.items()}
        for name, found in methods_of(panels).items()
    }

    def rivals_ahead(entries: dict[int, Entry]) -> int:
        return sum(
            n not in entries or other[n].share_left < entries[n].share_left
            for other in methods.values()
            for n in other
        )

    return Board(axes, panels, dict(sorted(methods.items(), key=lambda m: rivals_ahead(m[1]))))


def _entry(panel: Panel, series: Series) -> Entry:
    """A method's cell, from its finished seeds, or else the rounds that all seeds have reached."""
    rows = [row for row in series.results if row["seed"] in series.finished or not series.finished]
    rounds = group_by(rows, lambda row: row["round"])
    rounds = [of_round for of_round in rounds if len(of_round) == len(rounds[0])]
    if series.config.get("adaptive"):  # whose seeds share no round, and have judged their own
        cut_short = not all(run.is_at_frontier(seed) for seed, run in series.finished.items())
        return Entry(panel, rounds[0], series.winners, cut_short, _seconds(rows))
    match = [[], *_matching(series, rounds)][-1]
    return Entry(panel, rounds[0], match, match is rounds[-1], _seconds([*chain(*rounds)]))


def _seconds(rows: list[Row]) -> float:
    return sum(row["seconds"] for row in rows) / len({row["seed"] for row in rows})


def _matching(series: Series, rounds: list[list[Row]]) -> Iterator[list[Row]]:
    def mean_of(rows: list[Row]) -> Row:
        """Seeds may share their validation items, so more of them need not lessen the noise."""
        error = spread(row["val_error"] or 0 for row in rows).mean
        return rows[0] | {"val_score": spread_of(rows, "val_score").mean, "val_error": error}

    holders = {row["seed"]: run for run in series.runs for row in run.rows()}
    guesses = [holders[row["seed"]].guess(row["seed"]) for row in rounds[0]]
    guess = guesses[0]._replace(
        score=sum(seed_guess.score for seed_guess in guesses) / len(guesses)
    )
    dense, rule = mean_of(rounds[0]), [series.config[key] for key in WINNER_RULE]
    for rows in rounds if guess.is_beaten_by(dense) else ():
        matches = rows is rounds[0] or matches_dense(mean_of(rows), dense, *rule)
        if matches and guess.is_beaten_by(mean_of(rows)):
            yield rows
