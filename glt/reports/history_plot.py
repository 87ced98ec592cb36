"""The plot of trainings: the loss and the validation score by epoch, with a line for each round."""

from matplotlib import colormaps

from glt.errors import GltError
from glt.reports.groups import Panel
from glt.reports.sheet import Sheet
from glt.reports.stats import unit_of
from glt.reports.view import View

MOST_ROUNDS = 6


def draw_histories(sheet: Sheet, panel: Panel, view: View) -> None:
    """Each line's first seed, since a mean would hide how a training goes."""
    factor, unit = unit_of(panel.config["metric"])
    for series in view.in_order(line for line in panel.series if line.results):
        seed = series.results[0]["seed"]
        history = next(run for run in series.runs if seed in run.config["seeds"]).history
        rounds = sorted(set((history := history[history.seed == seed])["round"]))
        if not rounds:
            raise GltError(
                f"{series.full_name} has no history: it has a fit of its own, or an earlier "
                "release ran it. Leave that run or the panel out."
            )
        shown = sorted(
            {rounds[n * (len(rounds) - 1) // (MOST_ROUNDS - 1)] for n in range(MOST_ROUNDS)}
        )
        colours = [colormaps["viridis"](0.9 * n / len(shown)) for n in range(len(shown))]
        sheet.heading(f"{panel.title}; {view.label(series)}; seed {seed}")
        sheet.legend([(f"round {n}", {"color": c}) for n, c in zip(shown, colours, strict=True)])
        losses, scores = sheet.row(2, fills=True, shares=False)
        for round_, colour in zip(shown, colours, strict=True):
            epochs = history[history["round"] == round_]
            losses.plot(epochs.epoch, epochs.loss, color=colour, linewidth=1)
            scores.plot(epochs.epoch, factor * epochs.val_score, color=colour, linewidth=1)
        losses.set(xlabel="Epoch", ylabel="Training loss")
        scores.set(xlabel="Epoch", ylabel=f"Validation {unit}", ylim=view.limits.get("score"))
