"""Places in files, as they are shown."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from tapecheck.checks.findings import Place
from tapecheck.source.text import Position

MAX_QUOTED_LINES = 3
Naming = Callable[[Path], str]  # how a file is shown


def shown_path(path: Path) -> str:
    try:
        return Path(os.path.relpath(path)).as_posix()
    except ValueError:  # on another Windows drive
        return path.as_posix()


def shown_place(path: str, position: Position | None) -> str:
    if position is None:
        return path
    cell = "" if position.cell is None else f":cell {position.cell}"
    return f"{path}{cell}:{position.line}:{position.column}"


@dataclass(frozen=True)
class Location:
    path: str  # relative to the working directory
    start: Position
    end: Position  # just past the last character
    label: str
    lines: tuple[str, ...]  # the first few of the lines that it covers
    raises: bool = field(default=False, compare=False)  # PyTorch's traceback ends here

    @classmethod
    def of(cls, place: Place) -> Location:
        span, source = place.span, place.span.source
        first, last = source.line_index(span.start), source.line_index(span.end)
        lines = tuple(map(source.line_text, range(first, last + 1)[:MAX_QUOTED_LINES]))
        end = source.position(span.end)
        return cls(shown_path(span.path), span.position, end, place.label, lines, place.raises)

    @property
    def order(self) -> tuple[str, int, int, int, int, int]:
        """Equal for equal places, and in the order of output."""
        start, end = self.start, self.end
        return self.path, start.cell or 0, start.line, start.column, end.line, end.column

    def renamed(self, naming: Naming) -> Location:
        return replace(self, path=naming(Path(os.path.abspath(self.path))))

    def __str__(self) -> str:
        return shown_place(self.path, self.start)
