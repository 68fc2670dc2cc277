"""From the runs of one file to its report."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

from tapecheck.checks.evidence import Diagnosis
from tapecheck.checks.findings import Finding
from tapecheck.interpreter.limits import Poll
from tapecheck.runs.backward_status import Status, never_entered, written_backwards
from tapecheck.runs.scenarios import Scenario
from tapecheck.source.reading import Unreadable
from tapecheck.workspace.editing.keystrokes import SHORT_STEPS, CheckedFile, Keystrokes
from tapecheck.workspace.exploring import kept_runs
from tapecheck.workspace.exploring.exploration import Explorer, Outcomes
from tapecheck.workspace.exploring.kept_runs import Outcome
from tapecheck.workspace.ignores.review import IgnoreReview
from tapecheck.workspace.insight import flow
from tapecheck.workspace.report import Depth, Note, NoteKind, Report
from tapecheck.workspace.settings import BadSettings, SettingsFinder
from tapecheck.workspace.suppression import is_suppressed

FIRST_ANSWER_STEPS = 50_000  # after which it no longer waits for a run through the file's backward


class FileChecks:
    def __init__(self, explorer: Explorer, settings: SettingsFinder) -> None:
        self._explorer = explorer
        self._settings = settings
        self._ignores = IgnoreReview(settings)
        self.keystrokes = Keystrokes(explorer.programs, explorer.memory)

    def report(self, path: Path, depth: Depth, cancelled: Poll) -> Report:
        """Its own depth may be greater than the one asked for, where that costs little."""
        programs = self._explorer.programs
        if depth is Depth.GLANCE:
            module = programs.usable_module(path) if path in programs.buffers else None
            glanced = module and self.keystrokes.answer(module, self._configured, cancelled)
            return glanced or self.report(path, Depth.QUICK, cancelled)
        programs.refresh()
        if depth is Depth.FULL and programs.watches:
            self._explorer.launches.forget()
        if depth is Depth.FIRST and self.keystrokes.knows(path):
            report = self.on(self._explorer, path, Depth.QUICK, cancelled)
        else:
            report = self.on(self._explorer, path, depth, cancelled)
        if depth is Depth.FIRST and report.steps <= SHORT_STEPS:
            return self.report(path, Depth.FULL, cancelled)
        return report

    def on(self, explorer: Explorer, path: Path, depth: Depth, cancelled: Poll) -> Report:
        """For the texts of this explorer."""
        programs = explorer.programs
        try:
            settings = self._settings.for_file(path)
            if settings.excludes(path):
                return self._unchecked(path)
            explorer.launches.given(settings)
            module = programs.module(path)
        except Unreadable as error:
            return self._unchecked(path, Note(NoteKind.UNREADABLE, path, str(error)))
        except BadSettings as error:
            return self._unchecked(path, Note(NoteKind.SETTINGS, path, str(error)))
        tier = Depth.FULL if depth is Depth.FULL else Depth.QUICK
        runs: list[tuple[Scenario, Outcome]] = []
        if programs.usable_module(path) and explorer.may_touch_torch(module, settings.search_paths):
            outcomes = explorer.explore(module, settings, tier, cancelled)
            runs += _first_few(outcomes, path) if depth is Depth.FIRST else outcomes

        notes = [Note(NoteKind.SYNTAX, path, p.cause, p.span) for p in module.problems]
        found: dict[object, list[tuple[Scenario, Diagnosis]]] = {}
        backwards = [
            flow.placed(never_entered(s), None, programs) for s in written_backwards(module)
        ]
        for scenario, outcome in runs:
            notes += kept_runs.notes_of(outcome, path) if scenario.entry.path == path else []
            backwards += (flow.placed(each, scenario, programs) for each in outcome.sightings)
            for diagnosis in outcome.diagnoses:
                finding = kept_runs.render(diagnosis, scenario, programs)
                if kept_runs.concerns(finding, scenario, path):
                    found.setdefault(finding.identity, []).append((scenario, diagnosis))
        surest = (kept_runs.render(*kept_runs.surest(each), programs) for each in found.values())
        about_comments = self._ignores.findings(explorer, module, tier, cancelled)
        findings = sorted(
            filter(None, map(self._configured, chain(surest, about_comments))),
            key=lambda finding: (finding.culprit.span.path, finding.culprit.span.start),
        )
        told, seen = tuple(dict.fromkeys(notes)), tuple(flow.best_of(backwards))
        steps = sum(outcome.steps for _, outcome in runs)
        report = Report(tuple(findings), told, not module.is_refused, seen, depth, steps)
        if explorer is self._explorer and path in programs.buffers and not module.is_refused:
            made = {scenario: outcome for scenario, outcome in runs if outcome.steps}
            self.keystrokes.note_check(CheckedFile(module, report, made, settings.search_paths))
        return report

    def _unchecked(self, path: Path, *notes: Note) -> Report:
        self.keystrokes.forget(path)
        return Report(notes=notes)

    def _configured(self, finding: Finding) -> Finding | None:
        path = finding.culprit.span.path
        try:
            settings = self._settings.for_file(path)
            severity = settings.severity(finding.rule, path, finding.severity)
            severity = None if settings.excludes(path) else severity
        except BadSettings:
            severity = finding.severity
        if severity is None or is_suppressed(finding):
            return None
        return replace(finding, severity=severity)


def _first_few(outcomes: Outcomes, path: Path) -> Iterator[tuple[Scenario, Outcome]]:
    """Until they are no longer short, and one has come to a backward from this file."""
    steps, has_trained = 0, False
    for scenario, outcome in outcomes:
        yield scenario, outcome
        steps += outcome.steps
        is_here = scenario.entry.path == path or any(file == path for file, _ in outcome.reached)
        has_trained |= is_here and any(s.status is not Status.UNREACHED for s in outcome.sightings)
        if steps > (SHORT_STEPS if has_trained else FIRST_ANSWER_STEPS):
            return
