"""The hover on a backward: what `tapecheck flow` says of it."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from tapecheck.checks.evidence import quote
from tapecheck.source.text import Span
from tapecheck.workspace.hover.description import Description, line_of, named
from tapecheck.workspace.insight.flow import Backward, GraphCut, Status

MOST_SHOWN_GAPS = 3
STATUSES = {
    Status.FOLLOWED: "Followed from the loss to the weights.",
    Status.PARTIAL: "Followed only in part.",
    Status.UNREACHED: "No run reached it.",
}


def describe_backward(backward: Backward, place: Span) -> Description:
    return Description(place, quote(place.text)[1:-1], tuple(_facts(backward, place.path)))


def _facts(backward: Backward, home: Path) -> Iterator[str]:
    yield STATUSES[backward.status]
    for term in backward.terms:
        if not term.is_dead:
            yield f"`{term.text}` {term.effect(backward.status, bool(backward.updates), named)}."
    for dead in backward.dead_terms:
        yield f"`{dead.text}` trains nothing: {_cut(dead.cut, home)}."
    for part in backward.cut_off:
        yield f"Cut off from {named(part.modules)}: {_cut(part.cut, home)}."
    if backward.unused:
        yield f"In the optimizer, but unused by this loss: {named(backward.unused)}."
    if backward.frozen:
        yield f"Frozen: {named(backward.frozen)}."
    for update in backward.updates:
        who = named([update.optimizer]) if update.optimizer else "The code"
        who = "An optimizer" if update.optimizer == "an optimizer" else who
        yield f"{who} updates {named(update.modules)} on {line_of(update.span, home)}."
    if backward.status is Status.FOLLOWED and not backward.updates:
        yield "No step applies these gradients."
    shown = backward.gaps[:MOST_SHOWN_GAPS]
    for hint in dict.fromkeys(gap.hint for gap in shown):
        for gap in shown:
            if gap.hint == hint:
                yield f"Lost track on {line_of(gap.span, home)}: {gap.message}."
        yield f"Help: {hint}."
    if rest := len(backward.gaps) - len(shown):
        yield f"`tapecheck flow` lists {rest} more."


def _cut(cut: GraphCut, home: Path) -> str:
    return f"{cut.message}, on {line_of(cut.span, home)}"
