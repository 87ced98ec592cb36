"""`glt.search`."""

from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from glt.loop import search_seed
from glt.plan import Plan, plan_search
from glt.runs.folder import open_store
from glt.runs.records import controls_key, round_key
from glt.runs.run import Run
from glt.runs.store import Store


@torch.inference_mode(False)
def search(
    data: Any, *, out: str | Path | None = None, progress: bool = True, **options: Any
) -> Run:
    """Search for graph lottery tickets, or resume the search in `out`.

    `data` is a dataset's name, a path, a PyG `Data` or a list of them. The options are those of
    `glt search`, with underscores; `model`, `pruner` and `weight_pruner` also take objects.
    Without `out` nothing is written.
    """
    return carry_out(plan_search(data, options), out, progress)


def carry_out(plan: Plan, out: str | Path | None, progress: bool) -> Run:
    store = open_store(out, plan.config, plan.setup.dataset)
    seeds, rounds = plan.setup.seeds, range(plan.pruning.rounds + 1)
    done = sum(round_key(seed, round_) in store for seed in seeds for round_ in rounds)
    with tqdm(
        desc=f"{plan.config['dataset']} {plan.config['pruner']}",
        total=len(seeds) * len(rounds),
        initial=done,
        unit="round",
        disable=not progress,
    ) as bar:
        for seed in store.claim_each(seeds):
            if _finished(plan, seed, store):
                continue
            for row in search_seed(plan, seed, store):
                scores = f"val {row['val_score']:.3f}, test {row['test_score']:.3f}"
                bar.set_postfix_str(f"seed {seed}, round {row['round']}, {scores}", refresh=False)
                bar.update()
    run = Run(store)
    run.draw_curves()
    return run


def _finished(plan: Plan, seed: int, store: Store) -> bool:
    last = plan.pruning.rounds
    controlled = not (plan.pruning.controls and last) or controls_key(seed, last) in store
    return round_key(seed, last) in store and controlled
