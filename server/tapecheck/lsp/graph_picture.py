"""A finding's picture, for a client that can show a page."""

from __future__ import annotations

from pathlib import Path

from lsprotocol import types

from tapecheck.lsp import diagnostics
from tapecheck.lsp.worker import Context
from tapecheck.workspace.workspace import Depth


def graph(
    context: Context, path: Path, depth: Depth, uri: str, start: types.Position, rule: str
) -> dict[str, object] | None:
    """The page for the finding marked here, and the place of each of its nodes."""
    from tapecheck.picture.page import page  # the layout library is slow to import

    for mark in diagnostics.check(context, path, depth, None).marks:
        shown = mark.diagnostic
        if mark.finding and (mark.uri, shown.range.start, shown.code) == (uri, start, rule):
            picture = context.workspace_of(path).picture(mark.finding, context.cancelled)
            locations = [
                node.span and context.snapshot.location(node.span) for node in picture.nodes
            ]
            return {"title": rule, "html": page(picture), "locations": locations}
    return None
