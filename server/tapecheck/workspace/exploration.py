"""Chooses the runs that checking a file takes, and reuses those that an edit left valid."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import Enum, auto
from pathlib import Path

from tapecheck.incremental.fingerprints import can_move
from tapecheck.incremental.programs import Programs, Reader
from tapecheck.interpreter import limits
from tapecheck.interpreter.importing.namespaces import imported_modules
from tapecheck.interpreter.paths.chooser import Flip
from tapecheck.libraries.torch import syntax_clues
from tapecheck.libraries.torch.platforms import Platform
from tapecheck.runs import entry_points
from tapecheck.runs.limits import CALLER_STEPS, MOST_CALLERS, MOST_IMPORTERS, MOST_RUNS
from tapecheck.runs.scenarios import Entry, Scenario
from tapecheck.source.definitions import Key
from tapecheck.source.module import Module
from tapecheck.workspace import kept_runs
from tapecheck.workspace.kept_runs import Outcome
from tapecheck.workspace.platforms import platform_for
from tapecheck.workspace.report import NoteKind
from tapecheck.workspace.settings import Settings

MOST_REMEMBERED_FILES = 256

Remembered = dict[Entry, dict[Scenario, Outcome]]


class Depth(Enum):
    # The first run of each entry point, and the further runs that found something more.
    QUICK = auto()
    FULL = auto()


class Explorer:
    def __init__(self, programs: Programs) -> None:
        self.programs = programs
        self.runs_made = 0
        self._outcomes: dict[Path, Remembered] = {}
        self._callers: dict[Path, list[Path]] = {}

    def on(self, programs: Programs) -> Explorer:
        """An explorer of other texts, which starts from what this one knows."""
        other = Explorer(programs)
        other._outcomes = {
            path: {entry: dict(runs) for entry, runs in known.items()}
            for path, known in self._outcomes.items()
        }
        other._callers = dict(self._callers)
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
        self,
        module: Module,
        settings: Settings,
        depth: Depth,
        cancelled: Callable[[], bool],
    ) -> Iterator[tuple[Scenario, Outcome]]:
        """The outcomes of the file's script, of its callers, and of what those leave unreached."""
        search_paths, platform = (
            settings.search_paths,
            platform_for(module.path, settings, self.programs),
        )
        visit = _Visit(self, search_paths, platform, depth, cancelled)
        trains = entry_points.is_script(module) or entry_points.differentiates(module)
        if not entry_points.only_defines(module):
            yield from visit.entry(Entry(module.path), trains=trains)
        differentiating = visit.differentiating(module)
        defines = any(isinstance(n, (ast.FunctionDef, ast.ClassDef)) for n in module.tree.body)
        if defines and module.source.cells is None and syntax_clues.is_about_torch(module):
            if depth is Depth.FULL or module.path not in self._callers:
                found = self._find_callers(module.path, bool(differentiating), search_paths)
                self._callers[module.path] = found
            callers = [*filter(None, map(self.programs.usable_module, self._callers[module.path]))]
            for caller in callers:
                if not entry_points.only_defines(caller):
                    yield from visit.entry(Entry(caller.path), serving=module.path)
            for caller in callers:
                yield from visit.functions(caller, visit.differentiating(caller), module.path)
        yield from visit.functions(module, differentiating)

    def _find_callers(
        self, path: Path, differentiates: bool, search_paths: Sequence[Path]
    ) -> list[Path]:
        """The nearest files that import this one, directly or not, and run a backward."""
        programs = self.programs
        queue, callers, scripts = [path], list[Path](), list[Path]()
        for current in queue:
            for importer in programs.resolver.importers(current, search_paths, programs.text):
                if importer not in queue and len(queue) < MOST_IMPORTERS:
                    queue.append(importer)
                    if (module := programs.usable_module(importer)) is None:
                        continue
                    if (
                        syntax_clues.starts_training(module)
                        or (current in callers and entry_points.is_script(module))
                        or (current == path and differentiates)
                    ):
                        callers.append(importer)
                    elif entry_points.is_script(module):
                        scripts.append(importer)
            if len(callers) >= MOST_CALLERS:
                break
        # A script may also hand this file's model to a training loop in a third file.
        modules = filter(
            None, map(programs.usable_module, [] if callers else scripts[:MOST_CALLERS])
        )
        callers += [m.path for m in modules if _imported_trainers(m, programs, search_paths)]
        return callers[:MOST_CALLERS]

    def remembered(self, path: Path) -> Remembered:
        known = self._outcomes[path] = self._outcomes.pop(path, {})
        if len(self._outcomes) > MOST_REMEMBERED_FILES:
            del self._outcomes[next(iter(self._outcomes))]
        return known


class _Visit:
    def __init__(
        self,
        explorer: Explorer,
        search_paths: Sequence[Path],
        platform: Platform,
        depth: Depth,
        cancelled: Callable[[], bool],
    ) -> None:
        self.explorer = explorer
        self.programs = explorer.programs
        self.search_paths = search_paths
        self.platform = platform
        self.depth = depth
        self.cancelled = cancelled
        self.reached: set[tuple[Path, Key]] = set()  # by first runs, so that both tiers agree
        self._caller_steps = 0  # foreseen from first runs, likewise
        self._checkers: dict[Path, Reader] = {}

    def _reader(self, path: Path) -> Reader:
        return Reader(self.programs, path, self.search_paths)

    def _outcome(self, scenario: Scenario) -> Outcome:
        path = scenario.entry.path
        known = self.explorer.remembered(path).setdefault(scenario.entry, {})
        checker = self._checkers.setdefault(path, self._reader(path))
        outcome = known.get(scenario)
        if outcome and checker.agrees_with(outcome.answers) and self._can_place(outcome):
            return outcome
        if self.cancelled():
            raise limits.Cancelled
        self.explorer.runs_made += 1
        outcome = known[scenario] = kept_runs.compute(scenario, self._reader(path), self.cancelled)
        return outcome

    def _can_place(self, outcome: Outcome) -> bool:
        modules = ((site, self.programs.usable_module(site.module.path)) for site in outcome.sites)
        return all(now and can_move(site, now) for site, now in modules)

    def entry(
        self, entry: Entry, serving: Path | None = None, trains: bool = True
    ) -> Iterator[tuple[Scenario, Outcome]]:
        first = self._outcome(Scenario(entry, platform=self.platform))
        self.reached |= first.reached
        yield Scenario(entry, platform=self.platform), first
        serves = serving is None or any(path == serving for path, _ in first.reached)
        alternatives = first.alternatives.flips if trains else first.alternatives.writing
        flips = alternatives[: MOST_RUNS - 1] if serves else []
        if serving is not None and entry.name:
            self._caller_steps += min(first.steps * (1 + len(flips)), limits.STEPS)
        if serves:
            is_partial = len(flips) < len(alternatives)
            yield from self._further(entry, first, flips, is_partial)

    def _further(
        self, entry: Entry, first: Outcome, flips: list[Flip], is_partial: bool
    ) -> Iterator[tuple[Scenario, Outcome]]:
        known = self.explorer.remembered(entry.path).setdefault(entry, {})
        start = Scenario(entry, platform=self.platform)
        steps, told, made = first.steps, list(first.diagnoses), {start}
        scenarios: Iterable[Scenario] = [
            each
            for each in map(start.with_flips, flips)
            if each in known
            if known[each].adds_a_finding
        ]
        if self.depth is Depth.FULL:
            scenarios = first.alternatives.plan(start, flips, lambda swept: known[swept].sweep)
        for scenario in scenarios:
            if steps > limits.STEPS:
                is_partial = True
                break
            made.add(scenario)
            outcome = self._outcome(scenario)
            steps += outcome.steps
            outcome.adds_a_finding = kept_runs.adds_to(told, scenario, outcome)
            told += outcome.diagnoses
            yield scenario, outcome
        if self.depth is Depth.FULL:
            for outdated in known.keys() - made:
                del known[outdated]
            if is_partial:
                message = (
                    f"not every branch of {entry.title} was tried: it has more than "
                    f"{MOST_RUNS} runs or {limits.STEPS:,} steps can cover"
                )
                yield (
                    Scenario(entry, platform=self.platform),
                    Outcome({}, notes=[(NoteKind.LIMIT, message)]),
                )

    def functions(
        self, module: Module, differentiating: set[str], serving: Path | None = None
    ) -> Iterator[tuple[Scenario, Outcome]]:
        found = entry_points.function_entries(module, differentiating)
        known = self.explorer.remembered(module.path)
        for outdated in known.keys() - {Entry(module.path), *(entry for entry, _ in found)}:
            del known[outdated]
        for entry, key in found:
            trains = entry.name[-1] in differentiating
            is_wanted = serving is None or (trains and self._caller_steps < CALLER_STEPS)
            if is_wanted and (module.path, key) not in self.reached:
                yield from self.entry(entry, serving, trains)

    def differentiating(self, module: Module) -> set[str]:
        trainers = _imported_trainers(module, self.programs, self.search_paths)
        return entry_points.differentiating_functions(module, trainers)


def _imported_trainers(
    module: Module, programs: Programs, search_paths: Sequence[Path]
) -> set[str]:
    """Functions in directly imported files that run a backward, such as a base's helper."""
    reader, names = Reader(programs, module.path, search_paths), set()
    for node in module.tree.body:
        for name, level in imported_modules(node):
            path = reader.locate(name, level, module.path)
            if path and path.suffix and ".backward(" in (programs.text(path) or ""):
                if (imported := programs.usable_module(path)) is not None:
                    names |= entry_points.differentiating_functions(imported)
    return names
