"""From a log's text to the lines that each process wrote, without what was put in front of them."""

from __future__ import annotations

import re
from collections import defaultdict
from typing import NamedTuple

LONGEST_LINE = 100_000  # DDP lists its parameters in one; so does Markdown a whole traceback
_LONGEST_PREFIX = 200
_MOST_PREFIXES = 8
_NARROWEST_TERMINAL = 60

# The escape itself is often lost on the way, or shown as a sign.
_COLOUR = re.compile(
    r"\x1b\[[0-9;?]*+[A-Za-z]|\x1b\][^\x07\x1b\n]*+(?:\x07|\x1b\\)"
    r"|(?:\^\[|[\u241b\ufffd]|#033|\\x1b|\\u001b)?\[\d\d?+(?:;\d++)*+m"
)
# VS Code and Colab link paths and line numbers, and a paste keeps that as HTML or Markdown.
_LINK = re.compile(r"<a href=[^<>\n]*+>|</a>|\[([^\[\]\n]++)\]\([a-z-]++:[^\s()]*+\)")
_ESCAPE = re.compile(r"""\\([n"'\\])""")
_DIGITS = re.compile(r"\d+")
_LINE_END = re.compile(r"\r*+\n|\r++")
_LABEL = re.compile(
    r"""\[(?:rank|default)\d++\]:(?!\[[WEI]\d)  # torch's C++ labels only a warning's first line
    | \[\d++,\d++\]<std(?:err|out)>:            # mpirun
    | \([\w.]++\ pid=\d++[^()]*+\)              # Ray
    | ^\ *+\d++:(?=\ |$|\[)                     # srun
    """,
    re.VERBOSE,
)
_ERROR_LINE = re.compile(r"(?<![\w.])[\w.]++(?<=[a-z]Error):")


class Line(NamedTuple):
    number: int  # in the log
    text: str


def without_colours(text: str) -> str:
    return _COLOUR.sub("", text)


def streams_in(log: str) -> list[list[Line]]:
    """Processes that label their lines are told apart. The others share one stream."""
    plain = _LINK.sub(r"\1", without_colours(log)).replace("\xa0", " ").replace("\ufeff", "")
    lines = _unwrapped([line for each in _LINE_END.split(plain) for line in _unescaped(each)])
    labelled = [_without_labels(line[:LONGEST_LINE]) for line in lines]
    prefix = _prefix_pattern([text for _, text in labelled])
    streams: defaultdict[str, list[Line]] = defaultdict(list)
    for number, (label, text) in enumerate(labelled):
        found = prefix.match(text, endpos=2 * _LONGEST_PREFIX)
        streams[label].append(Line(number, text[found.end() :] if found else text))
    return list(streams.values())


def _unescaped(line: str) -> list[str]:
    """A structured log has a whole traceback in one string."""
    if "\\n  File " not in line:
        return [line]
    return _ESCAPE.sub(lambda found: "\n" if found[1] == "n" else found[1], line).split("\n")


def _unwrapped(lines: list[str]) -> list[str]:
    """Text that is copied from a terminal may be broken at its width."""
    width = max(map(len, lines))

    def is_full(line: str) -> bool:
        return len(line) == width and not line.endswith("  ")

    # Several lines are also as long as the longest if each process prints it, or if it is a box.
    full = {_DIGITS.sub("", line) for line in filter(is_full, lines)}
    if width < _NARROWEST_TERMINAL or len(full) < 2 or not any('File "' in line for line in full):
        return lines
    return "".join(line if is_full(line) else f"{line}\n" for line in lines).split("\n")


def _without_labels(line: str) -> tuple[str, str]:
    """What stands before a label is a timestamp, or the rest of a progress bar."""
    labels = list(_LABEL.finditer(line, endpos=_LONGEST_PREFIX))
    return "".join(label[0] for label in labels), line[labels[-1].end() if labels else 0 :]


def _prefix_pattern(lines: list[str]) -> re.Pattern[str]:
    """A prefix has no fixed form, but the line of an error shows it: all before the name."""
    shapes: dict[str, None] = {}
    for line in reversed(lines):
        if "Error:" in line and (name := _ERROR_LINE.search(line, endpos=_LONGEST_PREFIX)):
            prefix = line[: name.start()]
            if prefix.strip() and "│" not in prefix:
                shapes[_shape_of(prefix)] = None
            if len(shapes) == _MOST_PREFIXES:
                break
    return re.compile("|".join(sorted(shapes, key=len, reverse=True)))


def _shape_of(prefix: str) -> str:
    """Any numbers match, and any padding."""
    words = (r"\d++".join(map(re.escape, _DIGITS.split(word))) for word in prefix.split())
    return r"\s*+" + r"\s++".join(words) + (r"(?!\S)" if prefix[-1].isspace() else "")
