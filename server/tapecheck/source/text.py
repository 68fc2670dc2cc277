"""A snapshot of one program's text, and places and edits in it.

Offsets count characters of `SourceText.text`. Lines end at LF, CRLF and CR only, as they do for
Python and for LSP.
"""

from __future__ import annotations

import math
import re
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

LINE_END = re.compile(r"\r\n|\r|\n")


@dataclass(frozen=True)
class Cell:
    """A notebook's code cell: its position among all cells, from 1, and its part of the text."""

    number: int
    start: int
    end: int
    execution_count: int | None = None

    @property
    def turn(self) -> tuple[float, int]:
        """Sorts cells as they were last run. Those that never were come last."""
        return math.inf if self.execution_count is None else self.execution_count, self.number


@dataclass(frozen=True)
class Position:
    """Where a person finds an offset. All from 1; in a notebook, lines count within the cell."""

    cell: int | None
    line: int
    column: int


@dataclass(frozen=True)
class Edit:
    path: Path
    start: int
    end: int
    new_text: str


@dataclass(frozen=True, eq=False)
class SourceText:
    """A script's text without its BOM, or a notebook's code cells, each followed by one LF."""

    path: Path
    text: str
    cells: tuple[Cell, ...] | None = None
    # For a text that `edited` made: the one before any edit, and the edits of each call since.
    unedited: SourceText | None = field(default=None, repr=False)
    history: tuple[tuple[Edit, ...], ...] = field(default=(), repr=False)

    @classmethod
    def of_cells(
        cls,
        path: Path,
        numbered: Iterable[tuple[int, str]],
        execution_counts: Mapping[int, int | None] | None = None,
    ) -> SourceText:
        cells, parts, start = [], [], 0
        for number, text in numbered:
            count = (execution_counts or {}).get(number)
            cells.append(Cell(number, start, start + len(text), count))
            parts.append(text + "\n")
            start += len(text) + 1
        return cls(path, "".join(parts), tuple(cells))

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *map(re.Match.end, LINE_END.finditer(self.text))]

    @cached_property
    def newline(self) -> str:
        first = LINE_END.search(self.text)
        return first.group() if first else "\n"

    @cached_property
    def ran_top_to_bottom(self) -> bool:
        """As far as the execution counts say. Jupyter gives an empty cell none."""
        turns = [c.turn for c in self.cells or () if self.text[c.start : c.end].strip()]
        return turns == sorted(turns)

    def has_code_of(self, other: SourceText) -> bool:
        return (self.text, self.cells) == (other.text, other.cells)

    def line_index(self, offset: int) -> int:
        """The line of the whole text that holds this offset, from 0."""
        return bisect_right(self.line_starts, offset) - 1

    def line_text(self, index: int) -> str:
        starts = self.line_starts
        end = starts[index + 1] if index + 1 < len(starts) else len(self.text)
        return self.text[starts[index] : end].rstrip("\r\n")

    def cell_at(self, offset: int) -> Cell | None:
        if not self.cells:
            return None
        return self.cells[bisect_right(self.cells, offset, key=lambda cell: cell.start) - 1]

    def position(self, offset: int) -> Position:
        index, cell = self.line_index(offset), self.cell_at(offset)
        first = self.line_index(cell.start) if cell else 0
        column = offset - self.line_starts[index] + 1
        return Position(cell.number if cell else None, index - first + 1, column)

    def edited(self, edits: Iterable[Edit]) -> SourceText:
        """The text after those of `edits` that are for this file. Each lies within one cell."""
        own = sorted((e for e in edits if e.path == self.path), key=lambda e: (e.start, e.end))

        def part(start: int, end: int) -> str:
            pieces = []
            for edit in own:
                if start <= edit.start and edit.end <= end:
                    pieces += [self.text[start : edit.start], edit.new_text]
                    start = edit.end
            return "".join(pieces) + self.text[start:end]

        if self.cells is None:
            new = SourceText(self.path, part(0, len(self.text)))
        else:
            texts = [(cell.number, part(cell.start, cell.end)) for cell in self.cells]
            new = self.of_cells(self.path, texts, {c.number: c.execution_count for c in self.cells})
        return replace(new, unedited=self.unedited or self, history=(*self.history, tuple(own)))


@dataclass(frozen=True)
class Span:
    source: SourceText
    start: int
    end: int

    @property
    def path(self) -> Path:
        return self.source.path

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    @property
    def position(self) -> Position:
        return self.source.position(self.start)
