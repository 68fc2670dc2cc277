"""Findings and notes, as the marks that an editor shows in one document."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from lsprotocol import types

from tapecheck.checks.findings import Finding, Place, Severity
from tapecheck.lsp.documents import Document, Notebook, Script
from tapecheck.lsp.snapshot import Snapshot
from tapecheck.lsp.worker import Context
from tapecheck.source.text import Span
from tapecheck.workspace.report import Note, NoteKind, Report
from tapecheck.workspace.workspace import Depth

SOURCE = "tapecheck"
SEVERITIES = {
    Severity.ERROR: types.DiagnosticSeverity.Error,
    Severity.WARNING: types.DiagnosticSeverity.Warning,
    Severity.INFO: types.DiagnosticSeverity.Information,
}


@dataclass(frozen=True)
class Mark:
    uri: str
    diagnostic: types.Diagnostic
    finding: Finding | None = None  # None for a note


@dataclass(frozen=True)
class Checked:
    report: Report
    parses: bool
    marks: tuple[Mark, ...]


def check(context: Context, path: Path, depth: Depth, kept: tuple[Finding, ...] | None) -> Checked:
    """`kept` are the findings from when the script last parsed, or None if it never did."""
    snapshot = context.snapshot
    document = snapshot.documents[path]

    def report_of(path: Path) -> Report:
        return context.workspace_of(path).check(path, depth, context.cancelled)

    def is_shown_at_culprit(finding: Finding) -> bool:
        owner = finding.culprit.span.path
        return owner in snapshot.documents and any(
            _cause(other) == _cause(finding) for other in report_of(owner).findings
        )

    report = report_of(path)
    findings, notes = report.findings, report.notes
    syntax = [note for note in notes if note.kind is NoteKind.SYNTAX and note.path == path]
    parses = not (syntax and isinstance(document, Script))
    if not parses:
        findings, notes = ((), (syntax[0],)) if kept is None else (kept, ())
    if document.buffer_at(0) is None:
        return Checked(report, parses, ())
    marks = [m for f in findings for m in _marks(snapshot, document, f, is_shown_at_culprit)]
    marks += [_note_mark(snapshot, document, note) for note in notes]
    return Checked(report, parses, tuple(marks))


def by_uri(document: Document, marks: Iterable[Mark]) -> dict[str, list[types.Diagnostic]]:
    diagnostics: dict[str, list[types.Diagnostic]] = {uri: [] for uri in document.buffers}
    for mark in marks:
        diagnostics[mark.uri].append(mark.diagnostic)
    return diagnostics


def _cause(finding: Finding) -> object:
    span = finding.culprit.span
    return finding.rule, span.path, span.start, span.end


def _marks(
    snapshot: Snapshot,
    document: Document,
    finding: Finding,
    is_shown_at_culprit: Callable[[Finding], bool],
) -> Iterator[Mark]:
    """One mark with the finding's severity, unless another document has it, and hints."""

    def mark(
        span: Span, message: str, severity: types.DiagnosticSeverity, related: Iterable[Place]
    ) -> Mark:
        buffer, where = snapshot.locate(span)
        information = [
            types.DiagnosticRelatedInformation(snapshot.location(place.span), place.label)
            for place in related
        ]
        diagnostic = types.Diagnostic(
            where, message, severity, finding.rule, source=SOURCE, related_information=information
        )
        return Mark(buffer.uri, diagnostic, finding)

    culprit, path = finding.culprit, document.source.path
    here = [place for place in finding.related if place.span.path == path]
    message = f"{finding.message}\nhelp: {finding.advice}" if finding.advice else finding.message
    main: Span | None = None
    if culprit.span.path == path:
        main = culprit.span
        yield mark(main, message, SEVERITIES[finding.severity], finding.related)
    elif not is_shown_at_culprit(finding):
        spans = [place.span for place in sorted(here, key=lambda place: not place.raises)]
        main = spans[0] if spans else _first_line(document)
        message = f"{culprit.span.path.name}:{culprit.span.position.line}: {message}"
        yield mark(main, message, SEVERITIES[finding.severity], (culprit, *finding.related))

    labels: dict[tuple[int, int], list[str]] = {}
    for place in here:
        labels.setdefault((place.span.start, place.span.end), []).append(place.label)
    for (start, end), texts in labels.items():
        if main is None or (start, end) != (main.start, main.end):
            yield mark(
                Span(document.source, start, end),
                "; ".join(dict.fromkeys(texts)),
                types.DiagnosticSeverity.Hint,
                [Place(culprit.span, finding.message)],
            )


def _note_mark(snapshot: Snapshot, document: Document, note: Note) -> Mark:
    path = document.source.path
    span = note.span if note.span and note.span.path == path else _first_line(document)
    buffer, where = snapshot.locate(span)
    # A cell is broken for most of the time that someone types in it.
    is_typing = note.kind is NoteKind.SYNTAX and isinstance(document, Notebook)
    severity = types.DiagnosticSeverity.Hint if is_typing else types.DiagnosticSeverity.Information
    names_its_file = note.path == path or note.kind is NoteKind.SETTINGS
    message = note.message if names_its_file else f"{note.path.name}: {note.message}"
    return Mark(buffer.uri, types.Diagnostic(where, message, severity, source=SOURCE))


def _first_line(document: Document) -> Span:
    return Span(document.source, 0, len(document.source.line_text(0)))
