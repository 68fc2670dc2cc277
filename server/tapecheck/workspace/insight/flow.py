"""What users are told of each backward: how much of it was seen, and what it trains."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from tapecheck.incremental.fingerprints import move
from tapecheck.incremental.programs import Programs
from tapecheck.interpreter.values.gaps import Gap, subject_of
from tapecheck.runs.backward_status import Sighting, Status
from tapecheck.runs.scenarios import Scenario
from tapecheck.source.module import Site
from tapecheck.source.text import Span

__all__ = ["Backward", "BlindSpot", "Status", "Term", "Update", "best_of", "placed"]
LONGEST_TEXT = 60


@dataclass(frozen=True)
class BlindSpot:
    """A gap, worded and placed."""

    kind: str
    message: str
    hint: str  # what would close it
    span: Span


@dataclass(frozen=True)
class Term:
    text: str
    trains: tuple[str, ...]
    passes_through: tuple[str, ...]  # these get gradients that no step applies
    is_dead: bool = False  # so that it is told among the dead terms
    weights: int = 0  # how many tensors it trains

    def effect(
        self, status: Status, is_stepped: bool, named: Callable[[Iterable[str]], str]
    ) -> str:
        if not self.trains and not self.passes_through:
            is_sure = status is Status.FOLLOWED
            return "trains nothing" if is_sure else "reaches no weights that were seen"
        verb = "trains" if is_stepped else "reaches"
        effects = [f"{verb} {named(self.trains)}"] if self.trains else []
        if self.passes_through:
            effects.append(f"passes through {named(self.passes_through)}")
        return "; ".join(effects)


@dataclass(frozen=True)
class Update:
    optimizer: str | None  # None for weights that the program writes itself
    span: Span
    modules: tuple[str, ...]


@dataclass(frozen=True)
class GraphCut:
    message: str
    effect: str  # the message, without the code that it starts with
    span: Span


@dataclass(frozen=True)
class DeadTerm:
    text: str
    cut: GraphCut


@dataclass(frozen=True)
class CutOff:
    """Modules that feed the loss only across this cut."""

    modules: tuple[str, ...]
    cut: GraphCut
    is_stepped_in_vain: bool  # unlike a teacher, or the generator in its critic's turn


@dataclass(frozen=True)
class Backward:
    span: Span
    status: Status
    gaps: tuple[BlindSpot, ...] = ()
    hook: Span | None = None  # of a framework's hidden one: the name of the user's training step
    through: tuple[Span, ...] = ()  # calls that look like a backward, and only lead to this one
    scenario: Scenario | None = field(default=None, compare=False, repr=False)
    # Only `Workspace.flow` fills in the rest.
    terms: tuple[Term, ...] = ()
    frozen: tuple[str, ...] = ()
    updates: tuple[Update, ...] = ()
    dead_terms: tuple[DeadTerm, ...] = ()
    cut_off: tuple[CutOff, ...] = ()
    partial_cuts: tuple[GraphCut, ...] = ()  # on some of the ways to the weights that it trains
    unused: tuple[str, ...] = ()  # held by the optimizers that step next

    @property
    def trains(self) -> list[str]:
        """What the loss as a whole does."""
        updated = [module for update in self.updates for module in update.modules]
        return list(dict.fromkeys(updated or (m for term in self.terms for m in term.trains)))

    @property
    def rank(self) -> tuple[int, bool, int]:
        """Lower for a run that saw more."""
        is_uncalled = bool(self.scenario is None or self.scenario.entry.name)
        return list(Status).index(self.status), is_uncalled, len(self.gaps)


def placed(sighting: Sighting, scenario: Scenario | None, programs: Programs) -> Backward:
    def span(site: Site) -> Span:
        return move(site, programs.module(site.module.path))

    spots = {}
    for gap in sighting.gaps:
        spot = blind_spot(gap, span(gap.site))
        spots[spot.message, spot.span.path, spot.span.start] = spot
    hook = sighting.hook and span(sighting.hook)
    through = tuple(map(span, sighting.through))
    return Backward(
        span(sighting.site), sighting.status, (*spots.values(),), hook, through, scenario
    )


def blind_spot(gap: Gap, span: Span) -> BlindSpot:
    message = gap.kind.explanation.format(subject=_shortened(subject_of(gap)))
    return BlindSpot(gap.kind.name, message, gap.kind.hint, span)


def _shortened(text: str) -> str:
    return text if len(text) <= LONGEST_TEXT else f"{text[: LONGEST_TEXT - 3]}..."


def span_of(site: Site) -> Span:
    return move(site, site.module)


def text_of(site: Site) -> str:
    return _shortened(" ".join(span_of(site).text.split()))


def best_of(backwards: Iterable[Backward]) -> list[Backward]:
    """One for each place, from the run that saw most of it."""
    best: dict[tuple[object, ...], Backward] = {}
    ordered = sorted(backwards, key=lambda backward: backward.rank)
    for backward in ordered:
        best.setdefault(place_of(backward.span), backward)
    for backward in ordered:
        # These places are told with it.
        for span in (*backward.through, backward.hook):
            if span is not None and place_of(span) != place_of(backward.span):
                best.pop(place_of(span), None)
    return [best[place] for place in sorted(best)]


def place_of(span: Span) -> tuple[object, ...]:
    return span.path, span.start, span.end
