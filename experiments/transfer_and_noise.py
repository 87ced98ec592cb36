"""Whether a ticket's graph serves another model, and whether a pruner finds false edges."""

from common import RUNS, save_tables, search, sized, table

import glt
from glt.reports.stats import spread

GRAPHS = sized(["Cora", "CiteSeer"], ["Cora"])
MODELS = sized(["sage", "gat"], ["sage"])
SOURCES = sized(["guided", "degree", "random"], ["random"])
CLEANERS = sized(["guided", "ugs", "jaccard", "degree", "proxy", "random"], ["random"])
SHARED = {"patience": 40, "progress": False}
EDGES = SHARED | {"seeds": [0, 1, 2], "weight_pruner": "none", "rounds": 2}


def shown(values):
    mean, deviation, _ = spread(100 * values)
    return f"{mean:.1f} ± {deviation:.1f}"


def stored(name, *words, **options):
    return search(name, out=RUNS / "transfer" / "-".join([name, *words]), **options)


def first_and_last(run, column="test_score"):
    rounds = glt.describe(run).groupby("round")[column]
    return [shown(rounds.get_group(round_)) for round_ in (0, run.config["rounds"])]


def transfer():
    rows = []
    for name in GRAPHS:
        sources = [stored(name, p, pruner=p, graph_sparsity=0.5, **EDGES) for p in SOURCES]
        runs = {"gcn": sources} | {
            model: [
                stored(name, pruner, model, model=model, edges_from=source, **SHARED)
                for pruner, source in zip(SOURCES, sources, strict=True)
            ]
            for model in MODELS
        }
        for model, own in runs.items():
            dense, pruned = zip(*map(first_and_last, own), strict=True)
            rows.append([name, f"`{model}`", dense[0], *pruned])
    about = "### Transfer\n\nTest accuracy (%) on the half of the edges that was chosen for `gcn`."
    return table(about, ["Graph", "Model", "All edges", *(f"`{p}`" for p in SOURCES)], rows)


def noise():
    rows = []
    for name in GRAPHS:
        for pruner in CLEANERS:
            options = EDGES | {"pruner": pruner, "noise": 0.5, "graph_sparsity": 1 / 3}
            run = stored(name, pruner, "noise", **options)
            removed = first_and_last(run, "noise_removed_share")[1]
            rows.append([name, f"`{pruner}`", removed, *first_and_last(run)])
    about = (
        "### Noise\n\nWith `--noise 0.5` a third of the edges are false, and each pruner removes a "
        "third of all. The scores are `gcn`'s test accuracy (%)."
    )
    return table(about, ["Graph", "Pruner", "False edges removed (%)", "Before", "After"], rows)


if __name__ == "__main__":
    method = "Two rounds that prune no weight; mean ± deviation over three seeds.\n"
    save_tables("transfer_and_noise", method, transfer(), noise())
