"""Where a launch stands in the file in which it was found."""

from __future__ import annotations

import re

from tapecheck.source.launches.launch import Launch

_COMMAND = re.compile(r"\S(?:\\[ \t]*+\r?\n|[^\r\n])*+")
_WORD = re.compile(r"[\w.]++")


def first_line_of(launch: Launch, text: str) -> tuple[int, int] | None:
    """Its variables were filled in, so it is the command that has most of its words."""
    words, name = set(_WORD.findall(launch.command)), launch.script.stem

    def likeness(command: re.Match[str]) -> tuple[int, int]:
        own = set(_WORD.findall(command[0]))
        return len(own & words), -len(own - words)

    naming = (command for command in _COMMAND.finditer(text) if name in command[0])
    if (best := max(naming, key=likeness, default=None)) is None:
        return None
    return best.start(), best.start() + len(re.split(r"[\r\n]", best[0])[0].rstrip(" \t\\"))
