"""Where comments and lines end, in text that `tokenize` would refuse: cells, magics, fragments."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

STRING = (
    r"""\"\"\"(?:\\.|[^"\\]|"(?!""))*+(?:\"\"\")?|'''(?:\\.|[^'\\]|'(?!''))*+(?:''')?"""
    r"""|"(?:\\\r\n|\\.|[^"\\\r\n])*+"?|'(?:\\\r\n|\\.|[^'\\\r\n])*+'?"""
)
_TOKEN = re.compile(
    rf"""(?P<comment>\#[^\r\n]*+) | {STRING}
      | \\(?:\r\n?|\n) | (?P<opens>[(\[{{]) | (?P<closes>[)\]}}]) | (?P<ends>\r\n?|\n)""",
    re.VERBOSE | re.DOTALL,
)
_TOKEN_OR_EQUALS = re.compile(
    rf"{_TOKEN.pattern} | [-+*/%&|^@<>!:=]= | (?P<equals>=[ \t]*+)", _TOKEN.flags
)


class LineEnd(NamedTuple):
    """The end of a line that can take a comment: not within a string, nor after a backslash."""

    offset: int
    comment_start: int  # equal to `offset` when the line has no comment
    is_logical: bool  # no bracket is open


def line_ends(text: str, start: int, end: int) -> Iterator[LineEnd]:
    """Those in `text[start:end]`. The last is a logical one at `end`."""
    depth, comment = 0, None
    for token in _TOKEN.finditer(text, start, end):
        if token["comment"]:
            comment = token.start()
        elif token["ends"]:
            yield LineEnd(token.start(), token.start() if comment is None else comment, depth == 0)
            comment = None
        else:
            depth = max(0, depth + bool(token["opens"]) - bool(token["closes"]))
    yield LineEnd(end, end if comment is None else comment, True)


def assigned_value(text: str, start: int) -> int | None:
    """Where the value begins, if the logical line at `start` is an assignment."""
    depth = 0
    for token in _TOKEN_OR_EQUALS.finditer(text, start):
        if depth == 0 and (token["equals"] or token["ends"]):
            return token.end() if token["equals"] else None
        depth = max(0, depth + bool(token["opens"]) - bool(token["closes"]))
    return None
