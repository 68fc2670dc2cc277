"""What a loop showed when it last ran, which the same loop need not show again."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from tapecheck.interpreter import limits


class Work(NamedTuple):
    """What a round added to the host's history."""

    foundations: int = 0
    growth: int = 0
    milestones: int = 0
    updates: int = 0


NO_WORK = Work()


class Precedent(NamedTuple):
    executions: int  # in this run, from the same calls
    length: int | None
    work: Work | None  # of each round; None if they differed, or a guard turned
    still_indices: Mapping[object, object]  # those that were the same in its last two rounds
    first_guards: Mapping[object, object]  # each as it was when the loop first came to it


NO_PRECEDENT = Precedent(0, None, None, {}, {})


def trusted(precedent: Precedent | None, length: int | None) -> Precedent:
    if precedent is None or precedent.executions < limits.ALIKE_EXECUTIONS:
        return NO_PRECEDENT
    return precedent if precedent.length == length else NO_PRECEDENT
