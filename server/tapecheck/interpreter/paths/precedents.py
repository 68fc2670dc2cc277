"""What a loop has shown, in its earlier rounds and when it last ran, and need not show again."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from tapecheck.interpreter import limits
from tapecheck.interpreter.paths.guards import Guard

if TYPE_CHECKING:
    from tapecheck.interpreter.machine import Machine

Indices = Mapping[object, object]  # the key with which each piece of syntax picked an item


class Work(NamedTuple):
    """What was added to the host's history."""

    foundations: int = 0
    growth: int = 0
    milestones: int = 0
    updates: int = 0


NO_WORK = Work()


def work_since(before: Work, vm: Machine) -> Work:
    return Work(
        vm.foundations - before.foundations,
        vm.growth - before.growth,
        vm.milestones - before.milestones,
        vm.updates - before.updates,
    )


class Precedent(NamedTuple):
    executions: int  # in this run, from the same calls
    length: int | None
    work: Work | None  # of each round; None if they differed, or a guard turned
    still_indices: Indices  # those that were the same in its last two rounds
    first_guards: Mapping[object, Guard]  # each as it was when the loop first came to it


NO_PRECEDENT = Precedent(0, None, None, {}, {})


class Likeness:
    """How the rounds of one execution compare with each other, and with the previous execution."""

    def __init__(self, vm: Machine, place: object, length: int | None) -> None:
        self._precedents = vm.precedents
        self._place = place
        self._length = length
        earlier = vm.precedents.get(place, NO_PRECEDENT)
        is_trusted = earlier.length == length and earlier.executions >= limits.ALIKE_EXECUTIONS
        self._executions = earlier.executions + 1
        self._precedent = earlier if is_trusted else NO_PRECEDENT
        self._work_before = work_since(NO_WORK, vm)  # the current round
        self._work_of_each_round: Work | None = None
        self._rounds = 0

    def end_round(self, vm: Machine) -> Work:
        work = work_since(self._work_before, vm)
        if work != NO_WORK:
            self._work_before = work_since(NO_WORK, vm)
        if work.milestones:  # what such a round founds matters only by what grows from it
            work = work._replace(foundations=0)
        is_alike = not self._rounds or work == self._work_of_each_round
        self._work_of_each_round = work if is_alike else None
        self._rounds += 1
        return work

    @property
    def is_quiet(self) -> bool:
        return self._work_of_each_round == NO_WORK

    @property
    def goes_as_before(self) -> bool:
        work = self._precedent.work
        return work is not None and work == self._work_of_each_round

    @property
    def is_as_quiet_as_before(self) -> bool:
        return self.is_quiet and self.goes_as_before

    @property
    def has_only_repeated_itself(self) -> bool:
        return self._work_of_each_round is not None and self._rounds >= limits.ALIKE_ROUNDS

    def foresees_the_same_items(self, indices: Indices) -> bool:
        """After the first round, for the second."""
        still = self._precedent.still_indices if self.is_as_quiet_as_before else {}
        return indices.items() <= still.items()

    def counts_afresh(self, key: object, first: Guard) -> bool:
        """Whether it begins as far from this guard as it did before."""
        return self._precedent.first_guards.get(key) == first

    def set_a_precedent(
        self,
        last_indices: Sequence[Indices],
        first_guards: Mapping[object, Guard],
        has_turned: bool,
    ) -> None:
        """`last_indices` are those of the last one or two rounds."""
        if self._place is None:
            return
        still = self._precedent.still_indices
        if len(last_indices) > 1:
            still = dict(last_indices[0].items() & last_indices[1].items())
        work = None if has_turned else self._work_of_each_round
        self._precedents[self._place] = Precedent(
            self._executions, self._length, work, still, first_guards
        )
