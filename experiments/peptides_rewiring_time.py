"""ProxyDelete on every peptide, against ten epochs of the reduced sweep's res-gcn.

python experiments/peptides_rewiring_time.py [DATA_ROOT]
"""

import argparse
import time

import torch
from common import ROOT, machine, save_tables, shrunk, sized, source, table

from glt.data.demo import demo_graph
from glt.jobs.evaluate import Variant, find_flips, plan_evaluation, rewired_dataset
from glt.jobs.sweeps.grid import read_grid


def main(data_root: str | None) -> None:
    torch.set_num_threads(1)
    options = read_grid(ROOT / "experiments" / "evaluate" / "peptides-func-reduced.toml")[0]
    options |= {"epochs": 10, "patience": None, "data_root": data_root}
    plan = plan_evaluation(source(options.pop("data")), shrunk(options))
    dataset, trial = plan.setup.dataset, plan.setup.trial(0, plan.config)
    find_flips(demo_graph(), Variant("proxy-delete", 3), seed=0)  # compiles the kernels

    start = time.process_time()
    trial.engine.fit(trial.initial, trial.dense, trial.scoring_recipe(trial.dense.edges))
    training = time.process_time() - start
    rows = [["ten epochs, with validation", "-", f"{training:.1f}", "1.00"]]
    for edges in sized((1, 3, 10), (1,)):
        start = time.process_time()
        flips = find_flips(dataset.data, Variant("proxy-delete", edges), seed=0)
        rewired_dataset(dataset, flips)
        seconds = time.process_time() - start
        work, deleted = f"proxy-delete, {edges} a graph", f"{flips.deleted.size(1):,}"
        rows.append([work, deleted, f"{seconds:.1f}", f"{seconds / training:.2f}"])

    caption = (
        f"All {len(dataset.data.y):,} graphs of Peptides-func, on one thread of {machine()}. "
        f"The model is res-gcn with {options['layers']} layers of width {options['hidden']}."
    )
    header = ["Work", "Edges deleted", "CPU seconds", "Share of ten epochs"]
    save_tables("peptides_rewiring_time", table(caption, header, rows))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data_root", nargs="?")
    main(parser.parse_args().data_root)
