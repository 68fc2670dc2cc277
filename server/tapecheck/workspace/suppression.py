"""`# tapecheck: ignore[rule]` and `# tapecheck: ignore-file[rule]` comments."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

from tapecheck.checks.findings import Finding
from tapecheck.source.lexing import LineEnd, line_ends
from tapecheck.source.text import Edit, SourceText, Span

# Without a list it covers every rule, so a list that is mistyped must not pass for no list.
_DIRECTIVE = re.compile(
    r"#\s*tapecheck\s*:\s*ignore(?P<file>-file)?"
    r"(?:\s*\[(?P<rules>[^\[\]#]*)\]|(?=\s*(?:#|$)))"
)


class _Comments(NamedTuple):
    line_ends: list[LineEnd]
    file_directives: list[re.Match[str]]


_COMMENTS: WeakKeyDictionary[SourceText, _Comments] = WeakKeyDictionary()


def is_suppressed(finding: Finding) -> bool:
    places = (finding.culprit, *(place for place in finding.related if place.raises))
    return any(
        directive["rules"] is None or finding.rule in re.split(r"[\s,]+", directive["rules"])
        for place in places
        if "tapecheck" in place.span.source.text
        for directive in _directives_over(place.span)
    )


def suppressing_edit(finding: Finding) -> Edit:
    """Adds the rule to the comment on the culprit's line, or adds such a comment."""
    span = finding.culprit.span
    line = next(_lines_of(span))
    for directive in _directives(span.source, line):
        if not directive["file"] and (listed := (directive["rules"] or "").rstrip(", \t")):
            end = directive.start("rules") + len(listed)
            return Edit(span.path, end, end, f", {finding.rule}")
    comment = f"  # tapecheck: ignore[{finding.rule}]"
    return Edit(span.path, line.offset, line.offset, comment)


def _directives_over(span: Span) -> Iterator[re.Match[str]]:
    yield from _comments(span.source).file_directives
    for line in _lines_of(span):
        yield from _directives(span.source, line)


def _lines_of(span: Span) -> Iterator[LineEnd]:
    """The span's lines, and its statement's last line, where a formatter may move a comment."""
    ends = _comments(span.source).line_ends
    covered = False
    for index in range(bisect_left(ends, span.start, key=lambda end: end.offset), len(ends)):
        line = ends[index]
        if not covered or line.is_logical:
            yield line
        covered = line.offset >= span.end
        if covered and line.is_logical:
            return


def _directives(source: SourceText, line: LineEnd) -> Iterator[re.Match[str]]:
    return _DIRECTIVE.finditer(source.text, line.comment_start, line.offset)


def _comments(source: SourceText) -> _Comments:
    if source not in _COMMENTS:
        parts = [(cell.start, cell.end) for cell in source.cells or ()] or [(0, len(source.text))]
        ends = [line for start, end in parts for line in line_ends(source.text, start, end)]
        directives = [d for line in ends for d in _directives(source, line) if d["file"]]
        _COMMENTS[source] = _Comments(ends, directives)
    return _COMMENTS[source]
