"""What a finished compression gained, in plain words, and what to run next."""

import shlex
from typing import Any

from glt.jobs.compress import Compression
from glt.jobs.search_summary import of_seed_that_learned_nothing, on_test, scores_of
from glt.runs.run import Run


def summarise(plan: Compression, run: Run) -> list[str]:
    seeds = plan.config.seeds
    winners = [run.winner(s) for s in seeds if run.conclusion(s)["round"]]
    lines = [_of_seed(run, seed) for seed in seeds]
    if winners:
        lines.append(on_test(plan, run, winners, "the compressed model", "the reference"))
    if winners and (kept := run.conclusion(seeds[0])["unfollowed"]):
        lines.append(f"These could not be followed, and keep their width: {', '.join(kept)}.")
    command = ["glt", "report", str(run.path)]
    if winners and "no_program" not in run.conclusion(winners[0]["seed"]):
        seed = ["--seed", str(winners[0]["seed"])] * (len(run.config["seeds"]) > 1)
        command = ["glt", "export", str(run.path), *seed, "--out", "model.pt2"]
    return [
        *lines,
        f"Models, results.csv and curves.png are in {run.path}",
        f"Next: {shlex.join(command)}",
    ]


def _of_seed(run: Run, seed: int) -> str:
    if not run.learned(seed):
        return of_seed_that_learned_nothing(run, seed)
    rounds, times = run.rounds(seed), run.conclusion(seed)
    before, after = rounds[0], rounds[times["round"]]
    reference = f"the reference's {before['metric']}: {scores_of(before, before)}"
    if after["round"] == 0:
        advice = "\n  Try a wider --tolerance or more --recovery-epochs, in another --out."
        advice *= len(rounds) > 1
        return f"Seed {seed}: {run.why_not_smaller(seed)[:-1]} ({reference}).{advice}"
    text = (
        f"Seed {seed}: {after['units']:,} of {before['units']:,} hidden units and "
        f"{1 - after['graph_sparsity']:.0%} of the edges are left: {scores_of(after, before)} "
        f"({reference}).\n  The weights go from {before['bytes'] / 1000:,.1f} to "
        f"{after['bytes'] / 1000:,.1f} kB.\n  {_of_time(times)}"
    )
    for control in (row for row in run.rows("controls") if row["seed"] == seed):
        text += f"\n  The same width trained from scratch: {scores_of(control, before)}."
    return text


def _of_time(times: dict[str, Any]) -> str:
    after, is_exported = times["after_ms"], "original_ms" in times
    rivals = {f"the reference {'exported' if is_exported else 'made compact'} too": "before_ms"}
    rivals |= {"the original in stock PyG": "original_ms"} if is_exported else {}

    def against(ms: float) -> str:
        ratios = (f"{times[key] / ms:.1f} times as fast as {name}" for name, key in rivals.items())
        return f"{ms:,.2f} ms: {', and '.join(ratios)}."

    form = "The exported program" if is_exported else "The compact form"
    text = f"{form} scores the whole graph in {against(after)}"
    if sparsify := times.get("sparsify_ms"):
        text += (
            f"\n  A new graph needs sparsify first, which makes that {against(after + sparsify)}"
        )
        if sparsify > after:
            text += " If every call has a new graph, compress with --pruner none."
    return text
