"""A table apart from its format. Cells keep their numbers, so that CSV can give them in full."""

from typing import Any, NamedTuple, Protocol

from glt.reports.groups import Panel
from glt.reports.stats import Difference, Spread, error_style, unit_of

Value = str | float | Spread | Difference | None
MISSING = "-"


class ReportColumn(NamedTuple):
    key: str
    heading: str
    factor: float = 1
    style: str = ".2f"

    def show(self, value: Value) -> str:
        def number(x: float, sign: str = "") -> str:
            return format(self.factor * x, f"{sign}z{self.style}")

        if value is None:
            return MISSING
        if isinstance(value, str):
            return plain(value)
        if isinstance(value, Spread):
            mean, deviation, _ = value
            return number(mean) + ("" if deviation is None else f" ± {number(deviation)}")
        if isinstance(value, Difference):
            mean, margin, n = value
            ends = [] if margin is None else [mean - margin, mean + margin]
            interval = ", ".join(number(end, "+") for end in ends)
            return f"{number(mean, '+')}{interval and f' [{interval}]'} n={n}"
        return number(value)

    def fields(self, value: Value) -> dict[str, Any]:
        if isinstance(value, Spread):
            return {self.key: value.mean, f"{self.key}_std": value.deviation}
        if isinstance(value, Difference):
            mean, margin, n = value
            low, high = (None, None) if margin is None else (mean - margin, mean + margin)
            parts = {"": mean, "_low": low, "_high": high, "_pairs": n}
            return {self.key + ending: part for ending, part in parts.items()}
        return {} if value is None else {self.key: value}


class Best(str):
    """A cell that is shown in bold."""


class Printable(Protocol):
    """What the formats need."""

    @property
    def title(self) -> str: ...
    @property
    def note(self) -> str: ...
    @property
    def headings(self) -> list[str]: ...
    @property
    def cells(self) -> list[list[str]]: ...
    @property
    def names(self) -> int:
        """How many of the first columns hold names, and not numbers."""

    def records(self) -> list[dict[str, Any]]: ...


class ReportTable(NamedTuple):
    key: str
    name: str
    panel: Panel
    columns: list[ReportColumn]
    rows: list[dict[str, Value]]  # what no column shows is for the CSV alone
    note: str
    own_title: str = ""  # for a table of several panels

    @property
    def title(self) -> str:
        return plain(self.own_title or f"{self.panel.title}: {self.name}")

    @property
    def names(self) -> int:
        return 1 + sum(
            column.key in ("weight_pruner", "relation", "with") for column in self.columns
        )

    @property
    def headings(self) -> list[str]:
        return [plain(column.heading) for column in self.columns]

    @property
    def cells(self) -> list[list[str]]:
        return [[column.show(row.get(column.key)) for column in self.columns] for row in self.rows]

    def records(self) -> list[dict[str, Any]]:
        """The rows with every number in a field of its own, and scores as fractions."""
        about = {key: self.panel.config[key] for key in ("dataset", "model", "metric")}
        records = []
        for row in self.rows:
            record = {"table": self.key, **about, "setting": self.panel.setting}
            for key, value in row.items():
                record |= ReportColumn(key, key).fields(value)
            records.append(record)
        return records


def plain(text: str) -> str:
    """The text on one line, without control characters."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def count_column(key: str, heading: str) -> ReportColumn:
    return ReportColumn(key, heading, style=".0f")


def score_column(key: str, heading: str, panel: Panel) -> ReportColumn:
    factor, _ = unit_of(panel.config["metric"])
    if factor != 1:
        return ReportColumn(key, heading, factor)
    errors = [abs(row["test_score"]) for series in panel.series for row in series.results]
    return ReportColumn(key, heading, style=error_style(max(errors, default=1)))


def score_note(panel: Panel) -> str:
    return f"Test {unit_of(panel.config['metric'])[1]}, mean ± standard deviation over seeds."


def difference_note(baseline: str) -> str:
    return f"Differences from {baseline} are paired by seed, with a 95% interval."
