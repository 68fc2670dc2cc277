"""From the clues of a traceback to at most three findings."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice

from tapecheck.checks.findings import Finding
from tapecheck.checks.judging import diagnoses
from tapecheck.incremental.programs import Programs
from tapecheck.runs import running
from tapecheck.runs.scenarios import Leeway
from tapecheck.workspace.exploring import kept_runs
from tapecheck.workspace.exploring.launches import LaunchFinder
from tapecheck.workspace.settings import Settings
from tapecheck.workspace.why import suspect_syntax
from tapecheck.workspace.why.candidates import Candidate
from tapecheck.workspace.why.clues import Clues
from tapecheck.workspace.why.dead_ends import gaps_of, remarks_on
from tapecheck.workspace.why.explanation import Explanation, Remark
from tapecheck.workspace.why.last_frames import at_the_last_frame
from tapecheck.workspace.why.search import Search
from tapecheck.workspace.why.starts import Starts
from tapecheck.workspace.why.trail import Trail

MOST_ANSWERS = 3
NO_GRADIENT = "no gradient was seen to be `None` there, so the error may not be autograd's"
REFUTED = "the message's details do not fit this answer, so it may be a second mistake"
UNCONFIRMED = "no run failed just as the traceback says, so take this as a guess"


def answer(
    clues: Clues,
    programs: Programs,
    launches: LaunchFinder,
    settings: Settings,
    cancelled: Callable[[], bool],
) -> Explanation:
    trail = Trail(clues, programs)
    if not trail.waypoints:
        return Explanation(remarks=(Remark("no statement lies on the traceback's lines"),))
    starts = Starts(trail, clues.symptom, programs, launches, settings)
    search = Search(clues.symptom, starts, cancelled)
    search.make()
    ranked = search.candidates.ranked()[:MOST_ANSWERS]
    answers = tuple(_finding(each, starts, cancelled) for each in ranked)
    if ranked and ranked[0].is_convincing:
        return Explanation(answers, clues.remarks)
    guesses = () if clues.is_edited else (*islice(_by_syntax_alone(search, starts), MOST_ANSWERS),)
    if guesses or answers:
        gist = REFUTED if not guesses and ranked[0].agreement.refuting else UNCONFIRMED
        return Explanation(guesses or answers, (Remark(gist), *gaps_of(search), *clues.remarks))
    if not clues.symptom.is_certain:
        return Explanation(remarks=(Remark(NO_GRADIENT),))
    return Explanation(remarks=(*remarks_on(search), *clues.remarks))


def _by_syntax_alone(search: Search, starts: Starts) -> Iterator[Finding]:
    symptom, trail, runs = search.symptom, search.trail, [lead.run for lead in search.leads]
    rule = symptom.rules[0]
    if symptom.is_in_a_checkpoint and rule in suspect_syntax.EFFECTS_OF_REENTRY:
        modules = starts.modules(runs, mentioning="checkpoint")
        yield from suspect_syntax.reentrant_checkpoints(rule, modules, trail)
    elif rule == "no-graph":
        yield from suspect_syntax.modes_around(trail)
    elif rule == "ddp-unused-parameter" and symptom.parameters:
        for name in suspect_syntax.attributes_in(parameter := symptom.parameters[0]):
            modules = starts.modules(runs, mentioning=name)
            places = list(suspect_syntax.building(name, parameter, modules, trail))
            if 0 < len(places) <= MOST_ANSWERS:  # a name that many classes use tells nothing
                yield from places
                break
    arrived = (lead.run for lead in search.leads if lead.progress.is_complete)
    yield from filter(None, [at_the_last_frame(rule, trail.last, arrived)])


def _finding(candidate: Candidate, starts: Starts, cancelled: Callable[[], bool]) -> Finding:
    """As `check` tells it, if that needs no leeway. Only then may a fix be safe."""
    scenario, diagnosis = candidate.scenario, candidate.diagnosis
    plain = scenario._replace(leeway=Leeway.NONE)
    if candidate.is_convincing and not (plain.is_sweep or plain.turns):
        for _, told in diagnoses(running.run(plain, starts.reader(plain), cancelled)):
            if (told.rule, told.culprit.site) == (diagnosis.rule, diagnosis.culprit.site):
                scenario, diagnosis = plain, told
                break
    open_questions = [
        premise
        for premise in diagnosis.premises
        if not (premise.condition and starts.trail.settles(premise.condition))
    ]
    return kept_runs.render(replace(diagnosis, premises=open_questions), scenario, starts.programs)
