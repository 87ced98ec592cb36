"""Each rival under its authors' setting and a few others, on validation, with seeds of its own."""

import statistics

from common import RUNS, save_tables, search, sized, table

SCHEDULE = {"graph_sparsity": 0.4, "weight_sparsity": 0.95, "rounds": 2, "patience": 40}
SEEDS, DATASETS = sized(([100, 101], ["Cora", "CiteSeer"]), ([100], ["Cora"]))
# The first of each is the authors'.
SETTINGS = {
    "teddy": [
        {"search_epochs": epochs, "distil": distil}
        for epochs, distil in ((200, 0.1), (60, 0.1), (60, 1.0), (60, 10.0))
    ],
    "fastglt": [
        {"dense_epochs": 30, "search_epochs": epochs, "share": share}
        for epochs, share in ((400, 0.3), (30, 0.3), (30, 0.05))
    ],
    "ace": [{"share": share} for share in (0.002, 0.05)],
    "adaglt": [
        {"search_epochs": epochs, "climb": climb, "weight_penalty": penalty}
        for epochs, climb, penalty in (
            (400, 0.01, 1e-3),
            (100, 0.01, 1e-3),
            (100, 0.001, 1e-3),
            (100, 0.003, 1e-5),
        )
    ],
    "early-bird": [{"threshold": threshold} for threshold in (0.1, 0.3)],
}


def validation(data, pruner, options):
    name = "-".join(map(str, [data, pruner, *options.values()]))
    out = RUNS / "rivals" / name
    # The search has a `distil` of its own.
    given = {"weight_pruner_options": options} if "distil" in options else options
    run = search(data, pruner=pruner, seeds=SEEDS, out=out, **SCHEDULE, **given)
    return 100 * statistics.fmean(run.rounds(seed)[-1]["val_score"] for seed in SEEDS)


def main():
    rows = []
    for pruner, settings in SETTINGS.items():
        for options in sized(settings, settings[:1]):
            scores = [validation(data, pruner, options) for data in DATASETS]
            said = ", ".join(f"{key}={value:g}" for key, value in options.items())
            rows.append([pruner, said, *(f"{s:.1f}" for s in (*scores, statistics.fmean(scores)))])
    caption = (
        "Validation accuracy (%) at 40% graph and 95% weight sparsity, reached in two rounds; the "
        "mean of seeds 100 and 101. Each method prunes both. Each one's best is its default."
    )
    save_tables("rival_settings", table(caption, ["Method", "Setting", *DATASETS, "Mean"], rows))


if __name__ == "__main__":
    main()
