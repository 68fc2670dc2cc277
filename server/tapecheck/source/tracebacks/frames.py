"""A traceback, whichever layout it was printed in."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

MODULE = "<module>"
_CELL = re.compile(
    r"(?:In ?\[|<?ipython-input-)(\d*)|ipykernel_\d+[/\\]|<command-|<timed |\.ipynb\b"
)
_NAMED_CELL = re.compile(r"(.*\.ipynb)\b(?:\W*+(?i:cell)?\W*+(\d{1,9}))?")


@dataclass(frozen=True)
class Frame:
    path: str  # as the other machine spells it; empty if the log does not say
    line: int
    function: str  # empty if the log does not say
    code: str = field(default="", compare=False)
    # The lines that are quoted around it, by their distance.
    neighbours: tuple[tuple[int, str], ...] = field(default=(), compare=False)
    # Where processes wrote at once, `code` may be another frame's. Its own is somewhere in this.
    mixed_text: str = field(default="", compare=False)

    @property
    def is_in_a_cell(self) -> bool:
        return not self.path or _CELL.search(self.path) is not None

    @property
    def notebook(self) -> str:
        """Some editors and runners name a cell after its file, as in `a.ipynb:cell 3`."""
        named = _NAMED_CELL.match(self.path)
        return named[1] if named else ""

    @property
    def cell_number(self) -> int | None:
        named = _NAMED_CELL.match(self.path)
        return int(named[2]) if named and named[2] else None

    @property
    def execution_count(self) -> int | None:
        cell = _CELL.search(self.path)
        return int(cell[1][:9]) if cell and cell[1] else None


@dataclass(frozen=True)
class ForwardTrace:
    """What anomaly mode prints before the error."""

    node: str = ""
    frames: tuple[Frame, ...] = ()


@dataclass(frozen=True)
class Traceback:
    error: str  # `RuntimeError`; empty if no line names one
    message: str  # with the lines after it, since a log does not show where it ends
    frames: tuple[Frame, ...]  # outermost first; empty if the message stands alone
    forward: ForwardTrace = ForwardTrace()

    @property
    def first_line(self) -> str:
        return self.message.partition("\n")[0]
