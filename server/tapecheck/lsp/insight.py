"""The tape made visible: hover, inlay hints and a finding's picture."""

from __future__ import annotations

from pathlib import Path

from lsprotocol import types

from tapecheck.lsp import diagnostics
from tapecheck.lsp.markdown import as_markdown
from tapecheck.lsp.options import InlayHints
from tapecheck.lsp.worker import Context
from tapecheck.source.text import Span
from tapecheck.workspace.workspace import Depth


def hover(
    context: Context, path: Path, params: types.HoverParams, markdown: bool
) -> types.Hover | None:
    offset = context.snapshot.offset(params.text_document.uri, params.position)
    if offset is None:
        return None
    description = context.workspace_of(path).describe(path, offset, context.cancelled)
    if description is None:
        return None
    sections = {f"`{description.name}` on the autograd tape": description.lines}
    if description.later:
        sections["In the next iteration"] = description.later
    show = as_markdown if markdown else str
    text = "\n\n".join(
        "\n".join((show(heading), *(f"- {show(line)}" for line in lines)))
        for heading, lines in sections.items()
    )
    kind = types.MarkupKind.Markdown if markdown else types.MarkupKind.PlainText
    contents = types.MarkupContent(kind, text)
    return types.Hover(contents, context.snapshot.location(description.span).range)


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


def graph(
    context: Context, path: Path, depth: Depth, uri: str, start: types.Position, rule: str
) -> dict[str, object] | None:
    """The page for the finding marked here, and the place of each of its nodes."""
    from tapecheck.picture.page import page  # the layout library is slow to import

    for mark in diagnostics.check(context, path, depth, None).marks:
        shown = mark.diagnostic
        if mark.finding and (mark.uri, shown.range.start, shown.code) == (uri, start, rule):
            picture = context.workspace_of(path).picture(mark.finding, context.cancelled)
            locations = [context.snapshot.location(node.span) for node in picture.nodes]
            return {"title": rule, "html": page(picture), "locations": locations}
    return None
