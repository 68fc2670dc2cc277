"""The findings of a workspace's files as they are on disk, and which of them are out of date."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from lsprotocol import types

from tapecheck.checks.findings import Finding
from tapecheck.lsp import diagnostics
from tapecheck.lsp.options import Options
from tapecheck.lsp.snapshot import FILE_START, Snapshot
from tapecheck.lsp.worker import Context
from tapecheck.source.walking import stamp
from tapecheck.workspace.discovery import discover
from tapecheck.workspace.report import NoteKind, Report
from tapecheck.workspace.settings import FILE_NAMES
from tapecheck.workspace.workspace import Depth, Workspace

Versions = dict[Path, object]


@dataclass(frozen=True)
class Problem:
    finding: Finding
    at_culprit: types.Diagnostic
    at_finder: types.Diagnostic  # in the file whose check found it


@dataclass(frozen=True)
class SavedFile:
    inputs: Versions  # as they were before they were read
    problems: tuple[Problem, ...] = ()
    refusal: types.Diagnostic | None = None  # why it was not checked
    has_bad_settings: bool = False

    @property
    def has_news(self) -> bool:
        return bool(self.problems or self.refusal)

    def outdated(self) -> SavedFile:
        return replace(self, inputs=dict.fromkeys(self.inputs))


class Survey:
    """One look at the disk. It has workspaces of its own, which read each file once.

    In those of the open documents, it would push out the trees and runs that keystrokes need.
    """

    def __init__(
        self, folders: Iterable[Path], options: Options, known: Mapping[Path, SavedFile]
    ) -> None:
        self._options = options
        self._versions: Versions = {}
        self._workspaces: dict[Path | None, Workspace] = {}
        self.files = discover(folders).files
        self._versions_of([*self.files, *_settings_files(self.files)])
        outdated = (
            path
            for path in self.files
            if path not in known or self._versions_of(known[path].inputs) != known[path].inputs
        )
        # What is listed, and may have been mended, comes first.
        self.outdated = sorted(outdated, key=lambda p: not (p in known and known[p].problems))

    def _versions_of(self, paths: Iterable[Path]) -> Versions:
        options, versions = self._options, self._versions
        paths = list(paths)
        for path in paths:
            if path not in versions:
                setup = options.launches.get(path), options.environment_of(path)
                versions[path] = stamp(path), setup
        return {path: versions[path] for path in paths}

    def check(self, context: Context, path: Path) -> SavedFile:
        environment = self._options.environment_of(path)
        if environment not in self._workspaces:
            self._workspaces[environment] = Workspace(
                context.snapshot.roots, environment, watch=False
            )
        workspace = self._workspaces[environment]
        workspace.choose_launches(self._options.launches)
        report = workspace.check(path, Depth.FULL, context.cancelled)
        inputs = workspace.inputs(path, context.cancelled)
        versions = self._versions_of([*inputs, *_settings_files(inputs)])
        on_disk = Snapshot(context.snapshot.encoding)
        if not report.was_checked:
            return _refused(on_disk, path, report, versions)
        source = workspace.source(path)
        problems = (
            Problem(
                finding,
                diagnostics.main_diagnostic(on_disk, finding, finding.culprit.span.source),
                diagnostics.main_diagnostic(on_disk, finding, source),
            )
            for finding in report.findings
        )
        return SavedFile(versions, tuple(problems))

    def failed(self, path: Path, error: Exception) -> SavedFile:
        message = f"not checked: internal error: {error!r}"
        return SavedFile(self._versions_of([path]), refusal=_note(FILE_START, message))


def _refused(on_disk: Snapshot, path: Path, report: Report, versions: Versions) -> SavedFile:
    if not report.notes:
        return SavedFile(versions)
    note = report.notes[0]
    is_placed = note.span is not None and note.span.path == path
    where = on_disk.location(note.span).range if note.span and is_placed else FILE_START
    refusal = _note(where, f"not checked: {note.message}")
    return SavedFile(versions, (), refusal, note.kind is NoteKind.SETTINGS)


def _note(where: types.Range, message: str) -> types.Diagnostic:
    severity = types.DiagnosticSeverity.Information
    return types.Diagnostic(where, message, severity, source=diagnostics.SOURCE)


def _settings_files(paths: Iterable[Path]) -> list[Path]:
    folders = {path.parent for path in paths}
    folders.update(*[folder.parents for folder in folders])
    return [folder / name for folder in folders for name in FILE_NAMES]
