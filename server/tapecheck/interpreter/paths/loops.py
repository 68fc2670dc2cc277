"""Decides how many rounds of a loop to run, and which.

A loop runs until more rounds would show nothing new. Counters stay concrete: where an integer
guard such as `step % 100 == 0` is going to change, the loop jumps to that round, and moves the
counters and list lengths along with it. A loop that runs again repeats less, by its `precedents`.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from tapecheck.interpreter import limits
from tapecheck.interpreter.paths.guards import Guard
from tapecheck.interpreter.paths.precedents import Likeness, Work
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.gaps import Gap, GapKind
from tapecheck.interpreter.values.iterators import Counting, Cursor, Walking
from tapecheck.interpreter.values.objects import MISSING, Value
from tapecheck.interpreter.values.origins import USER
from tapecheck.source.module import Site

if TYPE_CHECKING:
    from tapecheck.interpreter.machine import Machine

OBJECT_STEPS = 20  # what building an object adds to a round, for the use that it will see
ROUNDS_A_PERIOD = 3  # the one in which a guard turns, and two to foresee the next such


class Round(NamedTuple):
    loop: Site
    started: int  # the time at which this execution of the loop began
    number: int  # from 1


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

    def __init__(
        self, vm: Machine, cursor: Cursor | None, round_marker: Round | None, place: object = None
    ) -> None:
        """Executions at the same `place` learn from each other."""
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
        self._likeness = Likeness(vm, place, self.cursor.remaining())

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
            work = self._likeness.end_round(vm)
            eventful = work.milestones > 0
            self._eventful_rounds += eventful
            self._updating_rounds += work.updates > 0
            self._has_grown |= work.growth > 0
            remaining, built = self.cursor.remaining(), vm.instances - instances
            cost = vm.steps - steps + OBJECT_STEPS * built
            goes_on = (
                remaining == 0
                or self._is_cheap(remaining, cost)
                or (not eventful and self._meets_new_things(walking, remaining, cost))
            )
            if not self._agree(goes_on):
                looked_back = eventful and vm.host.looked_back(steps)
                needed = self._needed(work, looked_back, built > 0)
                needed = 1 if self._skims(cost, remaining) else needed
                skipped = self._plan(remaining, self._agree(needed), cost)
                if skipped is None:
                    self._set_a_precedent()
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

    def _agree(self, choice: int) -> int:
        """All that hangs on what a round costs or records goes through here."""
        return self.vm.pace.agree(choice) if self.vm.pace else choice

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

    def _meets_new_things(self, walking: bool, remaining: int | None, cost: int) -> bool:
        """Cutting a loop over layers or parameters would leave some of them out."""
        if self._is_over_data(remaining) and self._count >= limits.ROUNDS_OVER_DATA:
            return False
        is_new = walking or self._picks_other_items()
        spent = self.vm.steps - self.first_step
        if is_new and self._skims(cost, remaining):  # a walk that cannot be finished ends at once
            spent += (remaining or 0) * cost
        if spent <= limits.WALKING_LOOP_STEPS:
            return is_new
        if is_new:
            self._give_up(gaps.DETAIL_LIMIT, f"{limits.WALKING_LOOP_STEPS:,} steps in a loop")
        return False

    def _picks_other_items(self) -> bool:
        if len(self._history) > 1:
            before = self._history[0].indices
            return any(before.get(site, key) != key for site, key in self.indices.items())
        return not self._likeness.foresees_the_same_items(self.indices)

    @property
    def _steps_of_the_run(self) -> int:
        return self.vm.steps - self.vm.installed_steps

    def _skims(self, cost: int, remaining: int | None) -> bool:
        """In a long run, one dear round stands for others that can add nothing new."""
        if cost <= limits.CHEAP_LOOP_STEPS or self._steps_of_the_run <= limits.THOROUGH_STEPS:
            return False
        if self._likeness.is_quiet and not (self.vm.foundations and self.vm.host.is_recording):
            return True
        is_alike = self._likeness.is_quiet or self._likeness.goes_as_before
        return is_alike and self._is_over_data(remaining) and not self._eventful_rounds

    def _is_over_data(self, remaining: int | None) -> bool:
        return (remaining or 0) >= limits.LONGEST_WALK and not _walks_items(self.cursor)

    def _set_a_precedent(self) -> None:
        has_turned = any((key, not outcome) in self._outcomes for key, outcome in self._outcomes)
        indices = [summary.indices for summary in self._history]
        self._likeness.set_a_precedent(indices, self._first_guards, has_turned)

    @property
    def _is_repeat(self) -> bool:
        return any(outer.number > 1 for outer in self._outer_rounds)

    def _needed(self, work: Work, looked_back: bool, built: bool) -> int:
        """A second round shows what the first hands on. If it does, only a third shows it all:
        a retained graph can first fail there."""
        eventful = work.milestones > 0
        if eventful and 0 < self._count - 1 == max(self._keepers.values(), default=0):
            return self._count + 1  # each round serves another object, so none has come back yet
        if looked_back or (work.growth and not eventful):
            return 2 if self._is_repeat else 3
        if built and not eventful and not self._likeness.is_as_quiet_as_before:
            return 2
        return 2 if (eventful or self.counters) and not self._is_repeat else 1

    def _plan(self, remaining: int | None, needed: int, cost: int) -> int | None:
        """How many rounds to skip before the next one to run; None to stop."""
        most = limits.OUTER_ROUNDS if self._has_eventful_inner_loop else limits.ROUNDS
        if self._count >= most:
            self._give_up(gaps.DETAIL_LIMIT, f"{most} rounds of a loop")
            return None
        if self._agree(self._steps_of_the_run + cost > limits.CHASING_STEPS):
            self._give_up(gaps.DETAIL_LIMIT, f"{limits.CHASING_STEPS:,} steps for further rounds")
            return 0 if self._count + self._runs_a_last_round < needed else None
        if self._has_just_turned and self._eventful_rounds:
            return 0  # to see what that round hands on
        if not self._eventful_rounds and (wait := self._wait_for_inner_guard()) is not None:
            if not self._is_steady():
                return 0
            if changes := self._coming_changes(remaining):
                return self._jump_past(wait, changes, remaining)
        is_rare = 0 < self._eventful_rounds < min(self._count, 2 if self._is_repeat else 3)
        is_rare |= self._updating_rounds == 1 < self._count and not self._is_repeat
        is_pending = self._agree(any(map(self._may_turn_this_time, self.guards)))
        if self.guards and (needed > 1 or is_rare or is_pending or not self._is_repeat):
            if not self._is_steady():
                if is_rare or len(self._history) < 2 or any(map(self._may_surprise, self.guards)):
                    return 0
            elif changes := self._coming_changes(remaining):
                if is_rare or any(map(self._may_surprise, changes)):
                    wait = min(changes.values())
                    is_near = wait <= limits.ROUNDS * limits.OUTER_ROUNDS or self.cursor.can_skip()
                    if is_near and (is_rare or not self._would_only_repeat(changes, most)):
                        return self._jump(wait - 1)
                    self._give_up(gaps.DETAIL_LIMIT, f"{most} rounds of a loop")  # out of reach
        return 0 if self._count < needed else None

    @property
    def _runs_a_last_round(self) -> bool:
        """Unlike one with a condition, `while True` goes through its body to come to a `break`."""
        node = self.marker.loop.node if self.marker else None
        return isinstance(node, ast.While) and isinstance(node.test, ast.Constant)

    def _would_only_repeat(self, changes: dict[object, int], most: int) -> bool:
        """Whether periodic guards that we know would use up the rounds before any other turns."""
        if not self._agree(self._likeness.has_only_repeated_itself):
            return False
        sought = [key for key in changes if self._may_surprise(key)]
        rounds, before = min(changes[key] for key in sought) - 1, self._history[0].guards
        periods = max(self.guards[key].periods_within(rounds, before[key]) for key in changes)
        if self._may_run_again() and not all(map(self._counts_afresh, sought)):
            most *= limits.OUTER_ROUNDS
        return self._count + ROUNDS_A_PERIOD * periods >= most

    def _counts_afresh(self, key: object) -> bool:
        return self._likeness.counts_afresh(key, self._first_guards[key])

    def _may_run_again(self) -> bool:
        outer = self.parent
        return outer is not None and (outer.cursor.remaining() != 0 or outer._may_run_again())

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

    def _may_turn_this_time(self, key: object) -> bool:
        """A counter that runs on across epochs can reach its guard in a later one."""
        vm, guard = self.vm, self.guards[key]
        if self._counts_afresh(key) and self._likeness.goes_as_before:
            return False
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
    return Loop(vm, cursor, Round(site, vm.steps, 0), (node, site, vm.frame.stack))
