"""A figure as rows of axes. Placing them by hand is far quicker than a layout engine."""

import io
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.transforms import ScaledTranslation

from glt.reports.styles import Style

COLUMNS = 3
COLUMN, PAGE, WIDE = 3.25, 6.75, 10.0  # widths in inches: a paper's two, and one for a screen
# In inches, at a font of 9 points.
LEFT, RIGHT, GAP, BELOW, LINE, LETTER = 0.7, 0.2, 0.25, 0.6, 0.2, 0.072
NARROWEST = 2.0  # of a plot among several
LOOK: dict[Any, Any] = {
    "text.parse_math": False,  # a $ in a name is a dollar
    "lines.markersize": 3.5,
    "lines.linewidth": 1.4,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#E6E6E6",
    "legend.frameon": False,
    "legend.borderpad": 0.2,
    "legend.borderaxespad": 0,
    "legend.handlelength": 2.8,
    "legend.columnspacing": 1.4,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.hashsalt": "glt",
}


def font_size(width: float) -> float:
    return 9 if width > PAGE else 8 if width > COLUMN else 7.5


@contextmanager
def our_look(width: float = WIDE) -> Iterator[None]:
    with matplotlib.rc_context():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(LOOK | {"font.size": font_size(width)})
        yield


def add_legend(owner: Figure | Axes, entries: Sequence[tuple[str, Style]], **how: Any) -> Legend:
    handles = [Line2D([], [], **style) for _, style in entries]
    legend = owner.legend(handles, ["-"] * len(entries), **how)  # or a leading "_" hides a label
    for text, (label, _) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=label, parse_math=False)
    return legend


class NotebookFigure(Figure):
    """A notebook shows it, though pyplot does not know it."""

    def savefig(self, *args: Any, **keywords: Any) -> None:
        with matplotlib.rc_context({"pdf.fonttype": LOOK["pdf.fonttype"]}):
            super().savefig(*args, **keywords)

    def _repr_png_(self) -> bytes:
        self.savefig(picture := io.BytesIO(), format="png", dpi=110)
        return picture.getvalue()


class Strip(NamedTuple):
    """Where a row of axes stands, in inches from the top."""

    axes: list[Axes]
    top: float
    height: float
    left: float
    columns: int
    gap: float


class Sheet:
    """Grows downwards; `finish` then fits the page around what was added."""

    def __init__(self, width: float = WIDE) -> None:
        self.figure, self.width = NotebookFigure(figsize=(width, 1)), width
        self._size = font_size(width) / 9
        self._edge = LEFT * self._size if width > PAGE else 0.08  # where text begins
        self.letters = int((width - self._edge) / (LETTER * self._size))  # in a line
        self.most_columns = max(1, int(width / NARROWEST / self._size) - (width > PAGE))
        self._down = 0.1
        self._strips: list[Strip] = []
        # Inches from the top left corner, upwards being positive, whatever the final height.
        page: Any = self.figure.transFigure
        corner = ScaledTranslation(0, 1, page)
        self._from_top = self.figure.dpi_scale_trans + corner

    def heading(self, text: str) -> None:
        lines = textwrap.wrap(text, int(0.86 * self.letters))
        style: Style = {"va": "top", "weight": "bold", "transform": self._from_top}
        self.figure.text(self._edge, -self._down, "\n".join(lines), size=10 * self._size, **style)
        self._down += LINE * self._size * len(lines)

    def legend(self, entries: Sequence[tuple[str, Style]]) -> None:
        labels = [textwrap.fill(label, self.letters - 9) for label, _ in entries]
        widths = [min(len(label), self.letters - 9) + 8 for label in labels]

        def fits(columns: int) -> bool:
            return sum(sorted(widths)[-columns:]) <= self.letters

        columns = max(filter(fits, range(1, len(labels) + 1)), default=1)
        add_legend(
            self.figure,
            [(label, style) for label, (_, style) in zip(labels, entries, strict=True)],
            loc="upper left",
            bbox_to_anchor=(self._edge, -self._down),
            bbox_transform=self._from_top,
            ncols=columns,
        )
        lines = -(-len(labels) // columns) + "".join(labels).count("\n")
        self._down += LINE * self._size * lines + 0.08

    def row(
        self,
        count: int = COLUMNS,
        height: float = 2.5,
        above: int = 0,
        *,
        left: float | None = None,
        across: int = COLUMNS,
        fills: bool = False,
        shares: bool = True,
    ) -> list[Axes]:
        """Axes with room for `across` in the row, unless it `fills`, and lines of text `above`.

        If it `shares`, they have one vertical scale. Those that do not fit go on in a further row.
        """
        axes = [self.figure.add_axes((0, 0, 1, 1))]
        for _ in range(count - 1):
            axes.append(self.figure.add_axes((0, 0, 1, 1), sharey=axes[0] if shares else None))
        columns, left_for_names = min(count if fills else across, self.most_columns), left
        left = left or LEFT * self._size
        if self.width <= PAGE and not left_for_names:
            height = min(height, 0.75 * self.width / columns, 0.55 * self.width)
        gap = GAP if shares else LEFT * self._size + 0.05
        for start in range(0, count, columns):
            for ax in axes[start + 1 : start + columns]:
                ax.tick_params(labelleft=not shares)
            self._down += LINE * self._size * above
            self._strips.append(
                Strip(axes[start : start + columns], self._down, height, left, columns, gap)
            )
            self._down += height + BELOW * self._size
        return axes

    def finish(self) -> Figure:
        total, width = self._down, self.width
        self.figure.set_size_inches(width, total)
        for axes, top, height, left, columns, gap in self._strips:
            first = axes[0].get_shared_y_axes().get_siblings(axes[0])
            axes[0].set_ylabel(max(ax.get_ylabel() for ax in first))
            step = (width - left - RIGHT * self._size + gap) / columns
            for column, ax in enumerate(axes):
                x, y = (left + column * step) / width, 1 - (top + height) / total
                ax.set_position((x, y, (step - gap) / width, height / total))
        return self.figure
