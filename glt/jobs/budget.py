"""`--speed-up` and `--max-bytes`: the best of a compression's students within a budget."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property

from glt.jobs.compress_rounds import LABELLED, Rounds, Student
from glt.pruning.rule import ArcRule
from glt.tasks.metrics import sign_of

TO_SPARE = 1.1  # in a speed-up that was not timed side by side


class Budget:
    def __init__(
        self, rounds: Rounds, rules_for: Callable[[Student], Iterator[tuple[str, ArcRule]]]
    ) -> None:
        self.rounds, self.rules_for, self.options = rounds, rules_for, rounds.config.compressing

    def reach(self) -> Student | None:
        """Cut on from the last accepted student until one is within it. The best such, if any."""
        last = next(s for s in reversed(self._of_the_model) if s.row["accepted"])
        while not self._within(self._of_the_model) and (cheaper := self._cheaper_than(last)):
            last = cheaper
        return next(iter(self._within(self._of_the_model)), None)

    def finalists(self, mlps: list[Student]) -> list[Student]:
        """Those that should be within it, the best first, and then the fastest."""
        students = self._of_the_model + mlps
        small_enough = sorted(filter(self._is_small_enough, students), key=_worst_last)
        return [*self._within(students), min(small_enough, key=self._latency)]

    @property
    def _of_the_model(self) -> list[Student]:
        return [student for student in self.rounds.met.values() if not student.extras.mlp]

    def _cheaper_than(self, student: Student) -> Student | None:
        if self._is_small_enough(student):  # so it is too slow
            for name, rule in reversed(list(self.rules_for(student))):
                if self.rounds.serving.workload.edges_under(rule).sum() < student.row["edges"]:
                    return self.rounds.thinned(student, name, rule)
        return self.rounds.narrowed(student, student.share / 2, LABELLED)

    def _within(self, students: list[Student]) -> list[Student]:
        found = filter(self._is_small_enough, students)
        if speed_up := self.options.speed_up:
            found = filter(lambda s: self._latency(s) * speed_up * TO_SPARE <= self._unaided, found)
        return sorted(found, key=_worst_last)

    def _is_small_enough(self, student: Student) -> bool:
        return student.row["bytes"] <= (self.options.max_bytes or math.inf)

    def _latency(self, student: Student) -> float:
        """Not its row's, which may be from another day or machine."""
        return self.rounds.serving.latency(student.spec, student.rule)

    @cached_property
    def _unaided(self) -> float:
        """The reference's milliseconds at its fastest: exported, or as it is."""
        return min(self._latency(self.rounds.reference), self.rounds.serving.original_ms())


def _worst_last(student: Student) -> float:
    return -sign_of(student.row["metric"]) * student.row["val_score"]
