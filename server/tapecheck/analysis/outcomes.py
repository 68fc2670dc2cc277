"""What is kept of a run between edits, and how it becomes findings."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from tapecheck.analysis import runs
from tapecheck.analysis.cues import DIFFERENTIATES, WRITES
from tapecheck.analysis.definitions import Key
from tapecheck.analysis.entries import Entry
from tapecheck.analysis.fingerprints import move
from tapecheck.analysis.judging import diagnoses
from tapecheck.analysis.programs import Programs, Question, Reader
from tapecheck.analysis.report import Note, NoteKind
from tapecheck.checks.evidence import LINE_MARK, Diagnosis, Mark
from tapecheck.checks.findings import Finding, Place
from tapecheck.interpreter.chooser import Flip
from tapecheck.interpreter.limits import Cancelled
from tapecheck.source.module import Site
from tapecheck.source.text import Span

logger = logging.getLogger("tapecheck")


class Witness(NamedTuple):
    """Names the run that shows a finding, so that it can be run again."""

    entry: Entry
    flip: Flip | None


@dataclass
class Outcome:
    answers: dict[Question, Hashable]  # it holds for as long as these do
    diagnoses: list[Diagnosis] = field(default_factory=list)
    alternatives: list[Flip] = field(default_factory=list)
    # Those worth a run when the entry point has no backward of its own: only a write can fail.
    writing_alternatives: list[Flip] = field(default_factory=list)
    reached: set[tuple[Path, Key]] = field(default_factory=set)
    notes: list[tuple[NoteKind, str]] = field(default_factory=list)
    steps: int = 0
    adds_a_finding: bool = False  # to those of the entry point's earlier runs
    causes: frozenset[Hashable] = frozenset()  # its findings, in terms that survive an edit

    @property
    def sites(self) -> list[Site]:
        return [
            site
            for d in self.diagnoses
            for site in (d.culprit.site, *(mark.site for mark in d.related), *d.mentioned)
        ]


def compute(witness: Witness, reader: Reader, cancelled: Callable[[], bool]) -> Outcome:
    outcome = Outcome(reader.answers)
    name = witness.entry.title
    try:
        run = runs.run(*witness, reader, cancelled)
        outcome.diagnoses = [replace(found, propose=tuple) for _, found in diagnoses(run)]
    except Cancelled:
        raise
    except Exception as error:
        logger.exception(
            "internal error in %s of %s, with %s", name, witness.entry.path, witness.flip
        )
        reader.ask(("text", witness.entry.path))
        outcome.notes = [(NoteKind.INTERNAL, f"internal error while checking {name}: {error!r}")]
        return outcome
    if witness.flip is None:
        outcome.alternatives, outcome.writing_alternatives = _alternatives(run)
    outcome.causes = frozenset(
        (d.rule, d.culprit.site.module.path, d.culprit.site.text) for d in outcome.diagnoses
    )
    outcome.steps, outcome.reached = run.vm.steps, run.reached
    outcome.notes = [
        (NoteKind.LIMIT, f"{name} was checked only in part: it reached the limit of {limit}")
        for limit in run.vm.cut_short
    ]
    return outcome


def _alternatives(run: runs.Run) -> tuple[list[Flip], list[Flip]]:
    """The budget may not cover all flips, so those of branches that train or write come first."""
    branches = run.vm.chooser.alternatives

    def mentioning(pattern: re.Pattern[str]) -> set[Flip]:
        found = {
            branch for branch in set().union(*branches.values()) if pattern.search(branch.text)
        }
        return {flip for flip in branches if branches[flip] & found}

    training, writing = mentioning(DIFFERENTIATES), mentioning(WRITES)
    ranked = sorted(branches, key=lambda flip: (flip not in training, flip not in writing))
    tape = run.state.tape
    if tape.passes and tape.has_recorded_write:
        return ranked, ranked
    return ranked, [flip for flip in ranked if flip in writing]


def notes_of(outcome: Outcome, path: Path) -> list[Note]:
    return [Note(kind, path, message) for kind, message in outcome.notes]


def locate(programs: Programs, site: Site) -> Span:
    return move(site, programs.module(site.module.path))


def render(diagnosis: Diagnosis, witness: Witness, programs: Programs) -> Finding:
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
    return Finding(
        diagnosis.rule,
        diagnosis.severity,
        re.sub(f"{LINE_MARK}(\\d+){LINE_MARK}", line, diagnosis.message),
        place(diagnosis.culprit),
        tuple(map(place, dict.fromkeys(marks))),
        diagnosis.advice,
        witness,
    )
