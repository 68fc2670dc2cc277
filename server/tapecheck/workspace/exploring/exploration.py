"""Chooses the entry points that checking a file takes."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from tapecheck.incremental.programs import Programs, Reader
from tapecheck.interpreter.importing.namespaces import imported_modules
from tapecheck.libraries.torch import syntax_clues
from tapecheck.runs import entry_points
from tapecheck.runs.limits import CALLER_STEPS, MOST_CALLERS
from tapecheck.runs.scenarios import Entry, Scenario
from tapecheck.source.definitions import Definition
from tapecheck.source.module import Module, Site
from tapecheck.source.summaries import summary_of
from tapecheck.workspace.exploring.callers import find_callers, imported_trainers
from tapecheck.workspace.exploring.entry_runs import EntryRuns
from tapecheck.workspace.exploring.kept_runs import Outcome
from tapecheck.workspace.exploring.launches import LaunchFinder
from tapecheck.workspace.exploring.platforms import platform_for
from tapecheck.workspace.exploring.run_memory import RunMemory, Runner
from tapecheck.workspace.exploring.shared_flips import SharedFlips
from tapecheck.workspace.report import Depth
from tapecheck.workspace.settings import Settings

Outcomes = Iterator[tuple[Scenario, Outcome]]


class Explorer:
    def __init__(self, programs: Programs, launches: LaunchFinder) -> None:
        self.programs = programs
        self.launches = launches
        self.memory = RunMemory()
        self._callers: dict[Path, list[Path]] = {}

    def on(self, programs: Programs) -> Explorer:
        """An explorer of other texts, which starts from what this one knows."""
        other = Explorer(programs, self.launches)
        other.memory, other._callers = self.memory.copy(), dict(self._callers)
        return other

    def may_touch_torch(self, module: Module, search_paths: Sequence[Path]) -> bool:
        """By its own text, or by importing the user's own code."""
        if syntax_clues.may_use_torch(module):
            return True
        reader = Reader(self.programs, module.path, search_paths)
        return any(
            reader.locate(name, level, module.path)
            for node in module.tree.body
            for name, level in imported_modules(node)
        )

    def explore(
        self, module: Module, settings: Settings, depth: Depth, cancelled: Callable[[], bool]
    ) -> Outcomes:
        """The outcomes of the file's script, of its callers, and of what those leave unreached."""
        runner = Runner(self.memory, self.programs, settings.search_paths, cancelled)
        platform = platform_for(module.path, settings, self.programs)
        shared = SharedFlips(lambda path: self.callers_of(path, settings))
        runs = EntryRuns(runner, self.launches, settings, platform, depth, shared)
        trains = entry_points.is_script(module) or entry_points.differentiates(module)
        if not entry_points.only_defines(module):
            yield from runs.of(Entry(module.path), trains=trains)
        callers = self._callers_of(module, settings, depth)
        for caller in self._likeliest_to_train_first(callers, module, settings):
            if not entry_points.only_defines(caller):
                yield from runs.of(Entry(caller.path), serving=module.path)
        for caller in callers:
            yield from self._functions(caller, runs, serving=module.path)
        yield from self._functions(module, runs)

    def callers_of(self, path: Path, settings: Settings) -> list[Path]:
        module = self.programs.usable_module(path)
        callers = self._callers_of(module, settings, Depth.FULL) if module else []
        return [caller.path for caller in callers]

    def _callers_of(self, module: Module, settings: Settings, depth: Depth) -> list[Module]:
        path, programs = module.path, self.programs
        defines = any(isinstance(n, (ast.FunctionDef, ast.ClassDef)) for n in module.tree.body)
        if not (defines and module.source.cells is None and syntax_clues.is_about_torch(module)):
            return []
        if (depth is Depth.FULL and programs.sees_edits) or path not in self._callers:
            differentiates = bool(self._differentiating(module, settings))
            found = find_callers(path, differentiates, programs, settings.search_paths)
            launched = (launch.script for launch in self.launches.given(settings))
            others = [script for script in dict.fromkeys(launched) if script != path]
            self._callers[path] = [*dict.fromkeys(others[:MOST_CALLERS] + found)]
        return [*filter(None, map(programs.usable_module, self._callers[path]))]

    def _likeliest_to_train_first(
        self, callers: list[Module], module: Module, settings: Settings
    ) -> list[Module]:
        """A first answer does not wait for all of them."""
        trainers = self._differentiating(module, settings) if callers[1:] else set()

        def signs(caller: Module) -> int:
            called = summary_of(Site(caller, caller.tree)).called
            is_a_trainer = syntax_clues.starts_training(caller) or not trainers.isdisjoint(called)
            return is_a_trainer + syntax_clues.is_about_torch(caller)

        return sorted(callers, key=signs, reverse=True)

    def _differentiating(self, module: Module, settings: Settings) -> set[str]:
        trainers = imported_trainers(module, self.programs, settings.search_paths)
        return entry_points.differentiating_functions(module, trainers)

    def _functions(self, module: Module, runs: EntryRuns, serving: Path | None = None) -> Outcomes:
        differentiating = self._differentiating(module, runs.settings)
        found = entry_points.function_entries(module, differentiating)
        known = self.memory.of_file(module.path)
        for outdated in known.keys() - {Entry(module.path), *(entry for entry, _ in found)}:
            del known[outdated]
        for entry, function in found:
            trains = entry.name[-1] in differentiating
            if serving is not None and not (trains and runs.caller_steps < CALLER_STEPS):
                continue
            if not runs.coverage.has_entered(function):
                yield from runs.of(entry, serving, trains)
            elif serving is None:
                yield from self._again_if_incomplete(entry, function, runs, trains)

    def _again_if_incomplete(
        self, entry: Entry, function: Definition, runs: EntryRuns, trains: bool
    ) -> Outcomes:
        """Only the full tier knows what further runs cover, so the quick one goes by its result."""
        known = self.memory.of(entry)
        has_found_something = any(outcome.diagnoses for outcome in known.values())
        if runs.depth is Depth.QUICK:
            if has_found_something or self.memory.is_nearest_to_an_edit(entry):
                yield from runs.of(entry, trains=trains)
        elif not runs.coverage.has_completed(function):
            yield from runs.of(entry, trains=trains)
        elif has_found_something:
            known.clear()
