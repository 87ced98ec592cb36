"""Tables and a figure of the evaluations in RUNS, beside the published figures.

    python experiments/evaluate_results.py RUNS

RUNS holds a run of each config below, in a folder of the config's name.
"""

import argparse
from pathlib import Path

from common import ROOT, save_tables

import glt
from glt.reports.formats import as_markdown
from glt.reports.plot import save_plot
from glt.reports.report import report_tables
from glt.reports.table import Column

# Quoted from Jamadandi, Rubio-Madrigal and Burkholz, NeurIPS 2024, tables 1 and 4 of the slides.
PUBLISHED = {
    "minesweeper-gcn-reduced": {
        "none": "88.57 ± 0.64",
        "fosr": "90.15 ± 0.55",
        "eldan-add": "90.11 ± 0.50",
        "eldan-delete": "89.49 ± 0.60",
        "proxy-add": "89.59 ± 0.50",
        "proxy-delete": "89.57 ± 0.49",
    },
    "minesweeper-gat-reduced": {
        "none": "93.60 ± 0.64",
        "fosr": "93.14 ± 0.43",
        "eldan-add": "93.26 ± 0.48",
        "eldan-delete": "93.82 ± 0.56",
        "proxy-add": "93.60 ± 0.69",
        "proxy-delete": "93.65 ± 0.84",
    },
    "peptides-func-reduced": {
        "none": "59.30 ± 0.23",
        "fosr": "65.26 ± 0.14",
        "proxy-add": "67.89 ± 0.02",
        "proxy-delete": "69.08 ± 0.07",
        "DRew": "69.96 ± 0.76",
    },
    "peptides-func-longer": {"none": "59.30 ± 0.23"},
    "proteins": {},
}


def beside_published(name: str, run: glt.Run) -> str:
    (table,), quoted = report_tables([run]), PUBLISHED[name]
    measured = [row["rewire"] for row in table.rows]
    rows = table.rows + [{"rewire": method} for method in quoted if method not in measured]
    rows = [row | {"published": quoted.get(row["rewire"])} for row in rows]
    columns = [column for column in table.columns if column.key != "seconds"]
    columns += [Column("published", "Published (quoted)")] if quoted else []
    note = f"{table.note} Settings: experiments/evaluate/{name}.toml."
    length = f"{run.config['epochs']} epochs at width {run.config['hidden']}"
    return as_markdown([table._replace(name=length, columns=columns, rows=rows, note=note)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("runs", type=Path)
    folder = parser.parse_args().runs
    runs = {name: glt.load(folder / name) for name in PUBLISHED}
    save_tables("evaluate_results", *(beside_published(name, run) for name, run in runs.items()))
    compared = [run for run in runs.values() if run.config["edges"]]
    save_plot(compared, ROOT / "plots" / "evaluate_results.png")
