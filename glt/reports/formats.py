"""Tables as terminal text, Markdown, CSV and LaTeX. In each, a user's name stays text."""

import csv
import io
import re
import textwrap
import unicodedata
from collections.abc import Callable, Sequence
from itertools import zip_longest

from tabulate import tabulate

from glt.data.edge_csv import escape_id
from glt.reports.table import Best, Printable, plain

LATEX = {
    **{letter: f"\\{letter}" for letter in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "-": "{-}",
    "±": r"$\pm$",
    '"': r"\texttt{\char34}",
}
# What pdflatex sets with no package, after a letter is split from its accents.
LATEX_KNOWS = re.compile(r"[ -~ßæÆøØœŒłŁ]|[a-zA-Z][\u0300-\u0303\u0308\u030a\u030c\u0327]")
# In letters of that size: a page 5.5 inches wide, the gap between columns, and a wrapped name.
PAGE, GAP, NAME = 104, 1.6, 22
WRAPPED = "p{3.0cm}"


def as_text(tables: Sequence[Printable]) -> str:
    blocks = []
    for table in tables:
        headings = ["\n".join(lines) for lines in zip(*_stacked(table), strict=True)]
        lines = _laid_out(table, headings, _cells(table, str, "*{}*"), "simple").splitlines()
        note = textwrap.wrap(plain(table.note), max(*map(len, lines), 80))
        blocks.append("\n".join([table.title, *lines, *note]))
    return "\n\n".join(blocks) + "\n"


def as_markdown(tables: Sequence[Printable]) -> str:
    def escaped(text: str) -> str:
        # An underscore inside a word, or a bracket with no link after it, has no meaning.
        return re.sub(r"[\\`*<>|~$&#]|(?<=\])[(\[:]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)

    blocks = []
    for table in tables:
        cells = _cells(table, escaped, "**{}**")
        grid = _laid_out(table, [*map(escaped, table.headings)], cells, "pipe")
        blocks += [f"### {escaped(table.title)}", grid, escaped(plain(table.note))]
    return "\n\n".join(blocks) + "\n"


def as_csv(tables: Sequence[Printable]) -> str:
    records = [record for table in tables for record in table.records()]
    text = io.StringIO()
    keys = dict.fromkeys(key for record in records for key in record)
    writer = csv.DictWriter(text, list(keys), lineterminator="\n")
    writer.writeheader()
    for record in records:
        writer.writerow({k: escape_id(v) if isinstance(v, str) else v for k, v in record.items()})
    return text.getvalue()


def as_latex(tables: Sequence[Printable]) -> str:
    """Floats to \\input, which need no package. A table too wide for a page goes on in another."""
    blocks = []
    for table in tables:
        cells, headings = _cells(table, _latex, r"\textbf{{{}}}"), _stacked(table)
        widths = [max(map(len, column)) for column in zip(*headings, *table.cells, strict=True)]
        for number, columns in enumerate(_pages(widths, table.names)):
            about = (
                f"{table.title}, continued." if number else f"{table.title}. {plain(table.note)}"
            )
            layout = [
                "r" if n >= table.names else WRAPPED if widths[n] > NAME else "l" for n in columns
            ]
            lines = [
                r"\begin{table*}",
                rf"\caption{{{_latex(about)}}}",
                r"\smallskip\scriptsize\setlength{\tabcolsep}{3pt}\renewcommand{\arraystretch}{1.25}",
                rf"\centerline{{\begin{{tabular}}{{{''.join(layout)}}}",
                r"\hline",
                *(_latex_row([_latex(row[n]) for n in columns], layout) for row in headings),
                r"\hline",
                *(_latex_row([row[n] for n in columns], layout) for row in cells),
                r"\hline",
                r"\end{tabular}}",
                r"\end{table*}",
            ]
            blocks.append("\n".join(lines))
    return "\n\n".join(blocks) + "\n"


def _pages(widths: list[int], names: int) -> list[list[int]]:
    """The columns of each part. All begin with the names."""
    pages = [[*range(names)]]
    for column in range(names, len(widths)):
        used = sum(min(widths[n], NAME) + GAP for n in (*pages[-1], column))
        if used > PAGE and len(pages[-1]) > names:
            pages.append([*range(names)])
        pages[-1].append(column)
    return pages


def _cells(table: Printable, escaped: Callable[[str], str], bold: str) -> list[list[str]]:
    return [
        [bold.format(escaped(cell)) if isinstance(cell, Best) else escaped(cell) for cell in row]
        for row in table.cells
    ]


def _laid_out(table: Printable, headings: list[str], cells: list[list[str]], style: str) -> str:
    sides = ["left" if number < table.names else "right" for number in range(len(headings))]
    return tabulate(
        cells, headings, style, colalign=sides if cells else None, disable_numparse=True
    )


def _latex_row(cells: list[str], layout: list[str]) -> str:
    def set_as(cell: str, kind: str) -> str:
        if kind == "r":
            return re.sub(r"(?<!\w)\{-\}(?=\d)", "$-$", cell)
        return rf"\raggedright {cell}" if kind == WRAPPED else cell

    return " & ".join(map(set_as, cells, layout)) + r" \\"


def _latex(text: str) -> str:
    def letter(one: str) -> str:
        known = ord(one) < 0x180 and LATEX_KNOWS.fullmatch(unicodedata.normalize("NFD", one))
        return LATEX.get(one, one if known else f"(U+{ord(one):04X})")

    return "".join(map(letter, text))


def _stacked(table: Printable) -> list[list[str]]:
    """The headings, broken into lines about as wide as their columns."""
    columns = []
    for heading, *cells in zip(table.headings, *table.cells, strict=True):
        width = max([9, *map(len, cells)])
        columns.append(textwrap.wrap(heading, width, break_long_words=False)[::-1])
    return [list(line) for line in zip_longest(*columns, fillvalue="")][::-1]
