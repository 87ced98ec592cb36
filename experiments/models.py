"""Each built-in model's dense run under default settings."""

import statistics

from common import save_tables, search, sized, table

MODELS = sized(["gcn", "sage", "gat", "gin"], ["gcn", "gat"])
DATASETS = sized(["Cora", "Texas", "Chameleon", "Squirrel", "Minesweeper"], ["Texas"])
SEEDS = sized([0, 1, 2], [0, 1])


def main() -> None:
    rows = []
    for name in DATASETS:
        runs = [search(name, model=model, rounds=0, seeds=SEEDS) for model in MODELS]
        splits = [runs[0].dataset.split(seed) for seed in SEEDS]
        majority = statistics.mean(
            float((s.y[s.test_mask] == s.y[s.train_mask].mode().values).double().mean())
            for s in splits
        )
        metric = runs[0].config["metric"]
        scores = [100 * run.results.test_score for run in runs]
        rows.append(
            [name, metric, f"{100 * majority if metric == 'accuracy' else 50:.1f}"]
            + [f"{score.mean():.1f} ± {score.std():.1f}" for score in scores]
        )
    caption = f"Dense test score in %, with default settings, over {len(SEEDS)} seeds."
    save_tables("models", table(caption, ["", "metric", "majority class", *MODELS], rows))


if __name__ == "__main__":
    main()
