"""Fixes as plain data, with their edits in lines and columns."""

from __future__ import annotations

import os
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

from tapecheck.checks.findings import Fix
from tapecheck.cli.locations import Naming, shown_path
from tapecheck.source.reading import replacement
from tapecheck.source.replacing import Unwritable
from tapecheck.source.text import Edit, Position, SourceText

SourceOf = Callable[[Path], SourceText]


@dataclass(frozen=True)
class ShownEdit:
    path: str  # relative to the working directory
    start: Position
    end: Position  # just past the last character that it replaces
    new_text: str

    @classmethod
    def of(cls, edit: Edit, source: SourceText) -> ShownEdit:
        start, end = source.position(edit.start), source.position(edit.end)
        return cls(shown_path(edit.path), start, end, edit.new_text)


@dataclass(frozen=True)
class ShownFix:
    title: str
    safe: bool
    edits: tuple[ShownEdit, ...]  # file by file, from the top; none starts where another does

    @classmethod
    def of(cls, fix: Fix, source_of: SourceOf) -> ShownFix:
        edits = (ShownEdit.of(edit, source_of(edit.path)) for edit in _in_order(fix.edits))
        return cls(fix.title, fix.safe, tuple(edits))

    @classmethod
    def in_files(cls, fix: Fix, source_of: SourceOf) -> ShownFix | None:
        """A notebook's edits are those of its JSON, so there is none for one that is not saved."""
        shown: list[ShownEdit] = []
        parts = groupby(
            _in_order(fix.edits), lambda e: (e.path, source_of(e.path).cell_at(e.start))
        )
        for (path, cell), edits in parts:
            if cell is None:
                shown += (ShownEdit.of(edit, source_of(path)) for edit in edits)
                continue
            try:
                shown.append(_edit_of_json(source_of(path).edited(edits)))
            except Unwritable:
                return None
        return cls(fix.title, fix.safe, tuple(shown))

    @property
    def files(self) -> set[Path]:
        return {Path(os.path.abspath(edit.path)) for edit in self.edits}

    def renamed(self, naming: Naming) -> ShownFix:
        edits = (replace(e, path=naming(Path(os.path.abspath(e.path)))) for e in self.edits)
        return replace(self, edits=tuple(edits))


def _in_order(edits: Sequence[Edit]) -> Iterator[Edit]:
    """Edits with one start are joined, so that no reader need know which goes first."""
    ordered = sorted(edits, key=lambda edit: (edit.path, edit.start, edit.end))
    for (path, start), group in groupby(ordered, lambda edit: (edit.path, edit.start)):
        together = list(group)
        yield Edit(path, start, together[-1].end, "".join(edit.new_text for edit in together))


def _edit_of_json(notebook: SourceText) -> ShownEdit:
    """For a notebook in which one cell was edited."""
    _, before, after = replacement(notebook)
    old, new = before.decode("utf-8-sig"), after.decode("utf-8-sig")
    start = _shared_length(old, new)
    kept = _shared_length(old[start:][::-1], new[start:][::-1])
    edit = Edit(notebook.path, start, len(old) - kept, new[start : len(new) - kept])
    return ShownEdit.of(edit, SourceText(notebook.path, old))


def _shared_length(first: str, second: str) -> int:
    """Of their common start. A notebook may be too large to compare character by character."""
    lengths = range(1, min(len(first), len(second)) + 1)
    return bisect_left(lengths, True, key=lambda length: not first.startswith(second[:length]))
