"""The analysis's edits, as the protocol's."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from itertools import pairwise

from lsprotocol import types

from tapecheck.checks.findings import Fix
from tapecheck.lsp.documents import Buffer
from tapecheck.lsp.worker import Context
from tapecheck.source.text import Edit, SourceText, Span


def workspace_edit(context: Context, edits: Iterable[Edit], versioned: bool) -> types.WorkspaceEdit:
    buffers: dict[str, Buffer] = {}
    changes: dict[str, list[types.TextEdit]] = {}
    for edit in sorted(edits, key=lambda edit: (edit.start, edit.end)):
        span = Span(context.workspace_of(edit.path).source(edit.path), edit.start, edit.end)
        buffer, where = context.snapshot.locate(span)
        buffers[buffer.uri] = buffer
        changes.setdefault(buffer.uri, []).append(types.TextEdit(where, edit.new_text))
    if not versioned:
        return types.WorkspaceEdit(changes=changes)
    return types.WorkspaceEdit(
        document_changes=[
            types.TextDocumentEdit(
                types.OptionalVersionedTextDocumentIdentifier(uri, buffers[uri].version), own
            )
            for uri, own in changes.items()
        ]
    )


def combined(source: SourceText, fixes: Iterable[Fix]) -> list[Edit]:
    """Edits to this text that do what its fixes do one after another."""
    result = source
    for fix in fixes:
        result = result.edited(fix.edits)
    return [] if result is source else list(_differences(source, result))


def _differences(old: SourceText, new: SourceText) -> Iterator[Edit]:
    """Whole lines, so that no edit parts a CR from its LF, and each within one cell."""
    for (starts, old_lines), (_, new_lines) in zip(_parts(old), _parts(new), strict=True):
        matcher = SequenceMatcher(None, old_lines, new_lines)
        for kind, first, last, new_first, new_last in matcher.get_opcodes():
            if kind != "equal":
                text = "".join(new_lines[new_first:new_last])
                yield Edit(old.path, starts[first], starts[last], text)


def _parts(source: SourceText) -> Iterator[tuple[list[int], list[str]]]:
    """For the script, or for each cell: the offsets between its lines, and the lines."""
    cells = [(cell.start, cell.end) for cell in source.cells or ()]
    for start, end in cells or [(0, len(source.text))]:
        bounds = [*(offset for offset in source.line_starts if start <= offset < end), end]
        yield bounds, [source.text[first:last] for first, last in pairwise(bounds)]
