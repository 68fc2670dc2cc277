"""`tapecheck graph`: write the picture of one finding."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from tapecheck.checks.findings import Finding
from tapecheck.cli.ending import signals_postponed
from tapecheck.cli.formats import remark_line
from tapecheck.cli.results import Remark
from tapecheck.cli.terminal import write_lines
from tapecheck.picture.page import page
from tapecheck.source.text import Span
from tapecheck.workspace.workspace import Workspace


def graph(target: str, output: str | None) -> int:
    numbered = None if os.path.exists(target) else re.fullmatch(r"(.+):([0-9]{1,9})", target)
    name, line = (numbered[1], int(numbered[2])) if numbered else (target, None)
    path = Path(os.path.abspath(name))
    destination = Path(output or f"{path.stem}.graph.html")
    if destination.suffix.lower() not in (".html", ".htm"):  # a slip must not cost a script
        return _fail(destination, "the output's name must end in .html")

    workspace = Workspace([Path.cwd()], watch=False)
    report = workspace.check(path)
    write_lines((remark_line(Remark.of(note)) for note in report.notes), sys.stderr)
    findings = report.findings if line is None else _on_line(report.findings, path, line)
    if not findings:
        if report.notes and not report.findings:
            return 2
        return _fail(path, "has no finding to draw" + ("" if line is None else f" on line {line}"))
    html = page(workspace.picture(findings[0]))
    try:
        with signals_postponed():
            destination.write_text(html, encoding="utf-8")
    except OSError as error:
        return _fail(destination, f"cannot be written: {error.strerror}")
    write_lines([[(str(destination), "")]], sys.stdout)
    return 0


def _on_line(findings: Sequence[Finding], path: Path, line: int) -> list[Finding]:
    """Those with their culprit there, then those whose story passes there."""

    def covers(span: Span) -> bool:
        last = span.source.position(max(span.start, span.end - 1))
        return span.path == path and span.position.line <= line <= last.line

    blamed = [finding for finding in findings if covers(finding.culprit.span)]
    return blamed + [f for f in findings if any(covers(place.span) for place in f.related)]


def _fail(path: Path, cause: str) -> int:
    write_lines([remark_line(Remark.failure(path.absolute(), cause))], sys.stderr)
    return 2
