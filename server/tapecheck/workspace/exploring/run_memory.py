"""The outcomes of earlier runs, which serve for as long as no edit touches what they read."""

from __future__ import annotations

import gc
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path

from tapecheck.incremental.fingerprints import can_move
from tapecheck.incremental.programs import Programs, Reader
from tapecheck.interpreter import limits
from tapecheck.runs.horizons import Horizon
from tapecheck.runs.scenarios import Entry, Scenario
from tapecheck.workspace.exploring import kept_runs
from tapecheck.workspace.exploring.kept_runs import Outcome

MOST_REMEMBERED_FILES = 256

Remembered = dict[Entry, dict[Scenario, Outcome]]


class RunMemory:
    def __init__(self) -> None:
        self.runs_made = 0
        self._outcomes: dict[Path, Remembered] = {}
        # The findings about weights that never train, which the latest full check did not refute.
        self.confirmed: dict[Entry, set[Hashable]] = {}
        # For each open file, the run that comes to its latest edit. The quick tier makes it too.
        self.nearest: dict[Path, Scenario] = {}

    def is_nearest_to_an_edit(self, what: Entry | Scenario) -> bool:
        """Or is where such a run starts from."""
        return any(what in (each, each.first, each.entry) for each in self.nearest.values())

    def copy(self) -> RunMemory:
        other = RunMemory()
        other._outcomes = {
            path: {entry: dict(runs) for entry, runs in known.items()}
            for path, known in self._outcomes.items()
        }
        other.confirmed = dict(self.confirmed)
        return other

    def of_file(self, path: Path) -> Remembered:
        known = self._outcomes[path] = self._outcomes.pop(path, {})
        if len(self._outcomes) > MOST_REMEMBERED_FILES:
            del self._outcomes[next(iter(self._outcomes))]
        return known

    def of(self, entry: Entry) -> dict[Scenario, Outcome]:
        return self.of_file(entry.path).setdefault(entry, {})


class Runner:
    """Gives outcomes for the present texts, during one check."""

    def __init__(
        self,
        memory: RunMemory,
        programs: Programs,
        search_paths: Sequence[Path],
        cancelled: Callable[[], bool],
    ) -> None:
        self.memory = memory
        self.programs = programs
        self.search_paths = search_paths
        self.cancelled = cancelled
        self._checkers: dict[Path, Reader] = {}

    def _reader(self, path: Path) -> Reader:
        return Reader(self.programs, path, self.search_paths)

    def outcome(self, scenario: Scenario, horizon: Horizon | None = None) -> Outcome:
        path, known = scenario.entry.path, self.memory.of(scenario.entry)
        outcome = known.get(scenario)
        if outcome and outcome.horizon in (None, horizon) and self._still_holds(outcome, path):
            return outcome
        if self.cancelled():
            raise limits.Cancelled
        self.memory.runs_made += 1
        known[scenario] = kept_runs.compute(scenario, self._reader(path), self.cancelled, horizon)
        gc.collect(0)  # the run is one cycle, cheapest to free while it is in the processor's cache
        return known[scenario]

    def _still_holds(self, outcome: Outcome, script: Path) -> bool:
        if not self.programs.sees_edits:
            return True
        checker = self._checkers.setdefault(script, self._reader(script))
        return checker.agrees_with(outcome.answers) and self._can_place(outcome)

    def _can_place(self, outcome: Outcome) -> bool:
        modules = ((site, self.programs.usable_module(site.module.path)) for site in outcome.sites)
        return all(now and can_move(site, now) for site, now in modules)
