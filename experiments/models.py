"""The dense test score of `--model auto`, beside the plain `gcn` and the MLP.

With names as arguments it runs only those. With none it runs what is missing, and writes the table.
"""

import sys
from collections import Counter

from common import RUNS, save_tables, search, sized, table
from task_results import heart_citeseer

from glt.reports.stats import spread_of, unit_of

SEEDS = dict.fromkeys(["Minesweeper", "Tolokers", "Photo", "Computers"], 3)
SEEDS |= dict.fromkeys(["Squirrel", "Chameleon", "Texas"], 10)
SEEDS |= dict.fromkeys(["HeaRT", "Cora", "CiteSeer", "PubMed", "IMDB", "PROTEINS"], 3)
UNSEEN = dict.fromkeys(["BlogCatalog", "Physics", "MUTAG"], 3)  # no recipe was tried on these


def dense(name: str, model: str, seeds: int):
    data, options = (heart_citeseer(), {"metric": "mrr"}) if name == "HeaRT" else (name, {})
    out = RUNS / "models" / name / model
    return search(data, model=model, rounds=0, seeds=range(seeds), out=out, **options)


def row(name: str, seeds: int) -> list[str]:
    runs = [dense(name, model, seeds) for model in ("mlp", "gcn", "auto")]
    scores = [spread_of([r for r in run.rows() if r["round"] == 0]) for run in runs]
    recipes = (choice["recipe"] for choice in runs[-1].config["chosen"].values())
    chosen = Counter(
        f"gnn ({r['model_options']['conv']}, {r['layers']} × {r.get('hidden', '')})"
        if r["model"] == "gnn"
        else r["model"]
        for r in recipes
    )
    shown = [f"{100 * score.mean:.1f} ± {100 * score.deviation:.1f}" for score in scores]
    metric = unit_of(runs[0].config["metric"])[1].removesuffix(" (%)")
    return [name, metric, seeds, *shown, "{}, for {} seeds".format(*chosen.most_common(1)[0])]


def main() -> None:
    header = ["Graph", "Metric", "Seeds", "`mlp`", "`gcn`", "`auto`", "Chosen most often"]
    parts = {
        "Dense test score in %, mean ± deviation. HeaRT is its split of CiteSeer's links.": SEEDS,
        "Graphs that played no part in writing the recipes.": UNSEEN,
    }
    parts = sized(parts, {"Tiny.": {"Texas": 2}})
    tables = (
        table(about, header, [row(*each) for each in of.items()]) for about, of in parts.items()
    )
    save_tables("models", *tables)


if __name__ == "__main__":
    for wanted in sys.argv[1:]:
        print(row(wanted, (SEEDS | UNSEEN)[wanted]), flush=True)
    if not sys.argv[1:]:
        main()
