"""The one door to the analysis, for the server and the command line. Not thread-safe."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from tapecheck.checks.findings import Finding, Fix
from tapecheck.incremental.programs import Programs, Reader
from tapecheck.interpreter.limits import Cancelled, Poll
from tapecheck.runs import running
from tapecheck.runs.backward_status import Status
from tapecheck.runs.running import Run
from tapecheck.runs.scenarios import Entry, Scenario
from tapecheck.source.launches.given import rejected
from tapecheck.source.launches.launch import Launch
from tapecheck.source.module import Site
from tapecheck.source.text import SourceText, Span
from tapecheck.workspace.editing.nearest_runs import may_come_to
from tapecheck.workspace.exploring import kept_runs
from tapecheck.workspace.exploring.exploration import Explorer
from tapecheck.workspace.exploring.inputs import inputs_of
from tapecheck.workspace.exploring.launches import LaunchFinder
from tapecheck.workspace.exploring.platforms import platform_for
from tapecheck.workspace.exploring.run_memory import RunMemory, Runner
from tapecheck.workspace.file_checks import FileChecks
from tapecheck.workspace.insight.file_flow import FlowMemory, backwards_in
from tapecheck.workspace.insight.flow import Backward
from tapecheck.workspace.report import Depth, Report
from tapecheck.workspace.settings import AS_IN_THE_SETTINGS, BadSettings, Selection, SettingsFinder
from tapecheck.workspace.why.explanation import Explanation, Remark

if TYPE_CHECKING:
    # `check` has no use for these, so they are loaded late.
    from tapecheck.workspace.fixing import Fixer
    from tapecheck.workspace.hover.description import Description
    from tapecheck.workspace.insight.inlay_hints import Hint
    from tapecheck.workspace.insight.pictures import Picture

__all__ = ["Cancelled", "Depth", "Workspace", "never"]

# Collecting after the default 700 allocations costs a quarter of a run. Old trees are cycles,
# so with rarer young collections the full ones must come sooner.
COLLECTION_THRESHOLDS = (50_000, 5, 1)


def never() -> bool:
    return False


class Workspace:
    def __init__(
        self,
        roots: Sequence[Path] = (),
        environment: Path | None = None,
        *,
        watch: bool = True,
        launches: Sequence[Launch] = (),
        selection: Selection = AS_IN_THE_SETTINGS,
    ) -> None:
        """Without `watch`, each file is read from the disk once. `launches` replace the setting."""
        gc.set_threshold(*COLLECTION_THRESHOLDS)
        self._programs = Programs(roots, environment, watch)
        self._roots = tuple(roots)
        self._launches = LaunchFinder(self._programs.resolver, launches)
        self._explorer = Explorer(self._programs, self._launches)
        self._settings = SettingsFinder(selection)
        self._checks = FileChecks(self._explorer, self._settings)
        self._flows = FlowMemory(self._explorer)
        self._answered = RunMemory()  # a full check would forget the runs of `why`'s answers

    @property
    def runs_made(self) -> int:
        return self._explorer.memory.runs_made

    def open(self, source: SourceText) -> None:
        """Add or replace a buffer, which wins over the disk."""
        if source.path not in self._programs.buffers:
            self._programs.resolver.forget()
        self._programs.buffers[source.path] = source
        self._checks.keystrokes.note_edit(source.path)

    def close(self, path: Path) -> None:
        self._programs.buffers.pop(path, None)
        self._flows.forget(path)
        self._checks.keystrokes.forget(path)
        self._programs.resolver.forget()

    def source(self, path: Path) -> SourceText:
        return self._programs.source(path)

    def check(self, path: Path, depth: Depth = Depth.FULL, cancelled: Poll = never) -> Report:
        return self._checks.report(path, depth, cancelled)

    def expect_another_edit(self, path: Path, cancelled: Poll = never) -> None:
        """Work ahead for the next glance."""
        self._checks.keystrokes.expect_another_edit(path, cancelled)

    def callers(self, path: Path) -> list[Path]:
        """The files whose runs its check takes too."""
        try:
            settings = self._settings.for_file(path)
        except BadSettings:
            return []
        text = None if settings.excludes(path) else self._programs.text(path)
        return self._explorer.callers_of(path, settings) if text else []

    def inputs(self, path: Path, cancelled: Poll = never) -> set[Path]:
        """The files that its check depends on. Right after that check, this takes no run."""
        try:
            self._launches.given(settings := self._settings.for_file(path))
        except BadSettings:
            return {path}
        module = self._programs.usable_module(path)
        if module is None or not self._explorer.may_touch_torch(module, settings.search_paths):
            return {path}
        runs = self._explorer.explore(module, settings, Depth.FULL, cancelled)
        return {path, *(file for run in runs for file in inputs_of(*run))}

    def choose_launches(self, commands: Mapping[Path, str]) -> None:
        """Check each of these scripts only as its command starts it; "" means its defaults."""
        self._launches.chosen = commands

    def offered_launches(self, script: Path) -> list[Launch]:
        """Raises `BadSettings`."""
        self._launches.forget()
        return self._launches.offered(script, self._settings.for_file(script))

    def launches_named(self, script: Path, command: str) -> list[Launch]:
        """What choosing this command would mean. Raises `BadLaunch` and `BadSettings`."""
        return self._launches.named(script, command, self._settings.for_file(script))

    def require_accepted(self, launch: Launch) -> None:
        """Raises `BadLaunch` if its script's parser would reject it."""
        try:
            settings = self._settings.for_file(launch.script)
        except BadSettings:
            return  # checking the file reports it
        if self._programs.usable_module(launch.script):
            platform = platform_for(launch.script, settings, self._programs)
            scenario = Scenario(Entry(launch.script), launch=launch, platform=platform)
            outcome = kept_runs.compute(scenario, self._reader(self._programs, scenario), never)
            if outcome.rejection:
                raise rejected(launch, outcome.rejection)

    def flow(self, backwards: Sequence[Backward], cancelled: Poll = never) -> list[Backward]:
        """A report's backward calls, with their terms and what those train."""
        from tapecheck.workspace.insight.loss_terms import with_terms  # `check` has no use for it

        by_scenario: dict[Scenario, list[Backward]] = {}
        for backward in backwards:
            if backward.scenario is not None and backward.status is not Status.UNREACHED:
                by_scenario.setdefault(backward.scenario, []).append(backward)
        explained: dict[Backward, Backward] = {}
        for scenario, own in by_scenario.items():
            run = running.start(scenario, self._reader(self._programs, scenario), cancelled)
            explained.update(zip(own, with_terms(own, run), strict=True))
        return [explained.get(backward, backward) for backward in backwards]

    def why(self, log: str, near: Path | None = None, cancelled: Poll = never) -> Explanation:
        """`near` is the script or the notebook that the log came from, if that is known."""
        from tapecheck.workspace.why import answering, locating

        self._programs.refresh()
        self._launches.forget()
        clues = locating.clues_in(log, self._programs, self._roots, near)
        if isinstance(clues, Explanation):
            return clues
        try:
            self._launches.given(settings := self._settings.for_file(clues.stops[0].path))
        except BadSettings as error:
            return Explanation(remarks=(Remark(str(error)),), has_a_traceback=False)
        return answering.answer(clues, self._programs, self._launches, settings, cancelled)

    def standing(self, answer: Finding, cancelled: Poll = never) -> Finding | None:
        """An answer of `why` in the present texts, unless its run no longer fails by it."""
        from tapecheck.workspace.why.standing import as_it_stands

        if not isinstance(witness := answer.witness, Scenario):
            return None
        try:
            paths = self._settings.for_file(witness.entry.path).search_paths
        except BadSettings:
            return None
        return as_it_stands(
            answer, witness, Runner(self._answered, self._programs, paths, cancelled)
        )

    def _reader(self, programs: Programs, scenario: Scenario) -> Reader:
        path = scenario.entry.path
        return Reader(programs, path, self._settings.for_file(path).search_paths)

    def fixer(self, findings: Sequence[Finding], cancelled: Poll = never) -> Fixer:
        """It shares the work between these findings, and serves until a text changes."""
        from tapecheck.workspace.fixing import Fixer  # most runs find nothing

        return Fixer(self._explorer, self._settings, findings, cancelled)

    def fixes(self, finding: Finding, cancelled: Poll = never) -> list[Fix]:
        """Verified by running the edited text, best first."""
        return list(self.fixer([finding], cancelled).fixes(finding))

    def fix_all(
        self,
        path: Path,
        unsafe: bool,
        cancelled: Poll = never,
        accepts: Callable[[Finding, Fix], bool] = lambda finding, fix: True,
    ) -> list[tuple[Finding, Fix]]:
        """Each fix applies to the texts as the fixes before it leave them.

        `accepts` has the last word on each fix, as a caller may write only some files.
        """
        from tapecheck.workspace.fixing_all import FixAll

        self._programs.refresh()
        return FixAll(
            self._settings,
            lambda explorer: self._checks.on(explorer, path, Depth.FULL, cancelled).findings,
            unsafe,
            accepts,
            cancelled,
        ).fixes(self._explorer)

    def _first_runs(self, path: Path, cancelled: Poll, toward: Site | None = None) -> Iterator[Run]:
        """Runs, not yet started, that between them go through the file, or through one place."""
        self._programs.refresh()
        try:
            self._launches.given(settings := self._settings.for_file(path))
        except BadSettings:
            return
        module = self._programs.usable_module(path)
        if module is not None and self._explorer.may_touch_torch(module, settings.search_paths):
            for scenario, outcome in self._explorer.explore(
                module, settings, Depth.QUICK, cancelled
            ):
                if not scenario.flips and (toward is None or may_come_to(toward, outcome)):
                    reader = Reader(self._programs, scenario.entry.path, settings.search_paths)
                    yield running.start(scenario, reader, cancelled)

    def flow_in(self, path: Path, cancelled: Poll = never) -> dict[Span, Backward]:
        """The file's own backward calls by their places, with what they train."""
        own = backwards_in(path, self.check(path, Depth.FULL, cancelled).backwards)
        explained = self._flows.explained(
            path, list(own.values()), lambda plain: self.flow(plain, cancelled)
        )
        return dict(zip(own, explained, strict=True))

    def describe(self, path: Path, offset: int, cancelled: Poll = never) -> Description | None:
        from tapecheck.workspace.hover import backwards, pointing, watching

        self._programs.refresh()
        module = self._programs.usable_module(path)
        if module is None or (name := pointing.name_at(module, offset)) is None:
            return None
        place = pointing.backward_place(name)
        if place and (backward := self.flow_in(path, cancelled).get(place)):
            return backwards.describe_backward(backward, place)
        runs = chain(self._first_runs(path, cancelled, name), self._further_runs(path, cancelled))
        return next(filter(None, (watching.describe(run, name) for run in runs)), None)

    def _further_runs(self, path: Path, cancelled: Poll) -> Iterator[Run]:
        """Those that came to a backward by another way than the defaults take."""
        backwards = self.check(path, Depth.FULL, cancelled).backwards
        for scenario in dict.fromkeys(backward.scenario for backward in backwards):
            if scenario is not None and (scenario.flips or scenario.launch):
                yield running.start(scenario, self._reader(self._programs, scenario), cancelled)

    def hints(self, path: Path, cancelled: Poll = never) -> list[Hint]:
        from tapecheck.workspace.insight import inlay_hints

        runs = self._first_runs(path, cancelled)
        hints = [hint for run in runs for hint in inlay_hints.hints(run, path)]
        first = {hint.offset: hint for hint in reversed(hints)}
        return sorted(first.values(), key=lambda hint: hint.offset)

    def picture(self, finding: Finding, cancelled: Poll = never) -> Picture:
        from tapecheck.workspace.insight.pictures import picture

        return picture(finding, self.fixer([finding], cancelled).fact_behind(finding))

    def backward_picture(self, backward: Backward, cancelled: Poll = never) -> Picture:
        from tapecheck.workspace.insight.backward_pictures import backward_picture

        if (scenario := backward.scenario) is None or backward.status is Status.UNREACHED:
            return backward_picture(backward, None)
        run = running.start(scenario, self._reader(self._programs, scenario), cancelled)
        return backward_picture(backward, run)
