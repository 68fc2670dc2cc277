"""Which of a file's known runs comes to an edited statement."""

from __future__ import annotations

import ast
from collections.abc import Mapping, Set
from itertools import pairwise
from pathlib import Path

from tapecheck.runs.alternatives import name_of_test, names_tested
from tapecheck.runs.backward_status import Status
from tapecheck.runs.scenarios import Entry, Scenario
from tapecheck.source.definitions import Key, definitions
from tapecheck.source.edited_blocks import Route
from tapecheck.source.module import Module, Site
from tapecheck.workspace.exploring.kept_runs import Outcome


class Approach:
    """What a run must do to come to a statement: enter its function, and take its arms."""

    def __init__(self, module: Module, route: Route) -> None:
        self._path = module.path
        self._function: tuple[Path, Key] | None = None
        self._arms: list[tuple[Site, bool]] = []
        for owner, step in route.owners_in(module):
            if (definition := definitions(module).get(owner)) is not None:
                self._function, self._arms = (module.path, definition.key), []
            elif isinstance(owner, ast.If):
                self._arms.append((Site(module, owner), step.field == "body"))

    def entering(self, runs: Mapping[Scenario, Outcome]) -> list[Scenario]:
        """The one whose findings would be surest comes first."""

        def rank(scenario: Scenario) -> tuple[int, ...]:
            outcome = runs[scenario]
            statuses = {sighting.status for sighting in outcome.sightings}
            sight = min(map(list(Status).index, statuses), default=len(Status))
            doubts = scenario.flips, scenario.entry.name, scenario.launch
            return sight, outcome.lacks_a_configuration, *map(bool, doubts), outcome.steps

        return sorted((each for each in runs if self._is_entered(each, runs[each])), key=rank)

    def _is_entered(self, scenario: Scenario, outcome: Outcome) -> bool:
        if self._function is None:
            return scenario.entry == Entry(self._path) and not scenario.is_sweep
        return self._function in outcome.reached

    def _first_missed_by(self, outcome: Outcome) -> Site | None:
        """A test that the run did not come to may only just have been written."""
        taken = ((b, arm in outcome.arms.get(name_of_test(b), {arm})) for b, arm in self._arms)
        return next((branch for branch, is_taken in taken if not is_taken), None)

    def known_way(self, runs: Mapping[Scenario, Outcome]) -> Scenario | None:
        ways = (each for each in self.entering(runs) if self._first_missed_by(runs[each]) is None)
        return next(ways, None)

    def nearest(self, runs: Mapping[Scenario, Outcome], failed: Set[Scenario]) -> Scenario | None:
        """A run that comes there, or else one that may and has not been made."""
        hopes = (s for each in self.entering(runs) for s in self._flips_toward_it(each, runs[each]))
        untried = (each for each in hopes if each not in runs and each not in failed)
        return self.known_way(runs) or next(untried, None)

    def _flips_toward_it(self, first: Scenario, outcome: Outcome) -> list[Scenario]:
        """The further runs that may take the arm which this first run misses: by another answer
        there, or at a branch that sets what is tested there."""
        if (branch := self._first_missed_by(outcome)) is None:
            return []
        assert isinstance(branch.node, ast.If)
        found, tested = outcome.alternatives, names_tested(branch.node)
        direct = [flip for flip, tests in found.tests.items() if name_of_test(branch) in tests]
        setting = [flip for flip, names in found.assigned.items() if names & tested]
        return [*map(first.with_flips, direct + setting)]


def may_come_to(site: Site, outcome: Outcome) -> bool:
    """Unless it lies in the body of a function that this run does not call."""
    functions, path = definitions(site.module), site.module.path
    for inner, outer in pairwise((site, *site.ancestors())):
        if (function := functions.get(outer.node)) and inner.node in function.node.body:
            return (path, function.key) in outcome.reached
    return True
