"""Findings and notes, as the marks that an editor shows in one document."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from lsprotocol import types

from tapecheck.checks.catalogue import UNUSED_IGNORE
from tapecheck.checks.findings import Finding, Place, Severity
from tapecheck.lsp.answers import answers_in
from tapecheck.lsp.documents import Document, Notebook, Script
from tapecheck.lsp.launch_choice import notes_on_choice
from tapecheck.lsp.rule_pages import page_uris
from tapecheck.lsp.snapshot import Snapshot
from tapecheck.lsp.worker import Context
from tapecheck.source.text import Position, SourceText, Span
from tapecheck.workspace.report import Note, NoteKind, Report
from tapecheck.workspace.workspace import Depth

SOURCE = "tapecheck"
SEVERITIES = {
    Severity.ERROR: types.DiagnosticSeverity.Error,
    Severity.WARNING: types.DiagnosticSeverity.Warning,
    Severity.INFO: types.DiagnosticSeverity.Information,
}

Cause = tuple[str, Path, Position, Position]  # the rule and the culprit, whatever the line ends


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
    guesses: tuple[Finding, ...] = ()  # those of the findings that only a traceback brought


def check(context: Context, path: Path, depth: Depth, kept: tuple[Finding, ...] | None) -> Checked:
    """`kept` are the findings from when the script last parsed, or None if it never did."""
    snapshot = context.snapshot
    document = snapshot.documents[path]

    def report_of(path: Path) -> tuple[Report, tuple[Finding, ...]]:
        report = context.workspace_of(path).check(path, depth, context.cancelled)
        found = set(map(cause_of, report.findings))
        guesses = tuple(each for each in answers_in(context, path) if cause_of(each) not in found)
        return replace(report, findings=report.findings + guesses), guesses

    def is_shown_at_culprit(finding: Finding) -> bool:
        owner = finding.culprit.span.path
        return owner in snapshot.documents and any(
            cause_of(other) == cause_of(finding) for other in report_of(owner)[0].findings
        )

    report, guesses = report_of(path)
    findings, notes = report.findings, (*report.notes, *notes_on_choice(context, path))
    syntax = [note for note in notes if note.kind is NoteKind.SYNTAX and note.path == path]
    parses = not (syntax and isinstance(document, Script))
    if not parses:
        findings, notes = ((), (syntax[0],)) if kept is None else (kept, ())
    if document.buffer_at(0) is None:
        return Checked(report, parses, ())
    marks = [m for f in findings for m in _marks(snapshot, document, f, is_shown_at_culprit)]
    marks += [_note_mark(snapshot, document, note) for note in notes]
    return Checked(report, parses, tuple(marks), guesses)


def by_uri(document: Document, marks: Iterable[Mark]) -> dict[str, list[types.Diagnostic]]:
    diagnostics: dict[str, list[types.Diagnostic]] = {uri: [] for uri in document.buffers}
    for mark in marks:
        diagnostics[mark.uri].append(mark.diagnostic)
    return diagnostics


def cause_of(finding: Finding) -> Cause:
    span = finding.culprit.span
    return finding.rule, span.path, span.position, span.source.position(span.end)


def main_diagnostic(snapshot: Snapshot, finding: Finding, source: SourceText) -> types.Diagnostic:
    """With the finding's severity: on its culprit, or in another file on the line that raises."""
    culprit, related = finding.culprit, finding.related
    message = f"{finding.message}\nhelp: {finding.advice}" if finding.advice else finding.message
    if culprit.span.path != source.path:
        message = f"{culprit.span.path.name}:{_line_of(culprit.span)}: {message}"
        related = (culprit, *related)
    span, severity = _main_span(finding, source), SEVERITIES[finding.severity]
    return _diagnostic(snapshot, finding.rule, Place(span, message), severity, related)


def _main_span(finding: Finding, source: SourceText) -> Span:
    places = [finding.culprit, *sorted(finding.related, key=lambda place: not place.raises)]
    return next((p.span for p in places if p.span.path == source.path), _first_line(source))


def _line_of(span: Span) -> str:
    cell, line = span.position.cell, span.position.line
    return f"{line}" if cell is None else f"cell {cell}:{line}"


def _diagnostic(
    snapshot: Snapshot,
    rule: str,
    main: Place,
    severity: types.DiagnosticSeverity,
    related: Iterable[Place],
) -> types.Diagnostic:
    def text_of(place: Place) -> str:
        if not snapshot.is_in_a_closed_notebook(place.span):
            return place.label
        return f"cell {place.span.position.cell}, line {place.span.position.line}: {place.label}"

    return types.Diagnostic(
        snapshot.location(main.span).range,
        text_of(main),
        severity,
        rule,
        types.CodeDescription(page_uris()[rule]),
        SOURCE,
        tags=[types.DiagnosticTag.Unnecessary] if rule == UNUSED_IGNORE else None,
        related_information=[
            types.DiagnosticRelatedInformation(snapshot.location(place.span), text_of(place))
            for place in related
        ],
    )


def _marks(
    snapshot: Snapshot,
    document: Document,
    finding: Finding,
    is_shown_at_culprit: Callable[[Finding], bool],
) -> Iterator[Mark]:
    """One mark with the finding's severity, unless another document has it, and hints."""
    culprit, source = finding.culprit, document.source
    main: Span | None = None
    if culprit.span.path == source.path or not is_shown_at_culprit(finding):
        main = _main_span(finding, source)
        yield Mark(snapshot.location(main).uri, main_diagnostic(snapshot, finding, source), finding)

    labels: dict[tuple[int, int], list[str]] = {}
    for place in finding.related:
        if place.span.path == source.path:
            labels.setdefault((place.span.start, place.span.end), []).append(place.label)
    for (start, end), texts in labels.items():
        if main is None or (start, end) != (main.start, main.end):
            place = Place(Span(source, start, end), "; ".join(dict.fromkeys(texts)))
            related = [Place(culprit.span, finding.message)]
            hint = _diagnostic(
                snapshot, finding.rule, place, types.DiagnosticSeverity.Hint, related
            )
            yield Mark(snapshot.location(place.span).uri, hint, finding)


def _note_mark(snapshot: Snapshot, document: Document, note: Note) -> Mark:
    path = document.source.path
    span = note.span if note.span and note.span.path == path else _first_line(document.source)
    buffer, where = snapshot.locate(span)
    # A cell is broken for most of the time that someone types in it.
    is_typing = note.kind is NoteKind.SYNTAX and isinstance(document, Notebook)
    severity = types.DiagnosticSeverity.Hint if is_typing else types.DiagnosticSeverity.Information
    names_its_file = note.path == path or note.kind is NoteKind.SETTINGS
    message = note.message if names_its_file else f"{note.path.name}: {note.message}"
    return Mark(buffer.uri, types.Diagnostic(where, message, severity, source=SOURCE))


def _first_line(source: SourceText) -> Span:
    return Span(source, 0, len(source.line_text(0)))
