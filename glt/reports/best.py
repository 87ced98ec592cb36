"""Tuning: runs that differ in their settings, ranked by validation, and the best one's settings."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from glt.errors import GltError
from glt.reports.groups import Panel, Series, Sources, find_runs, group_by, panels_of
from glt.reports.stats import Spread, spread_of, unit_of
from glt.reports.table import ReportColumn, ReportTable, Value, count_column, score_column
from glt.runs.config import Row, RunConfig
from glt.runs.run import Run
from glt.settings import TARGETS, Penalties, Pruning, Reading, Training, names_of
from glt.system.files import write_atomically
from glt.tasks.metrics import sign_of

HEADING = "# The settings that validated best."
COMPARABLE = ("data_fingerprint", "metric", "metric_fingerprint")
OF_A_BUILT_IN = ("model", "hidden", "layers", "dropout")
OF_PRUNING = ("pruner", "weight_pruner", "pruner_options", "weight_pruner_options")


class Candidate(NamedTuple):
    panel: Panel
    series: Series
    rows: list[Row]  # of the last round, for the seeds that every candidate has finished

    @property
    def val_score(self) -> Spread:
        return spread_of(self.rows, "val_score")

    @property
    def name(self) -> str:
        pruners = self.series.label * (len(self.panel.series) > 1)
        return ", ".join(filter(None, (self.panel.config["model"], self.panel.setting, pruners)))


def best(runs: Sources, out: str | Path | None = None) -> Run:
    """The run whose mean validation score at its last round is best. No test score takes part.

    `out`, a .toml file, gets its settings, for `glt search --config`.
    """
    first, *others = rankings(panels_of(find_runs(runs)), strictly=True)
    if others:
        names = ", ".join(ranked[0].panel.title for ranked in (first, *others))
        raise GltError(f"Scores on different data or metrics cannot be ranked ({names}). Give one.")
    run = first[0].series.runs[0]
    if out is not None:
        if (path := Path(out).expanduser()).exists() and not is_ours(path):
            raise GltError(f"{path} exists, and glt did not write it. Choose another name.")
        write_atomically(path, as_config_file(run).encode())
    return run


def is_ours(path: Path) -> bool:
    return path.is_file() and path.read_bytes().startswith(HEADING.encode())


def rankings(panels: Sequence[Panel], strictly: bool = False) -> list[list[Candidate]]:
    """For each data and metric, its searches from best to worst. Unfinished ones are left out."""
    searches = [panel for panel in panels if panel.config["kind"] == "search"]
    found = []
    for alike in group_by(searches, lambda panel: [panel.config.get(key) for key in COMPARABLE]):
        entrants = [
            (panel, series) for panel in alike for series in panel.series if series.finished
        ]
        seeds = (
            set.intersection(*({*series.finished} for _, series in entrants)) if entrants else ()
        )
        if seeds:
            ranked = [
                Candidate(panel, series, [row for row in series.rounds[-1] if row["seed"] in seeds])
                for panel, series in entrants
            ]
            sign = sign_of(alike[0].config["metric"])
            found.append(sorted(ranked, key=lambda candidate: -sign * candidate.val_score.mean))
    if strictly and not found:
        raise GltError("There is nothing to rank. Give searches that have finished the same seed.")
    return found


def ranking_table(ranked: list[Candidate]) -> ReportTable:
    rows: list[dict[str, Value]] = []
    for candidate in ranked:
        row: dict[str, Value] = {"settings": candidate.name, "val_score": candidate.val_score}
        sparsities = {key: spread_of(candidate.rows, key).mean for key in TARGETS.values()}
        rows.append(row | {"seeds": len(candidate.rows)} | sparsities)
    rows[0]["test_score"], panel = spread_of(ranked[0].rows), ranked[0].panel
    columns = [ReportColumn("settings", "Settings"), count_column("seeds", "Seeds")]
    columns += [
        ReportColumn(key, f"{key.replace('_', ' ').capitalize()} (%)", 100)
        for key in TARGETS.values()
        if any(row[key] for row in rows)
    ]
    columns += [
        score_column("val_score", "Validation", panel),
        score_column("test_score", "Test", panel),
    ]
    note = (
        f"{unit_of(panel.config['metric'])[1]} at the last round, mean ± standard deviation over "
        "the seeds that all have finished. Only the best one's test score is shown, since choosing "
        "by test would spoil it."
    )
    title = f"{panel.config['dataset']}: settings ranked by validation"
    return ReportTable("ranking", "", panel, columns, rows, note[0].upper() + note[1:], title)


def as_config_file(run: Run) -> str:
    """What differs from the defaults. A dense run's has no rounds, so that it can search."""
    config = RunConfig.of(run.config)
    usual, left_out = config.defaults(), {"engine", *config.get("unused", ())}
    keys = ["model", "model_options", *names_of(Training, Reading)]
    if config["rounds"]:
        keys += [*OF_PRUNING, *names_of(Pruning, Penalties)]
        left_out |= {rate for rate, target in TARGETS.items() if config.get(target)}
    yours = [key.removesuffix("_fingerprint") for key in config if key.endswith("_fingerprint")]
    yours = [key for key in yours if key in config and config[f"{key}_fingerprint"]]
    left_out |= {*yours, *OF_A_BUILT_IN * ("model" in yours), *OF_PRUNING[:2] * ("pruner" in yours)}
    if is_transfer := "edges_from_fingerprint" in config:
        left_out |= {"pruner", "edge_rate"}
    # A model may have other defaults than the table of settings has.
    always = {*OF_A_BUILT_IN, "epochs", "lr", "weight_decay", *names_of(Penalties)}
    settings = {"data": config["dataset"]} if run.dataset.published else {}
    settings |= {
        key: value
        for key in keys
        if (value := config.get(key)) not in (None, {}, "DataFrame") and key not in left_out
        if value != usual.get(key) or key in always
    }
    if lost := config.get("unstored_options", []):
        own = settings["model_options"]
        settings["model_options"] = {key: own[key] for key in own if key not in lost}
    needed = (
        lost + ["DATA"] * ("data" not in settings) + [f"--{key} ({config[key]})" for key in yours]
    )
    needed += ["--edges-from RUN"] * is_transfer
    lines = [HEADING, *[f"# Give these too: {', '.join(needed)}".replace("\n", " ")] * bool(needed)]
    return "".join(f"{line}\n" for line in [*lines, *map(_assigned, settings.items())])


def _assigned(entry: tuple[str, Any]) -> str:
    key, value = entry
    if isinstance(value, dict):
        return f"{key} = {{ {', '.join(_assigned(e) for e in value.items() if e[1] is not None)} }}"
    return f"{key} = {json.dumps(value, ensure_ascii=False)}"
