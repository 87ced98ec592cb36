"""What a finished compression gained and what it cost, in plain words, and what to run next."""

import shlex
from typing import Any

from glt.jobs.compress import Compression
from glt.jobs.search_summary import of_seed_that_learned_nothing, on_test, scores_of
from glt.reports.compression_table import CONTROLS
from glt.reports.table import plain
from glt.runs.config import Row
from glt.runs.run import Run

STUDENTS = {
    "with labels": "It learned from the reference and from the training labels.",
    "from scratch": "It was trained from scratch, and not by imitation.",
}
WHY_EDGES_STAY: dict[str | None, str] = {
    "needed": "no rule that saves time also passes validation",
    "slower": "removing them takes more time than it saves",
    "few": "the nodes have few neighbours to spare",
}


def summarise(plan: Compression, run: Run) -> list[str]:
    seeds = plan.config.seeds
    rounds = {seed: run.conclusion(seed)["round"] for seed in seeds}
    winners = [
        row for row in run.rows() if row["round"] and row["round"] == rounds.get(row["seed"])
    ]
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
    rounds, end = {row["round"]: row for row in run.rounds(seed)}, run.conclusion(seed)
    before, after = rounds[0], rounds[end["round"]]
    reference = f"the reference's {before['metric']}: {scores_of(before, before)}"
    has_budget, shortfall = run.config["speed_up"] or run.config["max_bytes"], run.shortfall(seed)
    if after is before and has_budget:
        said = shortfall or "the reference is itself the best model within the budget."
        return f"Seed {seed}: {said[:-1]} ({reference})."
    if after is before:
        advice = "\n  Try a wider --tolerance, or more --recovery-epochs in another --out."
        why = run.why_not_smaller(seed)
        return f"Seed {seed}: {why[:-1]} ({reference}).{advice * ('tolerance' in why)}"
    left = (
        f"{after['units']:,} of {before['units']:,} hidden units and "
        f"{1 - after['graph_sparsity']:.0%} of the edges are left"
    )
    left = "the result is an MLP, which reads no edge" if after["student"] == "mlp" else left
    risk = f"It may lose more than the tolerance of {run.config['tolerance']:g}."
    lines = [
        f"Seed {seed}: {left}: {scores_of(after, before)} ({reference}).",
        STUDENTS.get(after["student"], ""),
        f"The weights go from {before['bytes'] / 1000:,.1f} to {after['bytes'] / 1000:,.1f} kB.",
        _of_edges(run.config["serve"], after, end),
        *_of_time(run.config, after, end),
        f"The budget is missed: {shortfall}" if shortfall else "",
        "" if after["accepted"] else risk,
        *_of_decisions(end),
    ]
    for control in (row for row in run.rows("controls") if row["seed"] == seed):
        lines.append(f"Beside it, {CONTROLS[control['control']]}: {scores_of(control, before)}.")
    return "\n  ".join(filter(None, lines))


def _of_edges(serve: str, after: Row, end: dict[str, Any]) -> str:
    if not after["graph_sparsity"] or after["student"] in ("mlp", None):
        why = WHY_EDGES_STAY.get(end.get("edges_stay"), "")
        may_store = serve == "graph" and end.get("edges_stay") == "slower"
        hint = " For a stored graph, try --serve nodes." * may_store
        return why and f"All edges stay, since {why}.{hint}"
    rule = f"Each node keeps its best {after['cap']} incoming arcs" if after["cap"] else "Edges go"
    if serve == "nodes":
        return f"{rule}, so the stored graph and each request are smaller."
    return f"{rule}, which saves more time than sparsify takes."


def _of_time(config: dict[str, Any], after: Row, end: dict[str, Any]) -> list[str]:
    form, ms = end.get("timed", "compact"), end["after_ms"]
    rivals = {
        "before_ms": f"the reference {form} too",
        "original_ms": "the original in stock PyG",
        "sampled_ms": "the original on a sample of 25 and 10 neighbours",
    }
    ratios = (
        f"{end[key] / ms:.1f} times as fast as {name}" for key, name in rivals.items() if key in end
    )
    work = "scores the whole graph" if config["serve"] == "graph" else "fetches and scores a node"
    lines = [f"{form[0].upper() + form[1:]}, it {work} in {ms:,.2f} ms: {'; '.join(ratios)}."]
    if "hops" in end and after["student"] != "mlp":
        exact = f", and {end['exact_hops']} make its degrees exact" * (
            end["exact_hops"] > end["hops"]
        )
        lines.append(f"A request holds {end['hops']} hops{exact}.")
    return lines


def _of_decisions(end: dict[str, Any]) -> list[str]:
    lines = []
    if "flips" in end:
        lines.append(f"On test, {end['flips']:.1%} of the decisions flip.")
    if "recalls" in end:
        recalls = "from {:.1%} to {:.1%}".format(*end["recalls"])
        lines[0] += f" The recall of the rarest class, {plain(end['rarest'])}, goes {recalls}."
    if "alerts" in end:
        counts = ("top {:.0%}, {:,} to {:,}".format(*alerts) for alerts in end["alerts"])
        lines.append(f"Test alerts at the reference's thresholds: {'; '.join(counts)}.")
    if "top" in end:
        lines.append(f"It has {end['top_shared']} of the reference's top {end['top']} test pairs.")
    return lines
