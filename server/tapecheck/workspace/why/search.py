"""Looks for a run that fails as the traceback says, from the plainest guesses to the boldest."""

from __future__ import annotations

import logging
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import combinations, islice

from tapecheck.autograd import facts
from tapecheck.autograd.facts import Failure
from tapecheck.checks.data_parallel.failures import UnusedParameters
from tapecheck.checks.evidence import Diagnosis
from tapecheck.checks.judging import story_of, supposing, suspects
from tapecheck.interpreter.limits import Cancelled
from tapecheck.interpreter.paths.chooser import Flip
from tapecheck.runs import running
from tapecheck.runs.running import Run
from tapecheck.runs.scenarios import Leeway, Scenario
from tapecheck.workspace.why import changes, steering
from tapecheck.workspace.why.agreement import Agreement, Place, agreement
from tapecheck.workspace.why.clues import Symptom
from tapecheck.workspace.why.last_frames import BLAMING_THE_LAST_FRAME
from tapecheck.workspace.why.starts import Starts
from tapecheck.workspace.why.steering import Progress

logger = logging.getLogger("tapecheck")

STAGE_STEPS = 1_000_000
LEAST_STEPS_A_RUN = 2_000  # what starting one costs
MOST_LEADS = 3
MOST_WAYS_ON = 12  # that are tried at one obstacle
MOST_PAIRED_FLIPS = 12


@dataclass
class Candidate:
    scenario: Scenario
    diagnosis: Diagnosis
    agreement: Agreement
    doubts: int  # the guesses that it needs
    is_far_fetched: bool  # so the search goes on for a better one

    @property
    def is_convincing(self) -> bool:
        place, _, confirming, refuting = self.agreement
        return place is Place.THERE and not refuting and (confirming > 0 or not self.is_far_fetched)

    @property
    def likelihood(self) -> int:
        place, shares_the_callers, confirming, refuting = self.agreement
        return (
            3 * place
            + shares_the_callers
            + 2 * confirming
            - 4 * refuting
            - self.doubts
            - 3 * self.is_far_fetched
        )


@dataclass
class Lead:
    """A run that was steered as far along the traceback as it would go."""

    run: Run
    progress: Progress
    # For each of its flips that was tried, the flips that only that one brings up.
    nested: dict[Flip, list[Flip]] = field(default_factory=dict)


class Search:
    def __init__(self, symptom: Symptom, starts: Starts, cancelled: Callable[[], bool]) -> None:
        self.symptom = symptom
        self.trail = starts.trail
        self.candidates: dict[Hashable, Candidate] = {}  # the likeliest for each culprit
        self.leads: list[Lead] = []  # the furthest first
        self.runs_made = 0
        self.is_cut_short = False
        self._starts = starts
        self._cancelled = cancelled
        self._tried: set[Scenario] = set()
        self._diagnosed: set[object] = set()
        self._steps_left = 0

    def make(self) -> None:
        self._along_the_frames()
        for stage in (self._with_one_change, self._assuming_saves, self._in_models_on_their_own):
            self._steps_left = STAGE_STEPS
            stage()
        for stage in (
            self._on_other_platforms,
            self._with_a_late_turn,
            self._with_two_changes,
            self._with_an_arm_forced,
        ):
            if self._needs_no_bolder_guess:
                return
            self._steps_left = STAGE_STEPS // 2
            stage()

    @property
    def is_convinced(self) -> bool:
        """DDP's indices refute nothing, but they are a reason to look for what they confirm."""
        return any(
            each.is_convincing and (each.agreement.confirming or not self.symptom.parameter_indices)
            for each in self.candidates.values()
        )

    @property
    def _needs_no_bolder_guess(self) -> bool:
        """It would hardly beat what is known, or the last frame already is an answer."""
        found = self.candidates.values()
        return self.symptom.rules[0] in BLAMING_THE_LAST_FRAME or any(
            each.agreement.place is Place.THERE and not each.is_far_fetched for each in found
        )

    def _along_the_frames(self) -> None:
        for group in self._starts.along_the_trail():
            self._steps_left = STAGE_STEPS
            found = [Lead(run, steering.progress_of(run, self.trail)) for run in self._runs(group)]
            furthest = sorted(found, key=lambda lead: lead.progress.depth, reverse=True)
            self.leads += map(self._steered, furthest[:MOST_LEADS])
            self.leads.sort(key=_promise, reverse=True)
            # A function on its own is cheap, and is spared a wrong guess of its callers.
            alone = [lead for lead in self.leads[MOST_LEADS:] if lead.run.entry.name]
            kept = self.leads[:MOST_LEADS]
            self.leads = kept if any(lead.run.entry.name for lead in kept) else kept + alone[:1]

    def _steered(self, lead: Lead) -> Lead:
        while not lead.progress.is_complete:
            ways = steering.ways_on(lead.run, lead.progress, self.trail)[:MOST_WAYS_ON]
            tried = (Lead(run, steering.progress_of(run, self.trail)) for run in self._runs(ways))
            further = next(
                (each for each in tried if each.progress.depth > lead.progress.depth), None
            )
            if further is None:
                break
            lead = further
        return lead

    def _with_one_change(self) -> None:
        for lead in self._each_lead():
            start, flips = lead.run.scenario, changes.flips_for(lead.run, self.symptom, self.trail)
            for run in self._runs(steering.changing(start, flips)):
                [flip] = run.scenario.flips - start.flips
                if steering.progress_of(run, self.trail).depth >= lead.progress.depth:
                    later = changes.flips_for(run, self.symptom, self.trail)
                    lead.nested[flip] = [each for each in later if each not in flips]

    def _in_models_on_their_own(self) -> None:
        for run in self._runs(self._starts.of_models([lead.run for lead in self.leads])):
            flips = changes.flips_for(run, self.symptom, self.trail)[:MOST_PAIRED_FLIPS]
            self._try(steering.changing(run.scenario, flips))

    def _assuming_saves(self) -> None:
        """Where only this gives the backward a graph, the later stages go on from it."""
        for lead in self.leads:
            for run in self._runs([lead.run.scenario._replace(leeway=Leeway.UNSEEN_SAVES)]):
                if _sees_weights(run) and not _sees_weights(lead.run):
                    lead.run = run

    def _on_other_platforms(self) -> None:
        self._try(each for lead in self.leads[:1] for each in changes.other_platforms(lead.run))

    def _with_a_late_turn(self) -> None:
        for lead in self._each_lead():
            self._try(changes.late_turns(lead.run, self.symptom))

    def _with_two_changes(self) -> None:
        for lead in self._each_lead():
            pairs = [(flip, each) for flip, later in lead.nested.items() for each in later[:3]]
            pairs += combinations(islice(lead.nested, MOST_PAIRED_FLIPS), 2)
            for first, second in pairs:
                for changed in steering.changing(lead.run.scenario, [first]):
                    self._try(steering.changing(changed, [second]))

    def _with_an_arm_forced(self) -> None:
        for lead in self._each_lead():
            self._try(changes.forced_arms(lead.run, self.symptom, self.trail))

    def _each_lead(self) -> Iterator[Lead]:
        """Each gets half of the steps that are left, and the last all."""
        for lead in self.leads:
            kept = 0 if lead is self.leads[-1] else self._steps_left // 2
            self._steps_left -= kept
            yield lead
            self._steps_left += kept

    def _try(self, scenarios: Iterable[Scenario]) -> None:
        for _ in self._runs(scenarios):
            pass

    def _runs(self, scenarios: Iterable[Scenario]) -> Iterator[Run]:
        """Makes and judges each, until one convinces or the stage has no steps left."""
        for scenario in () if self.is_convinced else scenarios:
            if self._steps_left <= 0:
                self.is_cut_short = True
                return
            if scenario not in self._tried and (run := self._judged(scenario)) is not None:
                yield run
            if self.is_convinced:
                return

    def _judged(self, scenario: Scenario) -> Run | None:
        if self._cancelled():
            raise Cancelled
        self._tried.add(scenario)
        self._steps_left -= LEAST_STEPS_A_RUN
        self.runs_made += 1
        try:
            run = running.run(scenario, self._starts.reader(scenario), self._cancelled)
            self._steps_left -= run.vm.steps
            for fact in suspects(run):
                self._consider(fact, run)
        except Cancelled:
            raise
        except Exception:
            logger.exception(
                "internal error in %s of %s", scenario.entry.title, scenario.entry.path
            )
            return None
        return None if run.state.rejection else run

    def _consider(self, fact: Failure, run: Run) -> None:
        found = agreement(fact, self.symptom, self.trail)
        if found is None:
            return
        doubts = _doubts(fact, run.scenario)
        question = story_of(fact), found, doubts
        if question in self._diagnosed:
            return
        self._diagnosed.add(question)
        self._steps_left -= run.vm.steps  # for the replay
        if (diagnosis := supposing(fact, run)) is not None:
            candidate = Candidate(run.scenario, diagnosis, found, doubts, _is_far_fetched(fact))
            known = self.candidates.get(diagnosis.culprit.site)
            if known is None or known.likelihood < candidate.likelihood:
                self.candidates[diagnosis.culprit.site] = candidate


def _promise(lead: Lead) -> tuple[object, ...]:
    """Of those that came as far, a script has seen more than a function on its own."""
    return lead.progress.depth[:2], not lead.run.entry.name, lead.progress.depth


def _sees_weights(run: Run) -> bool:
    return any(backward.reached for backward in run.state.tape.passes)


def _doubts(fact: Failure, scenario: Scenario) -> int:
    return bool(scenario.flips) + bool(scenario.turns) + fact.masked


def _is_far_fetched(fact: Failure) -> bool:
    """A gap alone may have made it."""
    if isinstance(fact, facts.NoGraph):
        return fact.cut is None
    if isinstance(fact, facts.ModifiedSave):
        return fact.save.doubtful
    return isinstance(fact, UnusedParameters) and fact.is_suspected
