"""A run that looks only a little way past an edit."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tapecheck.incremental.programs import Programs, Reader
from tapecheck.interpreter.limits import Poll
from tapecheck.runs import running
from tapecheck.runs.paused_runs import PausedRun, on_arrival
from tapecheck.runs.running import Run
from tapecheck.runs.scenarios import Scenario
from tapecheck.source.definitions import Key
from tapecheck.source.edited_blocks import GraftableTree, Route
from tapecheck.source.module import Module
from tapecheck.source.parsing import parse

STEPS_TO_A_BACKWARD = 20_000
STEPS_PAST_A_BACKWARD = 500


class _GlancingReader(Reader):
    """Nothing of a glance is kept, so it only notes the other files' whole texts."""

    def __init__(
        self, programs: Programs, scenario: Scenario, search_paths: Sequence[Path], edited: Module
    ) -> None:
        super().__init__(programs.holding(edited), scenario.entry.path, search_paths)
        self._edited = edited.path

    def load(self, path: Path) -> Module | None:
        if path != self._edited:
            self.ask(("text", path))
        return self.programs.usable_module(path)

    def depend_on(self, path: Path, key: Key) -> None:
        if path != self._edited:
            self.ask(("text", path))


class _Reach:
    """From the edit to the next backward, and on for a step or a second backward."""

    def __init__(self, run: Run) -> None:
        self._vm = vm = run.vm
        self._milestones = vm.milestones
        self._end = vm.steps + STEPS_TO_A_BACKWARD
        self._has_seen_a_backward = False

    def is_over(self) -> bool:
        if self._vm.milestones > self._milestones and not self._has_seen_a_backward:
            self._has_seen_a_backward, self._end = True, self._vm.steps + STEPS_PAST_A_BACKWARD
        return self._vm.steps >= self._end


def _end_soon_after(run: Run, route: Route, module: Module) -> None:
    def arrive() -> None:
        run.vm.has_seen_enough = _Reach(run).is_over

    on_arrival(run.vm, route.block_in(module), route[-1].position, arrive)


class Glancer(NamedTuple):
    """Makes the glances at one file, in one scenario."""

    programs: Programs
    scenario: Scenario
    search_paths: Sequence[Path]

    def start(self, module: Module, cancelled: Poll) -> Run:
        reader = _GlancingReader(self.programs, self.scenario, self.search_paths, module)
        return running.start(self.scenario, reader, cancelled)

    def glance(self, module: Module, route: Route, cancelled: Poll) -> Run:
        _end_soon_after(run := self.start(module, cancelled), route, module)
        running.finish(run, None)
        return run


class HeadStart:
    """A glance that has run up to the place where the next edit is expected."""

    def __init__(self, glancer: Glancer, module: Module, route: Route) -> None:
        self.glancer = glancer
        self.module = module  # as it was then. The run has a tree of its own.
        self._tree = GraftableTree(own := parse(module.source), route)
        run = glancer.start(own, lambda: False)
        self._paused = PausedRun(run, route.block_in(own), route[-1].position)

    @property
    def route(self) -> Route:
        return self._tree.route

    def reach_the_place(self, cancelled: Poll) -> bool:
        """False if the run ends without coming there."""
        if not self._paused.has_arrived:
            self._paused.advance(cancelled)
        return self._paused.has_arrived

    def is_current(self, programs: Programs) -> bool:
        """As far as the other files go."""
        own = self._paused.run.reader
        return Reader(programs, own.script, own.search_paths).agrees_with(own.answers)

    def glance(self, new: Module, route: Route, cancelled: Poll) -> Run:
        """Only once, and only if its own route comes to this one."""
        self._tree.graft(new)
        run, module = self._paused.run, self._tree.module
        if route == self.route:
            run.vm.has_seen_enough = _Reach(run).is_over
        else:
            _end_soon_after(run, route, module)
        self._paused.advance(cancelled)
        return run

    def close(self) -> None:
        self._paused.drop()
