"""The editor's open texts, as immutable values that the worker thread can read at leisure."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from lsprotocol import types

from tapecheck.lsp.positions import Encoding
from tapecheck.source.text import SourceText

BOM = "\ufeff"


@dataclass(frozen=True, eq=False)
class Buffer:
    """One text document of the protocol: a script, or a notebook's cell."""

    uri: str
    version: int | None  # None for a file that is not open
    content: SourceText
    language: str = "python"

    @classmethod
    def opened(cls, path: Path, item: types.TextDocumentItem) -> Buffer:
        return cls(item.uri, item.version, SourceText(path, item.text), item.language_id)

    def changed(
        self, change: types.TextDocumentContentChangeEvent, version: int, encoding: Encoding
    ) -> Buffer:
        text = change.text
        if isinstance(change, types.TextDocumentContentChangePartial):
            start = encoding.offset(self.content, change.range.start)
            end = max(start, encoding.offset(self.content, change.range.end))
            text = self.content.text[:start] + text + self.content.text[end:]
        return replace(self, version=version, content=SourceText(self.content.path, text))


@dataclass(frozen=True, eq=False)
class Script:
    buffer: Buffer

    @property
    def uri(self) -> str:
        return self.buffer.uri

    @property
    def buffers(self) -> Mapping[str, Buffer]:
        return {self.uri: self.buffer}

    @cached_property
    def source(self) -> SourceText:
        content = self.buffer.content
        if content.text.startswith(BOM):
            return SourceText(content.path, content.text[1:])
        return content

    def start_of(self, uri: str) -> int | None:
        """The offset in `source` of the buffer's first character: -1 if that is a BOM."""
        return len(self.source.text) - len(self.buffer.content.text)

    def buffer_at(self, offset: int) -> Buffer | None:
        return self.buffer


@dataclass(frozen=True, eq=False)
class Notebook:
    uri: str
    path: Path
    cells: tuple[types.NotebookCell, ...]
    buffers: Mapping[str, Buffer]

    @cached_property
    def _python_cells(self) -> list[tuple[int, Buffer]]:
        return [
            (number, buffer)
            for number, cell in enumerate(self.cells, 1)
            if cell.kind == types.NotebookCellKind.Code
            and (buffer := self.buffers.get(cell.document))
            and buffer.language == "python"
        ]

    @cached_property
    def source(self) -> SourceText:
        texts = [(number, buffer.content.text) for number, buffer in self._python_cells]
        counts = {
            number: cell.execution_summary.execution_order
            for number, cell in enumerate(self.cells, 1)
            if cell.execution_summary is not None
        }
        return SourceText.of_cells(self.path, texts, counts)

    @cached_property
    def _starts(self) -> dict[str, int]:
        pairs = zip(self._python_cells, self.source.cells or (), strict=True)
        return {buffer.uri: cell.start for (_, buffer), cell in pairs}

    def start_of(self, uri: str) -> int | None:
        """None for a cell that is no part of the program."""
        return self._starts.get(uri)

    def buffer_at(self, offset: int) -> Buffer | None:
        index = bisect_right(self.source.cells or (), offset, key=lambda cell: cell.start) - 1
        return self._python_cells[index][1] if index >= 0 else None

    def with_buffers(self, items: Iterable[types.TextDocumentItem]) -> Notebook:
        opened = {item.uri: Buffer.opened(self.path, item) for item in items}
        return replace(self, buffers={**self.buffers, **opened})

    def changed(self, change: types.NotebookDocumentCellChanges, encoding: Encoding) -> Notebook:
        cells, buffers = list(self.cells), dict(self.buffers)
        if structure := change.structure:
            splice = structure.array
            cells[splice.start : splice.start + splice.delete_count] = splice.cells or ()
            # A cell whose language changes is closed and opened in one event.
            for closed in structure.did_close or ():
                buffers.pop(closed.uri, None)
            for item in structure.did_open or ():
                buffers[item.uri] = Buffer.opened(self.path, item)
        updated = {cell.document: cell for cell in change.data or ()}
        for content in change.text_content or ():
            uri, version = content.document.uri, content.document.version
            for text_change in content.changes if uri in buffers else ():
                buffers[uri] = buffers[uri].changed(text_change, version, encoding)
        cells = [updated.get(cell.document, cell) for cell in cells]
        return replace(self, cells=tuple(cells), buffers=buffers)


Document = Script | Notebook
