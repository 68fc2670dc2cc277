"""Backward calls as plain data, which workers can send, and their choice over many files."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from tapecheck.checks.findings import Place
from tapecheck.cli.locations import Location, Naming
from tapecheck.source.text import Span
from tapecheck.workspace.insight.flow import Backward, Status, Term


@dataclass(frozen=True)
class ShownGap:
    kind: str
    hint: str
    place: Location  # its label is the message


@dataclass(frozen=True)
class ShownUpdate:
    optimizer: str | None
    modules: tuple[str, ...]
    place: Location


@dataclass(frozen=True)
class ShownDeadTerm:
    text: str
    cut: Location  # its label is the message


@dataclass(frozen=True)
class ShownCutOff:
    modules: tuple[str, ...]
    cut: Location


@dataclass(frozen=True)
class ShownBackward:
    place: Location  # its label is the call's text
    status: Status
    rank: tuple[int, bool, int]
    hook: Location | None
    through: tuple[Location, ...]
    terms: tuple[Term, ...]
    frozen: tuple[str, ...]
    updates: tuple[ShownUpdate, ...]
    gaps: tuple[ShownGap, ...]
    dead_terms: tuple[ShownDeadTerm, ...]
    cut_off: tuple[ShownCutOff, ...]
    unused: tuple[str, ...]
    partial_cuts: tuple[Location, ...]  # their labels are the messages

    @classmethod
    def of(cls, backward: Backward) -> ShownBackward:
        def at(span: Span, label: str | None = None) -> Location:
            return Location.of(Place(span, label or " ".join(span.text.split())))

        return cls(
            at(backward.span),
            backward.status,
            backward.rank,
            at(backward.hook) if backward.hook else None,
            tuple(map(at, backward.through)),
            backward.terms,
            backward.frozen,
            tuple(ShownUpdate(u.optimizer, u.modules, at(u.span)) for u in backward.updates),
            tuple(ShownGap(g.kind, g.hint, at(g.span, g.message)) for g in backward.gaps),
            tuple(
                ShownDeadTerm(t.text, at(t.cut.span, t.cut.message)) for t in backward.dead_terms
            ),
            tuple(ShownCutOff(c.modules, at(c.cut.span, c.cut.message)) for c in backward.cut_off),
            backward.unused,
            tuple(at(cut.span, cut.message) for cut in backward.partial_cuts),
        )

    def renamed(self, naming: Naming) -> ShownBackward:
        return replace(
            self,
            place=self.place.renamed(naming),
            hook=self.hook and self.hook.renamed(naming),
            through=tuple(place.renamed(naming) for place in self.through),
        )


def chosen(backwards: Iterable[ShownBackward], files: Collection[str]) -> list[ShownBackward]:
    """One for each backward in these files, from the run that saw most of it."""
    best: dict[tuple[object, ...], ShownBackward] = {}
    ordered = sorted(backwards, key=lambda each: (each.rank, not each.terms, each.place.order))
    for each in ordered:
        # A framework that another file starts is told at the user's training step.
        place = each.hook if each.hook and each.place.path not in files else each.place
        if place.path in files:
            best.setdefault(place.order, replace(each, place=place))
    for each in ordered:
        hooks = [each.hook] if each.hook and each.place.path in files else []
        for other in (*each.through, *hooks):
            if other.order != each.place.order:
                best.pop(other.order, None)
    return [best[place] for place in sorted(best)]
