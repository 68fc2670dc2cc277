"""Where a further run may end, because all that follows would only repeat the first run.

A flip in how the model is built, or in its forward, shows what it does within two iterations. The
later ones, with their validation and logging, are most of a run.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise, takewhile
from typing import NamedTuple

from tapecheck.autograd.graph import Pass
from tapecheck.libraries.torch import syntax_clues
from tapecheck.runs.running import Run
from tapecheck.source.module import DEFINITIONS, Site, defined_name, has_position
from tapecheck.source.summaries import combined, summary_of

COUNTING = frozenset({ast.Mod, ast.Lt, ast.LtE, ast.Gt, ast.GtE})


class Horizon(NamedTuple):
    """What the first run had done when it began to repeat itself, in terms that survive an edit."""

    backwards: tuple[int, ...]
    facts: frozenset[int]  # of its whole length, of which none was worth telling
    counting_guards: int  # likewise: the conditions that its training loops chased

    def is_reached_by(self, run: Run) -> bool:
        """It has made the same backward calls, has ended that round, and has met nothing new."""
        passes, count = run.state.tape.passes, len(self.backwards)
        if len(passes) < count or not run.vm.chooser.flipped:
            return False
        rounds = passes[count - 1].moment.rounds
        earlier = (p.moment.time for p in reversed(passes[:count]) if p.moment.rounds != rounds)
        return (
            run.vm.rounds[: len(rounds)] != rounds
            and tuple(map(_name_of, passes[:count])) == self.backwards
            and _facts_in(run) <= self.facts
            and _counting_guards(run) <= self.counting_guards
            and not run.vm.host.looked_back(next(earlier, 0) + 1)
        )


class Repetition:
    """How soon a first run repeats itself."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._passes = _until_repeated(run.state.tape.passes)
        self._rounds = [*dict.fromkeys(backward.moment.rounds for backward in self._passes)]
        self._loops = {each[:2] for rounds in self._rounds for each in rounds}
        # A loop that builds the model, such as one over seeds, hands nothing on.
        weights = (leaf for backward in self._passes[:1] for leaf in backward.reached)
        self._built_at = max((leaf.created.time for leaf in weights if leaf.created), default=0)

    @property
    def horizon(self) -> Horizon:
        backwards = tuple(map(_name_of, self._passes))
        return Horizon(backwards, _facts_in(self._run), _counting_guards(self._run))

    def shows_all_of(self, branches: Iterable[Site]) -> bool:
        """Whether a change at these branches has had its whole effect by the horizon."""
        is_steady = len(self._rounds) > 1 and not self._has_a_late_hazard
        return is_steady and all(map(self._acts_early, branches))

    @cached_property
    def _has_a_late_hazard(self) -> bool:
        """An operation that fails on some tensors, and that only the rest of the run comes to."""
        hazards, end = self._run.state.tape.hazards, self._passes[-1].moment
        early = {each.site for each in hazards if each.time <= end.time}
        return any(each.site not in early for each in hazards if each.rounds != end.rounds)

    def _acts_early(self, branch: Site) -> bool:
        if not self._read_later.isdisjoint(_set_by(branch)):
            return False
        if (known := self._run.vm.branches.get(branch)) is None:
            return True  # a choice among files or classes
        if syntax_clues.differentiates(branch) or syntax_clues.changes_training(branch):
            return False
        time = min(known.first_taken.values(), default=0)
        if self._loops.isdisjoint(each[:2] for each in known.met_in) or time < self._built_at:
            return bool(time < self._passes[-1].moment.time)
        # One that only an epoch comes to, or that counts, may first act in a later round.
        is_in_an_iteration = any(
            rounds and known.met_in[: len(rounds)] == rounds for rounds in self._rounds[:-1]
        )
        return is_in_an_iteration and COUNTING.isdisjoint(summary_of(branch).kinds)

    @cached_property
    def _read_later(self) -> set[str]:
        """The names in what a horizon cuts off: an epoch's end, and the guards that count."""
        vm, last = self._run.vm, self._passes[-1].moment
        loop = last.rounds[-1].loop if last.rounds else last.site
        outside = takewhile(lambda call: not loop.holds(call), last.stack)
        later = [statement for site in (*outside, loop) for statement in _following(site)]
        called = combined(map(summary_of, later)).called
        later += (function for function in vm.called if defined_name(function.node) in called)
        tests = (
            branch.at(branch.node.test)
            for branch, known in vm.branches.items()
            if isinstance(branch.node, ast.If)
            and not self._loops.isdisjoint(each[:2] for each in known.met_in)
        )
        later += (test for test in tests if not COUNTING.isdisjoint(summary_of(test).kinds))
        summary = combined(map(summary_of, later))
        return summary.names | summary.attributes


def _set_by(branch: Site) -> set[str]:
    return summary_of(branch.statement).assigned if has_position(branch.node) else set()


def _following(site: Site) -> Iterator[Site]:
    """The statements after it, to the end of its function."""
    for inner, outer in pairwise((site, *site.ancestors())):
        for block in (getattr(outer.node, field, None) for field in ("body", "orelse")):
            if isinstance(block, list) and inner.node in block:
                yield from map(site.at, block[block.index(inner.node) + 1 :])
        if isinstance(outer.node, DEFINITIONS):
            return


def _until_repeated(passes: Sequence[Pass]) -> Sequence[Pass]:
    """Until each place has been come to in two rounds, and again after its first step."""
    by_place: dict[tuple[Site, ...], list[Pass]] = {}
    for backward in passes:
        by_place.setdefault(backward.moment.sites, []).append(backward)
    end = max(map(_time_of_the_repeat, by_place.values()), default=0)
    return [backward for backward in passes if backward.moment.time <= end]


def _time_of_the_repeat(visits: list[Pass]) -> int:
    first = visits[0].moment
    stepped = min((step.moment.time for each in visits for step in each.steps), default=0)
    repeats = (v for v in visits if v.moment.rounds != first.rounds and v.moment.time > stepped)
    time: int = next(repeats, visits[-1]).moment.time
    return time


def _name_of(backward: Pass) -> int:
    return hash((backward.moment.site.text_or_empty, backward.retains))


def _facts_in(run: Run) -> frozenset[int]:
    places = {(type(fact), fact.moment.site) for fact in run.state.tape.facts}
    return frozenset(hash((kind, site.text_or_empty)) for kind, site in places)


def _counting_guards(run: Run) -> int:
    loops = {each.loop for backward in run.state.tape.passes for each in backward.moment.rounds}
    return sum(len(run.vm.moving_guards.get(loop, ())) for loop in loops)
