"""The program with the fixes that are on trial, beside the original."""

from __future__ import annotations

import ast
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from tapecheck.checks.fixes.verification.candidates import Candidate
from tapecheck.checks.fixes.verification.editions import Edition
from tapecheck.checks.fixes.verification.enclosures import Function
from tapecheck.checks.fixes.verification.transcript import Transcript
from tapecheck.runs.limits import MOST_IMPORTERS
from tapecheck.runs.running import Run
from tapecheck.runs.scenarios import Entry, Scenario
from tapecheck.source.launches.launch import Launch
from tapecheck.source.module import Module, Site, decorators_of


class Entangled(Exception):
    """What a trial shows may be another fix's doing, so this one needs a trial of its own."""


class Project(NamedTuple):
    """What the check has learnt already."""

    starts_of: Callable[[Path], Sequence[Launch | None]]  # the ways in which a script is started
    known_steps: Callable[[Scenario], int]  # of a run of the original; 0 if it made none


class Trial:
    """Of one fix, or of several of one kind for the findings of one run."""

    def __init__(
        self,
        project: Project,
        original: Edition,
        edition: Edition,
        candidates: Sequence[Candidate],
        edited_functions: Collection[Function] = (),
    ) -> None:
        """`edition` may hold other trials' fixes too, which lie in `edited_functions`."""
        self.project = project
        self.original = original
        self.edition = edition
        self.candidates = candidates
        self.fact, self.proposal = candidates[0].target.fact, candidates[0].proposal  # as examples
        self.scenario = candidates[0].target.run.scenario
        self.paths = sorted({edit.path for each in candidates for edit in each.edits})
        self.refused_at = frozenset(filter(None, (each.target.place for each in candidates)))
        self._edited_functions = edited_functions

    @property
    def is_joint(self) -> bool:
        return len(self.candidates) > 1

    @property
    def shares_its_text(self) -> bool:
        return bool(self._edited_functions)

    def launched(self, entry: Entry) -> list[Scenario]:
        """The first run of each launch of a script."""
        launches = [] if entry.name else filter(None, self.project.starts_of(entry.path))
        return [self.scenario.at(entry)._replace(launch=launch) for launch in launches]

    def runs(self, scenario: Scenario) -> tuple[Run, Run]:
        """The original's and its own."""
        before, after = self.original.run(scenario), self.edition.run(scenario)
        self._require_no_other_fix(after)
        return before, after

    def original_transcript(self, scenario: Scenario) -> Transcript:
        return self.original.transcript(scenario, self.refused_at)

    def transcripts(self, scenario: Scenario) -> tuple[Transcript, Transcript]:
        before = self.original_transcript(scenario)
        watched = self.rewritten if self.is_joint else ()
        after = self.edition.transcript(scenario, in_step_with=before, watched=watched)
        self._require_no_other_fix(after.run)
        return before, after

    def _require_no_other_fix(self, run: Run) -> None:
        for function in filter(self._edited_functions.__contains__, run.reached):
            if not any(function in each.functions for each in self.candidates):
                raise Entangled

    def edited_by(self, candidate: Candidate) -> list[Site]:
        """The innermost statements of the new text that its edits touch."""
        found: list[Site] = []
        for edit in sorted(candidate.edits, key=lambda edit: (edit.path, edit.start)):
            module = self.edition.programs.module(edit.path)
            found += _statements_in(module, module.tree, *self.edition.extent_of(edit))
        return [site for site in dict.fromkeys(found) if not isinstance(site.node, ast.Import)]

    @cached_property
    def rewritten(self) -> dict[ast.AST, set[Candidate]]:
        """The expressions of the new text that hold a part of an edit, with whose it is."""
        found: dict[ast.AST, set[Candidate]] = {}
        for candidate in self.candidates:
            for site in self.edited_by(candidate):
                own = (edit for edit in candidate.edits if edit.path == site.module.path)
                extents = list(map(self.edition.extent_of, own))
                for node in (node for node in ast.walk(site.node) if isinstance(node, ast.expr)):
                    if not all(_lies_outside(site.at(node), *extent) for extent in extents):
                        found.setdefault(node, set()).add(candidate)
        return found

    @cached_property
    def modules(self) -> list[Module] | None:
        """The edited files and all that import them. None if we cannot read them all."""
        programs = self.original.programs
        paths: list[Path] = list(dict.fromkeys([*self.paths, self.scenario.entry.path]))
        for path in paths:
            found = programs.resolver.importers(path, self.original.search_paths, programs.text)
            paths += [importer for importer in found if importer not in paths]
            if len(paths) > MOST_IMPORTERS:
                return None
        modules = [*filter(None, map(self.edition.programs.usable_module, paths))]
        return modules if len(modules) == len(paths) else None


def _statements_in(module: Module, outer: ast.AST, start: int, end: int) -> Iterator[Site]:
    for _, children in ast.iter_fields(outer):
        for node in _near(module, children, start, end) if isinstance(children, list) else ():
            if isinstance(node, (ast.stmt, ast.excepthandler, ast.match_case)):
                inner = list(_statements_in(module, node, start, end))
                yield from inner or ([Site(module, node)] if isinstance(node, ast.stmt) else [])


def _near(module: Module, nodes: list[ast.AST], start: int, end: int) -> Iterator[ast.AST]:
    """Of a block, only the statements that touch this range."""
    if not (nodes and isinstance(nodes[0], ast.stmt)):
        yield from nodes
        return
    for place in range(bisect_left(nodes, start, key=lambda n: module.span(n).end), len(nodes)):
        if _lies_outside(Site(module, nodes[place]), start, end):
            break
        yield nodes[place]


def _lies_outside(site: Site, start: int, end: int) -> bool:
    first = site.at([*decorators_of(site.node), site.node][0])
    return site.span.end < start or end < first.span.start
