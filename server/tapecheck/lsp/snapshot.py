"""Everything that the editor has told us, at one moment.

Invariant: a snapshot never changes. Work is stale exactly when its snapshot is not the latest.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from pathlib import Path

from lsprotocol import types
from pygls.uris import urlparse

from tapecheck.checks.findings import Finding
from tapecheck.lsp.documents import Buffer, Document, Script
from tapecheck.lsp.options import Options
from tapecheck.lsp.positions import Encoding
from tapecheck.lsp.uris import document_path_of
from tapecheck.source.text import Span

FILE_START = types.Range(types.Position(0, 0), types.Position(0, 0))


@dataclass(frozen=True, eq=False)
class Snapshot:
    encoding: Encoding = Encoding.UTF16
    roots: tuple[Path, ...] = ()
    options: Options = field(default_factory=Options)
    documents: Mapping[Path, Document] = field(default_factory=dict)
    answers: tuple[Finding, ...] = ()  # to the latest traceback, in the texts of that time

    @cached_property
    def _by_uri(self) -> dict[str, Document]:
        documents = self.documents.values()
        return {uri: each for each in documents for uri in (each.uri, *each.buffers)}

    def document(self, uri: str) -> Document | None:
        """The open script or notebook that has this URI, or a cell with it."""
        return self._by_uri.get(uri)

    def with_document(self, document: Document) -> Snapshot:
        return replace(self, documents={**self.documents, document.source.path: document})

    def without(self, path: Path) -> Snapshot:
        return replace(self, documents={p: d for p, d in self.documents.items() if p != path})

    def path_for(self, uri: str, suffix: str) -> Path:
        """The file's path, or else one in the project that no import can name.

        That is for a document that is not a file, or whose file is open under another URI.
        """
        if document := self.document(uri):
            return document.source.path
        if (file := document_path_of(uri)) is None:
            folder = self.roots[0] if self.roots else Path.cwd()
        elif file in self.documents:
            folder = file.parent
        else:
            return file
        name = re.sub(r"[^\w-]", "_", Path(urlparse(uri)[2]).stem)[:80]
        paths = (folder / f"{name} ({number}){suffix}" for number in count(1))
        return next(path for path in paths if path not in self.documents)

    def offset(self, uri: str, position: types.Position) -> int | None:
        """The offset in the document's whole source. None outside its Python code."""
        document = self.document(uri)
        if document is None or (start := document.start_of(uri)) is None:
            return None
        return max(0, start + self.encoding.offset(document.buffers[uri].content, position))

    def locate(self, span: Span) -> tuple[Buffer, types.Range]:
        """Where the editor has this span, whether or not its file is open."""
        document = self.documents.get(span.path)
        if document is None and span.source.cells is not None:  # its cells have no URIs
            return Buffer(span.path.as_uri(), None, span.source), FILE_START
        if document is None or (buffer := document.buffer_at(span.start)) is None:
            buffer = Buffer(span.path.as_uri(), None, span.source)
            document = Script(buffer)
        start = document.start_of(buffer.uri) or 0
        end = min(span.end - start, len(buffer.content.text))
        return buffer, self.encoding.range(buffer.content, span.start - start, end)

    def is_in_a_closed_notebook(self, span: Span) -> bool:
        return span.source.cells is not None and span.path not in self.documents

    def location(self, span: Span) -> types.Location:
        buffer, where = self.locate(span)
        return types.Location(buffer.uri, where)
