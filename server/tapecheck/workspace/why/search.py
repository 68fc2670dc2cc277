"""Looks for a run that fails as the traceback says, from the plainest guesses to the boldest."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import combinations, islice

from tapecheck.interpreter.paths.chooser import Flip
from tapecheck.runs.limits import MOST_RUNS
from tapecheck.runs.running import Run
from tapecheck.runs.scenarios import Leeway
from tapecheck.workspace.why import changes, steering
from tapecheck.workspace.why.attempts import Attempts
from tapecheck.workspace.why.candidates import Candidates
from tapecheck.workspace.why.clues import Symptom
from tapecheck.workspace.why.last_frames import BLAMING_THE_LAST_FRAME
from tapecheck.workspace.why.starts import Starts
from tapecheck.workspace.why.steering import Progress

STAGE_STEPS = 1_000_000
MOST_LEADS = 3
MOST_WAYS_ON = 12  # that are tried at one obstacle
MOST_PAIRED_FLIPS = 12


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
        self.candidates = Candidates(symptom, self.trail)
        self.attempts = Attempts(self.candidates, starts.reader, cancelled)
        self.leads: list[Lead] = []  # the furthest first
        self._starts = starts

    def make(self) -> None:
        self._along_the_frames()
        plain = (self._with_one_change, self._assuming_saves, self._in_models_on_their_own)
        for stage in plain:
            self.attempts.steps_left = STAGE_STEPS
            stage()
        bold = (self._on_other_platforms, self._turning_late, self._with_two_changes, self._forcing)
        for stage in () if self.symptom.rules[0] in BLAMING_THE_LAST_FRAME else bold:
            if not self.candidates.would_beat_a_bold_guess:
                self.attempts.steps_left = STAGE_STEPS // 2
                stage()

    def _along_the_frames(self) -> None:
        """The outermost entry point gets a stage's steps, and the others share as many."""
        groups = list(self._starts.along_the_trail())
        for group in groups:
            self.attempts.steps_left = STAGE_STEPS // (1 if group is groups[0] else len(groups) - 1)
            found = map(self._lead, self.attempts.runs(group))
            furthest = sorted(found, key=lambda lead: lead.progress.depth, reverse=True)
            self.leads = _most_promising([*self.leads, *map(self._steered, furthest[:MOST_LEADS])])
            self.candidates.callers_were_followed = any(
                lead.progress.is_complete and not lead.run.entry.name for lead in self.leads
            )

    def _lead(self, run: Run) -> Lead:
        return Lead(run, steering.progress_of(run, self.trail))

    def _steered(self, lead: Lead) -> Lead:
        while not lead.progress.is_complete:
            ways = steering.ways_on(lead.run, lead.progress, self.trail)[:MOST_WAYS_ON]
            for other in map(self._lead, self.attempts.runs(ways)):
                if other.progress.depth > lead.progress.depth:
                    lead = other
                    break
            else:
                break
        return lead

    def _flips_for(self, run: Run) -> list[Flip]:
        return changes.flips_for(run, self.symptom, self.trail)

    def _with_one_change(self) -> None:
        for lead in self._each_lead():
            start, flips = lead.run.scenario, self._flips_for(lead.run)
            for run in self.attempts.runs(steering.changing(start, flips), are_rivals=True):
                [flip] = run.scenario.flips - start.flips
                if self._lead(run).progress.depth >= lead.progress.depth:
                    lead.nested[flip] = [each for each in self._flips_for(run) if each not in flips]

    def _assuming_saves(self) -> None:
        """Where only this gives the backward a graph, the later stages go on from it."""
        assuming = []
        for lead in self.leads:
            for run in self.attempts.runs([lead.run.scenario._replace(leeway=Leeway.UNSEEN_SAVES)]):
                if any(backward.guesses for backward in run.state.tape.passes):
                    assuming.append(steering.changing(run.scenario, list(lead.nested)))
                if _sees_weights(run) and not _sees_weights(lead.run):
                    lead.run = run
        for changed in assuming:
            self.attempts.make(changed[:MOST_PAIRED_FLIPS])

    def _in_models_on_their_own(self) -> None:
        """Then with their branches changed, the smallest first: a block fails as it would within
        a network, at a fraction of the cost."""
        firsts = self.attempts.runs(self._starts.of_models([lead.run for lead in self.leads]))
        found = [(run.vm.steps, run.scenario, self._flips_for(run)) for run in firsts]
        self.attempts.steps_left = max(self.attempts.steps_left, STAGE_STEPS // 2)
        for _, start, flips in sorted(found, key=lambda each: each[0]):
            self.attempts.make(steering.changing(start, flips[:MOST_RUNS]))

    def _on_other_platforms(self) -> None:
        for lead in self.leads[:1]:
            self.attempts.make(changes.other_platforms(lead.run))

    def _turning_late(self) -> None:
        for lead in self._each_lead():
            self.attempts.make(changes.late_turns(lead.run, self.symptom))

    def _with_two_changes(self) -> None:
        for lead in self._each_lead():
            pairs = [(flip, each) for flip, later in lead.nested.items() for each in later]
            pairs += combinations(islice(lead.nested, MOST_PAIRED_FLIPS), 2)
            for first, second in pairs:
                for changed in steering.changing(lead.run.scenario, [first]):
                    self.attempts.make(steering.changing(changed, [second]))

    def _forcing(self) -> None:
        for lead in self._each_lead():
            self.attempts.make(changes.forced_arms(lead.run, self.symptom, self.trail))

    def _each_lead(self) -> Iterator[Lead]:
        """Each gets half of the steps that are left, and the last all."""
        for lead in () if self.candidates.end_the_search else self.leads:
            kept = 0 if lead is self.leads[-1] else self.attempts.steps_left // 2
            self.attempts.steps_left -= kept
            yield lead
            self.attempts.steps_left += kept


def _most_promising(leads: list[Lead]) -> list[Lead]:
    """Of those that came as far, a script has seen more. But a function on its own is cheap, and
    is spared a wrong guess about its callers, so one is always kept."""

    def promise(lead: Lead) -> tuple[object, ...]:
        return lead.progress.depth[:2], not lead.run.entry.name, lead.progress.depth

    ranked = sorted(leads, key=promise, reverse=True)
    alone = next((lead for lead in ranked if lead.run.entry.name), None)
    return [lead for rank, lead in enumerate(ranked) if rank < MOST_LEADS or lead is alone]


def _sees_weights(run: Run) -> bool:
    return any(backward.reached for backward in run.state.tape.passes)
