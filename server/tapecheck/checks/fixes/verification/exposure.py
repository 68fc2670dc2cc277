"""Where code that neither run came to could tell the edited program from the original."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from tapecheck.checks.fixes.verification.equivalence import (
    Doubt,
    copies_made,
    holders_by_memory,
    missed_writes,
    paired_readings,
)
from tapecheck.checks.fixes.verification.transcript import Holder, Transcript
from tapecheck.checks.fixes.verification.value_numbering import Memory, Subject, are_apart
from tapecheck.source.module import Site


@dataclass
class Exposure:
    # Each with whether it keeps the values, so that only its aliases or its gradients could tell.
    holders: dict[Holder, bool] = field(default_factory=dict)
    # Code after the edit could tell too: a graph is lost, or the edit meets its own result again.
    is_lasting: bool = False
    deprived: set[Holder] = field(default_factory=set)  # they held a tensor that misses a write
    diverted: set[Site] = field(default_factory=set)  # the statements that no longer write
    relies_on_dtypes: bool = False  # being equal, as they are in this run
    reaches_callers: bool = False  # whatever the holders are
    is_copied: bool = False
    # What an operation's out-of-place twin may give otherwise, by the number of its event.
    promotions: dict[int, Doubt] = field(default_factory=dict)

    def add(self, holders: Iterable[Holder], keeps_values: bool) -> None:
        for holder in holders:
            self.holders[holder] = self.holders.get(holder, True) and keeps_values


class Comparison(NamedTuple):
    """A run of the edited program that agrees with the original's."""

    exposure: Exposure
    evaluated: set[ast.AST]


def exposures(before: Transcript, after: Transcript) -> dict[Memory | None, Exposure]:
    """For runs without a `difference`: that of each memory of the original that is changed."""
    found = defaultdict[Memory | None, Exposure](Exposure)
    for was, now in paired_readings(before, after):
        if was.flow != now.flow:
            _expose_gradients(found[was.memories[0]], after, now.subject)
    split = copies_made(before, after)
    held = holders_by_memory(after) if split else {}
    for memory, sides in split.items():
        *older, newest = sorted(sides, key=lambda side: side.born)
        latest = {holder for _, holders in held.get(newest, ()) for holder in holders}
        own = found[memory]
        own.is_copied = True
        for side in older:
            missed = missed_writes(side, memory)
            own.reaches_callers |= bool(missed and side.is_a_result)
            # A copy that no name holds, and that is not written, leaves the others as they were.
            if not (missed or latest or len(older) > 1):
                continue
            for piece, holders in (pair for m in (side, *side.sources) for pair in held.get(m, ())):
                own.add(holders & latest, keeps_values=True)
                own.add(holders - latest, keeps_values=False)
                own.is_lasting |= len(older) > 1
                if not all(are_apart(piece, write.piece) for write in missed):
                    own.deprived |= holders
    for subject in before.holders.keys() | before.returned:
        if (reading := before.numbers.read(subject)).lost_leaves:
            _expose_gradients(found[reading.memories[0]], before, subject)
    for number, (old, new) in enumerate(zip(before.events, after.events, strict=True)):
        if new.site is not None and old.is_in_place != new.is_in_place:
            own = found[old.readings[0].memories[0] if old.readings else None]
            own.diverted.add(new.site.statement)
            own.relies_on_dtypes |= old.keeps_dtype is not None
            if old.keeps_dtype is False or not old.keeps_strides:
                own.promotions[number] = Doubt.DTYPE if old.keeps_dtype is False else Doubt.STRIDES
    return found


def _expose_gradients(exposure: Exposure, run: Transcript, subject: Subject) -> None:
    exposure.add(run.holders.get(subject, ()), keeps_values=True)
    exposure.reaches_callers |= subject in run.returned
    exposure.is_lasting = True


def together(parts: Iterable[Exposure], has_lost_a_graph: bool) -> Exposure:
    """That of one fix, from those of the memories that it changes."""
    found = Exposure()
    for part in parts:
        for holder, keeps_values in part.holders.items():
            found.add([holder], keeps_values)
        found.is_lasting |= part.is_lasting
        found.deprived |= part.deprived
        found.diverted |= part.diverted
        found.relies_on_dtypes |= part.relies_on_dtypes
        found.reaches_callers |= part.reaches_callers
        found.is_copied |= part.is_copied
        found.promotions |= part.promotions
    # Another caller may bring other dtypes. So may it other graphs, to an edit of any other kind.
    found.reaches_callers |= found.relies_on_dtypes or not (found.is_copied or has_lost_a_graph)
    return found
