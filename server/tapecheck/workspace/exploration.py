"""Chooses the runs that checking a file takes, and reuses those that an edit left valid."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path

from tapecheck.checks.evidence import Diagnosis
from tapecheck.incremental.fingerprints import can_move
from tapecheck.incremental.programs import Programs, Reader
from tapecheck.interpreter import limits
from tapecheck.interpreter.importing.namespaces import imported_modules
from tapecheck.interpreter.paths.chooser import Flip
from tapecheck.libraries.torch import syntax_clues
from tapecheck.libraries.torch.platforms import Platform
from tapecheck.runs import entry_points
from tapecheck.runs.backward_status import Status
from tapecheck.runs.limits import CALLER_STEPS, MOST_CALLERS, MOST_IMPORTERS, MOST_RUNS
from tapecheck.runs.scenarios import Entry, Scenario
from tapecheck.source.definitions import Key
from tapecheck.source.launches.given import rejected
from tapecheck.source.launches.launch import Launch
from tapecheck.source.module import Module
from tapecheck.source.reading import is_notebook
from tapecheck.workspace import kept_runs
from tapecheck.workspace.kept_runs import Outcome
from tapecheck.workspace.launches import LaunchFinder
from tapecheck.workspace.platforms import platform_for
from tapecheck.workspace.report import NoteKind
from tapecheck.workspace.settings import Settings

MOST_REMEMBERED_FILES = 256
LAUNCH_STEPS = 100_000  # for the first runs of the launches that were found for one script

Remembered = dict[Entry, dict[Scenario, Outcome]]


class Depth(Enum):
    # The first run of each entry point, and the further runs that found something more.
    QUICK = auto()
    FULL = auto()


class Explorer:
    def __init__(self, programs: Programs, launches: LaunchFinder) -> None:
        self.programs = programs
        self.launches = launches
        self.runs_made = 0
        self._outcomes: dict[Path, Remembered] = {}
        self._callers: dict[Path, list[Path]] = {}

    def on(self, programs: Programs) -> Explorer:
        """An explorer of other texts, which starts from what this one knows."""
        other = Explorer(programs, self.launches)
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
        platform = platform_for(module.path, settings, self.programs)
        visit = _Visit(self, settings, platform, depth, cancelled)
        trains = entry_points.is_script(module) or entry_points.differentiates(module)
        if not entry_points.only_defines(module):
            yield from visit.entry(Entry(module.path), trains=trains)
        differentiating = visit.differentiating(module)
        defines = any(isinstance(n, (ast.FunctionDef, ast.ClassDef)) for n in module.tree.body)
        if defines and module.source.cells is None and syntax_clues.is_about_torch(module):
            if depth is Depth.FULL or module.path not in self._callers:
                found = self._find_callers(
                    module.path, bool(differentiating), settings.search_paths
                )
                launched = (launch.script for launch in self.launches.given(settings))
                others = [path for path in dict.fromkeys(launched) if path != module.path]
                self._callers[module.path] = [*dict.fromkeys(others[:MOST_CALLERS] + found)]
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


@dataclass
class _Budget:
    runs: int = MOST_RUNS - 1  # further ones that are left
    first_steps: int = 0
    further_steps: int = 0
    is_spent: bool = False  # some run was not made


@dataclass
class _Tried:
    """What the runs of one entry point have shown so far."""

    diagnoses: list[Diagnosis] = field(default_factory=list)
    flips: set[Flip] = field(default_factory=set)
    backwards: set[tuple[Path, str, Status]] = field(default_factory=set)  # of first runs
    is_partial: bool = False

    def tell(self, scenario: Scenario, outcome: Outcome) -> None:
        outcome.adds_a_finding = kept_runs.adds_to(self.diagnoses, scenario, outcome)
        self.diagnoses += outcome.diagnoses

    def worth_making(self, flips: list[Flip], first: Outcome, is_found: bool) -> list[Flip]:
        """A launch that was found repeats a flip only if it sees more of some backward."""
        backwards = {
            (sighting.site.module.path, sighting.site.text, status)
            for sighting in first.sightings
            for status in list(Status)[list(Status).index(sighting.status) : -1]
        }
        if is_found and backwards <= self.backwards:
            flips = [flip for flip in flips if flip not in self.flips]
        self.flips.update(flips)
        self.backwards |= backwards
        return flips


def _noting(kind: NoteKind, message: str) -> Outcome:
    return Outcome({}, notes=[(kind, message)])


class _Visit:
    def __init__(
        self,
        explorer: Explorer,
        settings: Settings,
        platform: Platform,
        depth: Depth,
        cancelled: Callable[[], bool],
    ) -> None:
        self.explorer = explorer
        self.programs = explorer.programs
        self.settings = settings
        self.search_paths = settings.search_paths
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
        """The runs of an entry point: with its defaults, or as its launches start it."""
        known = self.explorer.remembered(entry.path).setdefault(entry, {})
        made: set[Scenario] = set()
        tried = _Tried()
        shared = _Budget()  # by the launches that were found
        for launch in self._starts_of(entry):
            start = Scenario(entry, launch=launch, platform=self.platform)
            is_found = launch is not None and not launch.is_given
            if is_found and shared.first_steps > LAUNCH_STEPS:
                break
            # At a keystroke, a launch that showed nothing more is taken to show nothing still.
            is_idle = is_found and start in known and not known[start].adds_a_finding
            is_kept = is_idle and self.depth is Depth.QUICK
            first = known[start] if is_kept else self._outcome(start)
            made.add(start)
            if launch is not None and first.rejection:
                if launch.is_given:
                    yield start, _noting(NoteKind.LAUNCH, str(rejected(launch, first.rejection)))
                continue
            budget = shared if is_found else _Budget()
            budget.first_steps += first.steps
            self.reached |= first.reached
            if not is_kept:
                tried.tell(start, first)
                yield start, first
            serves = serving is None or any(path == serving for path, _ in first.reached)
            flips = first.alternatives.flips if trains else first.alternatives.writing
            flips = tried.worth_making(flips if serves else [], first, is_found)
            if serving is not None and entry.name:
                runs = min(1 + len(flips), MOST_RUNS)
                self._caller_steps += min(first.steps * runs, limits.STEPS)
            for scenario, outcome in self._further(start, first, flips, budget):
                made.add(scenario)
                tried.tell(scenario, outcome)
                yield scenario, outcome
            tried.is_partial |= budget.is_spent and not is_found
        if self.depth is Depth.FULL:
            for outdated in known.keys() - made:
                del known[outdated]
            if tried.is_partial:
                message = (
                    f"not every branch of {entry.title} was tried: it has more than "
                    f"{MOST_RUNS} runs or {limits.STEPS:,} steps can cover"
                )
                yield Scenario(entry, platform=self.platform), _noting(NoteKind.LIMIT, message)

    def _starts_of(self, entry: Entry) -> list[Launch | None]:
        finder = self.explorer.launches
        if (entry.name or is_notebook(entry.path)) and not finder.given(self.settings):
            return [None]
        return finder.starts_of(entry.path, self.settings)

    def _further(
        self, start: Scenario, first: Outcome, flips: list[Flip], budget: _Budget
    ) -> Iterator[tuple[Scenario, Outcome]]:
        known = self.explorer.remembered(start.entry.path).setdefault(start.entry, {})
        budget.is_spent |= len(flips) > budget.runs
        flips = flips[: budget.runs]
        budget.runs -= len(flips)
        scenarios: Iterable[Scenario] = [
            each
            for each in map(start.with_flips, flips)
            if each in known
            if known[each].adds_a_finding
        ]
        if self.depth is Depth.FULL:
            scenarios = first.alternatives.plan(start, flips, lambda swept: known[swept].sweep)
        for scenario in scenarios:
            if budget.first_steps + budget.further_steps > limits.STEPS:
                budget.is_spent = True
                break
            outcome = self._outcome(scenario)
            budget.further_steps += outcome.steps
            yield scenario, outcome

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
