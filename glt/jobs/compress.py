"""The compression of one seed: which students to try, and which of them to hand over."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch

from glt.errors import GltError
from glt.graphs.masks import Tensors
from glt.jobs.agreement import agreement
from glt.jobs.budget import Budget
from glt.jobs.compress_rounds import IMITATED, LABELLED, Rounds, Student
from glt.jobs.controls import COPIED
from glt.jobs.job import Job, Progress
from glt.jobs.serving import is_clearly_less, program_of
from glt.jobs.verdict import STEADY_SHARE
from glt.models.calling import DATA
from glt.models.features_only import FeaturesOnly
from glt.pruning.base import EdgePruner
from glt.pruning.local_rule import LOCAL, Cap
from glt.pruning.rule import ArcRule, at_share, no_arcs, rule_of
from glt.pruning.units import units_of, weakest
from glt.runs.config import CompressConfig, initial_key
from glt.runs.run import Run
from glt.runs.store import Record, Store
from glt.runs.winner import PairedError, gain, is_smaller, speed_up_in
from glt.settings import Compressing
from glt.tickets.latency import size_in_bytes
from glt.tickets.workloads import hops_of
from glt.training.model_spec import ModelSpec

CAPS = (2, 4, 8, 16, 32, 64)
EDGE_SPARSITIES = (0.9, 0.8, 0.65, 0.5, 0.35, 0.2, 0.1)  # for any other rule than the local one
MOST_KEPT = 0.95  # of the edges, by a rule that is worth having
BETTER = 0.002  # on validation, for a student that will disagree more with the reference
MOST_DRIFT = 0.1  # in the number of alerts, of a rival that takes over


@dataclass(frozen=True)
class Compression(Job):
    config: CompressConfig
    edge_pruner: EdgePruner | None  # None for the local rule
    reference: Tensors | None  # None if it has to be trained

    @property
    def knows_its_length(self) -> bool:
        return False

    @property
    def words(self) -> list[str]:
        return [self.config["dataset"], self.config["model"], "compress"]

    def run_seed(self, seed: int, store: Store, done: Progress) -> None:
        SeedCompression(self, seed, store, done).run()


def check_can_be_served(spec: ModelSpec, options: Compressing) -> None:
    if options.serve == "nodes":
        hops_of(spec.perturbed())
    if options.max_bytes:
        units = units_of(spec)
        narrowest = units.without(weakest(units, spec.module.state_dict(), units.everything[:0], 0))
        if options.max_bytes < (least := size_in_bytes(narrowest.narrow(spec.module))):
            raise GltError(
                f"max_bytes is {options.max_bytes:,}, but at its narrowest the model's weights "
                f"take {least:,} bytes. Give at least that."
            )


class SeedCompression:
    def __init__(self, job: Compression, seed: int, store: Store, done: Progress) -> None:
        self.job, self.seed, self.store, self.done = job, seed, store, done
        self.options, self.trial = job.config.compressing, job.setup.trial(seed, store.config)
        if job.setup.is_auto:  # whose model is known only now
            check_can_be_served(self.trial.spec, self.options)
        state = store.load_or_compute(initial_key(seed), self.reference_weights).tensors
        self.rounds = Rounds(job, self.trial, self.trial.spec.load(state), store, done)
        self.serving = self.rounds.serving
        self.edges_stay: str | None = None  # why, if they do

    def run(self) -> None:
        config, store = self.rounds.config, self.store
        if not Run(store).is_finished(self.seed):
            finalists = [self.rounds.reference]
            self.serving.warn_if_there_is_no_program()
            finalists = self.finalists() if Run(store).learned(self.seed) else finalists
            store.load_or_compute(config.result_key(self.seed), partial(self.conclude, finalists))
        if self.options.controls:
            store.load_or_compute(config.controls_key(self.seed), self.controls)

    def reference_weights(self) -> Record:
        return Record({}, self.job.reference or self.trial.train(self.trial.dense).state)

    def finalists(self) -> list[Student]:
        """The first of them that is fast enough, when timed side by side, is the result."""
        best = self.best_within_tolerance()
        if not self.options.has_budget:
            # Narrowing alone cannot make a model slower, as a rule or a recalibration can.
            plain = (s for s in self.rounds.met.values() if not (s.rule or s.extras.calibration))
            narrowest = min((s for s in plain if s.row["accepted"]), key=lambda s: s.row["bytes"])
            return [best, narrowest] if best.rule or best.extras.calibration else [best]
        if within := (budget := Budget(self.rounds, self.rules_that_pay)).reach():
            self.rivals_of(within)
        return budget.finalists(self.mlps())

    def best_within_tolerance(self) -> Student:
        reference, turn = self.rounds.reference, self.serving.workload.edges_from
        best = self.remove_edges(self.remove_units(reference, down_to=turn))
        best = self.remove_units(best, down_to=0) if turn else best
        best = best if is_smaller(best.row, reference.row) else reference
        rivals = self.rivals_of(best)
        rivals += [mlp for mlp in self.mlps() if mlp.row["bytes"] < reference.row["bytes"]]
        for rival in rivals:
            is_better = rival.row["accepted"] and self.gain(rival, best) > BETTER
            if is_better and self.rounds.drift(rival) <= max(MOST_DRIFT, self.rounds.drift(best)):
                best = rival
        return best

    def remove_units(self, best: Student, down_to: float) -> Student:
        """Halve every width until that fails, and then try half of the step."""
        last = best
        while last.share > down_to and self.halving_pays(last):
            if not (cut := self.cut_to(last, last.share / 2)):
                break
            if cut.row["accepted"]:
                best = cut
            elif last is not best or not self.hardly_disagrees(cut):  # or the miss may be noise
                between = None if down_to else self.cut_to(best, 0.75 * best.share)
                return between if between and between.row["accepted"] else best
            last = cut
        return best

    def halving_pays(self, student: Student) -> bool:
        """A few nodes take as long at almost any width, so under a rule a cut may only cost."""
        if not student.rule:
            return True
        return self.serving.is_faster(
            self.rounds.untrained(student.share / 2), student.spec, student.rule
        )

    def hardly_disagrees(self, student: Student) -> bool:
        return student.row["expected_loss"] <= STEADY_SHARE * self.options.tolerance

    def cut_to(self, start: Student, share: float) -> Student | None:
        """Labels make more decisions flip, so they come in only once imitation is not enough."""
        if start.training == LABELLED:
            return self.rounds.narrowed(start, share, LABELLED)
        cut = self.rounds.narrowed(start, share, IMITATED)
        if cut and not cut.row["accepted"]:
            labelled = self.rounds.narrowed(start, share, LABELLED)
            return labelled if labelled and labelled.row["accepted"] else cut
        return cut

    def remove_edges(self, start: Student) -> Student:
        tried = (self.rounds.thinned(start, *rule) for rule in self.rules_that_pay(start))
        return next((student for student in tried if student.row["accepted"]), start)

    def rules_that_pay(self, student: Student) -> Iterator[tuple[str, ArcRule]]:
        """Each with its name, from the one that keeps the fewest edges."""
        for name, rule in self.rules():
            kept = self.serving.workload.edges_under(rule).float().mean()
            if not (kept <= MOST_KEPT and self.serving.pays(student.spec, rule)):
                self.edges_stay = self.edges_stay or ("slower" if kept <= MOST_KEPT else "few")
                return
            self.edges_stay = "needed"
            yield name, rule

    def rules(self) -> Iterator[tuple[str, ArcRule]]:
        if (pruner := self.job.edge_pruner) is None:
            mlp, target = self.rounds.mlp.spec.module, self.trial.task.dataset.target
            assert isinstance(mlp, FeaturesOnly)
            nodes = self.trial.val_graph.task.data.num_nodes
            yield from ((f"{cap} arcs a node", Cap(mlp, cap, nodes, target)) for cap in CAPS)
        elif pruner.removes:
            rule = rule_of(pruner, self.seed, self.trial.spec.probe.batch.graph)
            assert rule  # the plan has seen to that
            yield from ((f"{s:.0%} fewer edges", at_share(rule, s)) for s in EDGE_SPARSITIES)

    def rivals_of(self, student: Student) -> list[Student]:
        """Other ways to a model of its size."""
        rivals = [self.rounds.with_labels(student)] if student.training == IMITATED else []
        if student.steps:
            with suppress(GltError):  # glt's training settings may not suit the user's model
                rivals.append(self.rounds.from_scratch(student))
        return rivals

    def mlps(self) -> list[Student]:
        """Where an MLP is as good as the reference, it may be better still without imitating it."""
        if not self.an_mlp_can_stand_in():
            return []
        mlp = self.rounds.mlp
        return [mlp, *self.rivals_of(mlp)] if mlp.row["accepted"] else [mlp]

    def an_mlp_can_stand_in(self) -> bool:
        spec = self.trial.spec
        if self.job.edge_pruner or spec.call.inputs not in (("x", "edge_index"), (DATA,)):
            return False
        returned = spec.call.returned(spec.load(), *spec.call.arguments(spec.probe.batch))
        return isinstance(returned, torch.Tensor)

    def gain(self, student: Student, other: Student) -> float:
        return gain(student.row["metric"], student.row["val_score"], other.row["val_score"])

    def is_fast_enough(self, times: dict[str, Any]) -> bool:
        if self.options.has_budget:
            return speed_up_in(times) >= (self.options.speed_up or 0)
        return not is_clearly_less(times["before_ms"], times["after_ms"])

    def conclude(self, finalists: list[Student]) -> Record:
        """Times what the user will run, and keeps a program that the run could not rebuild."""
        for best in finalists:
            program = self.program_of(best)
            info = self.serving.compare(best.spec, best.rule, program)
            if self.is_fast_enough(info):
                break
        info["edges_stay"] = None if best.rule or self.options.has_budget else self.edges_stay
        (ours,) = self.rounds.predict(best, "test_mask")
        (theirs,) = self.rounds.predict(self.rounds.reference, "test_mask")
        info |= {"round": best.row["round"], "unfollowed": self.rounds.units.unfollowed}
        info |= agreement(self.trial.task, ours, theirs, self.rounds.reference_as_served)
        y, tensors = self.trial.task.labels("test_mask"), {}
        info["test_error"] = PairedError(self.trial.objective, theirs, y)(ours)
        if isinstance(program, GltError):  # for whoever asks for an export
            info["no_program"] = str(program)
        elif not self.trial.spec.built_in:
            tensors["program"] = torch.frombuffer(bytearray(program), dtype=torch.uint8)
            info["torch"] = str(torch.__version__)
        self.done("timed")
        return Record(info, tensors)

    def program_of(self, student: Student) -> bytes | GltError:
        """The file that an export of this round gives, or why there is none."""
        source = self.trial.spec.source
        given = partial(source.given, **source.options) if source.options else source.given
        ticket = Run(self.store).ticket(self.seed, student.row["round"])
        module = ticket.narrow(None if source.built_in else given)
        return program_of(student.spec.with_module(module))

    def controls(self) -> Record:
        rounds = self.rounds
        best = rounds.stored(Run(self.store).conclusion(self.seed)["round"])
        if best.row["graph_sparsity"]:  # its rule is the one that leaves so many edges
            edges_under, wanted = self.serving.workload.edges_under, best.row["edges"]
            rules = [no_arcs] if best.extras.mlp else [rule for _, rule in self.rules()]
            best = replace(
                best, rule=min(rules, key=lambda r: abs(int(edges_under(r).sum()) - wanted))
            )
        found: dict[str, Any] = {"narrow": rounds.from_scratch(best).row}
        if isinstance(best.rule, Cap):
            val, test = rounds.control(best, replace(best.rule, random_seed=self.seed))
            scores = self.trial.score(val, "val_mask"), self.trial.score(test, "test_mask")
            found["random-cap"] = dict(zip(("val_score", "test_score"), scores, strict=True))
        if self.job.config["pruner"] == LOCAL:
            found["mlp"] = rounds.mlp.row
        shared = {name: best.row[name] for name in (*COPIED, "metric", "units")}
        rows = [
            shared | {"control": name} | {key: row[key] for key in ("val_score", "test_score")}
            for name, row in found.items()
        ]
        self.done("controls")
        return Record({"controls": rows}, {})
