"""The failures of a run's reducers that are sure enough to tell."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from tapecheck.autograd import reducer
from tapecheck.autograd.assumptions import Assumption, unchanged_at
from tapecheck.autograd.facts import Fact, Failure
from tapecheck.autograd.graph import Pass, Tensor
from tapecheck.autograd.reducer import Arming, Check, MarkedTwice, Ready, Segments, Unfinished
from tapecheck.checks.data_parallel import unused_parts
from tapecheck.checks.data_parallel.conditions import Conditions
from tapecheck.checks.data_parallel.iterations import Iteration
from tapecheck.checks.data_parallel.suspected_parts import suspected
from tapecheck.checks.data_parallel.unused_parts import Part, Reason, Unused
from tapecheck.checks.evidence import Premise
from tapecheck.interpreter.machine import Moment
from tapecheck.libraries.torch.data_parallel import Wrapper, Wrappers
from tapecheck.runs.running import Run

MOST_SUSPECTED_PARTS = 24


@dataclass(eq=False, repr=False)
class UnusedParameters(Failure):
    wrapper: Wrapper
    backward: Moment
    unused: list[Unused]
    search_would_do: bool  # it would work, and hide no layer that never learns
    is_suspected: bool = False  # only a traceback says that some part is unused

    def _others(self) -> tuple[Moment, ...]:
        return self.wrapper.wrapped_at, self.backward

    @property
    def particulars(self) -> tuple[object, ...]:
        return tuple(each.part.name for each in self.unused)


@dataclass(eq=False, repr=False)
class ReadyTwice(Failure):
    wrapper: Wrapper
    part: Part
    first: Ready | None  # None if `find_unused_parameters` took it for unused
    second: Ready
    output_is_hidden: bool

    def _others(self) -> tuple[Moment, ...]:
        marks = [ready for ready in (self.first, self.second) if ready is not None]
        segments = (ready.segment.moment for ready in marks if ready.segment)
        return self.wrapper.wrapped_at, *(r.during.moment for r in marks), *segments


def premises_of(wrapper: Wrapper) -> list[Premise]:
    holding = {
        "several processes train": wrapper.is_supposed,
        "the switches of DistributedDataParallel keep their defaults": wrapper.keeps_a_default,
    }
    return [Premise(text) for text, is_needed in holding.items() if is_needed]


def reducer_failures(run: Run) -> Iterator[Fact]:
    for wrapper in run.state.part(Wrappers).all:
        if wrapper.is_seen and wrapper.sights:
            yield from _of_wrapper(wrapper, run)


def _of_wrapper(wrapper: Wrapper, run: Run) -> Iterator[Fact]:
    passes = [backward for backward in run.state.tape.passes if backward in wrapper.sights]
    if any(backward.within is not None for backward in passes):
        return  # we do not know when the gradients of a custom backward's own pass arrive
    events: list[Check | Arming | Pass] = [*wrapper.events, *passes]
    events.sort(key=lambda event: event.moment.time)
    events += _next_round(wrapper, run)
    conditions, judged = Conditions(run, wrapper), set[object]()
    failures = reducer.failures(wrapper.expected, events, run.state.part(Segments))
    if run.scenario.is_known_to_fail:
        yield from _suspects(failures, run, wrapper, conditions)
        return
    for failure in failures:
        key = tuple(failure.missing), isinstance(failure, MarkedTwice) and failure.second.leaf
        if key in judged or conditions.may_skip_a_cure:
            continue
        judged.add(key)
        if (fact := _fact(failure, _iteration_of(failure, run, wrapper, conditions))) is not None:
            yield fact
            return


def _iteration_of(
    failure: Unfinished | MarkedTwice, run: Run, wrapper: Wrapper, conditions: Conditions
) -> Iteration:
    if isinstance(failure, Unfinished):
        return Iteration(run, wrapper, conditions, failure.arming, failure.passes)
    earlier = failure.first or failure.second
    return Iteration(run, wrapper, conditions, failure.arming, [earlier.during])


def _fact(failure: Unfinished | MarkedTwice, iteration: Iteration) -> Fact | None:
    if isinstance(failure, Unfinished):
        return _unfinished(failure, iteration)
    return _marked_twice(failure, iteration)


def _suspects(
    failures: Iterable[Unfinished | MarkedTwice], run: Run, wrapper: Wrapper, conditions: Conditions
) -> Iterator[Fact]:
    """Those that are sure, and then one for each part, since the message may name some."""
    first_of_each: dict[object, Unfinished | MarkedTwice] = {}
    for failure in failures:
        first_of_each.setdefault((type(failure), *failure.missing), failure)
    for failure in first_of_each.values():
        iteration = _iteration_of(failure, run, wrapper, conditions)
        if (sure := _fact(failure, iteration)) is not None:
            yield sure
        if isinstance(failure, Unfinished):
            explained = sure.unused if isinstance(sure, UnusedParameters) else []
            yield from _part_by_part(failure, iteration, explained)


def _part_by_part(
    failure: Unfinished, iteration: Iteration, explained: list[Unused]
) -> Iterator[UnusedParameters]:
    sure = {each.part.name: each for each in explained}
    where = failure.check.moment, iteration.wrapper, failure.passes[-1].moment
    for part in islice(unused_parts.parts_of(failure.missing, iteration), MOST_SUSPECTED_PARTS):
        if unused := sure.get(part.name) or suspected(part, iteration):
            would_do, is_suspected = iteration.result.is_plain, part.name not in sure
            yield UnusedParameters(*where, [unused], would_do, is_suspected)


def _next_round(wrapper: Wrapper, run: Run) -> list[Check]:
    """The forward that would follow, had the run not left the last epoch after its first batch."""
    last = wrapper.forwards[-1].moment if wrapper.forwards else None
    if last is None or not last.rounds or last.rounds[-1].number > 1:
        return []
    return [Check(last)] if last.rounds[-1].loop in run.vm.shortened_loops else []


def _unfinished(failure: Unfinished, iteration: Iteration) -> Fact | None:
    wrapper = iteration.wrapper
    marked = set(wrapper.expected).difference(failure.missing)
    if marked <= wrapper.first_sight.handed.keys():
        return None  # they may all be frozen, and then no reduction begins
    if not (unused := list(unused_parts.explained(failure.missing, iteration))):
        return None
    would_do = iteration.result.is_plain and all(
        each.reason is Reason.FROZEN_LATE or unused_parts.is_ever_reached(each.part, iteration)
        for each in unused
    )
    backward = failure.passes[-1].moment
    fact = UnusedParameters(failure.check.moment, wrapper, backward, unused, would_do)
    fact.assumptions = _unchanged(unused[0].part.leaves[:1], iteration)
    return fact


def _marked_twice(failure: MarkedTwice, iteration: Iteration) -> Fact | None:
    first, second, wrapper = failure.first, failure.second, iteration.wrapper
    parts = unused_parts.parts_of(failure.repeated, iteration)
    part = next((each for each in parts if second.leaf in each.leaves), None)
    waiting = None if part is None else _keeping_it_open(failure, part, iteration)
    if part is None or (waiting is None and not iteration.run.scenario.is_known_to_fail):
        return None
    fact = ReadyTwice(
        second.during.moment, wrapper, part, first, second, iteration.result.is_hidden
    )
    fact.assumptions = _unchanged([second.leaf, *(waiting or ())], iteration)
    return fact


def _keeping_it_open(failure: MarkedTwice, part: Part, iteration: Iteration) -> list[Tensor] | None:
    """A parameter that the reducer surely still waits for, if it takes one. None if in doubt."""
    first, second = failure.first, failure.second
    if first is None:
        is_hidden = second.segment is not None or iteration.result.is_hidden
        is_outside = iteration.result.is_plain and unused_parts.is_seen_whole(part, iteration)
        is_outside = is_outside and not iteration.may_be_differentiated_unseen(second.leaf)
        return [] if is_hidden or is_outside else None
    if first.during is second.during:
        if first.segment is None and second.segment is not None:
            return []  # the outer backward is still running, so the reduction has not ended
        return [leaf for leaf in failure.missing if leaf in second.during.reached][:1] or None
    for other in unused_parts.parts_of(failure.missing, iteration):
        if unused_parts.is_seen_whole(other, iteration):
            if not any(map(iteration.may_be_differentiated_unseen, other.leaves)):
                return other.leaves[:1]
    return None


def _unchanged(leaves: list[Tensor], iteration: Iteration) -> list[Assumption]:
    handed = iteration.wrapper.first_sight.handed | iteration.sight.handed
    return [each for leaf in leaves if (each := unchanged_at(handed.get(leaf))) is not None]
