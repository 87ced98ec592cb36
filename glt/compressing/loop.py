"""The compression of one seed: cut, recover, judge, record. First the units, then the edges."""

from collections.abc import Generator, Iterator
from dataclasses import asdict, dataclass
from typing import NamedTuple, cast

import torch
from torch import Tensor
from torch.nn import Module

from glt.compressing.recovery import Recovery
from glt.compressing.verdict import Judge
from glt.engines.base import Masks, Tensors
from glt.engines.torch.engine import TorchEngine
from glt.errors import GltError
from glt.jobs.job import Job, Step
from glt.pruning.base import EdgePruner
from glt.pruning.rule import rule_of
from glt.runs.records import (
    initial_key,
    narrow_control_key,
    read_round,
    result_key,
    round_key,
    round_record,
)
from glt.runs.run import Run
from glt.runs.store import Record, Row, Store
from glt.runs.winner import own_guess_score
from glt.searching.controls import COPIED
from glt.searching.results import relation_rows, result_row
from glt.settings import Compressing
from glt.system.compiling import clock
from glt.system.randomness import derive_seed, seeded
from glt.tickets.latency import latencies, size_in_bytes
from glt.tickets.program import as_program
from glt.training.cost import measure
from glt.training.inductive import InductiveTrial
from glt.training.model_source import draw_anew
from glt.training.trial import Outcome, all_weights
from glt.units.choosing import units_of, weakest
from glt.units.labels import Ids

EDGE_SPARSITIES = (0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9)
MOST_HALVINGS = 12


@dataclass(frozen=True)
class Compression(Job):
    how: Compressing
    edge_pruner: EdgePruner
    reference: Tensors | None  # None if it has to be trained
    knows_its_length = False

    @property
    def words(self) -> list[str]:
        return [self.config["dataset"], self.config["model"], "compress"]

    def run_seed(self, seed: int, store: Store) -> Iterator[Step]:
        return SeedCompression(self, seed, store).run()


class Stage(NamedTuple):
    state: Tensors  # at full width, with zeros for the units that are gone
    gone: Ids
    edges: Tensor  # of the graph that is trained on
    row: Row
    is_steady: bool


class SeedCompression:
    """As in a search, each step takes its result from the store if it is there."""

    def __init__(self, job: Compression, seed: int, store: Store) -> None:
        self.job, self.seed, self.store, self.round = job, seed, store, 0
        self.trial = cast(InductiveTrial, job.setup.trial(seed, store.config))
        self.trial.edge_rule = rule_of(job.edge_pruner, seed, job.setup.probe.batch.graph)
        self.units = units_of(self.trial.module, self.trial.call, job.setup.probe)

    def run(self) -> Iterator[Step]:
        best = reference = yield from self.take_reference()
        if Run(self.store).learned(self.seed):
            self.recovery = Recovery(self.trial, self.narrow(reference))
            best = yield from self.remove_units(best)
            best = yield from self.remove_edges(best)
        yield from self.conclude(reference, best)
        yield from self.train_control(best)

    def take_reference(self) -> Generator[Step, None, Stage]:
        trial, key, began = self.trial, initial_key(self.seed), clock()
        if key not in self.store:
            state = self.job.reference or trial.train(trial.dense).state
            self.store.put(key, Record({}, state))
        module = trial.trained(self.store.get(key).tensors)
        predictions, y = (
            trial.on_validation(module, trial.dense.edges),
            trial.task.labels("val_mask"),
        )
        if not predictions.isfinite().all():
            raise GltError("The model's outputs hold NaN or infinity. Give a trained one.")
        metric, tolerance = self.job.config["metric"], self.job.how.tolerance
        self.judge = Judge(trial.objective, predictions, y, metric, tolerance)
        if stored := self.stored():
            return stored
        return (yield from self.record(module, self.units.everything[:0], trial.dense.edges, began))

    def remove_units(self, best: Stage) -> Generator[Step, None, Stage]:
        """Halve every width. A miss on validation alone may be noise, so it takes two to stop."""
        last, share, best_share = best, 1.0, 1.0
        for _ in range(MOST_HALVINGS):
            share /= 2
            if not (cut := (yield from self.cut_to(last, share))):
                return best
            if cut.row["accepted"]:
                best, best_share = cut, share
            elif not cut.is_steady or last is not best:
                break
            last = cut
        between = yield from self.cut_to(best, 0.75 * best_share)
        return between if between and between.row["accepted"] else best

    def cut_to(self, start: Stage, share: float) -> Generator[Step, None, Stage | None]:
        gone = weakest(self.units, start.state, start.gone, share)
        if len(gone) == len(start.gone):
            return None
        return (yield from self.attempt(start, gone, start.edges))

    def remove_edges(self, best: Stage) -> Generator[Step, None, Stage]:
        rule, count = self.trial.edge_rule, len(self.trial.dense.edges)
        for share in EDGE_SPARSITIES if rule and self.job.edge_pruner.removes and count else ():
            assert rule
            thinned = yield from self.attempt(best, best.gone, rule(self.trial.data, share))
            if not thinned.row["accepted"]:
                break
            best = thinned
        return best

    def attempt(self, start: Stage, gone: Ids, edges: Tensor) -> Generator[Step, None, Stage]:
        self.round += 1
        if stored := self.stored():
            return stored
        began, narrowing = clock(), self.units.without(gone)
        wide = self.units.without(start.gone).masked(self.trial.trained(start.state))
        student = narrowing.narrow(self.trial.trained(start.state))
        with seeded(derive_seed(self.seed, self.round, "recovery")):
            if len(gone) > len(start.gone):
                self.recovery.refit(student, narrowing, wide)
            self.recovery.imitate(student, edges, self.job.how.recovery_epochs)
        return (yield from self.record(student, gone, edges, began))

    def record(
        self, module: Module, gone: Ids, edges: Tensor, began: float
    ) -> Generator[Step, None, Stage]:
        trial, narrowing = self.trial, self.units.without(gone)
        predictions, scored = trial.on_validation(module, edges), trial.scored_edges(edges)
        verdict = self.judge(predictions)
        state = narrowing.widened(module, trial.module)
        masks = Masks(
            scored, {k: narrowing.mask(k, m.shape) for k, m in trial.dense.weights.items()}
        )
        outcome = Outcome(
            state, verdict.val_score, self.test_score(module, scored), scored, predictions
        )
        cost = measure(module, trial.call, self.job.setup.probe)
        row = result_row(self.job, trial, self.round, masks, outcome, cost)
        row |= {
            "seconds": round(clock() - began, 4),
            "units": self.units.width(gone),
            "expected_loss": verdict.expected_loss,
            "accepted": self.round == 0 or (verdict.is_steady and verdict.validates),
            "latency_ms": latencies(trial, [(module, scored)])[0],
            "bytes": size_in_bytes(module),
        }
        info = {"results": [row], "narrowing": asdict(narrowing), "is_steady": verdict.is_steady}
        info |= {"gone": gone.tolist()}
        if relations := relation_rows(trial, masks, row):
            info["relations"] = relations
        if self.round == 0 and trial.own.metric:
            info["guess"] = own_guess_score(trial.task, trial.objective)
        self.store.put(round_key(self.seed, self.round), round_record(info, masks, state, edges))
        yield Step(f"{row['units']} units, {row['edges']:,} edges, val {row['val_score']:.4g}")
        return Stage(state, gone, edges, row, verdict.is_steady)

    def stored(self) -> Stage | None:
        if (key := round_key(self.seed, self.round)) not in self.store:
            return None
        record = self.store.get(key)
        (masks, state), info = read_round(record, as_taught=True), record.info
        gone = torch.tensor(info["gone"], dtype=torch.long).numpy()
        if asdict(self.units.without(gone)) != info["narrowing"]:
            raise GltError(f"This glt numbers the units of {key} differently. Start a new run.")
        return Stage(state, gone, masks.edges, info["results"][0], info["is_steady"])

    def conclude(self, reference: Stage, best: Stage) -> Iterator[Step]:
        """Times the two in turns, and keeps a program of a model that the run could not rebuild."""
        if (key := result_key(self.seed)) in self.store:
            return
        trial, tensors = self.trial, {}
        both = [(self.narrow(own), trial.scored_edges(own.edges)) for own in (reference, best)]
        before, after = latencies(trial, both)
        info = {"round": best.row["round"], "before_ms": before, "after_ms": after}
        if not trial.model.built_in:
            ticket = Run(self.store).ticket(self.seed, best.row["round"])
            try:
                program = as_program(
                    ticket.narrow(trial.model.given), trial.call, self.job.setup.probe
                )
                tensors["program"] = torch.frombuffer(bytearray(program), dtype=torch.uint8)
            except GltError as error:  # for whoever asks for an export
                info["no_program"] = str(error)
        self.store.put(key, Record(info | {"unfollowed": self.units.unfollowed}, tensors))
        yield Step("timed")

    def train_control(self, best: Stage) -> Iterator[Step]:
        if not self.job.how.controls or (key := narrow_control_key(self.seed)) in self.store:
            return
        trial, module = self.trial, self.narrow(best)
        with seeded(derive_seed(self.seed, "from scratch")):
            draw_anew(module)
        engine = TorchEngine(trial.runnable._replace(module=module), trial.taught, trial.objective)
        masks, recipe = Masks(best.edges, all_weights(module)), trial.scoring_recipe(best.edges)
        state, val_score = engine.fit(dict(module.state_dict()), masks, recipe)
        module.load_state_dict(state)
        row = {name: best.row[name] for name in (*COPIED, "metric", "units")} | {
            "control": "narrow"
        }
        row |= {
            "val_score": val_score,
            "test_score": self.test_score(module, trial.scored_edges(best.edges)),
        }
        self.store.put(key, Record({"controls": [row]}, {}))
        yield Step("the same width from scratch")

    def narrow(self, stage: Stage) -> Module:
        return self.units.without(stage.gone).narrow(self.trial.trained(stage.state))

    def test_score(self, module: Module, scored_edges: Tensor) -> float:
        trial = self.trial
        (predictions,) = trial.predictions(module, trial.task, scored_edges, "test_mask").values()
        return float(trial.objective.score(predictions, trial.task.labels("test_mask")))
