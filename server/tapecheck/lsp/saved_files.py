"""The findings of a file as it is on disk, in a form that can leave the process that made them."""

from __future__ import annotations

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from lsprotocol import types

from tapecheck.checks.findings import Finding
from tapecheck.lsp.diagnostics import SOURCE, Cause, cause_of, main_diagnostic
from tapecheck.lsp.snapshot import FILE_START, Snapshot
from tapecheck.source.text import SourceText
from tapecheck.workspace.report import Note, NoteKind
from tapecheck.workspace.workspace import Depth, Workspace, never


@dataclass(frozen=True)
class Problem:
    cause: Cause
    culprit: Path
    digests: Mapping[Path, int]  # of the texts in which it has a place
    at_culprit: types.Diagnostic
    at_finder: types.Diagnostic  # in the file whose check found it


@dataclass(frozen=True)
class SavedFile:
    inputs: frozenset[Path]
    problems: tuple[Problem, ...] = ()
    refusal: types.Diagnostic | None = None  # why it was not checked
    has_bad_settings: bool = False

    @classmethod
    def failed(cls, path: Path, cause: str) -> SavedFile:
        return cls(frozenset([path]), refusal=_refusal(FILE_START, cause))

    @property
    def has_news(self) -> bool:
        return bool(self.problems or self.refusal)


class SavedFiles:
    """Reads each file once. `setup` has the editor's folders and settings, and no documents."""

    def __init__(self, setup: Snapshot) -> None:
        self._setup = setup
        self._workspaces: dict[Path | None, Workspace] = {}

    def check(self, path: Path) -> SavedFile:
        workspace = self._workspace_of(path)
        report = workspace.check(path, Depth.FULL, never)
        inputs = frozenset(workspace.inputs(path))
        if report.notes and not report.was_checked:
            note = report.notes[0]
            refusal = _refusal(self._range_of(note, path), note.message)
            return SavedFile(inputs, (), refusal, note.kind is NoteKind.SETTINGS)
        problems = (self._problem(each, workspace.source(path)) for each in report.findings)
        return SavedFile(inputs, tuple(problems))

    def _workspace_of(self, path: Path) -> Workspace:
        options = self._setup.options
        if (environment := options.environment_of(path)) not in self._workspaces:
            self._workspaces[environment] = Workspace(self._setup.roots, environment, watch=False)
            self._workspaces[environment].choose_launches(options.launches)
        return self._workspaces[environment]

    def _problem(self, finding: Finding, finder: SourceText) -> Problem:
        culprit = finding.culprit.span
        sources = {place.span.source for place in (finding.culprit, *finding.related)}
        return Problem(
            cause_of(finding),
            culprit.path,
            {source.path: digest_of(source) for source in sources},
            main_diagnostic(self._setup, finding, culprit.source),
            main_diagnostic(self._setup, finding, finder),
        )

    def _range_of(self, note: Note, path: Path) -> types.Range:
        span = note.span
        return self._setup.location(span).range if span and span.path == path else FILE_START


def digest_of(source: SourceText) -> int:
    """The same for a file and for an editor's copy of it, which may have other line ends."""
    return zlib.crc32("\n".join(source.text.splitlines()).encode("utf-8", "surrogatepass"))


def _refusal(where: types.Range, cause: str) -> types.Diagnostic:
    severity = types.DiagnosticSeverity.Information
    return types.Diagnostic(where, f"not checked: {cause}", severity, source=SOURCE)
