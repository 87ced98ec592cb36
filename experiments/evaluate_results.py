"""Run or finish the reduced evaluations, and set their results beside the published figures.

python experiments/evaluate_results.py [JOBS]
"""

import sys

from common import PLOTS, RUNS, machine, save_tables, sized, sweep

from glt.reports.formats import as_markdown
from glt.reports.groups import Panel, Series
from glt.reports.plot import as_bytes, figure_of
from glt.reports.rewiring_table import rewiring_table
from glt.reports.table import ReportColumn
from glt.system.files import write_atomically

# By sweep file and layers. Quoted from Jamadandi, Rubio-Madrigal and Burkholz, NeurIPS 2024,
# tables 1 and 4 of the slides.
PUBLISHED = {
    "peptides-func-reduced": {
        6: {
            "none": "59.30 ± 0.23",
            "fosr": "65.26 ± 0.14",
            "proxy-add": "67.89 ± 0.02",
            "proxy-delete": "69.08 ± 0.07",
            "DRew": "69.96 ± 0.76",
        }
    },
    "minesweeper-gcn-reduced": {
        10: {
            "none": "88.57 ± 0.64",
            "fosr": "90.15 ± 0.55",
            "eldan-add": "90.11 ± 0.50",
            "eldan-delete": "89.49 ± 0.60",
            "proxy-add": "89.59 ± 0.50",
            "proxy-delete": "89.57 ± 0.49",
        },
        20: {
            "none": "87.41 ± 0.65",
            "fosr": "89.64 ± 0.55",
            "eldan-add": "89.70 ± 0.57",
            "eldan-delete": "88.90 ± 0.44",
            "proxy-add": "89.46 ± 0.50",
            "proxy-delete": "89.35 ± 0.30",
        },
    },
    "minesweeper-gat-reduced": {
        10: {
            "none": "93.60 ± 0.64",
            "fosr": "93.14 ± 0.43",
            "eldan-add": "93.26 ± 0.48",
            "eldan-delete": "93.82 ± 0.56",
            "proxy-add": "93.60 ± 0.69",
            "proxy-delete": "93.65 ± 0.84",
        }
    },
    "proteins": {3: {}},
}
PUBLISHED = sized(PUBLISHED, {"peptides-func-reduced": PUBLISHED["peptides-func-reduced"]})


def panel_of(runs, layers):
    """DRew joins the model of its depth, which `glt report` would keep apart as another model."""
    own = [run for run in runs if run.config["layers"] == layers]
    series = [Series("", [run]) for run in own]
    for drew in series[1:]:
        drew.results = [row | {"rewire": "DRew"} for row in drew.results]
    return Panel(f"{layers} layers of width {own[0].config['hidden']}", series)


def beside_published(panel, quoted, name):
    table = rewiring_table(panel, "none")
    rows = [row | {"published": quoted.get(row["rewire"].split()[0])} for row in table.rows]
    # Trainings that share a machine do not give times that can be compared.
    columns = [column for column in table.columns if column.key != "seconds"]
    columns += [ReportColumn("published", "Published (quoted)")] * bool(quoted)
    drew = "".join(f" DRew has {own.config['parameters']:,}." for own in panel.series[1:])
    note = f"{table.note}{drew} Settings: experiments/evaluate/{name}.toml."
    return as_markdown([table._replace(columns=columns, rows=rows, note=note)])


def main(jobs):
    panels, tables = [], []
    for name, by_layers in PUBLISHED.items():
        runs = sweep(f"evaluate/{name}", RUNS / "evaluate" / name, jobs)
        for layers, quoted in by_layers.items():
            panels.append(panel_of(runs, layers))
            tables.append(beside_published(panels[-1], quoted, name))
    hours = sum(row["seconds"] for p in panels for s in p.series for row in s.results) / 3600
    about = f"The trainings took {hours:.1f} hours, each on one core of a shared {machine()}.\n"
    save_tables("evaluate_results", about, *tables)
    compared = [panel for panel in panels if panel.config["edges"]]
    write_atomically(PLOTS / "evaluate_results.png", as_bytes(figure_of(compared), "png"))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2)
