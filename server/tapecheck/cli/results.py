"""Findings and notes as plain data, which is all that formats need and workers can send."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from tapecheck.checks.findings import Finding, Severity
from tapecheck.cli.backwards import ShownBackward, chosen
from tapecheck.cli.locations import Location, Naming, shown_path, shown_place
from tapecheck.cli.shown_fixes import ShownFix
from tapecheck.source.text import Position
from tapecheck.workspace.report import Note, NoteKind

_MOST_SEVERE_FIRST = (Severity.ERROR, Severity.WARNING, Severity.INFO)


@dataclass(frozen=True)
class Result:
    rule: str
    severity: Severity
    message: str
    culprit: Location
    related: tuple[Location, ...]
    advice: str
    assumptions: tuple[str, ...]
    fixes: tuple[ShownFix, ...]  # best first, and only as many as were asked for
    fingerprint: str = ""  # of the culprit within its file, if it was asked for

    @classmethod
    def of(cls, finding: Finding, fixes: tuple[ShownFix, ...] = ()) -> Result:
        return cls(
            finding.rule,
            finding.severity,
            finding.message,
            Location.of(finding.culprit),
            tuple(map(Location.of, finding.related)),
            finding.advice,
            finding.assumptions,
            fixes,
        )

    def renamed(self, naming: Naming) -> Result:
        related = tuple(place.renamed(naming) for place in self.related)
        fixes = tuple(fix.renamed(naming) for fix in self.fixes)
        return replace(self, culprit=self.culprit.renamed(naming), related=related, fixes=fixes)

    @property
    def help(self) -> str:
        return self.fixes[0].title if self.fixes else self.advice

    @property
    def cause(self) -> tuple[str, int, int, int, str]:
        """Equal for one cause seen from several files, and in the order of output."""
        start = self.culprit.start
        return self.culprit.path, start.cell or 0, start.line, start.column, self.rule


@dataclass(frozen=True)
class Remark:
    """A note: why something was not checked, or not fixed, in full."""

    path: str | None  # None when the message names the file
    position: Position | None
    message: str
    is_failure: bool

    @classmethod
    def of(cls, note: Note) -> Remark:
        if note.kind is NoteKind.SETTINGS:  # one line for all the files that it governs
            message = note.message.removeprefix(os.path.join(os.getcwd(), ""))
            return cls(None, None, message, is_failure=True)
        span = note.span
        path, position = (span.path, span.position) if span else (note.path, None)
        return cls(shown_path(path), position, note.message, note.kind is not NoteKind.LIMIT)

    @classmethod
    def failure(cls, path: Path, message: str) -> Remark:
        return cls(shown_path(path), None, message, is_failure=True)

    @classmethod
    def note(cls, path: Path, message: str) -> Remark:
        return cls(shown_path(path), None, message, is_failure=False)

    @classmethod
    def excluded(cls, path: Path) -> Remark:
        return cls.note(path, "the settings exclude it")

    def renamed(self, naming: Naming) -> Remark:
        return replace(self, path=self.path and naming(Path(os.path.abspath(self.path))))

    def __str__(self) -> str:
        if self.path is None:
            return self.message
        return f"{shown_place(self.path, self.position)}: {self.message}"


@dataclass(frozen=True)
class FileOutcome:
    path: Path
    results: tuple[Result, ...] = ()
    remarks: tuple[Remark, ...] = ()
    was_checked: bool = False  # at least in part
    backwards: tuple[ShownBackward, ...] = ()

    @property
    def cause(self) -> Remark:
        """Why it was not checked."""
        if not self.remarks:
            return Remark.excluded(self.path)
        return replace(self.remarks[0], path=shown_path(self.path))


@dataclass
class Outcome:
    results: list[Result] = field(default_factory=list)
    remarks: list[Remark] = field(default_factory=list)
    has_checked_a_file: bool = True
    backwards: list[ShownBackward] = field(default_factory=list)
    unchecked: list[Remark] = field(default_factory=list)  # one for each file, with the cause

    @classmethod
    def merged(
        cls,
        files: Iterable[FileOutcome],
        remarks: Iterable[Remark] = (),
        naming: Naming = shown_path,
    ) -> Outcome:
        """The same whichever worker finished first. What `naming` calls alike is one file."""
        ordered = sorted(files, key=lambda file: file.path)
        results = [result.renamed(naming) for file in ordered for result in file.results]
        results.sort(key=lambda result: (result.cause, _MOST_SEVERE_FIRST.index(result.severity)))
        by_cause: dict[object, Result] = {}
        for result in results:
            by_cause.setdefault(result.cause, result)
        all_remarks = [*remarks, *(remark for file in ordered for remark in file.remarks)]
        backwards = (each.renamed(naming) for file in ordered for each in file.backwards)
        return cls(
            list(by_cause.values()),
            list(dict.fromkeys(remark.renamed(naming) for remark in all_remarks)),
            has_checked_a_file=any(file.was_checked for file in ordered),
            backwards=chosen(backwards, {naming(file.path) for file in ordered}),
            unchecked=[file.cause.renamed(naming) for file in ordered if not file.was_checked],
        )

    def renamed(self, naming: Naming) -> Outcome:
        return replace(
            self,
            results=[result.renamed(naming) for result in self.results],
            remarks=[remark.renamed(naming) for remark in self.remarks],
            unchecked=[remark.renamed(naming) for remark in self.unchecked],
        )

    @property
    def was_hindered(self) -> bool:
        """A syntax error, which is the failure with a position, is a fault in the code instead."""
        return any(remark.is_failure and remark.position is None for remark in self.remarks)

    @property
    def exit_status(self) -> int:
        if any(remark.is_failure for remark in self.remarks):
            return 2
        return int(any(result.severity is not Severity.INFO for result in self.results))
