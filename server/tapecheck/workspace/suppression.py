"""`# tapecheck: ignore[rule]` and `# tapecheck: ignore-file[rule]` comments."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

from tapecheck.checks.catalogue import RULES_ABOUT_COMMENTS
from tapecheck.checks.findings import Finding
from tapecheck.source.lexing import LineEnd, line_ends
from tapecheck.source.text import Edit, SourceText, Span

Directive = re.Match[str]

# Without a list it covers every rule, so a list that is mistyped must not pass for no list.
DIRECTIVE = re.compile(
    r"#\s*tapecheck\s*:\s*ignore(?P<file>-file)?"
    r"(?:\s*\[(?P<rules>[^\[\]#]*)\]|(?=\s*(?:#|$)))"
)
RULE_NAME = re.compile(r"[^\s,]+")


class _Comments(NamedTuple):
    line_ends: list[LineEnd]
    file_directives: list[Directive]


_COMMENTS: WeakKeyDictionary[SourceText, _Comments] = WeakKeyDictionary()


def is_suppressed(finding: Finding) -> bool:
    return any(suppressors(finding))


def suppressors(finding: Finding) -> Iterator[tuple[SourceText, Directive]]:
    for place in (finding.culprit, *(place for place in finding.related if place.raises)):
        if "tapecheck" in place.span.source.text:
            for directive in _directives_over(place.span):
                if _covers(directive, finding):
                    yield place.span.source, directive


def _covers(directive: Directive, finding: Finding) -> bool:
    if directive["rules"] is not None:
        return finding.rule in names_in(directive)
    is_about_itself = directive.start() <= finding.culprit.span.start < directive.end()
    return not (finding.rule in RULES_ABOUT_COMMENTS and is_about_itself)


def names_in(directive: Directive) -> list[str]:
    return RULE_NAME.findall(directive["rules"] or "")


def suppressing_edit(finding: Finding) -> Edit:
    """Adds the rule to the comment on the culprit's line, or adds such a comment."""
    [edit] = suppressing_edits(
        finding.culprit.span.source, [(finding.culprit.span.start, finding.rule)]
    )
    return edit


def suppressing_edits(
    source: SourceText, findings: Iterable[tuple[int, str]], reason: str = ""
) -> list[Edit]:
    """One for each line, from each finding's offset and rule. A new comment gets `reason`."""
    rules_at: dict[LineEnd, set[str]] = {}
    for offset, rule in findings:
        rules_at.setdefault(next(_lines_of(Span(source, offset, offset))), set()).add(rule)
    return [
        _adding(", ".join(sorted(rules)), source, line, reason) for line, rules in rules_at.items()
    ]


def _adding(rules: str, source: SourceText, line: LineEnd, reason: str) -> Edit:
    for directive in directives_on(source, line):
        if not directive["file"] and (listed := (directive["rules"] or "").rstrip(", \t")):
            end = directive.start("rules") + len(listed)
            return Edit(source.path, end, end, f", {rules}")
    comment = f"  # tapecheck: ignore[{rules}] {reason}".rstrip()
    return Edit(source.path, line.offset, line.offset, comment)


def commented_lines(source: SourceText) -> Iterator[LineEnd]:
    return (line for line in _comments(source).line_ends if line.comment_start < line.offset)


def directives_on(source: SourceText, line: LineEnd) -> Iterator[Directive]:
    return DIRECTIVE.finditer(source.text, line.comment_start, line.offset)


def _directives_over(span: Span) -> Iterator[Directive]:
    yield from _comments(span.source).file_directives
    for line in _lines_of(span):
        yield from directives_on(span.source, line)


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


def _comments(source: SourceText) -> _Comments:
    if source not in _COMMENTS:
        parts = [(cell.start, cell.end) for cell in source.cells or ()] or [(0, len(source.text))]
        ends = [line for start, end in parts for line in line_ends(source.text, start, end)]
        directives = [d for line in ends for d in directives_on(source, line) if d["file"]]
        _COMMENTS[source] = _Comments(ends, directives)
    return _COMMENTS[source]
