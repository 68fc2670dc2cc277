"""Decides how many rounds of a loop to run, and which.

A loop runs until more rounds would show nothing new. Counters stay concrete: where an integer
guard such as `step % 100 == 0` is going to change, the loop jumps to that round, and moves the
counters and list lengths along with it.
"""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from tapecheck.interpreter import limits
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.gaps import Gap, GapKind
from tapecheck.interpreter.values.iterators import Counting, Cursor, Walking
from tapecheck.interpreter.values.objects import MISSING, Value
from tapecheck.interpreter.values.origins import USER
from tapecheck.source.module import Site

if TYPE_CHECKING:
    from tapecheck.interpreter.machine import Machine

OBJECT_STEPS = 20  # what building an object adds to a round, for the use that it will see


class Round(NamedTuple):
    loop: Site
    started: int  # the time at which this execution of the loop began
    number: int  # from 1


class Guard(NamedTuple):
    """One evaluation of `compare(left % modulus, right)`; without a modulus, of `left` itself."""

    compare: Callable[[float, float], Value]
    left: float
    right: float
    modulus: int | None
    is_branch: bool  # it decides an `if` that matters, and is not just stored
    divisor: int | None = None  # it compares `left // divisor` instead

    @property
    def outcome(self) -> bool:
        left = self.left % self.modulus if self.modulus else self.left
        return bool(self.compare(left // self.divisor if self.divisor else left, self.right))

    def rounds_until_change(self, before: Guard) -> int | None:
        left_step, right_step = self.left - before.left, self.right - before.right
        if self.modulus and left_step:
            residues = (self.right, self.right + 1, 0)
            distances = [(r - self.left) % self.modulus or self.modulus for r in residues]
            guesses = [distance / abs(left_step) for distance in distances]
        elif self.divisor and left_step:
            guesses = [((self.right + k) * self.divisor - self.left) / left_step for k in (0, 1)]
        elif left_step != right_step:
            guesses = [(self.right - self.left) / (left_step - right_step)]
        else:
            return None
        near = {math.floor(guess) + k for guess in guesses if math.isfinite(guess) for k in (0, 1)}
        for k in sorted(k for k in near if k > 0):
            later = self._replace(left=self.left + k * left_step, right=self.right + k * right_step)
            if later.outcome != self.outcome:
                return k
        return None


class Growing(Protocol):
    def size(self) -> int: ...
    def leave_out(self, count: int | None) -> None: ...
    def doubt_graphs_from_before(self, vm: Machine, time: int) -> None: ...


class Summary(NamedTuple):
    """The state at the end of a round."""

    guards: dict[object, Guard]
    counters: dict[tuple[int, object], Value]
    indices: dict[object, Value]


class Pace:
    """Keeps the loops of two runs in step, although an edit has changed what a round costs."""

    def __init__(self, leader: Pace | None) -> None:
        self._choices: list[int] = []
        self._dictated = iter(leader._choices if leader else ())

    def agree(self, choice: int) -> int:
        self._choices.append(choice)
        return next(self._dictated, choice)


class Loop:
    """One execution of a loop. Iterate over it for the items of the rounds worth running."""

    def __init__(self, vm: Machine, cursor: Cursor | None, round_marker: Round | None) -> None:
        self.vm = vm
        self.endless = cursor is None
        self.cursor = cursor or Counting(0, 1, None)
        self.marker = round_marker
        self.parent = vm.loop
        self.last_round = False  # a `while` loop should now take its `break`
        self.overwritten: dict[Growing, None] = {}  # containers in which it replaced an item
        # What the current round did.
        self.guards: dict[object, Guard] = {}
        self.counters: dict[tuple[int, object], dict[Any, Value]] = {}
        self.grown: dict[Growing, int] = {}  # with their sizes before the round
        self.indices: dict[object, Value] = {}
        self._outcomes: set[tuple[object, bool]] = set()
        self._first_guards: dict[object, Guard] = {}
        self._history: list[Summary] = []
        self._number = 0  # of the current round
        self._sightings: dict[object, list[tuple[int, Guard]]] = {}  # each guard's last two
        self._last_grown: list[Growing] = []
        self._keepers: dict[object, int] = {}  # with the round in which each first kept something
        self._count = 0
        self._eventful_rounds = 0
        self._updating_rounds = 0
        self._has_grown = False
        self._has_just_turned = False  # the last round took an arm that no round had taken
        self._has_eventful_inner_loop = False
        self._outer_rounds = vm.rounds
        self.first_step = vm.steps

    def __enter__(self) -> Iterator[Value]:
        self.vm.loop = self
        return self._rounds()

    def __exit__(self, *_: object) -> None:
        self._hand_up()
        if self.parent is not None:
            self.parent._has_eventful_inner_loop |= self._eventful_rounds > 1
            # Guards that stood still in here may hang on the outer loop, as `epoch > 5` does. So
            # may one that is yet to turn, if its counter runs on across epochs.
            moving = self.vm.moving_guards.get(self.marker and self.marker.loop, ())
            for key, guard in self._first_guards.items():
                has_turned = (key, not guard.outcome) in self.vm.guard_outcomes
                if key not in moving or (guard.is_branch and not (guard.modulus or has_turned)):
                    self.parent.guards.setdefault(key, guard)
        self.vm.loop, self.vm.rounds = self.parent, self._outer_rounds

    def note_keeper(self, keeper: object, born: int) -> None:
        """An object has been given something with a history to keep."""
        if born < self.first_step:
            self._keepers.setdefault(keeper, self._count)
            if self.parent is not None:
                self.parent.note_keeper(keeper, born)

    def _give_up(self, kind: GapKind, subject: str = "") -> None:
        self.vm.gaps.note(Gap(kind, self.marker.loop if self.marker else self.vm.site, subject))

    def _hand_up(self) -> None:
        if (parent := self.parent) is not None:
            parent.counters.update(self.counters)
            for container, size in self.grown.items():
                parent.grown.setdefault(container, size)

    def _rounds(self) -> Iterator[Value]:
        vm, number = self.vm, 0
        while True:
            number += 1
            if self.marker is not None:
                vm.rounds = (
                    *self._outer_rounds,
                    Round(self.marker.loop, self.marker.started, number),
                )
            steps, fetches, instances = vm.steps, vm.fetches, vm.instances
            growth, milestones, updates = vm.growth, vm.milestones, vm.updates
            vm.tick()
            if (item := self.cursor.next(vm)) is MISSING:
                for container in () if self.cursor.exact else self._last_grown:
                    container.leave_out(None)
                return
            walking = vm.fetches != fetches
            yield item
            if self.last_round:
                self._leave_out(None)
                return
            self._number = number
            self._summarize()
            eventful, grew = vm.milestones != milestones, vm.growth != growth
            self._eventful_rounds += eventful
            self._updating_rounds += vm.updates != updates
            self._has_grown |= grew
            remaining, built = self.cursor.remaining(), vm.instances - instances
            goes_on = (
                remaining == 0
                or self._is_cheap(remaining, vm.steps - steps + OBJECT_STEPS * built)
                or (not eventful and self._meets_new_things(walking, remaining))
            )
            if not (vm.pace.agree(goes_on) if vm.pace else goes_on):
                looked_back = eventful and vm.host.looked_back(steps)
                needed = self._needed(eventful, looked_back, grew, built > 0)
                skipped = self._plan(remaining, vm.pace.agree(needed) if vm.pace else needed)
                if skipped != 0 and self.marker is not None:
                    vm.shortened_loops[self.marker.loop] = None
                for container in self.overwritten if skipped != 0 else ():
                    container.doubt_graphs_from_before(vm, self.first_step)
                if skipped is None and not self.endless:
                    self._leave_out(remaining)
                    return
                self.last_round = skipped is None
                number += skipped or 0
            self._last_grown = []
            if self.counters or self.grown:
                self._hand_up()
                self._last_grown = [c for c, size in self.grown.items() if c.size() > size]
                self.counters, self.grown = {}, {}
            self.guards, self.indices = {}, {}

    def _summarize(self) -> None:
        self._count += 1
        self._has_just_turned = False
        if self.guards:
            self._summarize_guards()
        counters = {}
        for key, names in self.counters.items():
            counters[key] = names.get(key[1])
        self._history = [*self._history[-1:], Summary(self.guards, counters, self.indices)]

    def _summarize_guards(self) -> None:
        outcomes = {(key, guard.outcome) for key, guard in self.guards.items()}
        self._has_just_turned = any(
            (key, not outcome) in self._outcomes and self.guards[key].is_branch
            for key, outcome in outcomes - self.vm.guard_outcomes
        )
        self._outcomes |= outcomes
        self.vm.guard_outcomes |= self._outcomes
        for key, guard in self.guards.items():
            self._sightings[key] = [*self._sightings.get(key, ())[-1:], (self._number, guard)]
            if self._first_guards.setdefault(key, guard) != guard:
                self.vm.moving_guards.setdefault(self.marker and self.marker.loop, set()).add(key)

    def _is_cheap(self, remaining: int | None, cost: int) -> bool:
        budget = limits.CHEAP_LOOP_STEPS
        if remaining is None:
            return self.vm.steps - self.first_step + cost < budget // 4
        return remaining * cost <= budget

    def _meets_new_things(self, walking: bool, remaining: int | None) -> bool:
        """Cutting a loop over layers or parameters would leave some of them out."""
        is_over_data = (remaining or 0) >= limits.LONGEST_WALK and not _walks_items(self.cursor)
        if is_over_data and self._count >= limits.ROUNDS_OVER_DATA:
            return False
        if self.vm.steps - self.first_step > limits.WALKING_LOOP_STEPS:
            if walking:
                self._give_up(gaps.DETAIL_LIMIT, f"{limits.WALKING_LOOP_STEPS:,} steps in a loop")
            return False
        if walking or len(self._history) == 1:
            return walking or bool(self.indices)
        before = self._history[0].indices
        return any(before.get(site, key) != key for site, key in self.indices.items())

    @property
    def _is_repeat(self) -> bool:
        return any(outer.number > 1 for outer in self._outer_rounds)

    def _needed(self, eventful: bool, looked_back: bool, grew: bool, built: bool) -> int:
        """A second round shows what the first hands on. If it does, only a third shows it all:
        a retained graph can first fail there."""
        if eventful and 0 < self._count - 1 == max(self._keepers.values(), default=0):
            return self._count + 1  # each round serves another object, so none has come back yet
        if looked_back or (grew and not eventful):
            return 2 if self._is_repeat else 3
        if built and not eventful:
            return 2
        return 2 if (eventful or self.counters) and not self._is_repeat else 1

    def _plan(self, remaining: int | None, needed: int) -> int | None:
        """How many rounds to skip before the next one to run; None to stop."""
        most = limits.OUTER_ROUNDS if self._has_eventful_inner_loop else limits.ROUNDS
        if self._count >= most:
            self._give_up(gaps.DETAIL_LIMIT, f"{most} rounds of a loop")
            return None
        if self._has_just_turned and self._eventful_rounds:
            return 0  # to see what that round hands on
        if not self._eventful_rounds and (wait := self._wait_for_inner_guard()) is not None:
            if not self._is_steady():
                return 0
            if changes := self._coming_changes(remaining):
                return self._jump_past(wait, changes, remaining)
        is_rare = 0 < self._eventful_rounds < min(self._count, 2 if self._is_repeat else 3)
        is_rare |= self._updating_rounds == 1 < self._count and not self._is_repeat
        is_pending = any(map(self._was_never_seen_to_turn, self.guards))
        if self.guards and (needed > 1 or is_rare or is_pending or not self._is_repeat):
            if not self._is_steady():
                if is_rare or len(self._history) < 2 or any(map(self._may_surprise, self.guards)):
                    return 0
            elif changes := self._coming_changes(remaining):
                if is_rare or any(map(self._may_surprise, changes)):
                    wait = min(changes.values())
                    if wait <= limits.ROUNDS * limits.OUTER_ROUNDS or self.cursor.can_skip():
                        return self._jump(wait - 1)
                    self._give_up(gaps.DETAIL_LIMIT, f"{most} rounds of a loop")  # out of reach
        return 0 if self._count < needed else None

    def awaits_a_guard(self) -> bool:
        """Nothing has happened yet, and a branch that matters is yet to go the other way."""
        return not self._eventful_rounds and any(map(self._is_yet_to_turn, self._sightings))

    def may_turn_by(self, variables: dict[Any, Value]) -> bool:
        """Whether this round has counted in these, and has met a branch that hangs on a count."""
        has_counted = any(owner == id(variables) for owner, _ in self.counters)
        return has_counted and any(
            guard.is_branch and (key, not guard.outcome) not in self.vm.guard_outcomes
            for key, guard in self.guards.items()
        )

    def _is_yet_to_turn(self, key: object) -> bool:
        _, guard = self._sightings[key][-1]
        has_turned = (key, not guard.outcome) in self.vm.guard_outcomes
        return guard.is_branch and not (guard.modulus or has_turned)

    def _wait_for_inner_guard(self) -> int | None:
        """The rounds until a guard turns that only some rounds come to, as a warm-up's does
        under `if step % 4 == 0`. 0 while we cannot tell yet, and None if there is none."""
        for key, sightings in self._sightings.items():
            (then, before), (now, guard) = sightings[0], sightings[-1]
            if key in self.guards or not self._is_yet_to_turn(key):
                continue
            if then == now:
                return 0
            if (visits := guard.rounds_until_change(before)) is not None:
                return max(now + visits * (now - then) - self._number, 0)
        return None

    def _jump_past(
        self, wait: int, changes: dict[object, int], remaining: int | None
    ) -> int | None:
        rounds = wait or min(changes.values())
        return self._jump(rounds - 1) if remaining is None or rounds <= remaining else None

    def _was_never_seen_to_turn(self, key: object) -> bool:
        """A counter that runs on across epochs can reach its guard in a later one."""
        vm, guard = self.vm, self.guards[key]
        is_moving = key in vm.moving_guards.get(self.marker and self.marker.loop, ())
        return is_moving and guard.is_branch and (key, not guard.outcome) not in vm.guard_outcomes

    def _may_surprise(self, key: object) -> bool:
        """Whether this guard is on its way to an outcome that we have not seen."""
        guard = self.guards[key]
        is_idle = not guard.is_branch and not self._has_grown and not self._eventful_rounds
        is_moving = self._history[0].guards.get(key) != guard
        return is_moving and not is_idle and (key, not guard.outcome) not in self._outcomes

    def _is_steady(self) -> bool:
        """Whether the last two rounds took the same way, so that the next ones can be foreseen."""
        if len(self._history) < 2:
            return False
        before, last = (
            {key: guard.outcome for key, guard in summary.guards.items()}
            for summary in self._history
        )
        return before == last

    def _coming_changes(self, remaining: int | None) -> dict[object, int]:
        changes = {}
        for key, guard in self.guards.items():
            rounds = guard.rounds_until_change(self._history[0].guards[key])
            if rounds is not None and (remaining is None or rounds <= remaining):
                changes[key] = rounds
        return changes

    def _jump(self, rounds: int) -> int:
        has_shrunk = any(container.size() < size for container, size in self.grown.items())
        if rounds <= 0 or has_shrunk or not self.cursor.can_skip():
            return 0
        self.cursor.skip(rounds)
        self._advance(rounds)
        self._history = []
        return rounds

    def _advance(self, rounds: int) -> None:
        before, last = self._history[0].counters, self._history[-1].counters
        for key, names in self.counters.items():
            old, new = before.get(key), last.get(key)
            if isinstance(old, (int, float)) and isinstance(new, type(old)) and abs(old) < 2**63:
                names[key[1]] = new + (new - old) * rounds
        for container, size in self.grown.items():
            if (growth := container.size() - size) > 0:
                container.leave_out(growth * rounds)

    def _leave_out(self, remaining: int | None) -> None:
        if self.grown:
            self._give_up(gaps.SHORTENED_LOOP)
        if remaining is not None and remaining < 2**63:
            if not self.guards or (self._is_steady() and not self._coming_changes(remaining)):
                self._advance(remaining)
                return
        for container, size in self.grown.items():
            if container.size() > size:
                container.leave_out(None)


def _walks_items(cursor: Value) -> bool:
    """Whether it goes through a container, and does not only count."""
    if type(cursor) is Walking or not isinstance(cursor, Cursor):
        return type(cursor) is Walking
    return any(map(_walks_items, cursor.sources()))


def start_loop(vm: Machine, node: ast.AST, cursor: Cursor | None) -> Loop:
    site = Site(vm.frame.module, node) if vm.frame.origin is USER else vm.site
    return Loop(vm, cursor, Round(site, vm.steps, 0))
