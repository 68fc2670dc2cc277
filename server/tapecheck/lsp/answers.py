"""The answers to the latest traceback, as findings of an open document."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from tapecheck.checks.findings import Finding, Place
from tapecheck.lsp.worker import Context
from tapecheck.source.reading import Unreadable
from tapecheck.workspace.editing.moving import found_again
from tapecheck.workspace.suppression import is_suppressed


def answers_in(context: Context, path: Path) -> list[Finding]:
    """Those that still stand. None is forgotten, so undoing a fix brings its answer back."""
    shown = []
    for answer in context.snapshot.answers:
        if not _has_a_place_in(answer, path):
            continue
        now = _standing(context, answer)
        # An ignore comment that was there when the program failed has been proved wrong.
        if now and _has_a_place_in(now, path) and (is_suppressed(answer) or not is_suppressed(now)):
            shown.append(replace(now, message=f"From the traceback: {now.message}"))
    return shown


def _standing(context: Context, answer: Finding) -> Finding | None:
    """One that no run shows can only be held to the lines of its culprit."""
    workspace = context.workspace_of(answer.culprit.span.path)
    if answer.witness is not None:
        return workspace.standing(answer, context.cancelled)

    def now(place: Place) -> Place | None:
        try:
            span = found_again(place.span, workspace.source(place.span.path))
        except Unreadable:
            return None
        return replace(place, span=span) if span else None

    culprit, related = now(answer.culprit), tuple(filter(None, map(now, answer.related)))
    return replace(answer, culprit=culprit, related=related) if culprit else None


def _has_a_place_in(answer: Finding, path: Path) -> bool:
    return any(place.span.path == path for place in (answer.culprit, *answer.related))
