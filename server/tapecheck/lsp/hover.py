"""A description, as the hover that an editor shows."""

from __future__ import annotations

from pathlib import Path

from lsprotocol import types

from tapecheck.lsp.markdown import as_markdown
from tapecheck.lsp.worker import Context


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
