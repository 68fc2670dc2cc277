"""The program before a fix and after it, with the runs that are made of each."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from tapecheck.autograd.facts import Fact, InferenceUse
from tapecheck.checks.fixes.verification.transcript import Transcript, transcribe
from tapecheck.incremental.programs import Programs, Reader
from tapecheck.runs import running
from tapecheck.runs.limits import MOST_IMPORTERS
from tapecheck.runs.running import Run
from tapecheck.runs.scenarios import Entry, Scenario
from tapecheck.source.launches.launch import Launch
from tapecheck.source.module import Module, Site, decorators_of
from tapecheck.source.text import Edit

StartsOf = Callable[[Path], Sequence[Launch | None]]  # the ways in which a script is started


class Original:
    """It serves all the fixes for one finding, so each of its runs is made once."""

    def __init__(
        self, run: Run, target: Fact, starts_of: StartsOf, cancelled: Callable[[], bool]
    ) -> None:
        self.programs = run.reader.programs
        self.search_paths = run.reader.search_paths
        self.target = target
        self._starts_of = starts_of
        self.cancelled = cancelled
        self.scenario = run.scenario
        self._runs = {self.scenario: run}
        self._transcripts: dict[Scenario, Transcript] = {}

    def launched(self, entry: Entry) -> list[Scenario]:
        """The first run of each launch of a script."""
        launches = [] if entry.name else filter(None, self._starts_of(entry.path))
        return [self.scenario.at(entry)._replace(launch=launch) for launch in launches]

    def reader(self, programs: Programs, scenario: Scenario) -> Reader:
        return Reader(programs, scenario.entry.path, self.search_paths)

    def run(self, scenario: Scenario) -> Run:
        if scenario not in self._runs:
            reader = self.reader(self.programs, scenario)
            self._runs[scenario] = running.run(scenario, reader, self.cancelled)
        return self._runs[scenario]

    def transcript(self, scenario: Scenario) -> Transcript:
        if scenario not in self._transcripts:
            reader, target = self.reader(self.programs, scenario), self.target
            place = target.mode_set_at if isinstance(target, InferenceUse) else target.moment
            self._transcripts[scenario] = transcribe(
                scenario, reader, self.cancelled, refused_at=place.site
            )
        return self._transcripts[scenario]


class Trial:
    """The program with one fix."""

    def __init__(self, original: Original, edits: tuple[Edit, ...]) -> None:
        self.original = original
        self.edits = edits
        self.paths = sorted({edit.path for edit in edits})
        sources = (original.programs.source(path).edited(edits) for path in self.paths)
        self.programs = original.programs.trying(sources)
        self._transcripts: dict[Scenario, Transcript] = {}

    def run(self, scenario: Scenario) -> Run:
        reader = self.original.reader(self.programs, scenario)
        return running.run(scenario, reader, self.original.cancelled)

    def transcripts(self, scenario: Scenario) -> tuple[Transcript, Transcript]:
        """The original's and its own."""
        before = self.original.transcript(scenario)
        if scenario not in self._transcripts:
            reader = self.original.reader(self.programs, scenario)
            self._transcripts[scenario] = transcribe(
                scenario, reader, self.original.cancelled, in_step_with=before
            )
        return before, self._transcripts[scenario]

    @cached_property
    def edited(self) -> list[Site]:
        """The innermost statements of the new text that the edits touch."""
        found: list[Site] = []
        for path in self.paths:
            module, shift = self.programs.module(path), 0
            for edit in sorted((e for e in self.edits if e.path == path), key=lambda e: e.start):
                start = edit.start + shift
                found += _statements_in(module, module.tree, start, start + len(edit.new_text))
                shift += len(edit.new_text) - (edit.end - edit.start)
        return [site for site in dict.fromkeys(found) if not isinstance(site.node, ast.Import)]

    @cached_property
    def modules(self) -> list[Module] | None:
        """The edited files and all that import them. None if we cannot read them all."""
        original = self.original
        paths: list[Path] = list(dict.fromkeys([*self.paths, original.scenario.entry.path]))
        for path in paths:
            found = original.programs.resolver.importers(
                path, original.search_paths, original.programs.text
            )
            paths += [importer for importer in found if importer not in paths]
            if len(paths) > MOST_IMPORTERS:
                return None
        modules = [module for path in paths if (module := self.programs.usable_module(path))]
        return modules if len(modules) == len(paths) else None


def _statements_in(module: Module, outer: ast.AST, start: int, end: int) -> Iterator[Site]:
    for node in ast.iter_child_nodes(outer):
        if isinstance(node, (ast.stmt, ast.excepthandler, ast.match_case)):
            is_statement = isinstance(node, ast.stmt)
            if is_statement and _lies_outside(Site(module, node), start, end):
                continue
            inner = list(_statements_in(module, node, start, end))
            yield from inner or ([Site(module, node)] if is_statement else [])


def _lies_outside(statement: Site, start: int, end: int) -> bool:
    first = statement.at([*decorators_of(statement.node), statement.node][0])
    return statement.span.end < start or end < first.span.start
