"""Carries places through edits, for as long as the text cannot be analysed again."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterable
from dataclasses import replace

from tapecheck.checks.findings import Finding, Place
from tapecheck.source.text import LINE_END, SourceText, Span


def mover(old: SourceText, new: SourceText, edited_from: int) -> Callable[[Span], Span | None]:
    """Says where a span is now, unless it was deleted. The texts agree before `edited_from`."""
    start, old_end, new_end = _difference(old.text, new.text, edited_from)
    growth = new_end - old_end

    def move(span: Span) -> Span | None:
        if span.path != new.path:
            return span
        if span.end <= start:
            first, last = span.start, span.end
        elif span.start >= old_end:
            first, last = span.start + growth, span.end + growth
        else:
            first = span.start if span.start < start else new_end
            last = span.end + growth if span.end > old_end else start
        return Span(new, first, last) if first < last else None

    return move


def moved(
    findings: Iterable[Finding], old: SourceText, new: SourceText, edited_from: int
) -> tuple[Finding, ...]:
    """Those of `findings` whose culprit was not deleted."""
    move_span = mover(old, new, edited_from)

    def move(place: Place) -> Place | None:
        span = move_span(place.span)
        return replace(place, span=span) if span else None

    return tuple(
        replace(
            finding,
            culprit=culprit,
            related=tuple(filter(None, map(move, finding.related))),
            witness=None,
        )
        for finding in findings
        if (culprit := move(finding.culprit))
    )


def found_again(span: Span, new: SourceText) -> Span | None:
    """After any edits that leave its lines as they were. Of equal lines it keeps its turn."""
    old = span.source
    first, last = old.line_index(span.start), old.line_index(span.end)
    before, now = _lines(old), _lines(new)
    own = before[first : last + 1]

    def starts_in(lines: list[str]) -> list[int]:
        return [
            i for i, line in enumerate(lines) if line == own[0] and lines[i : i + len(own)] == own
        ]

    were, are = starts_in(before), starts_in(now)
    if len(were) != len(are):
        return None
    shift = are[were.index(first)] - first
    start = span.start - old.line_starts[first] + new.line_starts[first + shift]
    return Span(new, start, span.end - old.line_starts[last] + new.line_starts[last + shift])


def _lines(source: SourceText) -> list[str]:
    return LINE_END.split(source.text)


def _difference(old: str, new: str, edited_from: int) -> tuple[int, int, int]:
    """Where the texts start to differ, and where that ends in each.

    The common end is measured first: a line typed above another then moves it whole, even when
    the two begin alike.
    """
    shorter = min(len(old), len(new))
    lengths = range(1, shorter - edited_from + 1)
    tail = bisect_left(lengths, True, key=lambda length: old[-length:] != new[-length:])
    lengths = range(1, shorter - tail + 1)
    head = bisect_left(lengths, True, key=lambda length: old[:length] != new[:length])
    return head, len(old) - tail, len(new) - tail
