"""Names the cause of a syntax error and its cure, where Python's own message would mislead.

A cause is named only if undoing it makes the error go away.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from tapecheck.source.masking import first_indent
from tapecheck.source.text import LINE_END

CONTEXT = 1000  # characters on each side of an error, in which its cause is sought

Parser = Callable[[str], object]
Replacement = str | Callable[[re.Match[str]], str]


class _Feature(NamedTuple):
    since: tuple[int, int]
    name: str
    pattern: str
    older_form: Replacement  # keeps the number of lines
    complaint: str = ""  # part of the error's message, if the pattern alone says too little


def _nested(opening: str, closing: str, atom: str) -> str:
    """A pattern for brackets that hold atoms and, a few levels deep, themselves."""
    pattern = f"{opening}(?:{atom})*+{closing}"
    for _ in range(3):
        pattern = f"{opening}(?:{atom}|{pattern})*+{closing}"
    return pattern


def _lines_of(found: re.Match[str]) -> str:
    return " \\\n" * found[0].count("\n")


def _plain_string(found: re.Match[str]) -> str:
    """Only fields with these need a later Python. Any other fault in an f-string is real."""
    fields = "".join(re.findall(_FIELD, found["content"]))
    is_new = any(part in fields for part in (found["quote"], "\\", "\n"))
    return f"''{_lines_of(found)}" if is_new else found[0]


_QUOTED = r"""'(?:\\.|[^'\\\n])*+'|"(?:\\.|[^"\\\n])*+\""""
_FIELD = _nested(r"\{", r"\}", rf"""{_QUOTED}|[^{{}}'"]""")
_SQUARE = _nested(r"\[", r"\]", r"[^\[\]]")
_FEATURES = (
    _Feature(
        (3, 12),
        "a list of type parameters",
        rf"\b((?:def|class) +\w+) *{_SQUARE}",
        lambda found: found[1] + _lines_of(found),
    ),
    _Feature(
        (3, 12),
        "the `type` statement",
        rf"\btype +(\w+) *(?:{_SQUARE} *)?(?==)",
        lambda found: found[1] + _lines_of(found),
    ),
    _Feature(
        (3, 12),
        "an f-string with its own quotes, a backslash or a line break between braces",
        r"""(?i:\b(?:fr?|rf))(?P<quote>'''|\"\"\"|'|")"""
        rf"(?P<content>(?:\\[^{{]|\{{\{{|{_FIELD}|(?!(?P=quote))[^{{])*+)(?P=quote)",
        _plain_string,
    ),
    _Feature(
        (3, 13),
        "a default for a type parameter",
        rf"\b((?:def|class|type) +\w+) *(?=\[[^=]*+=){_SQUARE}",
        lambda found: found[1] + _lines_of(found),
    ),
    _Feature((3, 14), "a t-string", r"""(?i)\b(?:tr?|rt)(?=['"])""", "f"),
    _Feature(
        (3, 14),
        "`except` with several types and no parentheses",
        r"\b(except\*? +)([\w.]+(?: *, *[\w.]+)+) *:",
        r"\1(\2):",
    ),
    _Feature((3, 15), "a lazy import", r"\blazy +(?=(?:import|from)\b)", ""),
    _Feature(
        (3, 15),
        "unpacking in a comprehension",
        r"([\[({]\s*+)\*\*?",
        r"\1",
        "unpacking cannot be used in",
    ),
)
_HEADER = re.compile(r"expected an indented block after (.+) on line (\d+)")
_ODD_SPACE = r"[^\S\x00-\x7f]|[\u200b\ufeff]"


def explained(error: SyntaxError, code: str, parse: Parser) -> str:
    """`parse` is what raised the error on this code."""
    lines = LINE_END.split(code)
    number = min(max(error.lineno or 1, 1), len(lines))
    code = "\n".join(lines)
    place = sum(map(len, lines[: number - 1])) + number - 1
    place += min(error.offset or 0, len(lines[number - 1]))
    start, end = max(place - CONTEXT, 0), place + CONTEXT
    near = code[start:end]

    @cache
    def is_cured(edited: str) -> bool:
        return edited != near and _gets_past(number, code[:start] + edited + code[end:], parse)

    if is_cured(re.sub(r"\basync(?=\s*=)", "async_", near)):
        return "`async` is a keyword since Python 3.7: rename it, in `.cuda()` to `non_blocking`"
    if is_cured(re.sub(r"\b(except +[\w.]+) *, *([a-z_]\w*) *:", r"\1 as \2:", near)):
        return "this is Python 2's `except Error, name`: write `except Error as name`"
    older = near
    for feature in _FEATURES:
        if sys.version_info < feature.since and feature.complaint in error.msg:
            # A line may need several, so each is undone on top of the earlier ones.
            if is_cured(older := re.sub(feature.pattern, feature.older_form, older)):
                return _too_new(feature)
    if "non-printable" in error.msg and re.search(_ODD_SPACE, lines[number - 1]):
        return f"{error.msg}, a kind of space that pasting leaves behind: replace it by a plain one"
    if isinstance(error, IndentationError):
        return _lost_indentation(error, lines, number, parse) or error.msg
    return error.msg


def _gets_past(line: int, code: str, parse: Parser) -> bool:
    try:
        parse(code)
    except SyntaxError as error:
        return (error.lineno or 0) > line
    except (ValueError, RecursionError, MemoryError):
        return False
    return True


def _too_new(feature: _Feature) -> str:
    needed, running = (".".join(map(str, v[:2])) for v in (feature.since, sys.version_info))
    return (
        f"{feature.name} needs Python {needed}, and tapecheck runs on {running}: "
        f"install tapecheck with Python {needed} or later"
    )


def _lost_indentation(
    error: IndentationError, lines: list[str], number: int, parse: Parser
) -> str | None:
    line = lines[number - 1]
    if header := _HEADER.match(error.msg):
        is_level = first_indent(line) == first_indent(lines[int(header[2]) - 1])
        if not is_level or number == int(header[2]) or not _is_code(line):
            return None
        return (
            f"the body of the {header[1]} on line {header[2]} is missing, or lost its indentation "
            "when it was pasted: indent the lines that belong to it"
        )
    # A selection that starts at the first word leaves that line's indentation behind.
    first = next((index for index, text in enumerate(lines) if _is_code(text)), number)
    if first < number - 1 and not first_indent(lines[first]):
        rest = [text for text in lines[first + 1 :] if _is_code(text)]
        if indent := min(map(first_indent, rest), key=len, default=""):
            mended = [*lines[:first], indent + lines[first], *lines[first + 1 :]]
            if _gets_past(number, "\n".join(mended), parse):
                return (
                    f"{error.msg}; if this code was pasted, line {first + 1} lost its indentation"
                )
    return None


def _is_code(line: str) -> bool:
    return line.lstrip()[:1] not in ("", "#")
