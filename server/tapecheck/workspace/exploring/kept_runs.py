"""What is kept of a run between edits, and how it becomes findings."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from pathlib import Path

from tapecheck.checks.catalogue import rule_for
from tapecheck.checks.evidence import LINE_MARK, Diagnosis, Mark
from tapecheck.checks.findings import Finding, Place, Severity
from tapecheck.checks.hindsight.whole_run_facts import facts_of
from tapecheck.checks.judging import cause, diagnoses
from tapecheck.checks.learning.weights import trained_in
from tapecheck.incremental.fingerprints import move
from tapecheck.incremental.programs import Programs, Question, Reader
from tapecheck.interpreter.limits import Cancelled
from tapecheck.runs import running
from tapecheck.runs.alternatives import (
    Alternatives,
    Sweep,
    Test,
    alternatives_of,
    arms_taken,
    sweep_of,
)
from tapecheck.runs.backward_status import Sighting, sightings
from tapecheck.runs.horizons import Horizon
from tapecheck.runs.running import Run
from tapecheck.runs.scenarios import Entry, Scenario
from tapecheck.source.definitions import Key
from tapecheck.source.module import Site
from tapecheck.source.text import Span
from tapecheck.workspace.exploring import launch_wording
from tapecheck.workspace.report import Note, NoteKind

logger = logging.getLogger("tapecheck")


@dataclass
class Outcome:
    answers: dict[Question, Hashable]  # it holds for as long as these do
    diagnoses: list[Diagnosis] = field(default_factory=list)
    alternatives: Alternatives = field(default_factory=Alternatives)  # of a first run
    sightings: list[Sighting] = field(default_factory=list)
    sweep: Sweep = field(default_factory=Sweep)
    reached: set[tuple[Path, Key]] = field(default_factory=set)
    arms: dict[Test, set[bool]] = field(default_factory=dict)  # taken; kept where edits can come
    notes: list[tuple[NoteKind, str]] = field(default_factory=list)
    trained: frozenset[int] = frozenset()  # the weights that an optimizer holds and a loss reaches
    untold: frozenset[str] = frozenset()  # the rules with a fact that a finding may have hidden
    stopped_short: bool = False  # it ended early, before any backward
    horizon: Horizon | None = None  # at which it ended
    steps: int = 0
    rejection: str = ""  # why the program's parser refused the launch
    has_a_configuration: bool = False
    lacks_a_configuration: bool = False  # whose path it could not see
    adds_a_finding: bool = False  # to those of the entry point's earlier runs

    @property
    def sites(self) -> list[Site]:
        return [
            site
            for d in self.diagnoses
            for site in (d.culprit.site, *(mark.site for mark in d.related), *d.mentioned)
        ] + [site for sighting in self.sightings for site in sighting.sites]


def compute(
    scenario: Scenario,
    reader: Reader,
    cancelled: Callable[[], bool],
    horizon: Horizon | None = None,
) -> Outcome:
    """A run that ends at a horizon never yields a finding: if it shows one, it is made whole."""
    outcome, entry = Outcome(reader.answers), scenario.entry
    try:
        _fill(
            outcome,
            run := running.run(scenario, reader, cancelled, horizon and horizon.is_reached_by),
        )
        if run.saw_enough and outcome.diagnoses:
            return compute(scenario, reader, cancelled)
        if run.saw_enough:
            outcome.horizon = horizon
            outcome.sightings = [s for s in outcome.sightings if run.ended_at not in s.gaps]
    except Cancelled:
        raise
    except Exception as error:
        flips = sorted(scenario.flips, key=repr)
        logger.exception("internal error in %s of %s, with %s", entry.title, entry.path, flips)
        reader.ask(("text", entry.path))
        message = f"internal error while checking {entry.title}: {error!r}"
        outcome.notes = [(NoteKind.INTERNAL, message)]
    return outcome


def _fill(outcome: Outcome, run: Run) -> None:
    outcome.trained = trained_in(run)
    if run.scenario.is_sweep:
        outcome.sweep, outcome.steps = sweep_of(run), run.vm.steps
        return
    told = list(diagnoses(run))
    outcome.diagnoses = [replace(found, propose=tuple) for _, found in told]
    outcome.stopped_short = not (run.is_complete or run.saw_enough or run.state.backward_calls)
    outcome.rejection = run.state.rejection
    outcome.sightings = sightings(run)
    outcome.steps, outcome.reached = run.vm.steps, run.reached
    outcome.arms = arms_taken(run) if run.reader.programs.sees_edits else {}
    partly = f"{run.entry.title} was checked only in part: it reached the limit of"
    outcome.notes = [(NoteKind.LIMIT, f"{partly} {limit}") for limit in run.limits_met]
    files, without = run.state.configurations, f"{run.entry.title} was checked without"
    outcome.notes += [(NoteKind.LIMIT, f"{without} {gap.subject}") for gap in files.refusals]
    outcome.has_a_configuration = bool(files.read)
    outcome.lacks_a_configuration = files.lacks_a_path
    if not run.scenario.flips:
        outcome.alternatives = alternatives_of(run)
    if causes := {cause(fact) for fact, _ in told if fact}:
        outcome.untold = frozenset(
            rule_for(f).name for f in facts_of(run) if cause(f) not in causes
        )


def notes_of(outcome: Outcome, path: Path) -> list[Note]:
    return [Note(kind, path, message) for kind, message in outcome.notes]


def locate(programs: Programs, site: Site) -> Span:
    return move(site, programs.module(site.module.path))


def render(diagnosis: Diagnosis, scenario: Scenario, programs: Programs) -> Finding:
    culprit = locate(programs, diagnosis.culprit.site)

    def line(match: re.Match[str]) -> str:
        span = locate(programs, diagnosis.mentioned[int(match[1])])
        position, home = span.position, culprit.position
        cell = (
            ""
            if position.cell is None or (position.cell == home.cell and span.path == culprit.path)
            else f" of cell {position.cell}"
        )
        file = "" if span.path == culprit.path else f" of {span.path.name}"
        return f"line {position.line}{cell}{file}"

    def place(mark: Mark) -> Place:
        return Place(locate(programs, mark.site), mark.label, mark.raises)

    marks = [m for m in diagnosis.related if m.site != diagnosis.culprit.site or m.raises]
    if diagnosis.culprit.raises:
        marks.append(diagnosis.culprit)
    message = re.sub(f"{LINE_MARK}(\\d+){LINE_MARK}", line, diagnosis.message)
    assumptions = tuple(premise.text for premise in diagnosis.premises)
    message = f"{message} (if {' and '.join(assumptions)})" if assumptions else message
    starting = None if scenario.entry.name else scenario.launch  # it does not call that function
    launch = launch_wording.words_for(starting, programs)
    origins = (*launch_wording.places_of(starting, programs), *diagnosis.settings)
    return Finding(
        diagnosis.rule,
        Severity.WARNING if assumptions else diagnosis.severity,
        f"{message} ({launch})" if launch else message,
        place(diagnosis.culprit),
        (*origins, *map(place, dict.fromkeys(marks))),
        diagnosis.advice,
        scenario,
        (*assumptions, launch) if launch else assumptions,
    )


def concerns(finding: Finding, scenario: Scenario, path: Path) -> bool:
    """Whether it has a place in this file, or shows when this script runs."""
    places = (finding.culprit, *finding.related)
    return scenario.entry == Entry(path) or any(place.span.path == path for place in places)


def surest(shown: list[tuple[Scenario, Diagnosis]]) -> tuple[Diagnosis, Scenario]:
    """Of the runs that show one finding. A condition is no premise if both answers lead to it."""
    flipped = {(scenario.first, flip.subject) for scenario, _ in shown for flip in scenario.flips}

    def without_idle_conditions(scenario: Scenario, diagnosis: Diagnosis) -> Diagnosis:
        needed = [p for p in diagnosis.premises if (scenario.first, p.condition) not in flipped]
        return diagnosis if scenario.flips else replace(diagnosis, premises=needed)

    candidates = ((without_idle_conditions(*pair), pair[0]) for pair in shown)
    return min(candidates, key=lambda pair: (_doubt(pair[0]), pair[1].launch is not None))


def adds_to(told: list[Diagnosis], scenario: Scenario, outcome: Outcome) -> bool:
    """Whether this further run shows a new finding, or changes what `surest` makes of one."""
    flipped = {flip.subject for flip in scenario.flips}
    for diagnosis in outcome.diagnoses:
        earlier = [each for each in told if cause_of(each) == cause_of(diagnosis)]
        if all(_doubt(diagnosis) < _doubt(each) for each in earlier):
            return True
        if any(premise.condition in flipped for premise in earlier[0].premises):
            return True
    return False


def cause_of(diagnosis: Diagnosis) -> Hashable:
    """In terms that survive an edit."""
    return diagnosis.rule, diagnosis.culprit.site.module.path, diagnosis.culprit.site.text


def _doubt(diagnosis: Diagnosis) -> tuple[bool, int]:
    return diagnosis.severity is Severity.INFO, len(diagnosis.premises)
