"""An axis that is logarithmic in what is left, so that 98% to 99% is as wide as 0% to 50%."""

import math
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator

from glt.runs.config import Row

NAMES = {
    "graph_sparsity": "Graph sparsity (%)",
    "weight_sparsity": "Weight sparsity (%)",
    "macs": "Multiply-adds of one inference",
}
TICKS = 7


class Scale:
    """Places the rows' values of a column on an axis, and labels it."""

    def __init__(
        self, ax: Axes, column: str, rows: list[Row], limits: Sequence[float] | None
    ) -> None:
        self.ax, self.column = ax, column
        rows = [{column: end} for end in limits] if limits else rows
        left = [self._left(row) for row in rows]
        some = [amount for amount in left if amount > 0] or [1.0]
        self._most, least = max(some), min(some)
        span = self._span = math.log10(self._most / least)
        # Nothing left has no logarithm, and gets a place of its own past the rest.
        self._nothing = span * 1.15 or 1.0
        ticks = {self._position(amount): self._name(amount) for amount in self._ticks(least)}
        if min(left) <= 0:
            span = self._nothing
            ticks[span] = self._name(0)
        margin = 0.04 * span or 1.0
        ax.set_xticks(list(ticks), list(ticks.values()))
        ax.set_xlim(-margin, span + margin)
        ax.set_xlabel(NAMES[column])

    def place(self, rows: list[Row]) -> float:
        """The position of the rows' mean."""
        return self._position(sum(map(self._left, rows)) / len(rows))

    def show_weights(self, power: float) -> None:
        """A second scale on top, where the share of weights left is that of edges to a `power`."""
        places = [place for place in self.ax.get_xticks() if place <= self._span * 1.04]
        left = [(self._most * 10.0**-place) ** power for place in places]
        digits = [max(0, math.ceil(-math.log10(100 * share)) + (share < 0.1)) for share in left]
        names = [f"{100 * (1 - s):.{min(n, 6)}f}" for s, n in zip(left, digits, strict=True)]
        top = self.ax.secondary_xaxis("top")
        top.set_xticks(places, names)
        top.set_xlabel(NAMES["weight_sparsity"])

    def _left(self, row: Row) -> float:
        return row["macs"] if self.column == "macs" else 1 - row[self.column]

    def _position(self, amount: float) -> float:
        return math.log10(self._most / amount) if amount > 0 else self._nothing

    def _name(self, amount: float) -> str:
        if self.column == "macs":
            return EngFormatter(sep="", usetex=False, useMathText=False)(amount)
        return f"{round(100 * (1 - amount), 6) + 0:.8g}"

    def _ticks(self, least: float) -> list[float]:
        """Round amounts between `least` and the most, as many as fit."""
        if least == self._most:
            return [float(f"{least:.3g}")]
        options = [list(MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(least, self._most))]
        if self._most / least > 6:
            decades = range(
                math.ceil(math.log10(self._most)), math.floor(math.log10(least)) - 1, -1
            )
            options = [
                [step * 10.0**decade for decade in decades[::stride] for step in steps]
                for steps, stride in (((5, 2, 1), 1), ((3, 1), 1), ((1,), 1), ((1,), 2))
            ]
        slack = (self._most / least) ** 0.03
        within = [
            [t for t in ticks if least / slack <= t <= self._most * slack] for ticks in options
        ]
        return next((ticks for ticks in within if len(ticks) <= TICKS), within[-1])
