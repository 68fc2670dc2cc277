"""Compares one run of a trial with the original's, and says whose doing each change is."""

from __future__ import annotations

from dataclasses import dataclass, field

from tapecheck.checks.fixes.verification.candidates import Candidate
from tapecheck.checks.fixes.verification.equivalence import Doubt, difference, paired_readings
from tapecheck.checks.fixes.verification.exposure import Exposure, exposures
from tapecheck.checks.fixes.verification.transcript import Transcript
from tapecheck.checks.fixes.verification.trials import Entangled, Trial
from tapecheck.checks.fixes.verification.value_numbering import Memory
from tapecheck.runs.scenarios import Scenario


@dataclass
class Changes:
    doubt: Doubt | None = None
    own: dict[Candidate, list[Exposure]] = field(default_factory=dict)
    # What any of several fixes may have caused, such as a lost graph far from them all.
    unclaimed: list[Exposure] = field(default_factory=list)
    entangled: set[Candidate] = field(default_factory=set)  # two of these act on one memory


def changes_in(trial: Trial, scenario: Scenario) -> Changes:
    """Raises `Entangled` if a joint trial changes something that matters, and we cannot say why."""
    before, after = trial.transcripts(scenario)
    if doubt := _doubt(before, after):
        if trial.is_joint:
            raise Entangled
        return Changes(doubt)
    if not trial.is_joint:
        return Changes(own={trial.candidates[0]: list(exposures(before, after).values())})
    changes, touching = Changes(), _touching(trial, before, after)
    for memory, exposure in exposures(before, after).items():
        owners = touching.get(memory, set())
        if len(owners) > 1:
            changes.entangled |= owners
        elif owners:
            changes.own.setdefault(next(iter(owners)), []).append(exposure)
        elif exposure.is_copied or exposure.diverted:
            raise Entangled
        else:
            changes.unclaimed.append(exposure)
    return changes


def _doubt(before: Transcript, after: Transcript) -> Doubt | None:
    if before.run.limits_met or after.run.limits_met:
        return Doubt.UNSEEN_CODE
    if after.run.python_errors > before.run.python_errors:
        return Doubt.VALUES
    if {type(fact) for fact in after.tape.facts} - {type(fact) for fact in before.tape.facts}:
        return Doubt.GRADIENTS
    return difference(before, after)


def _touching(
    trial: Trial, before: Transcript, after: Transcript
) -> dict[Memory | None, set[Candidate]]:
    """For each memory of the original, the fixes whose new expressions gave it, or a copy."""
    given: dict[Memory, set[Candidate]] = {}
    for node, subjects in after.watched.items():
        for reading in after.tape.read(list(subjects)):
            given.setdefault(reading.memories[0], set()).update(trial.rewritten[node])
    found: dict[Memory | None, set[Candidate]] = {}
    for was, now in paired_readings(before, after):
        if owners := given.get(now.memories[0]):
            found.setdefault(was.memories[0], set()).update(owners)
    return found
