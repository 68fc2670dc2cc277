"""The first answer to an edit, where repeating the file's runs would take too long.

One run is made, and only as far as the next backward after the edit. What fails by then fails in
the whole run too. Other findings stay as they were, until the quick tier follows with the rest.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from tapecheck.autograd.facts import Failure
from tapecheck.checks.catalogue import rule_for
from tapecheck.checks.findings import Finding
from tapecheck.checks.judging import diagnoses
from tapecheck.incremental.programs import Programs
from tapecheck.interpreter.limits import Cancelled, Poll
from tapecheck.runs.glances import Glancer, HeadStart
from tapecheck.runs.running import Run
from tapecheck.runs.scenarios import Scenario
from tapecheck.source.edited_blocks import Route, route_to_edit
from tapecheck.source.module import Module
from tapecheck.workspace.editing.moving import moved
from tapecheck.workspace.editing.nearest_runs import Approach
from tapecheck.workspace.exploring import kept_runs
from tapecheck.workspace.exploring.kept_runs import Outcome
from tapecheck.workspace.exploring.run_memory import RunMemory
from tapecheck.workspace.report import Depth, Report

SHORT_STEPS = 4_000  # runs that take no more than this in all are not worth cutting short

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
    sought: set[Scenario] = field(default_factory=set)  # runs that were made for an edit's sake

    def findings_in(self, new: Module, route: Route) -> dict[Finding, bool] | None:
        """In their new places, each with whether a glance from there would see it.

        None if the edit may well cure one that it would not see.
        """
        found, old = {}, self.module.source
        for finding in self.report.findings:
            is_in_sight = route == self.route and finding.identity in self.glimpsed
            now = moved([finding], old, new.source, 0)
            if now and _key_lines(now[0]) == _key_lines(finding):
                found[now[0]] = is_in_sight
            elif not is_in_sight:
                return None
        return found


class Keystrokes:
    def __init__(self, programs: Programs, memory: RunMemory) -> None:
        self._programs = programs
        self._memory = memory
        self._files: dict[Path, CheckedFile] = {}
        self._head_start: HeadStart | None = None

    def knows(self, path: Path) -> bool:
        return path in self._files

    def note_check(self, file: CheckedFile) -> None:
        if (before := self._files.get(file.module.path)) is not None:
            file.sought = before.sought | (file.runs.keys() & self._memory.nearest.values())
            if before.module.source.has_code_of(file.module.source):
                file.route, file.glimpsed = before.route, before.glimpsed
            else:
                file.route = route_to_edit(before.module, file.module)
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
        approach = Approach(module, route)
        if (nearest := approach.nearest(file.runs, file.sought)) is not None:
            self._memory.nearest[module.path] = nearest
        glancer, standing = self._glancer_for(file, approach), file.findings_in(module, route)
        if glancer is None or standing is None:
            return None
        if (failures := self._look(glancer, module, route, cancelled)) is None:
            return None
        found = {each.identity: each for each in filter(None, map(configured, failures))}
        # One that was told before keeps its words, which other runs may have made surer.
        kept = {f.identity: f for f in standing if f.identity in found or not standing[f]}
        notes = tuple(note for note in file.report.notes if note.span is None)
        file.module, file.route, file.glimpsed = module, route, set(found)
        file.report = Report((*(found | kept).values(),), notes, True, depth=Depth.GLANCE)
        return file.report

    def expect_another_edit(self, path: Path, cancelled: Poll) -> None:
        """Run up to the place of the latest one, and wait there."""
        file = self._files.get(path)
        if file is None or file.route is None:
            return
        if (glancer := self._glancer_for(file, Approach(file.module, file.route))) is None:
            return
        ahead = self._head_start
        if ahead is None or (ahead.glancer, ahead.module) != (glancer, file.module):
            self._drop_head_start()
            ahead = self._head_start = HeadStart(glancer, file.module, file.route)
        if not ahead.reach_the_place(cancelled):
            self._drop_head_start()

    def _glancer_for(self, file: CheckedFile, approach: Approach) -> Glancer | None:
        runs, known = file.runs, approach.known_way(file.runs)
        steps = sum(runs[each].steps for each in approach.entering(runs) if not each.flips)
        if known is None or steps <= SHORT_STEPS:
            return None
        return Glancer(self._programs, known, file.search_paths)

    def _look(
        self, glancer: Glancer, module: Module, route: Route, cancelled: Poll
    ) -> list[Finding] | None:
        try:
            run = self._resumed(glancer, module, cancelled)
            return [*_failures(run or glancer.glance(module, route, cancelled), module.path)]
        except Cancelled:
            raise
        except Exception:
            logger.exception("internal error in a glance at %s", module.path)
            return None

    def _resumed(self, glancer: Glancer, module: Module, cancelled: Poll) -> Run | None:
        if (ahead := self._head_start) is None or ahead.glancer != glancer:
            return None
        route = route_to_edit(ahead.module, module)
        if route is None or not ahead.route.comes_to(route):
            return None
        has_arrived = ahead.reach_the_place(cancelled)
        self._head_start = None
        with closing(ahead):
            return ahead.glance(module, route, cancelled) if has_arrived else None

    def _drop_head_start(self) -> None:
        if self._head_start is not None:
            self._head_start.close()
            self._head_start = None


def _key_lines(finding: Finding) -> list[str]:
    """Those of its culprit, and of where it raises."""
    places = (finding.culprit, *(place for place in finding.related if place.raises))
    spans = (place.span for place in places)
    return [span.source.line_text(span.source.line_index(span.end)) for span in spans]


def _failures(run: Run, path: Path) -> Iterator[Finding]:
    """Only those for which what the run went on to do cannot matter."""
    for fact, diagnosis in diagnoses(run):
        if isinstance(fact, Failure) and not rule_for(fact).is_about_absence:
            finding = kept_runs.render(diagnosis, run.scenario, run.reader.programs)
            if kept_runs.concerns(finding, run.scenario, path):
                yield finding
