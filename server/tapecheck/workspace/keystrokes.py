"""The first answer to an edit, where repeating the file's runs would take too long.

One run is made, and only as far as the next backward after the edit. What fails by then fails in
the whole run too. The quick tier follows, and adds the rest.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from tapecheck.autograd.facts import Failure
from tapecheck.checks.catalogue import rule_for
from tapecheck.checks.findings import Finding
from tapecheck.checks.judging import diagnoses
from tapecheck.incremental.programs import Programs
from tapecheck.interpreter.limits import Cancelled
from tapecheck.runs.glances import Glancer, HeadStart
from tapecheck.runs.running import Run
from tapecheck.runs.scenarios import Scenario
from tapecheck.source.edited_blocks import Route, route_to_edit
from tapecheck.source.module import Module
from tapecheck.workspace import kept_runs
from tapecheck.workspace.kept_runs import Outcome
from tapecheck.workspace.nearest_runs import Approach
from tapecheck.workspace.report import Depth, NoteKind, Report
from tapecheck.workspace.run_memory import RunMemory

SHORT_STEPS = 4_000  # runs that take no more than this in all are not worth cutting short

Poll = Callable[[], bool]

logger = logging.getLogger("tapecheck")


@dataclass
class CheckedFile:
    """What was last said of an open file that parses."""

    module: Module
    report: Report
    runs: dict[Scenario, Outcome]
    search_paths: Sequence[Path]
    route: Route | None = None  # to the latest edit
    glimpsed: set[tuple[object, ...]] = field(default_factory=set)  # what the glance there found
    turns: set[Scenario] = field(default_factory=set)  # that were made in search of an edit

    def shows_only_what_is_seen_from(self, route: Route) -> bool:
        """Another finding would vanish at the glance, and come back with the quick tier."""
        seen = self.glimpsed if route == self.route else set()
        return all(finding.identity in seen for finding in self.report.findings)


class Keystrokes:
    def __init__(self, programs: Programs, memory: RunMemory) -> None:
        self._programs = programs
        self._memory = memory
        self._files: dict[Path, CheckedFile] = {}
        self._head_start: HeadStart | None = None

    def knows(self, path: Path) -> bool:
        return path in self._files

    def note_check(self, file: CheckedFile) -> None:
        before = self._files.get(file.module.path)
        if before is not None:
            file.turns = before.turns | (file.runs.keys() & self._memory.nearest.values())
        if before is not None and before.module.source.has_code_of(file.module.source):
            file.route, file.glimpsed = before.route, before.glimpsed
        self._files[file.module.path] = file
        if self._head_start and not self._head_start.is_current(self._programs):
            self._drop_head_start()

    def note_edit(self, path: Path) -> None:
        if self._head_start and self._head_start.module.path != path:
            self._drop_head_start()

    def forget(self, path: Path) -> None:
        self._files.pop(path, None)
        self._memory.nearest.pop(path, None)
        self._drop_head_start()

    def answer(
        self, module: Module, configured: Callable[[Finding], Finding | None], cancelled: Poll
    ) -> Report | None:
        """None if the quick tier must answer, which then includes the run nearest to the edit."""
        file = self._files.get(module.path)
        if file is None or file.module is module:
            return None
        if (route := route_to_edit(file.module, module)) is None:
            return None
        glancer = self._glancer_for(file, module, route)
        found = glancer and self._look(glancer, module, route, file.report, cancelled)
        file.module, file.route, file.glimpsed = module, route, set()
        if found is None:
            return None
        findings = tuple(filter(None, map(configured, found)))
        notes = tuple(note for note in file.report.notes if note.kind is NoteKind.LIMIT)
        file.glimpsed = {finding.identity for finding in findings}
        file.report = Report(findings, notes, was_checked=True, depth=Depth.GLANCE)
        return file.report

    def expect_another_edit(self, path: Path, cancelled: Poll) -> None:
        """Run up to the place of the latest one, and wait there."""
        file = self._files.get(path)
        if file is None or file.route is None:
            return
        if (glancer := self._glancer_for(file, file.module, file.route)) is None:
            return
        ahead = self._head_start
        if ahead is None or (ahead.glancer, ahead.module) != (glancer, file.module):
            self._drop_head_start()
            ahead = self._head_start = HeadStart(glancer, file.module, file.route)
        if not ahead.reach_the_place(cancelled):
            self._drop_head_start()

    def _glancer_for(self, file: CheckedFile, module: Module, route: Route) -> Glancer | None:
        approach, runs = Approach(module, route), file.runs
        entering = approach.entering(runs)
        turns = (turn for each in entering for turn in approach.turns_toward_it(each, runs[each]))
        known = next((each for each in entering if approach.is_taken_by(runs[each])), None)
        untried = (turn for turn in turns if turn not in runs and turn not in file.turns)
        if nearest := known or next(untried, None):
            self._memory.nearest[module.path] = nearest
        is_long = sum(runs[each].steps for each in entering if not each.flips) > SHORT_STEPS
        if known is None or not is_long or not file.shows_only_what_is_seen_from(route):
            return None
        return Glancer(self._programs, known, file.search_paths)

    def _look(
        self, glancer: Glancer, module: Module, route: Route, before: Report, cancelled: Poll
    ) -> list[Finding] | None:
        try:
            run = self._resumed(glancer, module, cancelled)
            run = run or glancer.glance(module, route, cancelled)
            return [*_failures(run, module.path, before)]
        except Cancelled:
            raise
        except Exception:
            logger.exception("internal error in a glance at %s", module.path)
            return None

    def _resumed(self, glancer: Glancer, module: Module, cancelled: Poll) -> Run | None:
        ahead = self._head_start
        route = ahead and ahead.glancer == glancer and route_to_edit(ahead.module, module)
        if not (ahead and route and ahead.route.comes_to(route)):
            return None
        has_arrived = ahead.reach_the_place(cancelled)
        self._head_start = None
        with closing(ahead):
            return ahead.glance(module, route, cancelled) if has_arrived else None

    def _drop_head_start(self) -> None:
        if self._head_start is not None:
            self._head_start.close()
            self._head_start = None


def _failures(run: Run, path: Path, before: Report) -> Iterator[Finding]:
    """Only those for which what the run went on to do cannot matter."""
    stated: dict[Hashable, Finding] = {
        (f.rule, f.culprit.span.path, f.culprit.span.text): f for f in before.findings
    }
    for fact, diagnosis in diagnoses(run):
        if isinstance(fact, Failure) and not rule_for(fact).is_about_absence:
            # One run cannot tell which of its conditions the others have shown to be idle.
            if known := stated.get(kept_runs.cause_of(diagnosis)):
                needed = [each for each in diagnosis.premises if each.text in known.assumptions]
                diagnosis = replace(diagnosis, premises=needed)
            finding = kept_runs.render(diagnosis, run.scenario, run.reader.programs)
            if kept_runs.concerns(finding, run.scenario, path):
                yield finding
