"""From findings to their verified fixes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from tapecheck.autograd.facts import Fact
from tapecheck.checks.evidence import Diagnosis
from tapecheck.checks.findings import Finding, Fix, Severity
from tapecheck.checks.fixes.verification.offering import verified
from tapecheck.checks.judging import diagnoses
from tapecheck.incremental.programs import Reader
from tapecheck.runs import running
from tapecheck.runs.running import Run
from tapecheck.runs.scenarios import Scenario
from tapecheck.source.launches.launch import Launch
from tapecheck.source.reading import Unreadable
from tapecheck.workspace import kept_runs
from tapecheck.workspace.exploration import Explorer
from tapecheck.workspace.settings import BadSettings, SettingsFinder

MOST_SUCCESSIVE_FIXES = 100
STEPS_FOR_SEVERAL_FIXES = 10_000
STEPS_FOR_ANY_FIX = 100_000


class Fixer:
    """For some findings in one state of the texts."""

    def __init__(
        self,
        explorer: Explorer,
        settings: SettingsFinder,
        findings: Sequence[Finding],
        cancelled: Callable[[], bool],
    ) -> None:
        self._explorer = explorer
        self._settings = settings
        self._cancelled = cancelled

    def best(self, finding: Finding) -> Fix | None:
        return next(self.fixes(finding), None)

    def affordable(self, finding: Finding) -> list[Fix]:
        """For a batch. Each takes several runs, so a long run gets only its best, or none."""
        steps = 0
        if isinstance(witness := finding.witness, Scenario):
            outcome = self._explorer.memory.of(witness.entry).get(witness)
            steps = outcome.steps if outcome else 0
        if steps > STEPS_FOR_ANY_FIX:
            return []
        return list(islice(self.fixes(finding), 1 if steps > STEPS_FOR_SEVERAL_FIXES else None))

    def fixes(self, finding: Finding) -> Iterator[Fix]:
        """Verified by running the edited text, best first."""
        if isinstance(finding.witness, Fix):  # it edits a comment, so there is nothing to run
            yield finding.witness
        run, fact, diagnosis = self._reproduce(finding) or (None, None, None)
        if run is not None and fact is not None and diagnosis is not None:
            for fix in verified(run, fact, diagnosis.propose(), self._starts_of, self._cancelled):
                # These hang on something that we cannot see, so acting on them is a choice.
                is_a_guess = finding.severity is Severity.INFO or run.scenario.is_known_to_fail
                yield replace(fix, safe=False) if is_a_guess else fix

    def fact_behind(self, finding: Finding) -> Fact | None:
        return (self._reproduce(finding) or (None, None, None))[1]

    def _reproduce(self, finding: Finding) -> tuple[Run, Fact | None, Diagnosis] | None:
        if not isinstance(scenario := finding.witness, Scenario):
            return None
        programs, path = self._explorer.programs, scenario.entry.path
        try:
            reader = Reader(programs, path, self._settings.for_file(path).search_paths)
            run = running.run(scenario, reader, self._cancelled)
        except (Unreadable, BadSettings):
            return None
        for fact, diagnosis in diagnoses(run):
            if kept_runs.render(diagnosis, scenario, programs).identity == finding.identity:
                return run, fact, diagnosis
        return None

    def _starts_of(self, script: Path) -> list[Launch | None]:
        try:
            return self._explorer.launches.starts_of(script, self._settings.for_file(script))
        except BadSettings:
            return [None]


def fix_all(
    explorer: Explorer,
    settings: SettingsFinder,
    findings_of: Callable[[Explorer], Sequence[Finding]],
    accepts: Callable[[Finding, Fix], bool],
    cancelled: Callable[[], bool],
) -> list[tuple[Finding, Fix]]:
    applied: list[tuple[Finding, Fix]] = []
    while len(applied) < MOST_SUCCESSIVE_FIXES:
        programs = explorer.programs
        fixer = Fixer(explorer, settings, findings := findings_of(explorer), cancelled)
        for finding in findings:
            if (best := fixer.best(finding)) and accepts(finding, best):
                break
        else:
            break
        applied.append((finding, best))
        paths = {edit.path for edit in best.edits}
        explorer = explorer.on(
            programs.trying(programs.source(p).edited(best.edits) for p in paths)
        )
    return applied
