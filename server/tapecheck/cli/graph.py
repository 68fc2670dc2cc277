"""`tapecheck graph`: write the picture of one finding, or of one backward."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from tapecheck.checks.catalogue import RULES_ABOUT_COMMENTS
from tapecheck.checks.findings import Finding
from tapecheck.cli.ending import signals_postponed
from tapecheck.cli.formats import remark_line
from tapecheck.cli.results import Remark
from tapecheck.cli.terminal import write_lines
from tapecheck.picture.page import page
from tapecheck.source.text import Span
from tapecheck.workspace.insight.file_flow import backward_places
from tapecheck.workspace.insight.flow import Backward
from tapecheck.workspace.workspace import Workspace

# As `check` and `flow` print a place.
PLACE = re.compile(
    r"(?P<file>.+?)(:cell (?P<cell>[0-9]{1,9}))?:(?P<line>[0-9]{1,9})(:[0-9]{1,9})?", re.DOTALL
)


def graph(target: str, output: str | None, only_backward: bool = False) -> int:
    placed = None if os.path.exists(target) else PLACE.fullmatch(target)
    path = Path(os.path.abspath(placed["file"] if placed else target))
    destination = Path(output or f"{path.stem}.graph.html")
    if destination.suffix.lower() not in (".html", ".htm"):  # a slip must not cost a script
        return _fail(destination, "the output's name must end in .html")

    workspace = Workspace([Path.cwd()], watch=False)
    report = workspace.check(path)
    write_lines((remark_line(Remark.of(note)) for note in report.notes), sys.stderr)

    def is_meant(span: Span) -> bool:
        return placed is None or (span.path == path and _covers(span, placed))

    drawable = [each for each in report.findings if each.rule not in RULES_ABOUT_COMMENTS]
    if not only_backward and (findings := _meant_findings(drawable, is_meant)):
        html = page(workspace.picture(findings[0]))
    elif backwards := _meant_backwards(path, report.backwards, is_meant):
        html = page(workspace.backward_picture(backwards[0]))
    elif not report.was_checked and report.notes:
        return 2
    else:
        what = "backward" if only_backward else "finding and no backward"
        where = f" on line {placed['line']}" if placed else ""
        where += f" of cell {placed['cell']}" if placed and placed["cell"] else ""
        return _fail(path, f"has no {what} to draw{where}")
    try:
        with signals_postponed():
            destination.write_text(html, encoding="utf-8", errors="replace")
    except OSError as error:
        return _fail(destination, f"cannot be written: {error.strerror}")
    write_lines([[(str(destination), "")]], sys.stdout)
    return 0


def _covers(span: Span, place: re.Match[str]) -> bool:
    first, last = span.position, span.source.position(max(span.start, span.end - 1))
    is_in_cell = place["cell"] is None or int(place["cell"]) == first.cell
    return is_in_cell and first.line <= int(place["line"]) <= last.line


def _meant_findings(findings: Sequence[Finding], is_meant: Callable[[Span], bool]) -> list[Finding]:
    """Those with their culprit there, then those whose story passes there."""
    blamed = [finding for finding in findings if is_meant(finding.culprit.span)]
    return blamed + [f for f in findings if any(is_meant(place.span) for place in f.related)]


def _meant_backwards(
    path: Path, backwards: Sequence[Backward], is_meant: Callable[[Span], bool]
) -> list[Backward]:
    """The file's own, then those that running it came to."""
    own = [each for span, each in backward_places(path, backwards).items() if is_meant(span)]
    return own + [each for each in backwards if is_meant(each.span)]


def _fail(path: Path, cause: str) -> int:
    write_lines([remark_line(Remark.failure(path.absolute(), cause))], sys.stderr)
    return 2
