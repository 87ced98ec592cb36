"""The rounds of one seed's compression. Each is a student, trained from an earlier one and judged.

A round is known by the steps that led to it, so another tolerance or budget finds it again.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from torch import Tensor
from torch.nn import Module

from glt.errors import GltError
from glt.graphs.masks import Masks, all_weights
from glt.graphs.ties import Ids
from glt.jobs.agreement import scores_in
from glt.jobs.job import Job, Progress
from glt.jobs.recovery import Recovery
from glt.jobs.results import round_info
from glt.jobs.serving import Serving
from glt.jobs.verdict import Judge
from glt.models.features_only import FeaturesOnly, OutputForm
from glt.pruning.local_rule import Cap
from glt.pruning.rule import ArcRule, no_arcs
from glt.pruning.units import units_of, weakest
from glt.runs.config import MOST_COMPRESSION_ROUNDS, CompressConfig, Row, round_key
from glt.runs.records import read_round, round_record
from glt.runs.store import Record, Store
from glt.system.compiling import clock
from glt.system.randomness import derive_seed, seeded
from glt.tickets.calibration import Calibration, drift
from glt.tickets.extras import Extras
from glt.tickets.latency import size_in_bytes
from glt.tickets.scaling import with_outputs_mapped
from glt.training.cost import measure
from glt.training.model_source import draw_anew
from glt.training.model_spec import ModelSpec
from glt.training.trial import Trial

IMITATED, LABELLED, FROM_SCRATCH = "imitated", "with labels", "from scratch"
MLP_WIDTH = 32


@dataclass(frozen=True, eq=False)
class Student:
    steps: tuple[str, ...]
    spec: ModelSpec  # with the narrow module, which is not yet calibrated
    training: str
    gone: Ids
    share: float = 1.0  # of the units
    rule: ArcRule | None = None
    extras: Extras = Extras()
    row: Row = None  # type: ignore[assignment]  # once it is judged

    @property
    def calibrated(self) -> Module:
        return with_outputs_mapped(
            self.spec.load(), self.extras.calibration, self.spec.probe.whole.output_key
        )


class Rounds:
    def __init__(
        self, job: Job, trial: Trial, reference: Module, store: Store, done: Progress
    ) -> None:
        self.job, self.trial, self.store, self.done = job, trial, store, done
        self.config, self.units = CompressConfig(store.config), units_of(trial.spec)
        spec = trial.spec.with_module(reference)
        self.untouched = Student((), spec, "reference", self.units.everything[:0])
        self.serving = Serving(trial, spec, self.config.compressing.serve)
        self.met: dict[tuple[str, ...], Student] = {}
        keys = (round_key(trial.seed, n) for n in range(MOST_COMPRESSION_ROUNDS))
        self._stored = {
            n: store.info(key).get("steps") for n, key in enumerate(keys) if key in store
        }

    @cached_property
    def reference(self) -> Student:
        return self._round(self.untouched, lambda: self.untouched.spec.module)

    def narrowed(self, start: Student, share: float, training: str) -> Student | None:
        """With that share of the reference's units, unless that removes none."""
        state = self.units.without(start.gone).widened(start.spec.module, self.trial.spec.module)
        gone = weakest(self.units, state, start.gone, share)
        if len(gone) == len(start.gone):
            return None
        student = _after(start, f"{share:g} of the units", training, gone=gone, share=share)

        def train() -> Module:
            narrowing, wide = self.units.without(gone), self.trial.spec.load(state)
            module = narrowing.narrow(wide)
            self._recovery.refit(module, narrowing, self.units.without(start.gone).masked(wide))
            return self._recovered(replace(student, spec=start.spec.with_module(module)))

        return self._round(student, train)

    def untrained(self, share: float) -> ModelSpec:
        """With that share of the units, to be timed."""
        spec = self.untouched.spec
        gone = weakest(self.units, spec.module.state_dict(), self.untouched.gone, share)
        return spec.with_module(self.units.without(gone).narrow(spec.module))

    def thinned(self, start: Student, step: str, rule: ArcRule) -> Student:
        student = self._with_rule(start, step, rule)
        return self._round(student, partial(self._recovered, student))

    def _with_rule(self, start: Student, step: str, rule: ArcRule) -> Student:
        served = rule.for_graph(self.trial.task.data) if isinstance(rule, Cap) else None
        return _after(start, step, LABELLED, rule=rule, extras=Extras(rule=served))

    def with_labels(self, start: Student) -> Student:
        student = _after(start, "the same", LABELLED)
        return self._round(student, partial(self._recovered, student))

    def from_scratch(self, start: Student) -> Student:
        def train() -> Module:
            draw_anew(module := start.spec.load().requires_grad_())
            trial = replace(self.trial, spec=start.spec.with_module(module))
            trial = trial.with_arc_rule(start.rule) if start.rule else trial
            edges = trial.edges_in(trial.train_graph, self.trial.dense.edges)
            masks, recipe = Masks(edges, all_weights(module)), trial.scoring_recipe(edges)
            return trial.spec.load(trial.engine.fit(trial.initial, masks, recipe).state)

        size = tuple(step for step in start.steps if not step.startswith("the same"))
        return self._round(_after(replace(start, steps=size), "the same", FROM_SCRATCH), train)

    @cached_property
    def mlp(self) -> Student:
        """Both a competitor, and what the local rule ranks neighbours by."""
        with seeded(self.trial.seed):
            module = FeaturesOnly(self.trial.task.in_channels, MLP_WIDTH, self._form)
        spec, extras = self.trial.spec.with_plain_module(module), Extras(mlp=self._form)
        student = _after(self.untouched, "an MLP", LABELLED, spec=spec, rule=no_arcs, extras=extras)

        def train() -> Module:
            with self._recovery.in_plain_units(module):
                module.load_state_dict(self._recovered(student).state_dict())
            return module

        return self._round(student, train)

    def control(self, start: Student, rule: ArcRule) -> list[Tensor]:
        """A student's validation and test predictions under another rule. It makes no round."""
        student = self._with_rule(start, "a control", rule)
        with seeded(derive_seed(self.trial.seed, *student.steps)):
            module = self._recovered(student)
        return self.predict(replace(student, spec=start.spec.with_module(module)))

    def predict(self, student: Student, *splits: str) -> list[Tensor]:
        trial = self._under(student)
        return trial.predict(
            student.calibrated, trial.dense.edges, *splits or ("val_mask", "test_mask")
        )

    def drift(self, student: Student) -> float:
        """Of its alerts on validation, even if recalibrated: no map can part tied scores."""
        plain = replace(student, extras=replace(student.extras, calibration=None))
        both = self._validate_recalibrated(plain), self._judge.reference
        ours, theirs = (scores_in(self.trial.task, own) for own in both)
        return 0.0 if ours is None or theirs is None else drift(ours, theirs)

    def _validate_recalibrated(self, student: Student) -> Tensor:
        return self._validate(self._recalibrated(student, self._judge.reference, self._validate))

    def _validate(self, student: Student) -> Tensor:
        return self.predict(student, "val_mask")[0]

    def _as_served(self, student: Student) -> Tensor:
        """The validation items' predictions in the whole graph, which judge nothing."""
        trial = self._under(student)
        edges = trial.edges_in(trial.whole, trial.dense.edges)
        return trial.predict_on(trial.whole, student.calibrated, edges, "val_mask")[0]

    @cached_property
    def reference_as_served(self) -> Tensor:
        return self._as_served(self.untouched)

    def _under(self, student: Student) -> Trial:
        trial = self.trial.with_spec(student.spec)
        return trial.with_arc_rule(student.rule) if student.rule else trial

    @cached_property
    def _recovery(self) -> Recovery:
        return Recovery(self.trial, self.untouched.spec.module)

    @cached_property
    def _judge(self) -> Judge:
        predictions = self._validate(self.untouched)
        if not predictions.isfinite().all():
            raise GltError("The model's outputs hold NaN or infinity. Give a trained one.")
        y = self.trial.task.labels("val_mask")
        return Judge(self.trial.objective, predictions, y, self.config["metric"])

    @cached_property
    def _form(self) -> OutputForm:
        spec = self.untouched.spec
        return OutputForm.of(spec.call, spec.try_on(spec.probe.batch))

    def _recovered(self, student: Student) -> Module:
        trial, spec = self._under(student), student.spec.with_module(student.spec.load())
        edges = trial.edges_in(trial.train_graph, trial.dense.edges)
        epochs = self.config.compressing.recovery_epochs
        self._recovery.imitate(spec, edges, epochs, with_labels=student.training == LABELLED)
        return spec.module

    def _round(self, student: Student, train: Callable[[], Module]) -> Student:
        steps, seed = list(student.steps), self.trial.seed
        found = (n for n, stored in self._stored.items() if stored == steps)
        free = (n for n in range(1, MOST_COMPRESSION_ROUNDS) if n not in self._stored)
        if (number := next(found, next(free, None)) if steps else 0) is None:
            raise GltError(
                f"A run holds {MOST_COMPRESSION_ROUNDS} rounds a seed at most. Choose another out."
            )
        judged = partial(self._judged, number, student, train)
        record = self.store.load_or_compute(round_key(seed, number), judged)
        self._stored[number] = steps  # only now, so that a failed training leaves no gap
        self.met[student.steps] = replace(
            self._read(record), share=student.share, rule=student.rule
        )
        return self.met[student.steps]

    def stored(self, number: int) -> Student:
        """Without its rule, which a record does not hold in the form that trains."""
        return self._read(self.store.get(round_key(self.trial.seed, number)))

    def _read(self, record: Record) -> Student:
        info, (_, state), spec = record.info, read_round(record), self.trial.spec
        extras, gone = Extras.read(info, record.tensors), np.array(info["gone"], dtype=np.int64)
        row, narrowing = (
            self.store.completed("results", info["results"][0]),
            self.units.without(gone),
        )
        if asdict(narrowing) != info["narrowing"]:
            raise GltError("This glt numbers the model's units otherwise. Start a new run.")
        if extras.mlp:
            spec = spec.with_plain_module(FeaturesOnly.holding(state, extras.mlp))
        else:
            spec = spec.with_module(narrowing.narrow(spec.load(state)))
        steps = tuple(info.get("steps", [f"round {row['round']}"] * bool(row["round"])))
        return Student(steps, spec, row["student"], gone, extras=extras, row=row)

    def _judged(self, number: int, student: Student, train: Callable[[], Module]) -> Record:
        began, judge = clock(), self._judge
        with seeded(derive_seed(self.trial.seed, *student.steps)):
            student = replace(student, spec=student.spec.with_module(module := train()))
        verdict = judge(self._validate_recalibrated(student))
        # Scores shift as a graph fills up, so the map that is served is fitted in the whole one.
        student = self._recalibrated(student, self.reference_as_served, self._as_served)
        trial, (test,) = self._under(student), self.predict(student, "test_mask")
        narrowing = self.units.without(student.gone)
        if student.extras.mlp:
            weights, state, units = all_weights(module), dict(module.state_dict()), MLP_WIDTH
        else:
            weights = {k: narrowing.mask(k, m.shape) for k, m in trial.dense.weights.items()}
            state = narrowing.widened(module, self.trial.spec.module)
            units = self.units.width(student.gone)
        masks = Masks(trial.edges_in(trial.whole, trial.dense.edges), weights)
        scores = verdict.val_score, trial.score(test, "test_mask")
        info = round_info(self.job, self.trial, number, masks, *scores, measure(student.spec))
        row = info["results"][0]
        row |= {
            "seconds": round(clock() - began, 4),
            "units": units,
            "expected_loss": verdict.expected_loss,
            "latency_ms": self.serving.latency(student.spec, student.rule),
            "bytes": size_in_bytes(module),
            "student": "mlp" if student.extras.mlp else student.training,
            "cap": student.extras.rule and student.extras.rule.cap,
            "loss_bound": verdict.loss_bound if number else 0.0,
        }
        more, tensors = student.extras.stored()
        info |= more | {"narrowing": asdict(narrowing), "steps": list(student.steps)}
        info["gone"] = student.gone.tolist()
        self.done(f"{units} units, {row['edges']:,} edges, val {row['val_score']:.4g}")
        record = round_record(info, masks, state, masks.edges, test_scores=trial.item_scores(test))
        return Record(record.info, record.tensors | tensors)

    def _recalibrated(
        self, student: Student, theirs: Tensor, predict: Callable[[Student], Tensor]
    ) -> Student:
        task = self.trial.task
        gives_scores = task.takes_one_logit() or task.scores_logits(student.spec.call.scores_pairs)
        if (wanted := scores_in(task, theirs)) is None or not (gives_scores and student.steps):
            return student
        ours = scores_in(task, predict(student))
        assert ours is not None
        calibration = Calibration.between(ours, wanted, self._form)
        return replace(student, extras=replace(student.extras, calibration=calibration))


def _after(start: Student, step: str, training: str, **changes: Any) -> Student:
    steps, extras = (*start.steps, f"{step}, {training}"), replace(start.extras, calibration=None)
    return replace(replace(start, steps=steps, training=training, extras=extras), **changes)
