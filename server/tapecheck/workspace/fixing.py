"""From findings to their verified fixes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from tapecheck.autograd.facts import Fact
from tapecheck.checks.evidence import Diagnosis, Proposal
from tapecheck.checks.findings import Finding, Fix, Severity
from tapecheck.checks.fixes.verification.candidates import Target
from tapecheck.checks.fixes.verification.editions import Edition
from tapecheck.checks.fixes.verification.offering import Offer, Verifier
from tapecheck.checks.fixes.verification.trials import Project
from tapecheck.checks.judging import diagnoses
from tapecheck.incremental.programs import Reader
from tapecheck.runs.scenarios import Scenario
from tapecheck.source.launches.launch import Launch
from tapecheck.source.reading import Unreadable
from tapecheck.workspace.exploring import kept_runs
from tapecheck.workspace.exploring.exploration import Explorer
from tapecheck.workspace.settings import BadSettings, SettingsFinder

STEPS_FOR_SEVERAL_FIXES = 10_000
STEPS_FOR_ANY_FIX = 100_000
OF_COMMENTS = object()  # the group of the fixes that edit no code


class Fixer:
    """For some findings in one state of the texts. They share runs, parses and trials."""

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
        # The identities of the findings that have not been asked for yet, by their witnesses.
        self._waiting: dict[Scenario, set[object]] = {}
        for finding in findings:
            if isinstance(finding.witness, Scenario):
                self._waiting.setdefault(finding.witness, set()).add(finding.identity)
        self._verifiers: dict[tuple[Path, ...], Verifier] = {}  # by their search paths
        self._targets: dict[Scenario, dict[object, Target]] = {}  # by the findings' identities
        self._steps: dict[Scenario, int] = {}

    def best(self, finding: Finding) -> Fix | None:
        return next(self.fixes(finding), None)

    def affordable(self, finding: Finding) -> list[Fix]:
        """For a batch. Each takes several runs, so a long run gets only its best, or none."""
        steps = self._known_steps(finding.witness) if isinstance(finding.witness, Scenario) else 0
        is_urgent = finding.severity is not Severity.INFO
        if steps > (STEPS_FOR_ANY_FIX if is_urgent else STEPS_FOR_SEVERAL_FIXES):
            return []
        return list(islice(self.fixes(finding), 1 if steps > STEPS_FOR_SEVERAL_FIXES else None))

    def fixes(self, finding: Finding) -> Iterator[Fix]:
        """Verified by running the edited text, best first."""
        return (offer.fix for offer in self.offers(finding))

    def offers(self, finding: Finding) -> Iterator[Offer]:
        if isinstance(finding.witness, Fix):  # it edits a comment, so there is nothing to run
            yield Offer(finding.witness, OF_COMMENTS)
        if (target := self._take(finding)) is None:
            return
        scenario = target.run.scenario
        # These hang on something that we cannot see, so acting on them is a choice.
        is_a_guess = finding.severity is Severity.INFO or scenario.is_known_to_fail
        for fix, group in self._verifier(scenario).offers(target, partial(self._company, scenario)):
            yield Offer(replace(fix, safe=False) if is_a_guess else fix, group)

    def fact_behind(self, finding: Finding) -> Fact | None:
        return target.fact if (target := self._take(finding)) else None

    def _take(self, finding: Finding) -> Target | None:
        if not isinstance(scenario := finding.witness, Scenario):
            return None
        if finding.identity not in (waiting := self._waiting.setdefault(scenario, set())):
            waiting.add(finding.identity)
            self._targets.pop(scenario, None)
        target = self._targets_of(scenario).pop(finding.identity, None)
        waiting.remove(finding.identity)
        return target

    def _company(self, own: Scenario) -> Iterator[Target]:
        """Another run's findings share only a parse, which is not worth holding a long run for."""

        def is_short(scenario: Scenario) -> bool:
            return 0 < self._known_steps(scenario) <= STEPS_FOR_SEVERAL_FIXES

        for scenario in self._waiting if is_short(own) else [own]:
            if scenario == own or (scenario.entry.path == own.entry.path and is_short(scenario)):
                yield from self._targets_of(scenario).values()

    def _targets_of(self, scenario: Scenario) -> dict[object, Target]:
        """Those that the run shows again, of the findings that wait for it."""
        if scenario not in self._targets:
            found: dict[object, Target] = {}
            missing, programs = set(self._waiting[scenario]), self._explorer.programs
            try:
                run = self._verifier(scenario).original.run(scenario)
            except (Unreadable, BadSettings):
                return {}
            told = diagnoses(run)
            while missing and (pair := next(told, None)):
                fact, diagnosis = pair
                identity = kept_runs.render(diagnosis, scenario, programs).identity
                if fact is not None and identity in missing:
                    found[identity] = Target(run, fact, _proposals(diagnosis))
                missing.discard(identity)
            self._targets[scenario] = found
        return self._targets[scenario]

    def _verifier(self, scenario: Scenario) -> Verifier:
        search_paths = tuple(self._settings.for_file(scenario.entry.path).search_paths)
        if search_paths not in self._verifiers:
            original = Edition(self._explorer.programs, search_paths, self._cancelled)
            project = Project(self._starts_of, self._known_steps)
            self._verifiers[search_paths] = Verifier(project, original)
        return self._verifiers[search_paths]

    def _known_steps(self, scenario: Scenario) -> int:
        if scenario not in self._steps:
            self._steps[scenario], path = 0, scenario.entry.path
            if outcome := self._explorer.memory.of(scenario.entry).get(scenario):
                with suppress(BadSettings):
                    search_paths = self._settings.for_file(path).search_paths
                    reader = Reader(self._explorer.programs, path, search_paths)
                    self._steps[scenario] = outcome.steps * reader.agrees_with(outcome.answers)
        return self._steps[scenario]

    def _starts_of(self, script: Path) -> list[Launch | None]:
        try:
            return self._explorer.launches.starts_of(script, self._settings.for_file(script))
        except BadSettings:
            return [None]


def _proposals(diagnosis: Diagnosis) -> Iterator[Proposal | None]:
    yield from diagnosis.propose()
