"""What a finished search found, in plain words, and what to run next."""

import math
import shlex
from statistics import NormalDist

from torch import Tensor

from glt.jobs.job import Job
from glt.jobs.search import Search
from glt.reports.stats import CONFIDENCE, Difference, error_style, paired, unit_of
from glt.reports.table import plain
from glt.runs.config import Row
from glt.runs.run import Run
from glt.runs.winner import ROUNDING, PairedError, gain, matches_dense, most_lost
from glt.settings import Pruning
from glt.tasks.choice import task_for
from glt.tasks.metrics import sign_of
from glt.tickets.ticket import Ticket

AS_WELL = 0.01  # not the tolerance, which may be so wide that every control is within it
# What it means if a control validates as well as the ticket.
MEANINGS = {
    "fresh-init": "its initialisation is not special",
    "random-edges": "its choice of edges does not matter",
    "random-weights": "its choice of weights does not matter",
    "no-edges": "it does not need its graph",
    "narrow": "a narrow dense model would do",
    "self-trained": "the dense model would gain as much from guided's teacher",
}


def summarise(plan: Search, run: Run, command: list[str]) -> list[str]:
    """`command` is the one that was typed."""
    seeds = plan.config.seeds
    winners = [run.winner(s) for s in seeds if run.learned(s) and run.winner(s)["round"]]
    lines = [_of_seed(run, seed, plan.setup.task.items) for seed in seeds]
    if winners:
        lines.append(on_test(plan, run, winners, "the winner", "dense"))
    unfinished = sum(_could_go_on(run, row) for row in winners)
    if go_on := 2 * unfinished > len(seeds):
        who = "The" if len(seeds) == 1 else f"In {unfinished} of {len(seeds)} seeds the"
        how = (
            "more rounds" if _extends(plan.config.pruning) else "a higher target, in another --out,"
        )
        what = "steps were cut short" if run.config["adaptive"] else "winner is the last round"
        lines.append(f"{who} {what}, so {how} may find a smaller ticket.")
    lines.append(f"Tickets, results.csv and curves.png are in {run.path}")
    return [*lines, f"Next: {shlex.join(_next(plan, run, winners, go_on, command))}"]


def scores_of(row: Row, dense: Row) -> str:
    style = _style(dense)
    return f"validation {row['val_score']:{style}}, test {row['test_score']:{style}}"


def _style(dense: Row) -> str:
    return error_style(dense["val_score"]) if sign_of(dense["metric"]) < 0 else ".4f"


def of_seed_that_learned_nothing(run: Run, seed: int) -> str:
    dense = run.rounds(seed)[0]
    return (
        f"Seed {seed}: no winner. The dense model does not beat a constant guess by more than "
        f"chance (dense {dense['metric']}: {scores_of(dense, dense)}; the guess: validation "
        f"{run.guess(seed).score:{_style(dense)}}).\n"
        "  Check the data above, or try another model or more epochs, in another --out."
    )


def _of_seed(run: Run, seed: int, items: str) -> str:
    if not run.learned(seed):
        return of_seed_that_learned_nothing(run, seed)
    dense, winner = run.rounds(seed)[0], run.winner(seed)
    baseline = f"dense {dense['metric']}: {scores_of(dense, dense)}"
    doubts = _of_later_rounds(run, winner, items)
    if winner["round"] == 0:
        if not run.config["rounds"]:
            return f"Seed {seed}: no round was pruned ({baseline})."
        advice = "Lower rates, in another --out, may find one."
        if run.config["adaptive"]:
            advice = "A wider --tolerance, in another --out, may find one."
        elif any(map(run.guess(seed).is_beaten_by, run.rounds(seed)[1:])):
            advice += " So may a wider --tolerance."
        heading = f"Seed {seed}: no pruned round matches the dense run ({baseline})."
        return "\n  ".join([heading, *(doubts or [advice])])
    lines = [
        f"Seed {seed}: the winning ticket is round {winner['round']}: {scores_of(winner, dense)} "
        f"({baseline}).",
        f"It saves {winner['graph_sparsity']:.1%} of the edges, {winner['weight_sparsity']:.1%} of "
        f"the weights and {1 - winner['macs'] / max(dense['macs'], 1):.1%} of the multiply-adds.",
    ]
    if left := [
        f"{row['edges'] / max(row['dense_edges'], 1):.0%} of {plain(row['relation'])}"
        for row in _of_round(run, "relations", winner)
    ]:
        lines.append(f"It keeps {', '.join(left)}.")
    lines += [_of_validation(run, winner, items), *doubts, *_of_controls(run, winner)]
    return "\n  ".join(lines)


def _of_round(run: Run, table: str, ticket: Row) -> list[Row]:
    return [r for r in run.rows(table) if all(r[key] == ticket[key] for key in ("seed", "round"))]


def _loss(amount: float, metric: str) -> str:
    if sign_of(metric) < 0:
        return f"{amount:.1%} of the error"
    return f"{100 * amount:.1f} points" if unit_of(metric)[0] == 100 else f"{amount:.3g}"


def _validation_items(run: Run, seed: int, items: str) -> str:
    return f"{int(task_for(run.dataset, seed).data.val_mask.sum()):,} validation {items}"


def _of_validation(run: Run, winner: Row, items: str) -> str:
    confidence, dense = run.config["confidence"], run.rounds(winner["seed"])[0]
    counted = _validation_items(run, winner["seed"], items)
    if confidence == 0.5:
        return f"At --confidence 0.5 the noise of {counted} is ignored, so it may have won by luck."
    lost = most_lost(winner, dense, confidence)
    shown = f"at most {_loss(lost, dense['metric'])}" if lost > 0 else "nothing"
    return (
        f"For this round alone, the {counted} show with {100 * confidence:g}% confidence that it "
        f"loses {shown}. But they also chose it, which flatters it, so report its test score."
    )


def _of_later_rounds(run: Run, winner: Row, items: str) -> list[str]:
    """The last that would win if validation had no noise, or without a winner the nearest miss."""
    (dense, *pruned), tolerance = run.rounds(winner["seed"]), run.config["tolerance"]
    guess, later = run.guess(winner["seed"]), pruned[winner["round"] :]
    near = [r for r in later if matches_dense(r, dense, tolerance, 0.5) and guess.is_beaten_by(r)]
    if not near or run.config["adaptive"]:  # whose rounds another tolerance would change
        return []
    misses = [(most_lost(r, dense, run.config["confidence"]), r["round"]) for r in near]
    lost, round_ = misses[-1] if winner["round"] else min(misses)
    return [
        f"Round {round_} validates within the tolerance, but "
        f"{_validation_items(run, winner['seed'], items)} cannot rule out a loss of "
        f"{_loss(lost, dense['metric'])}. To accept that, give --tolerance "
        f"{math.ceil(1000 * lost) / 1000:g}."
    ]


def _of_controls(run: Run, winner: Row) -> list[str]:
    dense = run.rounds(winner["seed"])[0]
    applies = {
        "random-edges": winner["graph_sparsity"],
        "random-weights": winner["weight_sparsity"],
        "self-trained": gain(dense["metric"], winner["val_score"], dense["val_score"]) > AS_WELL,
    }
    return [
        f"The control {name} validates about as well or better ({row['val_score']:{_style(dense)}}"
        f", in one training), which suggests that {MEANINGS[name]}."
        for row in _of_round(run, "controls", winner)
        if applies.get(name := row["control"], True)
        and gain(row["metric"], row["val_score"], winner["val_score"]) >= -AS_WELL - ROUNDING
    ]


def on_test(plan: Job, run: Run, winners: list[Row], ours: str, theirs: str) -> str:
    dense = [run.rounds(winner["seed"])[0] for winner in winners]
    if len(winners) > 1:
        difference, over = paired(winners, dense), "seeds"
    else:
        difference = _paired_over_items(plan, run, winners[0], dense[0])
        over = f"test {plan.setup.task.items}"
    assert difference
    mean, margin, n = difference.mean, difference.margin or 0, difference.n
    sign = sign_of(run.config["metric"])
    factor, unit, style = (100, "points", ".1f")
    if unit_of(run.config["metric"])[0] == 1:
        unit = "of error" if sign < 0 else f"in {run.config['metric']}"
        factor, style = 1, error_style(abs(dense[0]["test_score"]))
    low, middle, high = (f"{factor * (mean + side * margin):+z{style}}" for side in (-1, 0, 1))
    if difference.margin is None:
        return (
            f"On test, {ours} differs from {theirs} by {middle} {unit} in each of {n} seeds. Equal "
            "differences give no interval, so add seeds."
        )
    allowed = run.config["tolerance"] * (1 if sign > 0 else dense[0]["test_score"])
    if sign * mean + margin < 0:
        verdict = "It lost on test."
    elif sign * mean < -allowed - ROUNDING:
        verdict = "It lost on test by more than the tolerance, though that may be chance."
    else:
        verdict = "It did better on test." if sign * mean > margin else "That is within chance."
    return (
        f"On test, {ours} differs from {theirs} by {middle} {unit} ({CONFIDENCE:.0%} interval "
        f"{low} to {high}, paired over {n:,} {over}). {verdict}"
    )


def _paired_over_items(plan: Job, run: Run, winner: Row, dense: Row) -> Difference:
    """One seed has no spread, so the test items are resampled, the same ones for both models."""
    trial = plan.setup.trial(winner["seed"], run.config)
    tickets = (run.ticket(trial.seed, row["round"]) for row in (winner, dense))

    def predictions(ticket: Ticket) -> Tensor:
        if not trial.settings.inductive:
            return trial.predict(ticket.trained_state, ticket.edge_mask, "test_mask")[0]
        module = ticket.narrowing.narrow(trial.spec.load(ticket.trained_state))
        return trial.predict_on(trial.whole, module, ticket.edge_mask, "test_mask")[0]

    y, is_compressed = trial.task.labels("test_mask"), "units" in winner
    if not (error := is_compressed and run.conclusion(trial.seed).get("test_error")):
        ours, theirs = map(predictions, tickets)
        error = PairedError(trial.objective, theirs, y)(ours)
    margin = NormalDist().inv_cdf((1 + CONFIDENCE) / 2) * error
    return Difference(winner["test_score"] - dense["test_score"], margin, len(y))


def _could_go_on(run: Run, winner: Row) -> bool:
    """The last round wins by more than noise, and another would remove something."""
    dense, config = run.rounds(winner["seed"])[0], run.config
    if config["adaptive"]:
        return not run.is_at_frontier(winner["seed"])
    confidence = max(config["confidence"], Pruning.confidence)
    removes = max(winner["edges"] * config["edge_rate"], winner["weights"] * config["weight_rate"])
    holds = matches_dense(winner, dense, config["tolerance"], confidence)
    return winner["round"] == config["rounds"] and holds and removes >= 1


def _extends(pruning: Pruning) -> bool:
    """Can the run take more rounds? With a target sparsity they would change its rates."""
    return not (pruning.graph_sparsity or pruning.weight_sparsity or pruning.prune_at_init)


def _next(plan: Search, run: Run, winners: list[Row], go_on: bool, typed: list[str]) -> list[str]:
    if go_on and _extends(plan.config.pruning):
        return [*_without("--rounds", typed), "--rounds", str(run.config["rounds"] + 10)]
    if winners:
        seed = ["--seed", str(winners[0]["seed"])] * (len(run.config["seeds"]) > 1)
        return ["glt", "export", str(run.path), *seed, "--out", "ticket.pt"]
    return ["glt", "report", str(run.path)]


def _without(flag: str, words: list[str]) -> list[str]:
    pairs = zip(["", *words], words, strict=False)
    return [word for before, word in pairs if flag not in (before, word.partition("=")[0])]
