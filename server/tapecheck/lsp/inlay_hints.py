"""The inlay hints that the setting and the range ask for."""

from __future__ import annotations

from pathlib import Path

from lsprotocol import types

from tapecheck.lsp.options import InlayHints
from tapecheck.lsp.worker import Context
from tapecheck.source.text import Span


def inlay_hints(
    context: Context, path: Path, params: types.InlayHintParams
) -> list[types.InlayHint]:
    snapshot, hints = context.snapshot, []
    source = snapshot.documents[path].source
    for hint in context.workspace_of(path).hints(path, context.cancelled):
        if hint.quiet or snapshot.options.inlay_hints is InlayHints.ALL:
            place = snapshot.location(Span(source, hint.offset, hint.offset))
            is_asked_for = params.range.start <= place.range.start <= params.range.end
            if place.uri == params.text_document.uri and is_asked_for:
                hints.append(types.InlayHint(place.range.start, hint.text, padding_left=True))
    return hints
