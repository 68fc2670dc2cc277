"""The failures that may be the one in a traceback, and which is likeliest."""

from __future__ import annotations

from dataclasses import dataclass

from tapecheck.autograd import facts
from tapecheck.autograd.facts import Failure
from tapecheck.checks.data_parallel.failures import UnusedParameters
from tapecheck.checks.evidence import Diagnosis
from tapecheck.checks.judging import story_of, supposing
from tapecheck.runs.running import Run
from tapecheck.runs.scenarios import Scenario
from tapecheck.source.module import Site
from tapecheck.workspace.why.agreement import Agreement, agreement
from tapecheck.workspace.why.clues import Symptom
from tapecheck.workspace.why.trail import Trail


@dataclass
class Candidate:
    scenario: Scenario
    diagnosis: Diagnosis
    agreement: Agreement
    doubts: int  # the changes that it needs, and whether another failure would come first
    is_far_fetched: bool  # a gap or a forced branch alone may have made it

    @property
    def is_convincing(self) -> bool:
        is_there, _, confirming, refuting = self.agreement
        return is_there and not refuting and (confirming > 0 or not self.is_far_fetched)

    @property
    def likelihood(self) -> int:
        """One detail against it outweighs the right place, and two for it outweigh a wrong one."""
        is_there, shares_the_callers, confirming, refuting = self.agreement
        merit = 3 * is_there + shares_the_callers + 2 * confirming
        return merit - 4 * refuting - 3 * self.is_far_fetched - self.doubts


class Candidates:
    def __init__(self, symptom: Symptom, trail: Trail) -> None:
        self.callers_were_followed = False  # by a run of a script, through all the frames
        self._symptom = symptom
        self._trail = trail
        self._by_culprit: dict[Site, Candidate] = {}
        self._diagnosed: set[object] = set()

    def consider(self, fact: Failure, run: Run) -> bool:
        """Whether it had to be diagnosed, which may replay the run."""
        if (found := agreement(fact, self._symptom, self._trail)) is None:
            return False
        doubts = bool(run.scenario.flips) + bool(run.scenario.turns) + fact.masked
        if (question := (story_of(fact), found, doubts)) in self._diagnosed:
            return False
        self._diagnosed.add(question)
        if (diagnosis := supposing(fact, run)) is not None:
            is_far_fetched = self._may_be_impossible(run.scenario) or _may_come_of_a_gap(fact)
            candidate = Candidate(run.scenario, diagnosis, found, doubts, is_far_fetched)
            known = self._by_culprit.get(diagnosis.culprit.site)
            if known is None or known.likelihood < candidate.likelihood:
                self._by_culprit[diagnosis.culprit.site] = candidate
        return True

    def _may_be_impossible(self, scenario: Scenario) -> bool:
        """It forces a branch off the trail, or gives a function what its caller was not seen to."""
        if any(not (turn.is_late or self._trail.settles(turn.test)) for turn in scenario.turns):
            return True
        return self.callers_were_followed and bool(scenario.entry.name and scenario.flips)

    @property
    def end_the_search(self) -> bool:
        """DDP's indices refute nothing, but they are a reason to look for what they confirm."""
        wants_more = bool(self._symptom.parameter_indices)
        return any(
            each.is_convincing and (each.agreement.confirming or not wants_more)
            for each in self._by_culprit.values()
        )

    @property
    def would_beat_a_bold_guess(self) -> bool:
        found = self._by_culprit.values()
        return any(each.agreement.is_there and not each.is_far_fetched for each in found)

    def ranked(self) -> list[Candidate]:
        """The likeliest first, without those that are in another class than that one."""
        found = sorted(self._by_culprit.values(), key=lambda each: -each.likelihood)
        return [
            each
            for each in found
            if each.is_convincing or not found[0].is_convincing
            if each.agreement.refuting <= found[0].agreement.refuting
        ]


def _may_come_of_a_gap(fact: Failure) -> bool:
    if isinstance(fact, facts.NoGraph):
        return fact.cut is None
    if isinstance(fact, facts.ModifiedSave):
        return fact.save.doubtful
    return isinstance(fact, UnusedParameters) and fact.is_suspected
