"""Establishes that a fix is safe: on every path to it, the program computes what it did."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from functools import cache, partial
from pathlib import Path

from tapecheck.autograd.facts import GraphInTheWay, InferenceUse
from tapecheck.checks.fixes.verification import callers, learning, mentions, readers, receivers
from tapecheck.checks.fixes.verification.attribution import Changes, changes_in
from tapecheck.checks.fixes.verification.candidates import Candidate
from tapecheck.checks.fixes.verification.editions import Edition
from tapecheck.checks.fixes.verification.equivalence import Doubt
from tapecheck.checks.fixes.verification.exposure import Comparison, together
from tapecheck.checks.fixes.verification.trials import Trial
from tapecheck.checks.fixes.verification.visits import Visits
from tapecheck.runs import entry_points
from tapecheck.runs.limits import MOST_RUNS
from tapecheck.runs.running import Run
from tapecheck.runs.scenarios import Entry, Scenario
from tapecheck.source.module import Module

COMPARED_STEPS = 100_000  # of the original program's runs, for one fix
# PyTorch refuses these behind a cut, which may have been a mistake that a fix would hide.
AFTER_A_CUT = (GraphInTheWay, InferenceUse)


def doubts_about(trial: Trial) -> dict[Candidate, Doubt | None]:
    """None for a fix that is safe. Those that cannot be told from the others are left out."""
    changes_of = cache(partial(changes_in, trial))
    found: dict[Candidate, Doubt | None] = {}
    entangled = changes_of(trial.scenario).entangled if trial.is_joint else set()
    for candidate in (each for each in trial.candidates if each not in entangled):
        inquiry = _Inquiry(trial, candidate, changes_of)
        doubt = inquiry.doubt()
        if not (inquiry.is_entangled or (doubt and inquiry.bears_unclaimed_changes)):
            found[candidate] = doubt
    return found


def is_out_of_reach(candidate: Candidate, original: Edition) -> bool:
    """Whether the original has too many or too long paths for the fix to be established as safe."""
    scenario, place = candidate.target.run.scenario, candidate.target.place
    first = original.transcript(scenario.first, frozenset(filter(None, [place])))
    flips = _flips_in(first.run, {edit.path for edit in candidate.edits})
    *earlier, _ = dict.fromkeys([scenario, scenario.first, *flips])  # the last may pass the limit
    is_too_long = sum(map(original.transcribed_steps, earlier)) > COMPARED_STEPS
    return is_too_long or len(flips) >= MOST_RUNS or bool(first.run.limits_met)


def _flips_in(first: Run, edited: Iterable[Path | None]) -> list[Scenario]:
    """A run for each answer that a branch in its script, or in one of these files, hangs on."""
    files = {first.entry.path, *edited}
    return [
        first.scenario.with_flips(flip)
        for flip, branches in first.vm.chooser.alternatives.items()
        if any(branch.module.path in files for branch in branches)
    ]


class _Inquiry:
    def __init__(
        self, trial: Trial, candidate: Candidate, changes_of: Callable[[Scenario], Changes]
    ) -> None:
        self.trial = trial
        self.candidate = candidate
        self.changes_of = changes_of
        self.edited = trial.edited_by(candidate)
        self.scenario = trial.scenario
        self.comparisons: dict[Scenario, Comparison] = {}
        # Runs that pass the edit by. They show only what code is seen, which may never be asked.
        self.postponed: list[Scenario] = []
        self.seen = Visits()
        self.steps = 0
        self.is_entangled = self.bears_unclaimed_changes = False

    def doubt(self) -> Doubt | None:
        trial = self.trial
        if doubt := self._compare(self.scenario) or self._compare_paths(self.scenario.first):
            return doubt
        if doubt := self._compare_launches(self.scenario.entry):
            return doubt
        run = trial.transcripts(self.scenario)[1].run
        if isinstance(trial.fact, AFTER_A_CUT) and learning.idle_weights(run):
            return Doubt.UNTRAINED
        if (modules := trial.modules) is None:
            return Doubt.UNSEEN_CODE
        compared = list(self.comparisons.values())
        called = (site.module for site in run.vm.called if site.module.path.is_absolute())
        in_reach = list(dict.fromkeys([*modules, *called]))
        if any(each.exposure.relies_on_dtypes for each in compared):
            if any(map(mentions.chooses_precision, in_reach)):
                return Doubt.DTYPE
        # An edit to a layer acts where the layer is called.
        acting = [site for each in compared for site in each.exposure.diverted] or self.edited
        layers = callers.edited_layers(self.edited, self.seen)
        if layers or not callers.stays_in_its_function(compared, acting):
            if doubt := self._compare_callers(modules):
                return doubt
        compared = list(self.comparisons.values())
        holders = {holder for each in compared for holder in each.exposure.holders}
        is_open = (
            readers.has_live_aliases(compared, acting)
            or readers.has_unseen_readers(compared, acting, in_reach)
            or any(callers.is_handed_to_unseen_code(site, self.seen) for site in layers)
            or any(receivers.may_copy_a_number(site, self.seen) for site in self.edited)
            or readers.has_unseen_overrides(holders, self.seen, in_reach)
        )
        return Doubt.UNSEEN_CODE if is_open else None

    def _compare_callers(self, modules: list[Module]) -> Doubt | None:
        entry, edited = self.scenario.entry, self.edited
        if entry.name:
            return Doubt.UNSEEN_CODE
        for module in dict.fromkeys(m.module for m in callers.ways_to(edited, self.seen, modules)):
            if module.path != entry.path and not entry_points.only_defines(module):
                if doubt := self._compare_launches(Entry(module.path)):
                    return doubt
        ways = callers.ways_to(edited, self.seen, modules)  # now with what those runs built
        is_closed = all(callers.is_followed(way, self.seen) for way in ways)
        is_closed &= not any(map(callers.is_in_a_registered_definition, [*edited, *ways]))
        return None if is_closed else Doubt.UNSEEN_CODE

    def _compare_launches(self, entry: Entry) -> Doubt | None:
        """The paths from the defaults, since any option may be set tomorrow, and each launch."""
        return (
            self._compare_paths(self.scenario.at(entry))
            or _first(map(self._compare, self.trial.launched(entry)))
            or _first(self._record(each) for each in self.postponed if each not in self.comparisons)
        )

    def _compare_paths(self, first: Scenario) -> Doubt | None:
        """The first run, and one for each answer that the edit may hang on."""
        if doubt := self._compare(first):
            return doubt
        holding = {h.path for each in self.comparisons.values() for h in each.exposure.holders}
        flips = _flips_in(self.trial.original_transcript(first).run, [*self.trial.paths, *holding])
        return Doubt.UNSEEN_CODE if len(flips) >= MOST_RUNS else _first(map(self._compare, flips))

    def _compare(self, scenario: Scenario) -> Doubt | None:
        if scenario in self.comparisons or scenario in self.postponed:
            return None
        if self.steps > COMPARED_STEPS:
            return Doubt.UNSEEN_CODE
        run = self.trial.original_transcript(scenario).run
        self.steps += run.vm.steps
        if run.limits_met:
            return Doubt.UNSEEN_CODE
        if self.candidate.may_matter_to(run):
            return self._record(scenario)
        self.postponed.append(scenario)
        return None

    def _record(self, scenario: Scenario) -> Doubt | None:
        if (changes := self.changes_of(scenario)).doubt:
            return changes.doubt
        self.is_entangled |= self.candidate in changes.entangled
        self.bears_unclaimed_changes |= bool(changes.unclaimed)
        before, after = self.trial.transcripts(scenario)
        parts = *changes.own.get(self.candidate, ()), *changes.unclaimed
        found = together(parts, self.candidate.target.place in before.tape.lost_at)
        if found.promotions:
            return found.promotions[max(found.promotions)]
        edited = [node for site in self.edited for node in ast.walk(site.node)]
        if not all(after.copied.get(node, True) for node in edited):
            return Doubt.VALUES  # only a tensor has these methods
        found.reaches_callers &= not after.visits.evaluated.isdisjoint(edited)
        self.seen.add(after.visits)
        self.comparisons[scenario] = Comparison(found, after.visits.evaluated)
        return None


def _first(doubts: Iterable[Doubt | None]) -> Doubt | None:
    return next(filter(None, doubts), None)
