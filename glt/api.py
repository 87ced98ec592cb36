"""`glt.search`, `glt.compress` and `glt.evaluate`.

Their keywords are spelled out for editors. `settings.py` defines them, and a test compares the two.
"""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from pandas import DataFrame

from glt.jobs.compress_plan import plan_compression
from glt.jobs.evaluate import plan_evaluation
from glt.jobs.job import run_job
from glt.jobs.search_plan import plan_search
from glt.jobs.watching import Event
from glt.keywords import documented
from glt.pruning.base import EdgePruner, WeightPruner
from glt.reports.rewiring_table import at_chance
from glt.runs.run import Run
from glt.settings import Compressing, Penalties, Pruning, Reading, Training
from glt.training.model_source import ModelLike

Location = str | Path
Tables: TypeAlias = Location | DataFrame | Sequence[Location | DataFrame]
Names = str | int | Sequence[str | int]
Fanout = int | str | Sequence[int | str]
Function = str | Callable[..., Any]  # a function, or a name such as "my_file.py:train"


@documented(Pruning, Penalties, Training, Reading)
def search(
    data: Any,
    *,
    out: Location | None = None,
    progress: bool = True,
    model: ModelLike | None = None,
    model_options: Mapping[str, Any] | None = None,
    seeds: int | Iterable[int] | None = None,
    pruner: str | EdgePruner | type[EdgePruner] | None = None,
    weight_pruner: str | WeightPruner | type[WeightPruner] | None = None,
    pruner_options: Mapping[str, Any] | None = None,
    weight_pruner_options: Mapping[str, Any] | None = None,
    edges_from: Run | Location | None = None,
    callbacks: Sequence[Callable[[Event], object]] | None = None,
    rounds: int | None = None,
    edge_rate: float | None = None,
    graph_sparsity: float | None = None,
    weight_rate: float | None = None,
    weight_sparsity: float | None = None,
    rewind_epoch: int | None = None,
    prune_at_init: bool | None = None,
    adaptive: bool | None = None,
    distil: float | None = None,
    arcs: bool | None = None,
    noise: float | None = None,
    controls: bool | None = None,
    tolerance: float | None = None,
    confidence: float | None = None,
    s1: float | None = None,
    s2: float | None = None,
    hidden: int | None = None,
    layers: int | None = None,
    dropout: float | None = None,
    embedding: int | None = None,
    delay_beyond: int | None = None,
    epochs: int | None = None,
    lr: float | None = None,
    weight_decay: float | None = None,
    patience: int | None = None,
    class_weight: str | None = None,
    fanout: Fanout | None = None,
    batch_size: int | None = None,
    metric: Function | None = None,
    positive_class: int | None = None,
    target_scaling: str | None = None,
    engine: str | None = None,
    inductive: bool | None = None,
    as_written: bool | None = None,
    device: str | None = None,
    task: str | None = None,
    target: Names | None = None,
    nodes: Tables | None = None,
    id_column: Names | None = None,
    label_column: Names | None = None,
    ignore_columns: Names | None = None,
    keep_columns: Names | None = None,
    edge_columns: Names | None = None,
    sides: int | None = None,
    time_column: str | int | None = None,
    header: str | bool | None = None,
    edge_layout: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    spelling: str | None = None,
    drop_bad_rows: bool | None = None,
    unlabelled: Names | None = None,
    directed: bool | None = None,
    split_seed: int | None = None,
    features: str | None = None,
    loss: Function | None = None,
    optimizer: Function | None = None,
    scheduler: Function | None = None,
    fit: Function | None = None,
    data_root: Location | None = None,
    **options_of_the_pruners: Any,
) -> Run:
    """Search for graph lottery tickets, or resume the search in `out`.

    Each round prunes edges and weights, and trains what is left from the initial weights.

        run = glt.search("Cora", pruner="ugs", rounds=10, seeds=[0, 1, 2])
        model = run.ticket().model()

    Any further keyword goes to the pruner that takes it; `glt list NAME` shows those.
    """
    return _run(plan_search, locals())


@documented(
    Compressing, Training, Reading, pruner="the rule for the edges; none keeps them all (degree)"
)
def compress(
    data: Any,
    *,
    out: Location | None = None,
    progress: bool = True,
    model: ModelLike | None = None,
    model_options: Mapping[str, Any] | None = None,
    seeds: int | Iterable[int] | None = None,
    pruner: str | EdgePruner | type[EdgePruner] | None = None,
    pruner_options: Mapping[str, Any] | None = None,
    checkpoint: Location | None = None,
    tolerance: float | None = None,
    serve: str | None = None,
    speed_up: float | None = None,
    max_bytes: int | None = None,
    recovery_epochs: int | None = None,
    controls: bool | None = None,
    hidden: int | None = None,
    layers: int | None = None,
    dropout: float | None = None,
    embedding: int | None = None,
    delay_beyond: int | None = None,
    epochs: int | None = None,
    lr: float | None = None,
    weight_decay: float | None = None,
    patience: int | None = None,
    class_weight: str | None = None,
    fanout: Fanout | None = None,
    batch_size: int | None = None,
    metric: Function | None = None,
    positive_class: int | None = None,
    target_scaling: str | None = None,
    engine: str | None = None,
    inductive: bool | None = None,
    as_written: bool | None = None,
    device: str | None = None,
    task: str | None = None,
    target: Names | None = None,
    nodes: Tables | None = None,
    id_column: Names | None = None,
    label_column: Names | None = None,
    ignore_columns: Names | None = None,
    keep_columns: Names | None = None,
    edge_columns: Names | None = None,
    sides: int | None = None,
    time_column: str | int | None = None,
    header: str | bool | None = None,
    edge_layout: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    spelling: str | None = None,
    drop_bad_rows: bool | None = None,
    unlabelled: Names | None = None,
    directed: bool | None = None,
    split_seed: int | None = None,
    features: str | None = None,
    loss: Function | None = None,
    optimizer: Function | None = None,
    scheduler: Function | None = None,
    fit: Function | None = None,
    data_root: Location | None = None,
) -> Run:
    """Make a trained model narrower and its graph sparser, or resume the compression in `out`.

    `model` is a trained module. A name or a factory is loaded from `checkpoint`, or trained first.

        small = glt.compress(data, model=model).ticket().compact(model)
    """
    return _run(plan_compression, locals())


@documented(Training, Reading)
def evaluate(
    data: Any,
    *,
    out: Location | None = None,
    progress: bool = True,
    model: ModelLike | None = None,
    model_options: Mapping[str, Any] | None = None,
    seeds: int | Iterable[int] | None = None,
    rewire: str | Iterable[str] | None = None,
    edges: int | str | Iterable[int] | None = None,
    refresh: int | None = None,
    scaling: str | None = None,
    stop: bool | None = None,
    temperature: float | None = None,
    remove_above: float | None = None,
    hidden: int | None = None,
    layers: int | None = None,
    dropout: float | None = None,
    embedding: int | None = None,
    delay_beyond: int | None = None,
    epochs: int | None = None,
    lr: float | None = None,
    weight_decay: float | None = None,
    patience: int | None = None,
    class_weight: str | None = None,
    fanout: Fanout | None = None,
    batch_size: int | None = None,
    metric: Function | None = None,
    positive_class: int | None = None,
    target_scaling: str | None = None,
    engine: str | None = None,
    inductive: bool | None = None,
    as_written: bool | None = None,
    device: str | None = None,
    task: str | None = None,
    target: Names | None = None,
    nodes: Tables | None = None,
    id_column: Names | None = None,
    label_column: Names | None = None,
    ignore_columns: Names | None = None,
    keep_columns: Names | None = None,
    edge_columns: Names | None = None,
    sides: int | None = None,
    time_column: str | int | None = None,
    header: str | bool | None = None,
    edge_layout: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    spelling: str | None = None,
    drop_bad_rows: bool | None = None,
    unlabelled: Names | None = None,
    directed: bool | None = None,
    split_seed: int | None = None,
    features: str | None = None,
    loss: Function | None = None,
    optimizer: Function | None = None,
    scheduler: Function | None = None,
    fit: Function | None = None,
    data_root: Location | None = None,
) -> Run:
    """Train on `data` as it is and after each rewiring, or resume the evaluation in `out`.

    `glt.report(glt.evaluate("Cora", rewire="proxy-delete", edges=50, seeds=[0, 1, 2]))`
    """
    run = _run(plan_evaluation, locals())
    if remark := at_chance([run]):
        warnings.warn(remark, stacklevel=3)
    return run


def _run(plan: Callable[[Any, Any], Any], arguments: dict[str, Any]) -> Run:
    options = dict(arguments)
    options |= options.pop("options_of_the_pruners", {})
    data, out, progress = map(options.pop, ("data", "out", "progress"))
    return run_job(plan, data, options, out, progress)[1]
