"""Makes the runs of a search, each once and within a budget, and hands on their failures."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Iterator

from tapecheck.checks.judging import suspects
from tapecheck.incremental.programs import Reader
from tapecheck.interpreter.limits import Cancelled
from tapecheck.runs import running
from tapecheck.runs.running import Run
from tapecheck.runs.scenarios import Scenario
from tapecheck.workspace.why.candidates import Candidates

logger = logging.getLogger("tapecheck")

STEPS_TO_START = 2_000  # what a run costs before its first step


class Attempts:
    def __init__(
        self,
        candidates: Candidates,
        reader_for: Callable[[Scenario], Reader],
        cancelled: Callable[[], bool],
    ) -> None:
        self.steps_left = 0
        self.is_cut_short = False
        self.made: set[Scenario] = set()
        self._candidates = candidates
        self._reader_for = reader_for
        self._cancelled = cancelled

    def make(self, scenarios: Iterable[Scenario]) -> None:
        for _ in self.runs(scenarios):
            pass

    def runs(self, scenarios: Iterable[Scenario], are_rivals: bool = False) -> Iterator[Run]:
        """Until no steps are left, or the search has its answer. Rivals are as likely as each
        other, so an answer from one is no reason to leave the others out."""
        for scenario in () if self._candidates.end_the_search else scenarios:
            if self.steps_left <= 0:
                self.is_cut_short = True
                return
            if scenario not in self.made and (run := self._judged(scenario)) is not None:
                yield run
            if self._candidates.end_the_search and not are_rivals:
                return

    def _judged(self, scenario: Scenario) -> Run | None:
        if self._cancelled():
            raise Cancelled
        self.made.add(scenario)
        self.steps_left -= STEPS_TO_START
        try:
            run = running.run(scenario, self._reader_for(scenario), self._cancelled)
            replays = sum(self._candidates.consider(fact, run) for fact in suspects(run))
        except Cancelled:
            raise
        except Exception:
            entry = scenario.entry
            logger.exception("internal error in %s of %s", entry.title, entry.path)
            return None
        self.steps_left -= (1 + replays) * run.vm.steps
        return None if run.state.rejection else run
