"""The `full` format: the culprit underlined in its source, the other places labelled."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from tapecheck.cli.locations import Location
from tapecheck.cli.results import Result
from tapecheck.cli.terminal import SEVERITY_STYLES, Line, width

MAX_QUOTED_CHARACTERS = 160  # a longer line is cut to the part around each underline
_CONTEXT_CHARACTERS = 40
_FRAME_STYLE = "bold blue"
_ELLIPSIS = "..."


class _Underline(NamedTuple):
    start: int
    end: int
    label: str
    character: str
    style: str


def snippet(result: Result) -> Iterator[Line]:
    style = SEVERITY_STYLES[result.severity]
    yield [(f"{result.severity}[{result.rule}]", style), (f": {result.message}", "bold")]

    locations = (result.culprit, *(each for each in result.related if each != result.culprit))
    gutter = max(len(str(each.start.line + len(each.lines) - 1)) for each in locations)
    parts: dict[tuple[str, int | None], list[Location]] = defaultdict(list)
    for location in locations:
        parts[location.path, location.start.cell].append(location)

    for part in parts.values():
        arrow = "-->" if part[0] is result.culprit else ":::"
        yield [(f"{' ' * gutter}{arrow} ", _FRAME_STYLE), (str(part[0]), "")]
        lines: dict[tuple[int, str], list[_Underline]] = defaultdict(list)
        for location in part:
            look = ("^", style) if location is result.culprit else ("-", _FRAME_STYLE)
            for number, text, start, end, label in _marked_lines(location):
                lines[number, text].append(_Underline(start, end, label, *look))
        for (number, text), underlines in sorted(lines.items()):
            yield from _quoted(f"{number:>{gutter}}", text, underlines)

    if result.help:
        yield [("help", "bold cyan"), (f": {result.help}", "")]


def _marked_lines(location: Location) -> Iterator[tuple[int, str, int, int, str]]:
    """For each quoted line: its number, its text, the marked columns, and the label on the last."""
    for number, text in enumerate(location.lines, location.start.line):
        is_first, is_last = number == location.start.line, number == location.end.line
        start = location.start.column - 1 if is_first else len(text) - len(text.lstrip())
        end = location.end.column - 1 if is_last else len(text.rstrip())
        has_label = number == location.start.line + len(location.lines) - 1
        yield number, text, start, end, location.label if has_label else ""


def _quoted(number: str, text: str, underlines: list[_Underline]) -> Iterator[Line]:
    previous = None
    for underline in dict.fromkeys(underlines):
        shown, start, end = _excerpt(text, underline.start, underline.end)
        if shown != previous:
            yield [(f"{number} | ", _FRAME_STYLE), (shown, "")]
            previous = shown
        marks = underline.character * max(1, width(shown[start:end]))
        yield [
            (f"{' ' * len(number)} | ", _FRAME_STYLE),
            (" " * width(shown[:start]), ""),
            (f"{marks} {underline.label}".rstrip(), underline.style),
        ]


def _excerpt(text: str, start: int, end: int) -> tuple[str, int, int]:
    if len(text) <= MAX_QUOTED_CHARACTERS:
        return text, start, end
    left = 0 if end <= MAX_QUOTED_CHARACTERS else max(0, start - _CONTEXT_CHARACTERS)
    right = left + MAX_QUOTED_CHARACTERS
    before, after = _ELLIPSIS * (left > 0), _ELLIPSIS * (right < len(text))
    shift = len(before) - left
    return before + text[left:right] + after, start + shift, min(end, right) + shift
