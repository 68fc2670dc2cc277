"""A finding that weights never train must hold in every run of its entry point."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import replace

from tapecheck.checks.evidence import Diagnosis
from tapecheck.runs.scenarios import Scenario
from tapecheck.workspace.exploring.kept_runs import Outcome, cause_of


class NeverClaims:
    def __init__(self) -> None:
        self._claims: list[tuple[Scenario, Diagnosis]] = []
        self._trained: set[int] = set()

    def held_back(self, scenario: Scenario, outcome: Outcome) -> Outcome:
        """The outcome without such findings, which wait for the other runs."""
        self._trained |= outcome.trained
        claims = [diagnosis for diagnosis in outcome.diagnoses if diagnosis.unless_trained]
        self._claims += ((scenario, diagnosis) for diagnosis in claims)
        others = [diagnosis for diagnosis in outcome.diagnoses if not diagnosis.unless_trained]
        return replace(outcome, diagnoses=others) if claims else outcome

    def unrefuted(self) -> set[Hashable]:
        return {cause_of(diagnosis) for _, diagnosis in self._standing()}

    def outcomes(self, confirmed: set[Hashable]) -> Iterator[tuple[Scenario, Outcome]]:
        for scenario, diagnosis in self._standing():
            if cause_of(diagnosis) in confirmed:
                yield scenario, Outcome({}, [diagnosis])

    def _standing(self) -> list[tuple[Scenario, Diagnosis]]:
        return [pair for pair in self._claims if self._trained.isdisjoint(pair[1].unless_trained)]
