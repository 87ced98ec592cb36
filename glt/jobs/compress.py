"""The compression of one seed: cut, recover, judge, record. First the units, then the edges."""

import itertools
import warnings
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property, partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import Module

from glt.errors import GltError
from glt.graphs.masks import Masks, Tensors
from glt.graphs.ties import Ids
from glt.jobs.controls import COPIED
from glt.jobs.job import Job, Progress
from glt.jobs.recovery import Recovery
from glt.jobs.results import round_info
from glt.jobs.verdict import Judge
from glt.pruning.base import EdgePruner
from glt.pruning.rule import rule_of
from glt.pruning.units import units_of, weakest
from glt.runs.config import CompressConfig, Row, controls_key, initial_key, result_key, round_key
from glt.runs.records import read_round, round_record
from glt.runs.run import Run
from glt.runs.store import Record, Store
from glt.runs.winner import is_smaller
from glt.system.compiling import clock
from glt.system.randomness import derive_seed, seeded
from glt.tickets.latency import can_time_programs, latencies, served_latencies, size_in_bytes
from glt.tickets.program import as_program
from glt.training.cost import measure
from glt.training.model_source import draw_anew

EDGE_SPARSITIES = (0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9)
MOST_HALVINGS = 12


@dataclass(frozen=True)
class Compression(Job):
    config: CompressConfig
    edge_pruner: EdgePruner
    reference: Tensors | None  # None if it has to be trained

    @property
    def knows_its_length(self) -> bool:
        return False

    @property
    def words(self) -> list[str]:
        return [self.config["dataset"], self.config["model"], "compress"]

    def run_seed(self, seed: int, store: Store, done: Progress) -> None:
        SeedCompression(self, seed, store, done).run()


class Stage(NamedTuple):
    """The model after one round."""

    state: Tensors  # at full width, with zeros for the units that are gone
    gone: Ids
    edges: Tensor  # a mask of the training graph's
    row: Row
    is_steady: bool


class SeedCompression:
    def __init__(self, job: Compression, seed: int, store: Store, done: Progress) -> None:
        self.job, self.seed, self.store, self.done = job, seed, store, done
        self.options, self.rounds = job.config.compressing, itertools.count()
        trial = job.setup.trial(seed, store.config)
        rule = rule_of(job.edge_pruner, seed, trial.spec.probe.batch.graph)
        self.trial = trial.with_edge_rule(rule) if rule else trial
        self.units = units_of(trial.spec)

    def run(self) -> None:
        trial, store = self.trial, self.store
        state = store.load_or_compute(initial_key(self.seed), self.reference_weights).tensors
        self.reference = trial.spec.load(state)
        first = best = self.round(
            lambda _: self.reference, self.units.everything[:0], trial.dense.edges
        )
        program = cache(partial(self.program_of, first))
        if result_key(self.seed) not in store and isinstance(error := program(), GltError):
            warnings.warn(f"The result will have no .pt2 or .onnx. {error}", stacklevel=1)
        if Run(store).learned(self.seed):
            last = self.remove_edges(self.remove_units(first))
            best = last if is_smaller(last.row, first.row) else first
        store.load_or_compute(result_key(self.seed), lambda: self.conclude(first, best, program()))
        if self.options.controls:
            store.load_or_compute(controls_key(self.seed), partial(self.train_control, best))

    def reference_weights(self) -> Record:
        return Record({}, self.job.reference or self.trial.train(self.trial.dense).state)

    @cached_property
    def judge(self) -> Judge:
        trial = self.trial
        (predictions,) = trial.predict(self.reference, trial.dense.edges, "val_mask")
        if not predictions.isfinite().all():
            raise GltError("The model's outputs hold NaN or infinity. Give a trained one.")
        y, metric = trial.task.labels("val_mask"), self.job.config["metric"]
        return Judge(trial.objective, predictions, y, metric, self.options.tolerance)

    @cached_property
    def recovery(self) -> Recovery:
        return Recovery(self.trial, self.reference)

    def remove_units(self, best: Stage) -> Stage:
        """Halve every width. A miss on validation alone may be noise, so it takes two to stop."""
        last, share, best_share = best, 1.0, 1.0
        for _ in range(MOST_HALVINGS):
            share /= 2
            if not (cut := self.cut_to(last, share)):
                return best
            if cut.row["accepted"]:
                best, best_share = cut, share
            elif not cut.is_steady or last is not best:
                break
            last = cut
        between = self.cut_to(best, 0.75 * best_share)
        return between if between and between.row["accepted"] else best

    def cut_to(self, start: Stage, share: float) -> Stage | None:
        gone = weakest(self.units, start.state, start.gone, share)
        return self.attempt(start, gone, start.edges) if len(gone) > len(start.gone) else None

    def remove_edges(self, best: Stage) -> Stage:
        rule = self.trial.edge_rule
        if not (rule and self.job.edge_pruner.removes and len(self.trial.dense.edges)):
            return best
        for share in EDGE_SPARSITIES:
            thinned = self.attempt(best, best.gone, rule(self.trial.data, share))
            if not thinned.row["accepted"]:
                break
            best = thinned
        return best

    def attempt(self, start: Stage, gone: Ids, edges: Tensor) -> Stage:
        """Cut these units and edges out of `start`, and let it recover."""

        def recovered(round_: int) -> Module:
            spec, narrowing, recovery = self.trial.spec, self.units.without(gone), self.recovery
            student = narrowing.narrow(spec.load(start.state))
            with seeded(derive_seed(self.seed, round_, "recovery")):
                if len(gone) > len(start.gone):
                    wide = self.units.without(start.gone).masked(spec.load(start.state))
                    recovery.refit(student, narrowing, wide)
                recovery.imitate(student, edges, self.options.recovery_epochs)
            return student

        return self.round(recovered, gone, edges)

    def round(self, make: Callable[[int], Module], gone: Ids, edges: Tensor) -> Stage:
        key = round_key(self.seed, round_ := next(self.rounds))
        record = self.store.load_or_compute(key, partial(self.judged, round_, make, gone, edges))
        (masks, state), info = read_round(record, as_trained=True), record.info
        gone = torch.tensor(info["gone"], dtype=torch.long).numpy()
        if asdict(self.units.without(gone)) != info["narrowing"]:
            raise GltError(f"This glt numbers the units of {key} differently. Start a new run.")
        return Stage(state, gone, masks.edges, info["results"][0], info["is_steady"])

    def judged(
        self, round_: int, make: Callable[[int], Module], gone: Ids, edges: Tensor
    ) -> Record:
        began, trial, narrowing = clock(), self.trial, self.units.without(gone)
        judge, module = self.judge, make(round_)
        val, test = trial.predict(module, edges, "val_mask", "test_mask")
        verdict, scored = judge(val), trial.edges_in(trial.whole, edges)
        masks = Masks(
            scored, {k: narrowing.mask(k, m.shape) for k, m in trial.dense.weights.items()}
        )
        cost, test_score = measure(trial.spec.with_module(module)), trial.score(test, "test_mask")
        info = round_info(self.job, trial, round_, masks, verdict.val_score, test_score, cost)
        row = info["results"][0]
        row |= {
            "seconds": round(clock() - began, 4),
            "units": self.units.width(gone),
            "expected_loss": verdict.expected_loss,
            "accepted": round_ == 0 or (verdict.is_steady and verdict.validates),
            "latency_ms": latencies(trial, [(module, scored)])[0],
            "bytes": size_in_bytes(module),
        }
        info |= {
            "narrowing": asdict(narrowing),
            "is_steady": verdict.is_steady,
            "gone": gone.tolist(),
        }
        self.done(f"{row['units']} units, {row['edges']:,} edges, val {row['val_score']:.4g}")
        return round_record(info, masks, narrowing.widened(module, trial.spec.module), edges)

    def program_of(self, stage: Stage) -> bytes | GltError:
        """The file that an export of this round gives, or why there is none."""
        spec, ticket = self.trial.spec, Run(self.store).ticket(self.seed, stage.row["round"])
        given, options = spec.source.given, spec.source.options
        model = None if spec.built_in else partial(given, **options) if options else given
        try:
            return as_program(spec.with_module(ticket.narrow(model)))
        except GltError as error:
            return error

    def conclude(self, reference: Stage, best: Stage, before: bytes | GltError) -> Record:
        """Times what the user will run, and keeps a program that the run could not rebuild."""
        trial, tensors = self.trial, {}
        after = before if best is reference else self.program_of(best)
        whole, thinned = (trial.edges_in(trial.whole, s.edges) for s in (reference, best))
        info = {"round": best.row["round"], "unfollowed": self.units.unfollowed}
        if isinstance(before, bytes) and isinstance(after, bytes) and can_time_programs(trial):
            times = served_latencies(trial, self.reference, [(before, whole), (after, thinned)])
            info["original_ms"] = times.pop(0)
        else:
            times = latencies(
                trial, [(self.narrow(reference), whole), (self.narrow(best), thinned)]
            )
        info["before_ms"], info["after_ms"] = times
        if best.row["graph_sparsity"]:
            info["sparsify_ms"] = self.time_of_sparsify(best)
        if isinstance(after, GltError):  # for whoever asks for an export
            info["no_program"] = str(after)
        elif not trial.spec.built_in:
            tensors["program"] = torch.frombuffer(bytearray(after), dtype=torch.uint8)
            info["torch"] = str(torch.__version__)
        self.done("timed")
        return Record(info, tensors)

    def time_of_sparsify(self, stage: Stage) -> float:
        run = Run(self.store)
        graph, ticket = run.ticket(self.seed, 0).data(), run.ticket(self.seed, stage.row["round"])
        began = clock()
        ticket.sparsify(graph, self.job.edge_pruner)
        return round(1000 * (clock() - began), 4)

    def train_control(self, best: Stage) -> Record:
        module = self.narrow(best)
        with seeded(derive_seed(self.seed, "from scratch")):
            draw_anew(module)
        trial = replace(self.trial, spec=self.trial.spec.with_module(module))
        outcome = trial.train(trial.dense._replace(edges=best.edges))
        row = {name: best.row[name] for name in (*COPIED, "metric", "units")} | {
            "control": "narrow"
        }
        row |= {"val_score": outcome.val_score, "test_score": outcome.test_score}
        self.done("the same width from scratch")
        return Record({"controls": [row]}, {})

    def narrow(self, stage: Stage) -> Module:
        return self.units.without(stage.gone).narrow(self.trial.spec.load(stage.state))
